"""Every release must open the workspaces that earlier ones stored."""

import json
from datetime import date
from pathlib import Path
from zipfile import ZipFile

import pytest

import rainier_ab as ab
from rainier_ab.experiments.run_card import card_path, read_card
from rainier_ab.experiments.scoring_version import changes_after
from rainier_ab.store.manifest import FORMAT_VERSION
from rainier_ab_tests.support import write_spec


@pytest.fixture(params=range(1, FORMAT_VERSION))
def stored(request, tmp_path):
    with ZipFile(Path(__file__).with_name(f"format-{request.param}.zip")) as archive:
        archive.extractall(tmp_path)
    return ab.open_workspace(tmp_path)


def test_all_that_was_stored_can_be_read(stored, cli):
    found = cli(stored, "status", "--format", "json").json
    counts = {row["subject"]: row["count"] for row in found if row["topic"] == "stored"}
    expected = {"prices": 51 * 220, "books": 50 * 130, "flow": 50 * 220, "stocks": 1}
    assert counts.items() >= (expected | {"series": 1, "documents": 1}).items()
    day = date(2025, 6, 2)
    assert ab.show(stored, "prices", day, day, "SPY")["close"].tolist() == [101]
    assert set(ab.show(stored, "registry")["kind"]) == {"score", "verdict", "promotion"}
    assert "look" in set(ab.show(stored, "ledger")["action"])
    assert cli(stored, "validate").status == 0


def test_its_runs_replay_on_the_data_that_they_saw(stored):
    runs = ab.show(stored, "runs")
    assert set(runs["stage"]) == {"train", "holdout"}
    for run_id in set(runs["run_id"]):
        assert ab.replay_run(stored, run_id).corpus_hash == read_card(stored, run_id).corpus_hash


def test_work_goes_on_in_it(stored):
    assert ab.rollback(stored).header.version == 3
    before = ab.show(stored, "registry")["row_id"].tolist()
    ab.run(stored, write_spec(stored, "later", cost_bps=9))
    after = ab.show(stored, "registry")["row_id"].tolist()
    assert after[: len(before)] == before and len(after) == len(before) + 3


def test_a_run_of_an_earlier_scoring_version_keeps_its_numbers_and_says_what_differs(stored):
    run_id = ab.show(stored, "runs").query("stage == 'train'")["run_id"].iloc[0]
    content = card_path(stored, run_id).read_bytes()
    replayed = ab.replay_run(stored, run_id)
    assert replayed.matches
    assert all(any(rule in note for note in replayed.notes) for rule in changes_after(1))
    card = json.loads(content)
    card["scorecards"][0]["rewards"]["sharpe"] = 9.0
    card_path(stored, run_id).write_text(json.dumps(card))
    (difference,) = ab.replay_run(stored, run_id).differences
    assert difference.startswith("champion.rewards.sharpe: was 9.0")
    assert read_card(stored, run_id).scorecards[0].rewards["sharpe"] == 9.0
