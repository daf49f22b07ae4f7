from datetime import date

import pytest

import rainier_ab as ab
from rainier_ab.daily.outcomes import store_outcomes
from rainier_ab.daily.scorecards import Scorer
from rainier_ab.experiments.ledger import Ledger
from rainier_ab.window import Window
from rainier_ab_tests import feed
from rainier_ab_tests.feed import LATER, START, activate

YEAR = Window(date(2024, 10, 1), date(2025, 6, 30))


def outcomes(workspace, plan, name="champion"):
    rows = store_outcomes(workspace, plan, [plan.experiment.candidate(name)], YEAR)
    return {str(row["date"]): row for row in rows}


def last_with(rows, column):
    return max(day for day, row in rows.items() if any(row[column]))


def test_returns_run_from_the_next_open_and_stop_short_of_the_holdout(fed):
    feed.store_days(fed, LATER[0], LATER[6])
    plan = activate(fed)
    rows = outcomes(fed, plan)
    bars = ab.show(fed, "prices", date(2025, 1, 7), date(2025, 1, 14)).groupby("symbol")
    gains = bars["close"].last() * 0.9995 / (bars["open"].first() * 1.0005) - 1
    row = rows["2025-01-06"]
    assert row["fwd_return_5"] == pytest.approx(list(gains[row["symbols"]]))

    train = {day: row for day, row in rows.items() if day <= str(START)}
    assert last_with(train, "fwd_return_5") == "2025-01-24"
    assert last_with(train, "fwd_return_20") == "2024-12-31"
    assert last_with(rows, "fwd_return_5") == str(LATER[1])
    assert rows["2025-02-10"]["symbols"] and rows["2025-02-10"]["sealed_by"] == "trial"
    revealed = [str(entry.window) for entry in Ledger(fed.store).of("reveal")]
    assert revealed == [feed.TRAIN, f"{LATER[0]}..{LATER[6]}"]
    revision = fed.store.revision
    assert (outcomes(fed, plan), fed.store.revision) == (rows, revision)


def test_the_holdout_of_another_experiment_on_the_layer_stays_sealed(fed):
    earlier = {"train": "2024-10-21..2024-12-31", "holdout": "2025-01-02..2025-03-31"}
    activate(fed, "earlier", champion="exact-case.yaml", window=earlier)
    plan = activate(fed)
    assert last_with(outcomes(fed, plan), "fwd_return_5") == "2024-12-23"
    scorer = Scorer(fed, plan, plan.experiment.candidates, records=True)
    assert "holdout of earlier" in scorer.as_of(feed.LAST_OF_TRAIN)
    assert max(entry.last for entry in Ledger(fed.store).of("reveal")) == date(2024, 12, 31)


def test_a_look_opens_the_holdout_for_the_finalist_alone(fed, cli):
    plan = activate(fed, gate={"min_selection_days": 20})
    cards = cli(fed, "judge", "trial", "--format", "json").json["scorecards"]
    tested = {card["candidate_id"] for card in cards}
    assert len(tested) == 2
    for name in ("champion", "mf35", "mf80"):
        assert any(outcomes(fed, plan, name)["2025-02-10"]["fwd_return_5"]) == (name in tested)
