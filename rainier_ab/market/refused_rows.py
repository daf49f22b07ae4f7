"""The rows that unattended intake refused, and that somebody still has to supply."""

from collections.abc import Iterable
from datetime import date
from itertools import groupby

import numpy as np
from pydantic import BaseModel

from rainier_ab.market.calendar import Calendar
from rainier_ab.market.history import priced_days
from rainier_ab.market.memory import edit_state, read_state
from rainier_ab.market.readers.batch import Batch
from rainier_ab.market.readers.ingested import some_of
from rainier_ab.market.readers.prices import FURTHEST_AHEAD
from rainier_ab.store.tables import Store


class _Awaited(BaseModel):
    bars: set[tuple[date, str, str]] = set()  # The day, the source's name and the symbol.


def faults_of(batches: Iterable[Batch]) -> list[str]:
    return [f"{batch.name}: {fault}" for batch in batches for fault in batch.faults]


def await_bars(store: Store, calendar: Calendar, name: str, batch: Batch, today: date) -> list[str]:
    """Remember that its early bars are still to come. Give the faults of any that cannot."""
    if (bars := batch.early_bars) is None:
        return []
    rows = list(zip(bars["date"].to_pylist(), bars["symbol"].to_pylist(), strict=True))
    days = {day for day, _ in rows}
    misdated = {day for day in days if day > today + FURTHEST_AHEAD}
    sessions = set(filter(calendar.is_session, days - misdated))
    with edit_state(store, "awaited", _Awaited) as awaited:
        awaited.bars |= {(day, name, symbol) for day, symbol in rows if day in sessions}
    return (
        [f"{name}: Refused the bars of {min(misdated)}, a day in the future."] if misdated else []
    )


def awaited_bars(store: Store) -> list[tuple[date, str, str]]:
    """The day, source and symbol of each bar that came too early, and is not stored yet."""
    if not (bars := read_state(store, "awaited", _Awaited).bars):
        return []
    priced = priced_days(store, sorted({symbol for *_, symbol in bars}), min(bars)[0])
    return sorted(
        (day, name, symbol)
        for day, name, symbol in bars
        if np.datetime64(day) not in priced.get(symbol, ())
    )


def forget_arrived_bars(store: Store) -> None:
    """Drop the awaited bars that are stored by now, so that the list stays short."""
    if read_state(store, "awaited", _Awaited).bars:
        with edit_state(store, "awaited", _Awaited) as awaited:
            awaited.bars = set(awaited_bars(store))


def awaited_faults(store: Store) -> list[str]:
    return [
        f"{name}: the bars of {day} for {some_of([symbol for *_, symbol in bars])} were refused, "
        "since the session had not closed when they were saved. Fetch them again, 15 minutes or "
        "more after the close."
        for (day, name), bars in groupby(awaited_bars(store), lambda bar: bar[:2])
    ]
