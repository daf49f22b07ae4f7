"""How much of the best result among many is luck. These are reported, and decide nothing."""

import math
from dataclasses import dataclass
from itertools import combinations
from statistics import NormalDist

import numpy as np

from rainier_ab.arrays import Flags, Floats
from rainier_ab.scoring.outcomes import NEGLIGIBLE
from rainier_ab.scoring.scorecard import Moments
from rainier_ab.scoring.significance import block_length

CSCV_BLOCKS = 16
CPCV_GROUPS, CPCV_TESTED = 6, 2
SPA_DRAWS = 1_000
SPA_MOST_CHALLENGERS = 500
_CELLS_AT_ONCE = 2_000_000
EULER_GAMMA = 0.5772156649015329
_NORMAL = NormalDist()


@dataclass(frozen=True)
class CrossValidation:
    """The annual Sharpe ratio of the chosen challenger less the champion's, out of sample."""

    splits: int
    mean_gain: float
    share_won: float


def overfitting_probability(returns: Floats) -> float | None:
    """How often the best on half the days is no better than the median on the other half.

    This is CSCV (Bailey, Borwein, López de Prado and Zhu, 2017). A tie with the median counts half.
    """
    count, days = returns.shape
    if count < 2 or days < 2 * CSCV_BLOCKS:
        return None
    edges = np.linspace(0, days, CSCV_BLOCKS + 1).astype(int)
    sums = np.add.reduceat(returns, edges[:-1], axis=1).T
    squares = np.add.reduceat(returns**2, edges[:-1], axis=1).T
    halves = _choices(CSCV_BLOCKS, CSCV_BLOCKS // 2).astype(float)
    below = 0.0
    for some in np.array_split(halves, 1 + len(halves) * count // _CELLS_AT_ONCE):
        inside, outside = (
            _sharpe(half @ sums, half @ squares, (half @ np.diff(edges))[:, None])
            for half in (some, 1 - some)
        )
        chosen = np.take_along_axis(outside, inside.argmax(axis=1)[:, None], axis=1)
        below += float((1 - np.sign(np.sign(chosen - outside).sum(axis=1))).sum()) / 2
    return below / len(halves)


def purged_cross_validation(
    returns: Floats, purge: int, sessions_a_year: int
) -> CrossValidation | None:
    """Choose on four of six groups of days, and test on the other two (López de Prado, 2018).

    The `purge` days on either side of a tested group take no part in the choice.
    """
    days = returns.shape[1]
    group = np.arange(days) * CPCV_GROUPS // max(days, 1)
    tested = _choices(CPCV_GROUPS, CPCV_TESTED)[:, group]
    ends = np.flatnonzero(np.diff(group))
    near = np.abs(np.arange(days)[:, None] - ends - 0.5) < purge
    is_border = tested[:, ends] != tested[:, ends + 1]
    trained = ~tested & ~(is_border @ near.T)
    if min(trained.sum(axis=1).min(), tested.sum(axis=1).min()) < 2:
        return None
    inside, outside = (
        _sharpe(mask @ returns.T, mask @ (returns**2).T, mask.sum(axis=1, keepdims=True))
        for mask in (trained.astype(float), tested.astype(float))
    )
    chosen = 1 + inside[:, 1:].argmax(axis=1)
    gains = (outside[np.arange(len(chosen)), chosen] - outside[:, 0]) * np.sqrt(sessions_a_year)
    return CrossValidation(len(gains), float(gains.mean()), float((gains > 0).mean()))


def superior_predictive_ability(differences: Floats, seed: int) -> float | None:
    """Hansen's (2005) consistent p-value that no challenger beats the champion.

    `differences` is [challenger, day], challenger less champion. None for a very large family.
    """
    from arch.bootstrap import SPA

    # arch would give p = 0 for a challenger that equals the champion.
    differences = differences[differences.any(axis=1)]
    if not 0 < len(differences) <= SPA_MOST_CHALLENGERS or differences.shape[1] < 10:
        return None
    length = block_length(differences.mean(axis=0))
    losses = -differences.T
    test = SPA(np.zeros(len(losses)), losses, block_size=length, reps=SPA_DRAWS, seed=seed)
    test.compute()
    return float(test.pvalues["consistent"])


def effective_days(d: Floats, lags: int) -> float | None:
    """How many independent days `d` is worth, by Newey and West's long-run variance."""
    centred, lags = d - d.mean(), min(lags, len(d) - 1)
    if not (variance := centred @ centred):
        return None
    shared = sum((1 - k / (lags + 1)) * (centred[k:] @ centred[:-k]) for k in range(1, lags + 1))
    return float(len(d) / max(1.0, 1 + 2 * shared / variance))


def _choices(count: int, chosen: int) -> Flags:
    picks = np.array(list(combinations(range(count), chosen)))
    masks: Flags = (picks[:, :, None] == np.arange(count)).any(axis=1)
    return masks


def _sharpe(sums: Floats, squares: Floats, days: Floats) -> Floats:
    mean = sums / days
    deviation = np.sqrt(np.maximum(squares - sums * mean, 0) / (days - 1))
    sharpe: Floats = np.where(deviation > NEGLIGIBLE, mean / np.maximum(deviation, NEGLIGIBLE), 0)
    return sharpe


def expected_best_sharpe(trials: int, variance: float) -> float:
    """The Sharpe ratio that the best of so many trials would show with no edge at all."""
    if trials < 2:
        return 0.0
    usual, far = _NORMAL.inv_cdf(1 - 1 / trials), _NORMAL.inv_cdf(1 - 1 / (trials * math.e))
    return math.sqrt(variance) * ((1 - EULER_GAMMA) * usual + EULER_GAMMA * far)


def deflated_sharpe(moments: Moments, best_by_luck: float) -> float | None:
    """The probability that the true Sharpe ratio is above `best_by_luck`."""
    sharpe = moments.sharpe
    spread = 1 - moments.skew * sharpe + (moments.kurtosis - 1) / 4 * sharpe**2
    if spread <= 0:
        return None
    return _NORMAL.cdf((sharpe - best_by_luck) * math.sqrt((moments.days - 1) / spread))
