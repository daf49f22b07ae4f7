"""The stretches in which a symbol does not trade, and what its holders are paid."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rainier_ab.arrays import Flags, Floats, Ints

SESSIONS_BEFORE_PAYOUT = 10
# On `session`, whoever was paid for `symbol` before, but not finally, gets the difference to
# `price`. If it `pays_holders`, they are paid that price for their shares.
PAYOUT = np.dtype(
    [
        ("session", "i8"),
        ("symbol", "i8"),
        ("price", "f8"),
        ("pays_holders", "?"),
        ("is_final", "?"),
    ],
    align=True,
)


class Stoppages(NamedTuple):
    """By symbol and then session."""

    symbol: Ints
    first: Ints  # The first session with no trade.
    end: Ints  # The session on which it traded again, or one past the last with any prices.
    has_resumed: Flags

    @property
    def is_paid_out(self) -> Flags:
        return self.end - self.first >= SESSIONS_BEFORE_PAYOUT

    def covering(self, symbol: int, session: int) -> Flags:
        """The one that has this session, begins right after it, or ends on it after a payout."""
        covers: Flags = (self.first <= session + 1) & (session < self.end + self.is_paid_out)
        return covers & np.equal(self.symbol, symbol)


class Delisting(NamedTuple):
    symbol: int
    session: int
    price: float | None


def find_stoppages(is_traded: Flags) -> Stoppages:
    """`is_traded` is [symbol, session], up to the last session with any prices."""
    sessions = is_traded.shape[1]
    symbol, at = np.nonzero(is_traded[:, 1:] != is_traded[:, :-1])
    stops = np.flatnonzero(is_traded[symbol, at])
    has_resumed = np.append(symbol, -1)[stops + 1] == symbol[stops]
    end = np.where(has_resumed, np.append(at, 0)[stops + 1] + 1, sessions)
    return Stoppages(symbol[stops], at[stops] + 1, end, has_resumed)


def find_payouts(
    stoppages: Stoppages, delistings: Iterable[Delisting], opens: Floats, latest_close: Floats
) -> NDArray[np.void]:
    """Records of type `PAYOUT`, by session. Each uses only what is known on its session."""
    symbol, paid = stoppages.symbol, stoppages.first + SESSIONS_BEFORE_PAYOUT - 1
    is_paid = stoppages.is_paid_out
    is_corrected, rows = is_paid & stoppages.has_resumed, []
    for each in delistings:
        is_own = stoppages.covering(each.symbol, each.session)
        is_paid &= ~is_own | (paid < each.session)
        is_corrected &= ~is_own
        # If the ticker trades again on that day, it is another company's.
        is_taken = bool((is_own & (stoppages.end == each.session)).any())
        last_close = latest_close[each.symbol, each.session - is_taken]
        price = last_close if each.price is None else each.price
        rows.append((each.session, each.symbol, price, not is_taken, True))
    for chosen, session, prices, is_final in [
        (is_paid, paid, latest_close, False),
        (is_corrected, stoppages.end, opens, True),
    ]:
        cells = zip(symbol[chosen], session[chosen], strict=True)
        rows += [(at, code, prices[code, at], not is_final, is_final) for code, at in cells]
    payouts = np.array(rows, PAYOUT)
    return np.sort(payouts[~np.isnan(payouts["price"])], order=["session", "symbol"])
