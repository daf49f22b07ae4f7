"""Halts, delistings, bad ticks and actions in the engine, with values worked out by hand."""

import numpy as np
import pytest

from rainier_ab.candidates.rules.checks import open_losses
from rainier_ab.candidates.rules.planned_trades import PlannedTrade, trade_plans
from rainier_ab.candidates.rules.simulator import Simulator
from rainier_ab.market.suspects import find_suspects
from rainier_ab.scoring.stakes import Stakes
from rainier_ab.scoring.windows import Span, Terms
from rainier_ab_tests.candidates.rules.charts import brief, corpus_of, run, strategy
from rainier_ab_tests.tiny import outcomes_of

AFTER_TWO_BARS = "position_age_bars() >= 2"


def quiet(price):
    return (price,) * 4 + (0,)


def growth(result):
    return result.outcomes.equity.summary.growth - 1


def test_an_exit_waits_for_a_bar_with_volume():
    corpus = corpus_of(A=[100, 100, 101, quiet(101), quiet(101), 80])
    assert brief(run(corpus, exit=AFTER_TWO_BARS).outcomes) == [(1, 100, 5, 80, "signal")]


def test_no_entry_and_no_stop_fills_on_a_bar_with_no_volume():
    corpus = corpus_of(A=[100, quiet(100), 100, 100, quiet(50), 100])
    result = run(corpus, risk={"stop_loss_pct": 10})
    assert (result.outcomes.trades, result.trades["entered"].tolist()) == ((), [3])


@pytest.mark.parametrize("volumes", [[0] * 5, [1e9, 1e9, None, None, None]])
def test_a_symbol_whose_volume_is_not_reported_trades_as_usual(volumes):
    corpus = corpus_of(A=[(100, 100, 100, 100, volume) for volume in volumes])
    result = run(corpus, exit=AFTER_TWO_BARS, max_volume_pct=None)
    assert brief(result.outcomes) == [(1, 100, 3, 100, "signal")]


def test_a_planned_exit_that_falls_in_a_halt_fills_at_the_next_open():
    corpus = corpus_of(A=[100, 100, None, (80, 95, 80, 95)])
    plans = [PlannedTrade("A", corpus.day(0), hold=2)]
    assert brief(trade_plans(corpus, Terms(), Span(0, 3), plans)) == [(1, 100, 3, 80, "time")]


@pytest.mark.parametrize("padding", [[], [quiet(4)] * 17])
def test_a_delisted_name_frees_its_slot_after_ten_sessions(padding):
    corpus = corpus_of(A=[10, 10, 4, *padding], B=[50] * 14 + [55] * 6)
    result = run(corpus, universe=["A", "B"], risk={"max_positions": 1})
    assert brief(result.outcomes) == [(1, 10, 12, 4, "stopped_trading")]
    assert result.trades["entered"].tolist() == [1, 13]
    assert growth(result) == pytest.approx(0.4 * 1.1 - 1)


@pytest.mark.parametrize(
    ("day", "price", "paid_on", "gain"), [(3, 1.0, 3, -0.9), (3, None, 3, -0.6), (16, 0.0, 12, -1)]
)
def test_a_known_delisting_pays_its_price(day, price, paid_on, gain):
    corpus = corpus_of(actions=[("A", day, "delisting", price)], A=[10, 10, 4], B=[1] * 20)
    result = run(corpus)
    (trade,) = result.outcomes.trades
    assert (corpus.session(trade.exit_date), trade.net_return) == (paid_on, pytest.approx(gain))
    assert result.outcomes.equity.curve[day:] == pytest.approx(1 + gain)


@pytest.mark.parametrize(("side", "gain"), [("long", -0.8), ("short", 0.8)])
def test_a_ticker_that_trades_again_books_the_difference_on_that_day(side, gain):
    corpus = corpus_of(A=[100, 100, *[None] * 12, (20, 30, 20, 30)], B=[1] * 15)
    result = run(corpus, side=side, borrow_pct=0)
    assert result.outcomes.equity.curve[-2:] == pytest.approx([1, 1 + gain])
    assert result.outcomes.trades[0].net_return == pytest.approx(gain)


def test_the_difference_may_put_the_cash_in_debit():
    corpus = corpus_of(A=[100, 100, *[None] * 12, 20, 20], B=[50] * 15 + [55])
    result = run(corpus, universe=["A", "B"], risk={"max_positions": 1})
    assert result.outcomes.equity.curve[-2:] == pytest.approx([0.2, 0.3])


def test_a_ticker_that_another_company_took_owes_its_holders_nothing():
    bars = [100, 100, *[None] * 12, 20]
    corpus = corpus_of(actions=[("A", 14, "delisting", 100.0)], A=bars, B=[1] * 15)
    assert growth(run(corpus)) == 0


def test_a_search_pays_out_as_a_single_run_does():
    corpus = corpus_of(A=[100, 100, *[None] * 12, 20, 25, 30], B=[50] * 17)
    simulator = Simulator.of(strategy(universe=["A", "B"]), corpus, Terms())
    spans = [Span(0, 12), Span(0, 16), Span(3, 16), Span(0, 16)]
    returns, _ = simulator.run_population({}, simulator.span_rows(spans))
    for row, span in zip(returns, spans, strict=True):
        assert np.array_equal(row[: len(span) - 1], simulator.run(span).returns)


@pytest.mark.parametrize(
    ("bar", "levels"),
    [
        ((500, 505, 4.95, 503), {"stop_loss_pct": 20}),
        ((500, 5050, 499, 503), {"take_profit_pct": 20}),
    ],
)
def test_a_bad_tick_reaches_no_level(bar, levels):
    assert run(corpus_of(A=[500, 500, bar, 503]), risk=levels).outcomes.trades == ()


def test_a_bad_open_is_missing_so_the_close_fills():
    result = run(corpus_of(A=[500, (5, 505, 5, 501), 503]))
    assert result.trades["entry_price"].tolist() == [501]


def test_a_true_collapse_is_no_bad_tick():
    result = run(corpus_of(A=[500, 500, (490, 500, 40, 50)]), risk={"stop_loss_pct": 20})
    assert brief(result.outcomes) == [(1, 500, 2, 400, "stop_loss")]


@pytest.mark.parametrize(
    ("closes", "action", "gain"),
    [
        ([100, 100, 25, 26], ("split", 4.0), 0.04),
        ([25, 25, 25, 26], ("split", 4.0), 0.04),
        ([100, 100, 75, 78], ("split", 4 / 3), 0.04),
        ([10, 10, 100, 104], ("split", 0.1), 0.04),
        ([100, 100, 98, 98], ("dividend", 2.0), 0),
        ([100, 100, 100, 100], ("dividend", 2.0), 0.02),
        ([100, 100, 70, 70], ("spin_off", 31.0), 0.01),
        ([70, 70, 70, 70], ("spin_off", 30.0), 0),
        ([100, 100, 70, 77], ("spin_off", None), 0.1),
        ([100, 100, 50, 101], ("bad_bar",), 0.01),
    ],
)
@pytest.mark.parametrize("sign", [1, -1])
def test_a_known_action_gives_the_holders_true_return_once(closes, action, gain, sign):
    corpus = corpus_of(actions=[("A", 2, *action)], A=closes)
    side, risk = ("long" if sign > 0 else "short"), {"stop_loss_pct": 15}
    result = run(corpus, side=side, borrow_pct=0, fractional=True, risk=risk)
    assert (result.outcomes.trades, growth(result)) == ((), pytest.approx(sign * gain))


@pytest.mark.parametrize("universe", [["FB"], ["META"], ["FB", "META"], "all"])
def test_a_renamed_security_is_one_holding(universe):
    tables = {"FB": [100, 100, 101], "META": [7, 7, 7, 102, 110, 120]}
    result = run(
        corpus_of(actions=[("FB", 3, "rename", None, "META")], **tables), universe=universe
    )
    assert (len(result.trades), growth(result)) == (1, pytest.approx(0.2))


def test_a_ticker_that_is_taken_on_the_day_of_a_rename_is_another_security():
    tables = {"IR": [100, 100, 30, 30], "TT": [None, None, 101, 102]}
    corpus = corpus_of(actions=[("IR", 2, "rename", None, "TT")], **tables)
    closes = np.nan_to_num(corpus.bars.close).tolist()
    assert closes[corpus.code("IR", corpus.day(1))] == [100, 100, 101, 102]
    assert closes[corpus.code("IR", corpus.day(2))] == [0, 0, 30, 30]


def test_orders_that_leave_money_idle_are_counted():
    corpus = corpus_of(A=[(10, 10, 10, 10, 10_000)] * 2, B=[6000] * 2, C=[50] * 2)
    entry = {"when": "true", "size": "fixed_usd(5000)"}
    cuts = run(corpus, entry=entry, universe=["A", "B", "C"]).outcomes.cut_orders
    # The cap allows 300 shares of A, and no share of B fits.
    assert (cuts.orders, cuts.capped, cuts.too_dear) == (3, 1, 1)
    assert (cuts.ordered, cuts.idle) == (15_000, 2000 + 5000)
    assert run(corpus, entry=entry, universe=["C"]).outcomes.cut_orders is None


@pytest.mark.parametrize(("last_close", "is_warned"), [(130, False), (100, True)])
def test_open_losses_are_of_all_held_positions_together(last_close, is_warned):
    corpus = corpus_of(A=[100, 100, 90], B=[100, 100, last_close], C=[(100, 201, 100, 100)] * 3)
    result = run(
        corpus, universe=["A", "B", "C"], risk={"take_profit_pct": "1 + 99 * flag(high < 200)"}
    )
    assert bool(open_losses(result.trades)) == is_warned


@pytest.mark.parametrize("worth", [None, 10.0])
def test_a_payment_that_is_both_confirmed_and_ingested_counts_once(worth):
    actions = [("A", 2, "dividend", 10.0), ("A", 2, "spin_off", worth)]
    assert growth(run(corpus_of(actions=actions, A=[100, 100, 90, 90]))) == pytest.approx(0)


def test_a_dividend_is_not_reinvested_at_a_bad_close():
    corpus = corpus_of(actions=[("A", 2, "dividend", 0.1)], A=[100, 100, 0.999, 99.9])
    assert growth(run(corpus, fractional=True)) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("halt", [[None] * 3, [quiet(10)] * 3, [quiet(10), quiet(100), quiet(100)]])
def test_a_split_that_falls_in_a_halt_is_applied(halt):
    corpus = corpus_of(actions=[("A", 3, "split", 0.1)], A=[10, 10, *halt, 100, 100])
    assert run(corpus).outcomes.equity.curve == pytest.approx(1)


@pytest.mark.parametrize("padding", [None, quiet(100)])
def test_a_pick_whose_sale_waited_is_exposed_to_the_reopening(padding):
    corpus = corpus_of(A=[100] * 3 + [padding] * 6 + [200] * 5, B=[1] * 14)
    holds = outcomes_of(corpus, [["A"]], horizon=3).holds()
    assert Stakes(corpus, find_suspects(corpus)).held(holds).tolist() == [True]


def test_a_dividend_that_is_stored_under_both_tickers_counts_once():
    actions = [("A", 2, "dividend", 2.0), ("B", 2, "dividend", 2.0), ("A", 4, "rename", None, "B")]
    corpus = corpus_of(actions=actions, A=[100, 100, 98, 98], B=[100, 100, 98, 98, 98, 98])
    assert growth(run(corpus)) == pytest.approx(0)


@pytest.mark.parametrize("held", ["A", "B"])
def test_a_merger_is_no_rename(held):
    tables = {"A": [100, 100, 99, 100], "B": [115, 114, 116, 114, 114, 114]}
    corpus = corpus_of(actions=[("A", 4, "rename", None, "B")], **tables)
    assert growth(run(corpus, universe=[held])) == pytest.approx(0)
    assert [each.symbol for each in find_suspects(corpus)] == ["A"]


@pytest.mark.parametrize("basis", [0.25, 0.94, 1.1])
def test_a_copy_on_another_basis_makes_no_gap_at_a_rename(basis):
    closes = [100, 100, 98, 98, 98, 98]
    actions = [("A", 2, "dividend", 2.0), ("A", 4, "rename", None, "B")]
    corpus = corpus_of(actions=actions, A=closes[:4], B=[basis * it for it in closes])
    assert run(corpus).outcomes.equity.curve == pytest.approx(1)


def test_a_final_price_follows_a_later_split_of_the_ticker():
    actions = [("A", 2, "delisting", 100.0), ("A", 20, "split", 2.0)]
    corpus = corpus_of(actions=actions, A=[100, 100, *[None] * 15, 40, 40, 40, 20], B=[1] * 21)
    assert growth(run(corpus)) == pytest.approx(0)


@pytest.mark.parametrize("closes", [[20, 20, 15, 10, 1000], [2000, 2000, 1500, 1000, 1000]])
def test_a_later_reverse_split_makes_no_loser_too_dear_to_buy(closes):
    corpus = corpus_of(actions=[("A", 4, "split", 0.01)], A=closes)
    assert growth(run(corpus, capital=1000)) == pytest.approx(-0.5)
