import pytest

from rainier_ab.candidates.rules.planned_trades import PlannedTrade, trade_plans
from rainier_ab.scoring.windows import Span, Terms
from rainier_ab_tests.candidates.rules.charts import brief, corpus_of

PLANS = {
    "time is up at a close": (
        [100, 101, 102, (103, 105, 103, 104)],
        {"hold": 3},
        [(1, 101, 3, 104, "time")],
    ),
    "the stop comes before the target": (
        [100, (100, 111, 94, 100)],
        {"stop": 95, "target": 110},
        [(1, 100, 1, 95, "stop_loss")],
    ),
    "a short's target": (
        [100, 100, (99, 99, 89, 92)],
        {"direction": "short", "stop": 105, "target": 90},
        [(1, 100, 2, 90, "take_profit")],
    ),
    "a limit fills at a better open": (
        [100, 97, 99],
        {"entry": 98, "hold": 2},
        [(1, 97, 2, 99, "time")],
    ),
    "a limit is not reached": ([100, (100, 101, 99, 100), 90], {"entry": 98, "hold": 2}, []),
    "the high may have come before the limit": (
        [100, (104, 106, 97, 99), 100],
        {"entry": 98, "target": 103, "hold": 2},
        [(1, 98, 2, 100, "time")],
    ),
    "it opens beyond its stop": ([100, 90, 100], {"stop": 95, "hold": 2}, []),
    "no bar the next day": ([100, None, 100, 100], {"hold": 2}, []),
}


@pytest.mark.parametrize(("bars", "levels", "expected"), PLANS.values(), ids=PLANS)
def test_a_planned_trade(bars, levels, expected):
    corpus = corpus_of(A=bars)
    plan = PlannedTrade("A", corpus.day(0), **levels)
    assert brief(trade_plans(corpus, Terms(), Span(0, corpus.last), [plan])) == expected


def test_size_costs_and_r_multiple():
    corpus = corpus_of(A=[100, 100, 110], B=[50, 50, 50])
    plans = [PlannedTrade("A", corpus.day(0), stop=95, hold=2, size=0.5)] * 2
    outcomes = trade_plans(corpus, Terms(cost_bps=10), Span(0, 2), plans)
    (trade,) = outcomes.trades
    assert (trade.shares, trade.pnl) == (500, pytest.approx(5000 - 50 - 55))
    assert trade.r_multiple == pytest.approx(4895 / 2500)
    assert outcomes.equity.curve == pytest.approx([1, 0.9995, 1.04895])


def test_an_open_just_above_the_stop_does_not_inflate_the_r_multiple():
    corpus = corpus_of(A=[100, 95.01, 100.01])
    plans = [PlannedTrade("A", corpus.day(0), entry=100, stop=95, hold=2)]
    (trade,) = trade_plans(corpus, Terms(cost_bps=0), Span(0, 2), plans).trades
    assert trade.r_multiple == pytest.approx(1)


def test_nothing_is_planned_in_the_embargo():
    corpus = corpus_of(A=[100, 100, 110, 120])
    plans = [PlannedTrade("A", corpus.day(2), hold=1)]
    assert len(trade_plans(corpus, Terms(), Span(0, 3), plans).trades) == 1
    outcomes = trade_plans(corpus, Terms(), Span(0, 3, embargo=2), plans)
    assert (outcomes.trades, outcomes.equity.returns.tolist()) == ((), [0, 0, 0])
