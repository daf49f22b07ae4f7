from datetime import date

import pyarrow.compute as pc
import pytest

import rainier_ab as ab
from rainier_ab.daily.due import due_after
from rainier_ab.daily.outcomes import store_outcomes
from rainier_ab.daily.scorecards import Scorer
from rainier_ab.experiments.ledger import Ledger
from rainier_ab.market.changes import changes_since
from rainier_ab.window import Window
from rainier_ab_tests import feed
from rainier_ab_tests.feed import LATER, START, activate

YEAR = Window(date(2024, 10, 1), date(2025, 6, 30))


def outcomes(workspace, plan, name="champion"):
    found = store_outcomes(workspace, plan, [plan.experiment.candidate(name)], YEAR)
    return {str(each.outcome.date): vars(each) | vars(each.outcome) for each in found}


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
    assert set(rows["2024-12-31"]["blanks"]) == {None}
    assert set(rows["2025-01-02"]["blanks"]) == {"sealed"}
    assert set(rows[str(LATER[0])]["blanks"]) == {"unfinished"}
    revealed = [str(entry.window) for entry in Ledger(fed.store).of("reveal")]
    assert revealed == [feed.TRAIN, f"{LATER[0]}..{LATER[6]}"]
    revision = fed.store.revision
    assert (outcomes(fed, plan), fed.store.revision) == (rows, revision)


def test_the_holdout_of_another_experiment_stays_sealed(fed):
    earlier = {"train": "2024-10-21..2024-12-31", "holdout": "2025-01-02..2025-03-31"}
    activate(fed, "earlier", champion="exact-case.yaml", window=earlier)
    plan = activate(fed)
    assert last_with(outcomes(fed, plan), "fwd_return_5") == "2024-12-23"
    scorer = Scorer(fed, plan, plan.experiment.candidates, records=True)
    assert "earlier" in scorer.as_of(feed.LAST_OF_TRAIN)
    assert max(entry.last for entry in Ledger(fed.store).of("reveal")) == date(2024, 12, 31)


def test_a_look_opens_the_holdout_for_the_finalist_alone(fed, cli):
    plan = activate(fed, gate={"min_selection_days": 20})
    cards = cli(fed, "judge", "trial", "--format", "json").json["scorecards"]
    tested = {card["candidate_id"] for card in cards}
    assert len(tested) == 2
    for name in ("champion", "mf35", "mf80"):
        assert any(outcomes(fed, plan, name)["2025-02-10"]["fwd_return_5"]) == (name in tested)


def test_a_hold_that_a_long_halt_kept_open_is_sold_when_trading_resumes(fed, empty):
    picked, halted, resumed = date(2024, 12, 2), date(2024, 12, 5), date(2025, 1, 21)
    window = {"train": "2024-10-21..2025-01-17"}
    symbol = outcomes(fed, activate(fed))[str(picked)]["symbols"][0]
    bars = feed.rows_of(feed.PRICES, date.min, date(2025, 1, 17))
    is_halted = (pc.field("symbol") == symbol) & (pc.field("date") >= halted)
    feed.store(empty, feed.PRICES, bars.filter(~is_halted))
    feed.store_days(empty, date.min, date(2025, 1, 17), [feed.BOOKS, feed.FLOW])
    plan = activate(empty, window=window)
    before, revision = outcomes(empty, plan)[str(picked)], empty.store.revision

    feed.store_days(empty, resumed)
    due = due_after(empty, plan, False, changes_since(empty.store, revision)).outcomes
    assert picked in due
    champion = [plan.experiment.champion.candidate]
    (after,) = store_outcomes(empty, plan, champion, Window(picked, picked))
    opens = ab.show(empty, "prices").query("symbol == @symbol")["open"].tolist()
    # Its last three bars are of the two days after it was picked, and of the day that it resumed.
    assert after.outcome.fwd_return_5[0] == pytest.approx(
        opens[-1] * 0.9995 / (opens[-3] * 1.0005) - 1
    )
    assert after.outcome.fwd_return_5[0] != before["fwd_return_5"][0]
