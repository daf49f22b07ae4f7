import math
from itertools import combinations, product

import numpy as np
import pytest
from scipy import integrate, stats

from rainier_ab.scoring import overfitting
from rainier_ab.scoring.overfitting import deflated_sharpe, expected_best_sharpe
from rainier_ab.scoring.rewards import find_reward
from rainier_ab.scoring.scorecard import Moments
from rainier_ab.scoring.significance import (
    SignFlips,
    daily_difference,
    e_values,
    net_of_market,
    paired_t,
    within_regimes,
)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(0, 0.01, shape)


def test_the_deflated_sharpe_ratio_of_the_papers_example():
    moments = Moments(1250, 2.5 / math.sqrt(250), -3, 10)
    assert expected_best_sharpe(100, 0.5 / 250) == pytest.approx(0.113172, abs=1e-6)
    found = [deflated_sharpe(moments, expected_best_sharpe(n, 0.5 / 250)) for n in (100, 46)]
    assert found == pytest.approx([0.900397, 0.950502], abs=1e-6)


def test_the_t_test_is_scipys():
    d = noise(60) + 0.001
    assert paired_t(d) == pytest.approx(stats.ttest_1samp(d, 0, alternative="greater").pvalue)


def test_sign_flips_match_all_flips_written_out():
    family = noise(3, 48) + np.array([[0.003], [0.0], [-0.001]])
    blocks = np.array([[d[at : at + 5].sum() for at in range(0, 48, 5)] for d in family])

    def statistic(signs):
        return (blocks * signs).sum(axis=1) / np.sqrt((blocks**2).sum(axis=1))

    greatest = np.array([statistic(signs).max() for signs in product([-1, 1], repeat=10)])
    exact = [(greatest >= observed).mean() for observed in statistic(1)]
    assert [SignFlips(family, 0).p_value(d) for d in family] == pytest.approx(exact, abs=0.012)


def test_copies_of_a_challenger_cost_nothing_and_the_smallest_p_is_one_in_ten_thousand():
    d = noise(300) + 0.001
    assert SignFlips(np.tile(d, (300, 1)), 0).p_value(d) == SignFlips(d[None], 0).p_value(d)
    assert SignFlips(d[None] + 1, 0).p_value(d + 1) == 1e-4


def test_the_e_value_is_the_mixture_that_it_claims_to_be():
    d, sigma = noise(80) + 0.002, 0.01
    prior = stats.halfnorm(scale=1 / (5 * sigma))
    mixed = integrate.quad(
        lambda bet: math.exp(bet * d.sum() - bet**2 * (d @ d) / 2) * prior.pdf(bet), 0, 300
    )
    assert e_values(d, sigma)[-1] == pytest.approx(mixed[0])


def test_daily_looks_raise_few_false_alarms():
    alarms = [e_values(d, 0.01).max() >= 20 for d in noise(1000, 250)]
    assert 0 < np.mean(alarms) < 0.03


def test_leverage_is_no_edge_in_sharpe():
    champion = noise(100) + 0.003
    assert not daily_difference(find_reward("sharpe"), champion, 2 * champion).any()
    assert daily_difference(find_reward("total_return"), champion, 2 * champion).mean() > 0


def test_adjustments_remove_the_market_and_the_regimes():
    market, own = noise(500) + 0.002, noise(500, seed=1) / 100
    assert net_of_market(0.5 * market + own, market) == pytest.approx(own, abs=3e-5)
    regimes = np.arange(500) // 250
    stratified = within_regimes(own + regimes * 0.01, regimes)
    assert (stratified.mean(), stratified.std()) == pytest.approx(
        (own.mean() + 0.005, own.std()), rel=0.01
    )


def test_the_probability_of_overfitting_matches_a_plain_loop(monkeypatch):
    monkeypatch.setattr(overfitting, "CSCV_BLOCKS", 6)
    returns, below = noise(4, 60), []
    for chosen in combinations(range(6), 3):
        inside = np.isin(np.arange(60) // 10, chosen)
        first, second = (
            part.mean(1) / part.std(1, ddof=1) for part in (returns[:, inside], returns[:, ~inside])
        )
        below.append(stats.rankdata(second)[first.argmax()] / 5 < 0.5)
    assert overfitting.overfitting_probability(returns) == pytest.approx(np.mean(below))


def test_cross_validation_matches_a_plain_loop():
    returns, gains = noise(4, 120), []
    for chosen in combinations(range(6), 2):
        tested = [day for day in range(120) if day // 20 in chosen]
        trained = [day for day in range(120) if min(abs(day - other) for other in tested) > 5]
        first, second = (
            returns[:, days].mean(1) / returns[:, days].std(1, ddof=1) for days in (trained, tested)
        )
        gains.append((second[1 + first[1:].argmax()] - second[0]) * 252**0.5)
    assert overfitting.purged_cross_validation(returns, 5, 252).mean_gain == pytest.approx(
        np.mean(gains)
    )


def test_spa_has_the_right_sign_and_ignores_the_champions_twin():
    differences = np.vstack([noise(300) - 0.003, np.zeros(300)])
    assert overfitting.superior_predictive_ability(differences, 0) > 0.5
    assert overfitting.superior_predictive_ability(-differences, 0) < 0.01


def test_days_that_repeat_count_for_less():
    assert overfitting.effective_days(noise(400).repeat(2), 10) == pytest.approx(420, rel=0.2)
