import random
import statistics
from dataclasses import FrozenInstanceError
from itertools import pairwise

import numpy as np
import pytest
from scipy.stats import spearmanr

import rainier_ab as ab
from rainier_ab.market.corpus import Regime
from rainier_ab.scoring.rewards import find_reward
from rainier_ab.scoring.windows import Span, walk_forward
from rainier_ab_tests.support import write_spec
from rainier_ab_tests.tiny import bars, corpus_of, outcomes_of


def reward(name, outcomes):
    return find_reward(name)(outcomes)


def test_a_pick_is_bought_at_the_next_open_and_pays_both_sides():
    corpus = corpus_of(bars("A", [(1, 1), (100, 104), (104, 110)]))
    outcomes = outcomes_of(corpus, ["A"], horizon=2, cost_bps=100)
    assert outcomes.basket.days[0].fwd_return[2]["A"] == pytest.approx(110 * 0.99 / 101 - 1)
    assert outcomes.equity.curve == pytest.approx(
        [1, 0.5 + 0.5 * 104 / 101, 0.5 + 0.5 * 108.9 / 101]
    )


def test_overlapping_holds_are_not_compounded():
    prices = [(1.01 ** (day - 1), 1.01**day) for day in range(20)]
    returns = outcomes_of(corpus_of(bars("A", prices)), ["A"] * 20).equity.returns
    assert np.prod(1 + returns[4:14]) - 1 == pytest.approx(0.1046, abs=1e-4)


def test_a_delisted_pick_is_never_dropped():
    corpus = corpus_of(bars("A", [10, 10, 4]) + bars("B", [1] * 6))
    outcomes = outcomes_of(corpus, ["A"])
    assert outcomes.basket.days[0].fwd_return[5]["A"] == pytest.approx(-0.6)
    assert reward("total_return", outcomes) == pytest.approx(-0.6 / 5)


def test_nothing_is_bought_on_a_missing_day_and_a_holder_takes_the_gap():
    corpus = corpus_of(bars("A", [100, 100, None, 80, 80]))
    days = outcomes_of(corpus, ["A", "A"], horizon=3).basket.days
    assert [day.fwd_return[3]["A"] for day in days] == [pytest.approx(-0.2), None]
    assert days[0].fwd_return[5]["A"] is None
    with pytest.raises(FrozenInstanceError):
        days[0].regime = "bull"


def test_an_empty_slot_is_cash_and_the_embargo_selects_nothing():
    corpus = corpus_of(bars("A", [(100, 110)] * 10))
    outcomes = outcomes_of(corpus, ["A"] * 10, horizon=1, size=2, embargo=4)
    assert outcomes.equity.returns == pytest.approx([0.05] * 6)
    assert len(outcomes.selection_days) == 6


@pytest.mark.parametrize(
    ("prices", "gain", "day"),
    [
        ([100, 100, 100, None, None, (20, 25), 25], -0.8, 5),
        ([100, 100, 100, *[None] * 12, (20, 25), 25], -0.8, 15),
        ([100, 100, None, 20, 20], -0.8, 3),
    ],
)
def test_a_pick_that_is_halted_over_its_exit_is_sold_when_it_trades_again(prices, gain, day):
    corpus = corpus_of(bars("A", prices) + bars("B", [1] * len(prices)))
    outcomes = outcomes_of(corpus, ["A"], horizon=3)
    assert outcomes.basket.days[0].fwd_return[3]["A"] == pytest.approx(gain)
    assert outcomes.equity.curve[day - 1 : day + 1] == pytest.approx([1, 1 + gain / 3])
    assert reward("total_return", outcomes) == pytest.approx(gain / 3)


def test_a_bar_with_no_volume_neither_buys_nor_sells():
    rows = bars("A", [100, 100, 101, 101, 80])
    rows[2]["volume"] = rows[3]["volume"] = 0
    days = outcomes_of(corpus_of(rows), ["A", "A"], horizon=2).basket.days
    assert [day.fwd_return[2]["A"] for day in days] == [pytest.approx(-0.2), None]


def test_a_halted_pick_that_reopens_in_the_embargo_still_counts():
    corpus = corpus_of(bars("A", [100, 100, None, None, 20, 20]) + bars("B", [1] * 6))
    outcomes = outcomes_of(corpus, ["A"], horizon=2, embargo=5)
    assert outcomes.equity.curve == pytest.approx([1, 1, 0.6])


def test_a_payout_that_was_too_high_is_taken_back_even_into_a_debit():
    halted = bars("A", [100, 100, *[None] * 13, 1, 1])
    corpus = corpus_of(halted + bars("B", [(1, 1)] * 13 + [(1, 0.5)] + [(1, 1)] * 3))
    curve = outcomes_of(corpus, ["A", "", *["B", ""] * 7], horizon=2).equity.curve
    # The sleeve's 0.5 was paid out and halved in B. Then A takes 0.495 of it back.
    assert curve[-1] == pytest.approx(0.5 + 0.5 - 0.495)


def plain_ledger(prices, baskets, horizon, size, cost):
    """Equity at each close, from a list of positions that is gone through every day."""
    days, cash, held, curve = len(baskets), [1 / horizon] * horizon, [], [1.0]
    closes, idle = {}, dict.fromkeys(prices, 0)

    def sell(lot, price):
        cash[lot["sleeve"]] += lot["shares"] * (price - lot["paid"]) * (1 - cost)
        lot["paid"] = price

    for day in range(1, days):
        today = {symbol: bars[day] for symbol, bars in prices.items() if bars[day]}
        closes |= {symbol: bar[1] for symbol, bar in today.items()}
        idle = {symbol: 0 if symbol in today else count + 1 for symbol, count in idle.items()}
        for lot in held[:]:
            if lot["symbol"] in today and (lot["due"] < day or lot["paid"]):
                sell(lot, today[lot["symbol"]][0])
                held.remove(lot)
            elif idle[lot["symbol"]] == 10 and not lot["paid"]:
                sell(lot, closes[lot["symbol"]])
        sleeve = (day - 1) % horizon
        stake = max(cash[sleeve], 0) / size
        for symbol in baskets[day - 1] if day - 1 + horizon < days else []:
            if symbol in today:
                shares = stake / (today[symbol][0] * (1 + cost))
                terms = {"sleeve": sleeve, "due": day - 1 + horizon, "paid": 0}
                held.append({"symbol": symbol, "shares": shares} | terms)
                cash[sleeve] -= stake
        for lot in [lot for lot in held if lot["due"] == day and lot["symbol"] in today]:
            sell(lot, closes[lot["symbol"]])
            held.remove(lot)
        unsold = (lot["shares"] * closes[lot["symbol"]] for lot in held if not lot["paid"])
        curve.append(sum(cash) + sum(unsold))
    return curve


@pytest.mark.parametrize("seed", range(40))
def test_the_book_matches_a_plain_ledger_of_sleeves(seed):
    draw, days = random.Random(seed), 45
    horizon, size = draw.choice([1, 2, 3, 5, 15]), draw.randint(1, 3)
    cost, prices = draw.choice([0, 0.002]), {}
    for symbol in "ABCD":
        halt = range(start := draw.randrange(5, days), start + draw.choice([3, 9, 10, 14, days]))
        prices[symbol] = [
            None
            if day in halt or draw.random() < 0.15
            else (draw.uniform(8, 12), draw.uniform(8, 12))
            for day in range(days)
        ]
    baskets = [draw.sample("ABCD", draw.randint(0, size)) for _ in range(days)]
    corpus = corpus_of([row for s in prices for row in bars(s, prices[s])] + bars("Z", [1] * days))
    outcomes = outcomes_of(corpus, baskets, horizon, cost * 10_000, size)
    assert outcomes.equity.curve == pytest.approx(
        plain_ledger(prices, baskets, horizon, size, cost)
    )


def test_basket_rewards_match_plain_sums_over_the_days(workspace):
    outcomes = ab.outcomes(workspace, "layer-weights", "mf35")
    days = outcomes.basket.days
    picked = [list(day.fwd_return[5].values()) for day in days]
    ranked = [[name.fwd_return[5] for name in day.ranked] for day in days]

    def loss(returns):
        return statistics.mean(max(0, -gain) for gain in returns)

    expected = {
        "hit_rate": statistics.mean(gain > 0 for day in picked for gain in day),
        "turnover": statistics.mean(
            len(set(b.symbols) - set(a.symbols)) / len(b.symbols) for a, b in pairwise(days)
        ),
        "dodged_loss": statistics.mean(
            loss(a) - loss(b) for a, b in zip(ranked, picked, strict=True)
        ),
        "rank_correlation": statistics.mean(
            spearmanr([name.composite for name in day.ranked], gains).statistic
            for day, gains in zip(days, ranked, strict=True)
        ),
    }
    assert {name: reward(name, outcomes) for name in expected} == pytest.approx(expected)


def test_a_return_belongs_to_the_regime_of_the_close_before_it():
    spy = [100 + day for day in range(205)] + [50, 50]
    corpus = corpus_of(bars("SPY", spy) + bars("A", [(10, 10)] * 205 + [(10, 5), (5, 5)]))
    outcomes = outcomes_of(corpus, ["A"] * 207, horizon=1)
    assert reward("total_return", outcomes.in_regime(Regime.BULL)) == pytest.approx(-0.5)
    assert reward("total_return", outcomes.in_regime(Regime.BEAR)) == 0


@pytest.mark.parametrize(
    ("horizon", "days", "expected"),
    [
        (5, 246, [0.13653955, 1.59701817, 0.04849556, 0.54390244, 0.66204082]),
        (20, 231, [0.19216686, 2.55685605, 0.03458770, 0.63549784, 0.66000000]),
    ],
)
def test_the_reference_values_of_2017(real, horizon, days, expected):
    spec = write_spec(real, horizon=horizon, window={"train": "2017-01-03..2017-12-29"})
    champion = ab.run(real, spec).scorecards[0]
    names = ["total_return", "sharpe", "max_drawdown", "hit_rate", "turnover"]
    assert champion.n_selection_days == days
    assert [champion.rewards[name] for name in names] == pytest.approx(expected, abs=1e-8)


def test_folds_follow_each_other_and_shrink_in_proportion():
    folds = walk_forward(Span(0, 503, embargo=20), embargo=20)
    assert [(fold.test.first, fold.test.last, fold.test.embargo) for fold in folds] == [
        (252, 314, 0),
        (315, 377, 0),
        (378, 440, 0),
        (441, 503, 20),
    ]
    assert folds[1].train == Span(63, 314, 20)
    assert [(len(fold.train), len(fold.test)) for fold in walk_forward(Span(0, 209), 20)] == [
        (120, 30)
    ] * 3
