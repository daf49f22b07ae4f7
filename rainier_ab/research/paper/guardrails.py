"""The limits on paper trading. They are no settings, so no strategy or model can loosen them."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rainier_ab.arrays import Floats
from rainier_ab.scoring.equity import Equity

MAX_DAILY_LOSS, MAX_DRAWDOWN, MAX_EXPOSURE = 0.02, 0.10, 2.0
MAX_LOSSES_IN_A_ROW = 5
SHARPE_SHARE, SHARPE_DAYS = 0.5, 30
# A stored halt is matched to its limit by these words in its reason.
DAILY_LOSS, DRAWDOWN, EXPOSURE = "a daily loss", "a drawdown", "gross exposure"
LOSSES, SHARPE = "losing trades in a row", "its Sharpe ratio"
LIMITS = DAILY_LOSS, DRAWDOWN, EXPOSURE, LOSSES, SHARPE
# For a limit's words, the session after which it counts, or None while it is tripped.
Watch = Callable[[str], int | None]


class Breach(NamedTuple):
    session: int
    reason: str


def account_breaches(returns: Floats, exposure: Floats, watch: Watch) -> Iterator[Breach]:
    """The first breach of each limit. Both arrays have a value for every session."""
    limits: list[tuple[str, float, Callable[[int], Floats]]] = [
        (DAILY_LOSS, MAX_DAILY_LOSS, lambda first: -returns[first:]),
        (DRAWDOWN, MAX_DRAWDOWN, lambda first: Equity(returns[first:]).drawdowns[1:]),
        (EXPOSURE, MAX_EXPOSURE, lambda first: exposure[first:]),
    ]
    for what, limit, values_from in limits:
        if (since := watch(what)) is None:
            continue
        values = values_from(since + 1)
        for at in np.flatnonzero(values >= limit - 1e-12)[:1].tolist():
            yield Breach(since + 1 + at, f"{what} of {values[at]:.1%} (the limit is {limit:.0%})")


def losing_streak(results: Sequence[tuple[int, float]], watch: Watch) -> Iterator[Breach]:
    """`results` has each finished trade's last session and profit, in order of exit."""
    if (since := watch(LOSSES)) is None:
        return
    losses = 0
    for exited, profit in results:
        losses = losses + 1 if exited > since and profit < 0 else 0
        if losses == MAX_LOSSES_IN_A_ROW:
            yield Breach(exited, f"{losses} {LOSSES}")
            return


def fallen_sharpe(
    returns: Floats, first: int, usual: float | None, watch: Watch
) -> Iterator[Breach]:
    """`returns` are those that follow the session `first`, and `usual` is a daily ratio."""
    if (since := watch(SHARPE)) is None or usual is None or usual <= 0:
        return
    since = max(since, first)
    returns = returns[since - first :]
    for days in range(SHARPE_DAYS, len(returns) + 1):
        sharpe = Equity(returns[:days]).daily_sharpe
        if sharpe is not None and sharpe < SHARPE_SHARE * usual:
            reason = f"{SHARPE} over {days} days is under half that of the year before"
            yield Breach(since + days, reason)
            return
