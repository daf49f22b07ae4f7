"""A security that changed its ticker is one symbol, under its latest name."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rainier_ab.market.actions import CorporateAction
from rainier_ab.market.history import History
from rainier_ab.market.tables import Action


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
