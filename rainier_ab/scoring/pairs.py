"""A challenger's outcomes beside the champion's, day for day."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from rainier_ab.arrays import Floats, Ints
from rainier_ab.errors import (
    PluginError,
)
from rainier_ab.scoring.equity import NEGLIGIBLE, Equity
from rainier_ab.scoring.outcomes import Outcomes, benchmark_equity
from rainier_ab.scoring.rewards import Measure, Reward, advantage, rests_on_holds


@dataclass(frozen=True)
class Pair:
    """The champion's outcomes and a challenger's, over the same days."""

    champion: Outcomes
    challenger: Outcomes

    def __len__(self) -> int:
        return len(self.champion.equity.returns)

    def gain(self, reward: Measure) -> float | None:
        """By how much the challenger is better. Cash has a Sharpe ratio of 0, but no hit rate."""
        ours, theirs = reward(self.challenger), reward(self.champion)
        is_like_sharpe = reward.direction == "higher" and not rests_on_holds(reward)
        if theirs is None and is_like_sharpe and not self.champion.equity.returns.any():
            theirs = 0.0
        return None if ours is None or theirs is None else advantage(reward, ours, theirs)

    def daily(self, reward: Measure) -> tuple[Floats, Floats]:
        """The champion's `daily_values`, and the challenger's."""
        return daily_values(reward, self.champion), daily_values(reward, self.challenger)

    def on_days(self, days: Ints) -> "Pair":
        """The same days of both, numbered from the span's first. A day may repeat."""
        return Pair(_on_days(self.champion, days), _on_days(self.challenger, days))

    @property
    def sides(self) -> tuple[Outcomes, Outcomes]:
        return self.champion, self.challenger

    @property
    def market(self) -> Floats | None:
        equity = benchmark_equity(self.champion.corpus, self.champion.span.first, len(self))
        return None if equity is None else equity.returns

    @property
    def regimes(self) -> Ints:
        """The regime at the close before each daily return."""
        return self.champion.corpus.regimes[self.champion.span.first :][: len(self)]

    @property
    def overlap(self) -> float | None:
        """The share of the challenger's positions that the champion opened too, on the same day."""
        theirs, ours = (
            Counter(zip(holds.symbol.tolist(), holds.bought.tolist(), strict=True))
            for holds in (side.holds() for side in self.sides)
        )
        return (ours & theirs).total() / ours.total() if ours else None


def volatility_scale(champion: Floats, challenger: Floats) -> float:
    """What brings the challenger to the champion's volatility, so that leverage is no edge."""
    theirs, ours = float(champion.std()), float(challenger.std())
    return theirs / ours if min(theirs, ours) > NEGLIGIBLE else 1.0


def daily_values(reward: Measure, outcomes: Outcomes) -> Floats:
    """The reward's daily series, signed so that more is better. With none, the daily returns."""
    if not isinstance(reward, Reward) or reward.daily is None:
        return outcomes.equity.returns
    values = np.asarray(reward.daily(getattr(outcomes, reward.input_type)), float)
    if values.shape != outcomes.equity.returns.shape or not np.isfinite(values).all():
        raise PluginError(
            f"`daily` of reward {reward.name!r} must give one finite number for each of the "
            f"{len(outcomes.equity.returns)} daily returns."
        )
    return values if reward.direction == "higher" else -values


def daily_difference(
    reward: Measure, champion: Floats, challenger: Floats, scale: float | None = None
) -> Floats:
    """Of two `daily_values`: its mean is above 0 if the challenger is better.

    `scale` takes the place of the ratio of their volatilities. Rounding error becomes 0.
    """
    if reward.per_volatility:
        challenger = challenger * (scale or volatility_scale(champion, challenger))
    d = challenger - champion
    return d if np.abs(d).max(initial=0) > NEGLIGIBLE else np.zeros(len(d))


def net_of_market(d: Floats, market: Floats) -> Floats:
    """`d` less what its regression on the market's returns explains (CUPED)."""
    centred = market - market.mean()
    spread = centred @ centred
    net: Floats = d - (centred @ d / spread) * market if spread > 0 else d
    return net


def within_regimes(d: Floats, regimes: Ints) -> Floats:
    """`d` with its mean kept, and the variance between regimes taken out."""
    present, stratum = np.unique(regimes, return_inverse=True)
    residual = d - (np.bincount(stratum, d) / np.bincount(stratum))[stratum]
    stratified: Floats = d.mean() + residual * np.sqrt((len(d) - 1) / max(1, len(d) - len(present)))
    return stratified


def _on_days(outcomes: Outcomes, days: Ints) -> Outcomes:
    corpus, first = outcomes.corpus, outcomes.span.first
    times = np.bincount(first + days, minlength=len(corpus.sessions))
    trades = outcomes.trades and tuple(
        trade
        for trade in outcomes.trades
        for _ in range(times[corpus.session(trade.entry_date) - 1])
    )
    return replace(
        outcomes,
        equity=Equity(outcomes.equity.returns[days], outcomes.equity.sessions_a_year),
        basket=outcomes.basket and outcomes.basket.on(times),
        trades=trades,
    )
