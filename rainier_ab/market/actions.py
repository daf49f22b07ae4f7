"""Known corporate actions, and what they do to the bars.

Earlier prices are brought to the latest basis, as vendors do. So a holder's return across a split
is the true one, a long receives a dividend, and a short pays it.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from rainier_ab.arrays import Dates, Flags
from rainier_ab.market.bars import Bars
from rainier_ab.market.columns import codes, dates, equals
from rainier_ab.market.tables import ACTIONS, ADJUSTED_SPANS, Action, current_rows
from rainier_ab.store.log import Log
from rainier_ab.store.tables import Store

# Past this ratio, the prices themselves show whether an action is in them.
VISIBLE = 1.15
LEAST_BELIEVED = 0.6  # Of the price that is to be expected after a payment.
# The user's answers to a suspect move. The last one for a symbol and day replaces the others.
ANSWERS = (Action.REAL, Action.SPLIT, Action.SPIN_OFF, Action.BAD_BAR, Action.DELISTING)
_DROP_THE_BAR = (Action.BAD_BAR, Action.MISDATED)


@dataclass(frozen=True)
class ConfirmedMove:
    """A move that was confirmed as real under scoring version 1. These are now only read."""

    symbol: str
    date: date
    ratio: float
    confirmed_at: datetime
    revision: int


CONFIRMED_MOVES = Log("confirmed_moves", ConfirmedMove, part_rows=250_000)


class CorporateAction(NamedTuple):
    """A row of the table of actions."""

    symbol: str
    date: date
    action: Action
    value: float | None = None
    new_symbol: str | None = None


class Rebasing(NamedTuple):
    """A symbol's prices before `session` were multiplied by `factor`."""

    symbol: str
    session: int
    factor: float


def read_actions(
    store: Store, first: date | None, last: date, revision: int
) -> tuple[CorporateAction, ...]:
    """The actions dated up to `last`, oldest first, less any that came with adjusted prices.

    Renames count however old they are, and the others from `first` on.
    """
    rows = current_rows(ACTIONS, store.read(ACTIONS, None, last, revision))
    if first:
        is_recent = dates(rows["date"]) >= np.datetime64(first)
        rows = rows.filter(is_recent | equals(rows["action"], Action.RENAME))
    stated = _not_adjusted_for(rows, store, revision).sort_by("revision").to_pylist()
    confirmed = [
        vars(move) | {"action": Action.REAL, "value": move.ratio, "new_symbol": None}
        for move in CONFIRMED_MOVES.read(store, revision=revision)
        if (first or date.min) <= move.date <= last
    ]
    latest: dict[tuple[str, date], dict[Action, dict[str, Any]]] = {}
    for row in sorted(confirmed + stated, key=lambda row: row["revision"]):
        kind = Action(row["action"])
        # One source may have a split and a spin-off on one day, but a later answer stands alone.
        same_day = latest.setdefault((row["symbol"], row["date"]), {})
        for other in [it for it in same_day if kind in ANSWERS and it in ANSWERS]:
            if same_day[other]["revision"] < row["revision"]:
                del same_day[other]
        same_day[kind] = row
    actions = (
        CorporateAction(symbol, day, kind, row["value"], row["new_symbol"])
        for (symbol, day), same_day in latest.items()
        for kind, row in same_day.items()
        if kind != Action.MISDATED or row["value"] is not None
    )
    return tuple(sorted(actions, key=lambda each: (each.date, each.symbol, each.action)))


def apply_actions(
    bars: Bars,
    is_halted: Flags,
    symbols: Sequence[str],
    sessions: Dates,
    actions: Iterable[CorporateAction],
) -> tuple[Rebasing, ...]:
    """Adjust `bars` in place, and give each rebasing. Those already in the prices are skipped."""
    code = {symbol: at for at, symbol in enumerate(symbols)}
    own = [each for each in actions if each.symbol in code]
    days = np.searchsorted(sessions, np.array([each.date for each in own], "datetime64[D]"))
    # Bad bars go first, so that no gap is measured from one. Then the oldest, since a dividend is
    # in the shares of its day, and a split before the dividend of the same day. A spin-off comes
    # last: it may be the user's word for that dividend, and then no gap is left for it.
    order = [*_DROP_THE_BAR, Action.SPLIT, Action.DIVIDEND, Action.SPIN_OFF]
    done = []
    for _, session, _, each in sorted(
        (each.action not in _DROP_THE_BAR, session, order.index(each.action), each)
        for each, session in zip(own, days.tolist(), strict=True)
        if each.action in order and session < len(sessions)
    ):
        row = Bars(*(field[code[each.symbol]] for field in bars))
        if each.action not in _DROP_THE_BAR:
            done.append(_rebase(row, is_halted[code[each.symbol]], session, each))
        elif sessions[session] == np.datetime64(each.date):
            for field in row:
                field[session] = np.nan
    return tuple(filter(None, done))


def overnight_gap(opened: float, close: float, before: float) -> float:
    """The ratio at which a bar broke from the close before: at its open, unless that is stale."""
    at_open, whole = opened / before, close / before
    return at_open if 2 * abs(math.log(at_open)) >= abs(math.log(whole)) else whole


def _rebase(row: Bars, is_halted: Flags, session: int, action: CorporateAction) -> Rebasing | None:
    # The bars that repeat the last close through a halt are still on the old basis.
    priced = np.flatnonzero((row.close > 0) & ~(is_halted & (row.close == np.roll(row.close, 1))))
    at = int(np.searchsorted(priced, session))
    if not 0 < at < len(priced):
        return None
    session, before = int(priced[at]), float(row.close[priced[at - 1]])
    opened, close = float(row.open[session]), float(row.close[session])
    gap = overnight_gap(opened, close, before)
    if action.value is None:
        factor = gap
    elif action.action == Action.SPLIT:
        factor = 1 / action.value
    else:
        # The payment buys more shares at that close, but not at one that may be a bad bar.
        price = close if close > LEAST_BELIEVED * (before - action.value) else before - action.value
        factor = price / (price + action.value)
    is_large = not 1 / VISIBLE < factor < VISIBLE
    is_shown = abs(math.log(gap / factor)) < abs(math.log(gap))
    if not is_shown and (is_large or action.action != Action.DIVIDEND):
        return None
    for prices in row[:4]:
        prices[:session] *= factor
    if action.action == Action.SPLIT:
        row.volume[:session] /= factor
    if is_large and gap != opened / before:  # The bar opens on the old basis.
        row.open[session] = row.high[session] = row.low[session] = close
    return Rebasing(action.symbol, session, factor)


def _not_adjusted_for(rows: pa.Table, store: Store, revision: int) -> pa.Table:
    """Prices cannot show whether they hold a small action, so their source's word counts."""
    value = np.asarray(rows["value"])
    is_small_split = (
        equals(rows["action"], Action.SPLIT) & (value > 1 / VISIBLE) & (value < VISIBLE)
    )
    is_small = equals(rows["action"], Action.DIVIDEND) | is_small_split
    if not is_small.any():
        return rows
    spans = store.read(ADJUSTED_SPANS, None, None, revision, ADJUSTED_SPANS.schema.names)
    return rows.filter(~(is_small & _is_within(rows, spans)))


def _is_within(rows: pa.Table, spans: pa.Table) -> Flags:
    """Whether some span of each row's symbol has its date."""
    names = rows["symbol"].unique().to_pylist()

    def keys(table: pa.Table, column: str) -> np.ndarray:
        return codes(table["symbol"], names) * 2**32 + dates(table[column]).view(np.int64)

    day = keys(rows, "date")
    begun = np.searchsorted(np.sort(keys(spans, "first")), day, side="right")
    return np.asarray(begun > np.searchsorted(np.sort(keys(spans, "last")), day))
