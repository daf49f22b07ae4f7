"""Daily bars laid out on the exchange's sessions, and the stretches with no trade."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rainier_ab.arrays import Dates, Flags, Floats, Ints
from rainier_ab.market.columns import codes, dates

# An open, high or low this many times away from its close and the one before is a bad tick.
BAD_TICK = 5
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


class Bars(NamedTuple):
    """Arrays indexed by [symbol, session], all NaN where a symbol has no bar."""

    open: Floats
    high: Floats
    low: Floats
    close: Floats
    volume: Floats


def lay_out_bars(prices: pa.Table, symbols: Sequence[str], sessions: Dates) -> tuple[Bars, Flags]:
    """The latest revision of each bar, and which bars are of a halt.

    An open, high or low that is missing, or a bad tick, is the close. A missing volume is 0.
    """
    session_of = np.full((sessions[-1] - sessions[0]).astype(int) + 3, -1)
    session_of[(sessions - sessions[0]).astype(int) + 1] = np.arange(len(sessions))
    size = len(symbols) * len(sessions)
    # The last cell takes the rows that are not wanted.
    fields = [np.full(size + 1, np.nan) for _ in Bars._fields]
    for rows in prices.to_batches():
        session = session_of.take((dates(rows["date"]) - sessions[0]).view(int) + 1, mode="clip")
        symbol = codes(rows["symbol"], symbols)
        cell = np.where((symbol >= 0) & (session >= 0), symbol * len(sessions) + session, size)
        # Rows come oldest revision first, and the last assignment to a cell stays.
        for name, values in zip(Bars._fields, fields, strict=True):
            values[cell] = rows[name]

    bars = Bars(*(values[:size].reshape(len(symbols), len(sessions)) for values in fields))
    is_absent, is_halted = np.isnan(bars.close), _halted(bars.volume)
    for price in (bars.open, bars.high, bars.low):
        np.copyto(price, bars.close, where=np.isnan(price) | is_absent)
        _drop_bad_ticks(price, bars.close)
    bars.volume[np.isnan(bars.volume)] = 0.0
    np.copyto(bars.volume, bars.close, where=is_absent)
    return bars, is_halted


def carried_forward(values: Floats) -> Floats:
    """[symbol, session]: each symbol's latest value up to and including that session."""
    values, is_gap = values.copy(), np.isnan(values)
    gapped = np.flatnonzero((is_gap[:, 1:] & ~is_gap[:, :-1]).any(axis=1))
    latest = np.where(is_gap[gapped], 0, np.arange(values.shape[1]))
    values[gapped] = np.take_along_axis(values[gapped], np.maximum.accumulate(latest, 1), 1)
    return values


def _drop_bad_ticks(price: Floats, close: Floats) -> None:
    is_far = _is_far(price, close)
    rows = np.flatnonzero(is_far.any(axis=1))
    before = carried_forward(np.hstack([close[rows, :1], close[rows, :-1]]))
    is_bad = is_far[rows] & (_is_far(price[rows], before) | np.isnan(before))
    price[rows] = np.where(is_bad, close[rows], price[rows])


def _is_far(price: Floats, other: Floats) -> Flags:
    ratio = price / other
    return (ratio >= BAD_TICK) | (ratio <= 1 / BAD_TICK)


def _halted(volume: Floats) -> Flags:
    """Bars with a volume of 0, where most of the bars up to the symbol's last trade had some."""
    is_halted: Flags = volume == 0
    rows = np.flatnonzero(is_halted.any(axis=1))
    has_some = volume[rows] > 0
    lead: Ints = np.cumsum(has_some, axis=1) - np.cumsum(is_halted[rows], axis=1)
    is_halted[rows] &= carried_forward(np.where(has_some, lead, np.nan)) > 0
    return is_halted


class Stoppages(NamedTuple):
    """Each stretch of sessions in which a symbol did not trade, by symbol and then session."""

    symbol: Ints
    first: Ints  # The first session with no trade.
    end: Ints  # The session on which it traded again, or one past the last with any prices.
    has_resumed: Flags

    @property
    def is_paid_out(self) -> Flags:
        """Which lasted long enough for holders to be paid out."""
        return self.end - self.first >= SESSIONS_BEFORE_PAYOUT

    def covering(self, symbol: int, session: int) -> Flags:
        """The stoppage that has this session, begins right after it, or ends on it paid out."""
        covers: Flags = (self.first <= session + 1) & (session < self.end + self.is_paid_out)
        return covers & np.equal(self.symbol, symbol)


class Delisting(NamedTuple):
    """A symbol's known end, with its final price if that is known."""

    symbol: int
    session: int
    price: float | None


def find_stoppages(is_traded: Flags) -> Stoppages:
    """The stoppages in `is_traded`: [symbol, session], up to the last session with any prices."""
    sessions = is_traded.shape[1]
    changes = np.flatnonzero(is_traded[:, 1:] != is_traded[:, :-1])
    symbol, at = np.divmod(changes, max(1, sessions - 1))  # Several times as fast as `nonzero`.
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
