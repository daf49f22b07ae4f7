"""A security that changed its ticker is one symbol, under its latest name."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rainier_ab.arrays import Floats
from rainier_ab.market.actions import CorporateAction
from rainier_ab.market.bars import Bars
from rainier_ab.market.history import History
from rainier_ab.market.tables import Action

ORDINARY_MOVE = 1.2
ROUNDING = 0.001  # How far two copies of one price may differ.
_PAYMENTS = (Action.DIVIDEND, Action.SPIN_OFF)


class Rename(NamedTuple):
    old: str
    new: str
    until: date  # When another security took the old ticker, or `date.max`.


def latest_name(renames: Sequence[Rename], symbol: str, day: date | None = None) -> str:
    """What the security that was `symbol` on `day` is called now. With no day, what it last was."""
    for rename in renames:
        if symbol == rename.old and (rename.until == date.max or (day and day < rename.until)):
            symbol = rename.new
    return symbol


def under_latest_names(history: History) -> tuple[History, tuple[Rename, ...]]:
    """Its rows with each renamed security's latest ticker, and the renames, oldest first."""
    renames: list[Rename] = []
    for ticker, day, action, _, new in history.actions:
        if action != Action.RENAME or new is None:
            continue
        old = latest_name(renames, ticker, day)
        if is_merger(history.prices, old, new, day):
            # Its terms are not known, so the old shares have stopped trading at no known price.
            if not any(it[:3] == (old, day, Action.DELISTING) for it in history.actions):
                delisting = CorporateAction(old, day, Action.DELISTING)
                history = replace(history, actions=(*history.actions, delisting))
            continue
        history = _on_new_basis(history, old, new, day)
        prices, is_old = history.prices, pc.field("symbol") == old
        own, other = prices.filter(is_old), prices.filter(pc.field("symbol") == new)
        rename = Rename(old, new, _taken_again(own.filter(pc.field("date") >= day), other, day))
        history = replace(
            history,
            # The old ticker's bars come last, and so prevail: the new one may have been in use.
            prices=pa.concat_tables([prices.filter(~is_old), _renamed(own, "date", rename)]),
            books=_renamed(history.books, "data_date", rename),
            flow=_renamed(history.flow, "flow_date", rename),
            series=_renamed(history.series, "date", rename),
            actions=_renamed_actions(history.actions, rename),
        )
        renames.append(rename)
    return history, tuple(renames)


def is_merger(prices: pa.Table, old: str, new: str, day: date) -> bool:
    """Whether `new` is another security, which traded beside `old` and goes on through `day`."""
    ratios, closes = _ratios(prices, old, new, day), _closes(prices, new)
    if len(ratios) < 2 or _is_copy(ratios):
        return False
    if (first := min((it for it in closes if it >= day), default=None)) is None:
        return False
    move = closes[first] / closes[max(it for it in closes if it < day)]
    return 1 / ORDINARY_MOVE < move < ORDINARY_MOVE


def _on_new_basis(history: History, old: str, new: str, day: date) -> History:
    """The new ticker may have a copy of the old one's bars that is adjusted for later actions."""
    ratios = _ratios(history.prices, old, new, day)
    if len(ratios) < 2 or not _is_copy(ratios) or abs((ratio := float(ratios[-1])) - 1) < ROUNDING:
        return history
    prices = history.prices
    is_own = pc.and_(pc.equal(prices["symbol"], old), pc.less(prices["date"], day))
    for name in Bars._fields:
        factor = pc.if_else(is_own, 1 / ratio if name == "volume" else ratio, 1.0)
        scaled = pc.multiply(prices[name], factor).cast(prices[name].type, safe=False)
        prices = prices.set_column(prices.column_names.index(name), prices.field(name), scaled)
    actions = (
        it._replace(value=it.value * ratio)
        if it.symbol == old and it.date < day and it.action in _PAYMENTS and it.value
        else it
        for it in history.actions
    )
    return replace(history, prices=prices, actions=tuple(actions))


def _closes(prices: pa.Table, symbol: str) -> dict[date, float]:
    rows = prices.filter((pc.field("symbol") == symbol) & (pc.field("close") > 0))
    return dict(zip(rows["date"].to_pylist(), rows["close"].to_pylist(), strict=True))


def _ratios(prices: pa.Table, old: str, new: str, day: date) -> Floats:
    """The new ticker's closes over the old one's, on the days before `day` that both have."""
    ours, theirs = _closes(prices, old), _closes(prices, new)
    return np.array([theirs[it] / ours[it] for it in sorted(ours.keys() & theirs) if it < day])


def _is_copy(ratios: Floats) -> bool:
    return bool(np.median(np.abs(np.diff(np.log(ratios)))) < ROUNDING)


def _taken_again(later: pa.Table, renamed: pa.Table, day: date) -> date:
    """Bars under the old ticker are another security's, unless they just go on as copies."""
    first: date = pc.min(later["date"]).as_py() or date.max
    both = later.select(["date", "close"]).join(renamed, "date", None, "inner", right_suffix="_new")
    is_copy = np.isclose(both["close"], both["close_new"], rtol=0.01)
    return date.max if first == day and 2 * is_copy.sum() >= len(both) else first


def _renamed(rows: pa.Table, day: str, rename: Rename) -> pa.Table:
    is_own = pc.and_(pc.equal(rows["symbol"], rename.old), pc.less(rows[day], rename.until))
    symbols = pc.if_else(is_own, rename.new, rows["symbol"])
    return rows.set_column(rows.column_names.index("symbol"), "symbol", symbols)


def _renamed_actions(
    actions: Sequence[CorporateAction], rename: Rename
) -> tuple[CorporateAction, ...]:
    """One that is stored under both tickers counts once, as the old ticker has it."""
    renamed = [it._replace(symbol=latest_name([rename], it.symbol, it.date)) for it in actions]
    moved = {now[:3] for now, then in zip(renamed, actions, strict=True) if now != then}
    return tuple(
        now
        for now, then in zip(renamed, actions, strict=True)
        if now != then or now[:3] not in moved
    )
