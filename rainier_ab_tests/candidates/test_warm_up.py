"""When each kind of candidate can work."""

import subprocess
import sys

import numpy as np
import pytest

import rainier_ab as ab
from rainier_ab.candidates.rules.type import as_candidate
from rainier_ab.candidates.screener.type import Screener
from rainier_ab.candidates.warm_up import first_working, tradable_span
from rainier_ab.scoring.windows import Span, Terms
from rainier_ab_tests import tiny
from rainier_ab_tests.candidates.rules.charts import corpus_of, strategy

RISING = list(range(100, 160))


def listed_on(session):
    return [None] * session + RISING[session:]


@pytest.mark.parametrize(
    ("entry", "settings", "first"),
    [
        ("close > 0", {}, 10),
        ("close > sma(20)", {}, 29),
        ("close > sma(20) and close < 0", {}, 29),
        ("close > sma(20) or close > sma(5)", {}, 14),
        ("not (close < sma(20) or close < sma(5))", {}, 29),
        ("crosses_above(close, sma(20))", {}, 30),
        ("bars_since(close > 150) < 3", {}, 10),
        ("bars_since(close > sma(20)) < 3", {}, 29),
        ("on('SPY', close > sma(25) and close < 0)", {}, 24),
        ("account_drawdown_pct() < natr(5)", {}, 15),
        ("close > 0", {"risk": {"stop_loss_pct": "2 * natr(14)"}}, 24),
        ("close > 0", {"exit": "close < sma(30)"}, 10),
        ("close > sma(20)", {"universe": ["A", "YOUNG"]}, 29),
        ("close > sma(5)", {"universe": ["A", "YOUNG"], "side": "pair"}, 35),
        ("close > sma(55)", {}, None),
    ],
)
def test_a_strategy_works_once_its_entry_rule_is_defined(entry, settings, first):
    corpus = corpus_of(SPY=RISING, A=listed_on(10), YOUNG=listed_on(35))
    assert first_working(as_candidate(strategy(entry, **settings)), corpus) == first


def test_one_fund_with_a_long_history_does_not_start_a_market():
    corpus = corpus_of(SPY=RISING, QQQ=RISING, **{f"S{n}": listed_on(30) for n in range(20)})
    assert first_working(as_candidate(strategy("close > sma(5)", universe="all")), corpus) == 34


def test_the_screener_works_once_most_ranked_names_have_their_bars():
    starts = {"A": 0, "B": 5, "C": 12, "D": 0, "E": 0}
    prices = [bar for name, at in starts.items() for bar in tiny.bars(name, listed_on(at))]
    books = [
        tiny.listed(name, day, long_short="Long in" if name < "D" else "Short in")
        for name in starts
        for day in range(60)
    ]
    screener = ab.Candidate("champion", Screener(), ab.StockScreenerConfig(min_daily_bars=20))
    assert first_working(screener, tiny.corpus_of(prices, books)) == 5 + 19


@pytest.mark.parametrize(("warm_up", "first"), [(260, 25), (8, 18)])
def test_a_plugin_works_from_its_first_pick_or_after_the_warm_up_that_it_asks_for(warm_up, first):
    class Momentum(ab.CandidateType):
        name, settings_model, supplies = "momentum", ab.StrictModel, frozenset({"equity"})

        def scope(self, settings):
            return ab.Scope(books=False, all_symbols=True, warm_up=warm_up)

        def prepare(self, corpus, terms, store):
            gain = np.full(corpus.bars.close.shape, np.nan)
            gain[0, 15:] = corpus.bars.close[0, 15:] / corpus.bars.close[0, :-15]
            return lambda settings: ab.BasketReplay.from_scores(corpus, terms, gain, 1)

    candidate = ab.Candidate("champion", Momentum(), ab.StrictModel())
    assert first_working(candidate, corpus_of(SPY=RISING, A=listed_on(10))) == first


@pytest.mark.parametrize(("universe", "first"), [(["B", "C"], 24), (["A", "B", "C"], 19)])
def test_a_benchmark_is_held_from_when_the_candidate_could_trade(universe, first):
    corpus = corpus_of(SPY=RISING, A=RISING, B=listed_on(5), C=listed_on(5))
    candidate = as_candidate(strategy("close > sma(20)", universe=universe))
    replay = candidate.type.prepare(corpus, Terms(), None)(candidate.settings)
    assert first_working(candidate, corpus) == 24
    assert tradable_span(candidate, replay.outcomes(Span(0, 59))) == Span(first, 59)


def test_importing_it_does_not_load_the_compiler():
    code = "import sys, rainier_ab.candidates.warm_up; print('numba' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
