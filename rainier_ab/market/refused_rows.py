"""The rows that unattended intake refused, and that somebody still has to supply."""

import re
from collections.abc import Collection, Iterable
from dataclasses import replace
from datetime import date, timedelta
from itertools import groupby

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from rainier_ab.market.calendar import Calendar
from rainier_ab.market.keys import matches
from rainier_ab.market.memory import remembered
from rainier_ab.market.priced_days import priced_days
from rainier_ab.market.readers.batch import Batch, Options
from rainier_ab.market.readers.ingested import Ingested
from rainier_ab.market.readers.prices import refuse_unfinished
from rainier_ab.market.store import Store
from rainier_ab.market.tables import KEYS, PRICES

MOST_NAMED = 8
FURTHEST_AHEAD = timedelta(7)  # No clock is further out: a later bar is misdated.
TOO_EARLY = "the session had not closed"
_REMARK = re.compile("like a row of units or totals|which is not a row")


class _Awaited(BaseModel):
    bars: set[tuple[date, str, str]] = set()  # The day, the source's name and the symbol.


def refusal_notes(sources: Iterable[Ingested | Batch]) -> list[str]:
    """Why rows were refused, but for remarks such as a row of totals, which hold no data."""
    return [
        f"{source.name}: {note}"
        for source in sources
        for note in source.notes
        if note.startswith("Refused") and not _REMARK.search(note)
    ]


def unfinished_bars(batch: Batch, calendar: Calendar, options: Options) -> pa.Table:
    """The rows of a batch of prices that an ingest refuses as too early."""
    finished = replace(batch, notes=[])
    refuse_unfinished(finished, calendar, options)
    return batch.rows.filter(matches(batch.rows, finished.rows, KEYS[PRICES.name]) < 0)


def await_bars(
    store: Store, calendar: Calendar, name: str, bars: pa.Table, today: date
) -> list[str]:
    """Remember that their finished bars are still to come. Give the faults of any that cannot."""
    rows = list(zip(bars["date"].to_pylist(), bars["symbol"].to_pylist(), strict=True))
    days = {day for day, _ in rows}
    misdated = {day for day in days if day > today + FURTHEST_AHEAD}
    sessions = set(filter(calendar.is_session, days - misdated))
    with remembered(store, "awaited", _Awaited) as awaited:
        awaited.bars |= {(day, name, symbol) for day, symbol in rows if day in sessions}
    return (
        [f"{name}: Refused the bars of {min(misdated)}, a day in the future."] if misdated else []
    )


def awaited_bars(store: Store) -> list[tuple[date, str, str]]:
    """The day, source and symbol of each bar that came too early, and is not stored yet."""
    with remembered(store, "awaited", _Awaited) as awaited:
        if awaited.bars:
            symbols = sorted({symbol for *_, symbol in awaited.bars})
            priced = priced_days(store, symbols, min(awaited.bars)[0])
            awaited.bars -= {
                (day, name, symbol)
                for day, name, symbol in awaited.bars
                if np.datetime64(day) in priced.get(symbol, ())
            }
        return sorted(awaited.bars)


def awaited_faults(store: Store) -> list[str]:
    return [
        f"{name}: the bars of {day} for {some_of([symbol for *_, symbol in bars])} were refused, "
        f"since {TOO_EARLY} when they were saved. Fetch them again, 15 minutes or more after the "
        "close."
        for (day, name), bars in groupby(awaited_bars(store), lambda bar: bar[:2])
    ]


def some_of(symbols: Collection[str]) -> str:
    more = len(symbols) - MOST_NAMED
    return ", ".join(sorted(symbols)[:MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")
