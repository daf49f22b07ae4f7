"""Significance tests for promotion."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import scipy  # It loads `special` on first use, which a run on train never makes.

from rainier_ab.arrays import Floats
from rainier_ab.errors import MissingDataError
from rainier_ab.experiments.spec import Gate
from rainier_ab.experiments.verdict import SEED, Edge, TestName
from rainier_ab.scoring import significance
from rainier_ab.scoring.rewards import Measure, find_reward, rests_on_holds
from rainier_ab.scoring.significance import PRIOR_DAYS, Pair, SignFlips, e_values, paired_t

POWER = 0.8
# Any value fixed in advance keeps the anytime test valid. This serves where train shows no spread.
FALLBACK_SIGMA = 0.005


@dataclass(frozen=True)
class Significance:
    """What a test found. `d` is the challenger's daily lead over the champion."""

    test: TestName
    p_value: float
    level: float
    d: Floats
    # The t-statistic that the test needs after a given number of days.
    critical_value: Callable[[int], float]
    holdout_p_value: float | None = None
    e_value: float | None = None
    shows_harm: bool = False

    def edge(self, sessions_a_year: int) -> Edge | None:
        """The lead as yearly figures. None with under two days, or with no variation."""
        days = len(self.d)
        if days < 2 or not (deviation := float(self.d.std(ddof=1))):
            return None
        mean = float(self.d.mean())
        annual, low, high = annual_interval(self.d, sessions_a_year)
        more_sessions = None
        if mean > 0:
            needed = days
            # The anytime test asks for a little more as the days go by.
            for _ in range(3):
                needed = max(days, math.ceil((self._shown(needed) * deviation / mean) ** 2))
            more_sessions = needed - days
        return Edge(
            days=days,
            annual_difference=annual,
            interval=(low, high),
            information_ratio=mean / deviation * math.sqrt(sessions_a_year),
            detectable_information_ratio=self._shown(days) * math.sqrt(sessions_a_year / days),
            more_sessions=more_sessions,
            detectable_annual_difference=self._shown(days)
            * deviation
            * sessions_a_year
            / math.sqrt(days),
        )

    def _shown(self, days: int) -> float:
        return self.critical_value(days) + float(scipy.special.ndtri(POWER))


def annual_interval(d: Floats, sessions_a_year: int) -> tuple[float, float, float]:
    """A year's worth of the mean daily difference, and the ends of its 95% interval."""
    annual = float(d.mean()) * sessions_a_year
    margin = (
        float(scipy.special.stdtrit(len(d) - 1, 0.975) * d.std(ddof=1))
        / math.sqrt(len(d))
        * sessions_a_year
    )
    return annual, annual - margin, annual + margin


class Test(Protocol):
    """A test that a challenger beats the champion by more than luck explains."""

    def __call__(self, pairs: Sequence[Pair]) -> Significance:
        """Test the periods in `pairs`, oldest first."""


def differences(primary: Measure, gate: Gate, pairs: Sequence[Pair]) -> Floats:
    """The daily differences of the periods end to end, adjusted as the gate asks."""
    champion, challenger = map(
        np.concatenate, zip(*(it.daily(primary) for it in pairs), strict=True)
    )
    d = significance.daily_difference(primary, champion, challenger)
    if gate.adjust_for_market:
        markets = [market for pair in pairs if (market := pair.market) is not None]
        if len(markets) < len(pairs):
            raise MissingDataError(
                f"gate.adjust_for_market needs the prices of {pairs[0].champion.corpus.benchmark} "
                "over the whole window. Ingest them."
            )
        d = significance.net_of_market(d, np.concatenate(markets))
    if gate.stratify_by_regime:
        d = significance.within_regimes(d, np.concatenate([pair.regimes for pair in pairs]))
    return d


@dataclass(frozen=True)
class FinalistTest:
    """A paired test of one challenger that was chosen without these days."""

    primary: Measure
    gate: Gate
    level: float
    horizon: int

    def __call__(self, pairs: Sequence[Pair]) -> Significance:
        """A t-test of the last period, or a bootstrap if the reward has no daily series."""
        d = differences(self.primary, self.gate, pairs[-1:])
        if self.primary.daily:
            return Significance("paired_t", paired_t(d), self.level, d, self._critical_value)
        return Significance(
            "bootstrap", self._bootstrap(pairs[-1]), self.level, d, self._critical_value
        )

    def _bootstrap(self, pair: Pair) -> float:
        resampled = significance.resample_gain(pair, self.primary, self.horizon, SEED)
        p_value = resampled.p_value if resampled else 1.0
        if rests_on_holds(self.primary):
            # Over overlapping holds a bootstrap alone passes too many challengers with no edge.
            return max(p_value, significance.batch_p_value(pair, self.primary, self.horizon))
        return p_value

    def _critical_value(self, days: int) -> float:
        return -float(scipy.special.stdtrit(days - 1, self.level))


class PooledTest:
    """A sign-flip test of challengers that were all chosen before anyone saw these days."""

    def __init__(
        self, primary: Measure, gate: Gate, level: float, family: Sequence[Floats]
    ) -> None:
        """`family` has the differences of every challenger ever tried on these days."""
        self._primary, self._gate, self._level = primary, gate, level
        self._flips = SignFlips(np.array([d for d in family if d.any()] or family[:1]), SEED)
        self._critical_value = self._flips.critical_value(level)

    def __call__(self, pairs: Sequence[Pair]) -> Significance:
        """Test all the periods end to end, against the luckiest of the family."""
        d = differences(self._primary, self._gate, pairs)
        alone = paired_t(differences(self._primary, self._gate, pairs[-1:]))
        p_value = self._flips.p_value(d)
        return Significance(
            "sign_flip", p_value, self._level, d, lambda _: self._critical_value, alone
        )


@dataclass(frozen=True)
class AnytimeTest:
    """A test that stays valid when a shadow is looked at daily. It is fixed at the start."""

    primary: str
    sigma: float
    scale: float
    challengers: int
    alpha: float

    @classmethod
    def frozen_on(cls, train: Pair, primary: str, challengers: int, alpha: float) -> "AnytimeTest":
        """The test of one among so many `challengers`, with its scale taken from train."""
        champion, challenger = train.daily(reward := find_reward(primary))
        sigma = float(significance.daily_difference(reward, champion, challenger).std(ddof=1))
        scale = significance.volatility_scale(champion, challenger)
        return cls(primary, sigma or FALLBACK_SIGMA, scale, challengers, alpha)

    def __call__(self, pairs: Sequence[Pair]) -> Significance:
        """Test the shadow, which is the last period, for a lead and for harm."""
        reward = find_reward(self.primary)
        d = significance.daily_difference(reward, *pairs[-1].daily(reward), self.scale)
        ahead, behind = (np.append(1.0, e_values(signed, self.sigma)) for signed in (d, -d))
        # A test that has fired stays fired, unless the opposite one fires later.
        last_ahead, last_behind = (
            np.flatnonzero(values >= self.threshold).max(initial=0) for values in (ahead, behind)
        )
        peak = float(ahead[last_behind:].max())
        return Significance(
            "anytime",
            min(1.0, self.challengers / peak),
            self.alpha,
            d,
            self._critical_value,
            e_value=peak,
            shows_harm=bool(last_behind > last_ahead),
        )

    def after_restarts(self, count: int) -> "AnytimeTest":
        """With its level halved for each restart. All restarts add at most another `alpha`."""
        return replace(self, alpha=self.alpha / 2**count)

    @property
    def threshold(self) -> float:
        return self.challengers / self.alpha

    def _critical_value(self, days: int) -> float:
        growth = 1 + days / PRIOR_DAYS
        return math.sqrt(
            2 * math.log(self.threshold * math.sqrt(growth) / 2) * (1 + PRIOR_DAYS / days)
        )
