"""A crash on paper halts at once, and is undone if it was not real."""

import pandas as pd
import pytest

import rainier_ab as ab
from rainier_ab.forward import halting
from rainier_ab.forward.decisions import DECISIONS
from rainier_ab_tests.forward.paper.days import HOLDER

STOPPED_HOLDER = HOLDER | {"risk": {"stop_loss_pct": 10}}


def ingest(days, closes, start=0, symbol="A"):
    rows = {"symbol": symbol, "date": days.dates[start : start + len(closes)], "volume": 1e9}
    prices = dict.fromkeys(["open", "high", "low", "close"], closes)
    ab.ingest(days.workspace, pd.DataFrame(rows | prices))


@pytest.fixture
def crashed(days):
    """A was held through an unadjusted 4-for-1 split on session 3."""
    days.start(**STOPPED_HOLDER)
    for session, close in enumerate([100, 100, 25, 25, 25.25], 1):
        ingest(days, [close], session)
        status = days.status()
    assert (status.equity, len(status.trades), len(status.halts)) == (25_000, 1, 2)
    return days


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("settle", ["confirm", "prices", "actions"])
def test_settling_it_undoes_the_sale_the_equity_and_the_halts(crashed, settle):
    workspace, day = crashed.workspace, crashed.dates[3]
    if settle == "confirm":
        ab.confirm(workspace, "A", day, "split")
        assert halting.halts_in_force(workspace) == []
    elif settle == "prices":
        ingest(crashed, [25, 25, 25, 25, 25, 25.25])
    else:
        row = {"symbol": "A", "date": day, "action": "split", "value": 4}
        ab.ingest(workspace, pd.DataFrame([row]))
    for _ in range(2):
        status = crashed.status()
        assert (status.trades, status.halts, status.orders) == ((), [], [])
        assert status.equity == pytest.approx(101_000)
    recorded = ab.show(workspace, "paper").groupby("date").equity.last()
    assert recorded.tolist() == pytest.approx([100_000] * 5 + [101_000])
    assert [it.date for it in DECISIONS.read(workspace.store, redone=True)] == crashed.dates[3:6]


def test_a_crash_that_was_real_stays(crashed):
    ab.confirm(crashed.workspace, "A", crashed.dates[3])
    status = crashed.status()
    assert (status.equity, len(status.trades), len(status.halts)) == (25_000, 1, 2)


def test_an_operators_halt_outlasts_it(crashed):
    halting.halt(crashed.workspace)
    ab.confirm(crashed.workspace, "A", crashed.dates[3], "split")
    assert [halt.author for halt in halting.halts_in_force(crashed.workspace)] == ["operator"]


def test_a_true_loss_that_the_false_sale_hid_halts_on_its_day(crashed):
    ingest(crashed, [24], 6)
    crashed.status()
    ab.confirm(crashed.workspace, "A", crashed.dates[3], "split")
    assert [halt.day for halt in halting.halts_in_force(crashed.workspace)] == [crashed.dates[6]]


def test_a_later_halt_that_was_true_and_was_lifted_stays_lifted(days):
    days.start(**HOLDER | {"entry": {"when": "close > 0", "size": "fixed_usd(1000)"}})
    days.start("other", **HOLDER | {"universe": ["B"]})
    for session, closes in enumerate([(100, 100), (50, 100), (50, 94), (50, 94)], 1):
        for symbol, close in zip("AB", closes, strict=True):
            ingest(days, [close], session, symbol)
        days.status()
    halting.resume(days.workspace)
    ab.confirm(days.workspace, "A", days.dates[2], "split")
    assert days.status().equity == 100_000
    assert ab.show(days.workspace, "halts")["action"].tolist() == ["halt", "lift"]


def test_a_rename_undoes_the_payout(days):
    days.start(**HOLDER)
    ingest(days, [100] * 15, 1, "SPY")
    ingest(days, [100, 100], 1)
    ingest(days, [101] * 13, 3, "NEW")
    assert [trade.reason for trade in days.status().trades] == ["stopped_trading"]
    ab.confirm(days.workspace, "A", days.dates[3], "rename", new_symbol="NEW")
    status = days.status()
    assert (status.trades, [each.symbol for each in status.positions]) == ((), ["NEW"])
    assert status.equity == pytest.approx(101_000)


def test_an_answer_can_be_changed_either_way(crashed):
    for answer, equity, halts in [("real", 25_000, 2), ("split", 101_000, 0), ("real", 25_000, 2)]:
        ab.confirm(crashed.workspace, "A", crashed.dates[3], answer)
        status = crashed.status()
        assert (status.equity, len(status.halts)) == (pytest.approx(equity), halts)


def test_an_action_undoes_a_fall_that_was_not_suspect(days):
    days.start(**HOLDER | {"risk": {"stop_loss_pct": 5}})
    for session, close in enumerate([100, 100, 94, 94, 94], 1):
        ingest(days, [close], session)
        status = days.status()
    assert (status.equity, len(status.halts), status.warnings) == (94_000, 1, [])
    ab.confirm(days.workspace, "A", days.dates[3], "spin-off")
    status = days.status()
    assert (status.trades, status.halts) == ((), [])
    assert status.equity == pytest.approx(100_000, rel=1e-4)


def test_the_other_reading_has_no_false_sale(crashed):
    other = crashed.status().rewards_without_suspects
    assert (other["total_return"], other["trade_count"]) == (pytest.approx(0.01), 0)
