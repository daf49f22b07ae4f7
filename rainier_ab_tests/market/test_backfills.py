"""Declaring stored capital flow a backfill."""

import numpy as np
import pandas as pd
import pytest

import rainier_ab as ab
from rainier_ab.market.changes import changes_since, market_days, market_revision
from rainier_ab.market.window import Window
from rainier_ab_tests.tiny import DAYS, flowed, listed

WEEK = Window(DAYS[0], DAYS[4])


def fetch(workspace, days, captured):
    """Inflows of A, all captured on one evening, always under the same name."""
    at = flowed("A", captured, "+")["captured_at"]
    path = workspace.root / "flow.csv"
    pd.DataFrame([flowed("A", day, "+", captured_at=at) for day in days]).to_csv(path, index=False)
    return ab.ingest(workspace, path).iloc[0]


def streaks(workspace, window=WEEK, revision=None):
    corpus = workspace.corpus(window, ab.Scope(), revision)
    days = corpus.sessions[corpus.first :]
    return corpus.flow.inflow_streak(np.zeros(len(days), int), days).tolist()


@pytest.fixture
def listing(empty):
    ab.ingest(empty, pd.DataFrame([listed("A", sector="Energy")]))
    return empty


@pytest.mark.parametrize("by", ["name", "source"])
def test_declared_rows_count_from_their_dates_and_later_ones_do_not(listing, cli, by):
    source = fetch(listing, [0, 1, 2], captured=20)
    before, hashes = listing.store.revision, market_days(listing.store, WEEK)
    assert streaks(listing) == [0] * 5

    assert cli(listing, "backfill", source[by], "--format", "json").json[0]["added"] == 3
    assert streaks(listing) == [1, 2, 3, 3, 3]
    assert streaks(listing, revision=before) == [0] * 5
    changes = changes_since(listing.store, before)
    assert changes.days == Window(DAYS[0], DAYS[2])
    assert changes.revision == market_revision(listing.store) == before + 1
    assert changes_since(listing.store, changes.revision) is None
    assert market_days(listing.store, WEEK)[DAYS[1]].hash != hashes[DAYS[1]].hash

    ab.backfill(listing, source[by])
    assert listing.store.revision == before + 1
    assert fetch(listing, [3, 4], captured=21)["name"] == source["name"]
    assert streaks(listing) == [1, 2, 3, 3, 3]


def test_an_unknown_source_declares_nothing(listing):
    with pytest.raises(ab.RainierError, match="--backfill"):
        ab.backfill(listing, "flow.csv")
    name = fetch(listing, [0], captured=20)["name"]
    with pytest.raises(ab.RainierError, match="show sources"):
        ab.backfill(listing, name, "other.csv")
    assert streaks(listing) == [0] * 5


def test_old_rows_are_read_where_the_recent_ones_were_not_yet_known(listing):
    fetch(listing, [0, 1], captured=1)
    fetch(listing, range(290, 300), captured=301)
    assert streaks(listing, Window(DAYS[300], DAYS[301])) == [2, 5]
