"""Following the user's database unattended, so that no refused row is forgotten."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from rainier_ab.digests import digest
from rainier_ab.market.calendar import Calendar
from rainier_ab.market.columns import matches
from rainier_ab.market.memory import edit_state, read_state
from rainier_ab.market.readers.batch import Batch, Options
from rainier_ab.market.readers.database_prices import DATABASE_PRICES
from rainier_ab.market.readers.ingest import read_sources, store_batches
from rainier_ab.market.readers.repeats import content_of
from rainier_ab.market.refused_rows import await_bars, faults_of
from rainier_ab.market.tables import PRICES, current_rows
from rainier_ab.store.tables import Store


class _Refusals(BaseModel):
    faults: list[str] = []
    read: str = ""  # Stands for what the database last gave.


def follow_database(store: Store, calendar: Calendar, url: str, now: datetime) -> list[str]:
    """Ingest what is new, and give the faults that stand. Unfinished bars are awaited."""
    options = Options(skip_failed=True, now=now)
    batches = read_sources(store, calendar, [url], options)
    store_batches(store, calendar, batches, options)
    faults = [f"{batch.name}: {batch.unmended}" for batch in batches if batch.unmended]
    for batch in batches:
        if batch.early_bars:
            faults += await_bars(store, calendar, batch.name, batch, now.date())
            _set_aside(store, calendar, batch.early_bars, batch.source, now)
    return faults + _standing_refusals(store, calendar, url, now, batches)


def database_digest(store: Store, calendar: Calendar, url: str, now: datetime) -> str:
    """A hash of the rows that `follow_database` would fetch now. This only reads."""
    return _digest_of(read_sources(store, calendar, [url], Options(skip_failed=True, now=now)))


def _digest_of(batches: list[Batch]) -> str:
    return digest(faults_of(batches), [batch.source for batch in batches])


def _set_aside(
    store: Store, calendar: Calendar, bars: pa.Table, source: str, now: datetime
) -> None:
    """Record early bars as given, so that they are no news until the database changes them."""
    # A bar of a day that has not begun shows only that our clock is behind.
    today = now.astimezone(ZoneInfo(calendar.timezone)).date()
    bars = bars.filter(pc.field("date") <= today)
    with store.transaction() as transaction:
        given = current_rows(PRICES, store.read(DATABASE_PRICES, calendar.shift(today, -1)))
        bars = bars.filter(matches(bars, given, content_of(PRICES)) < 0)
        transaction.append(
            DATABASE_PRICES, bars.append_column("source", pa.repeat(source, len(bars)))
        )


def _standing_refusals(
    store: Store, calendar: Calendar, url: str, now: datetime, batches: list[Batch]
) -> list[str]:
    """An old row is fetched only once, so only a whole read can show that it has been mended."""
    read, known = _digest_of(batches), read_state(store, "database", _Refusals)
    if not (faults_of(batches) or known.faults) or read == known.read:
        return known.faults
    from rainier_ab.market.readers.postgres import read_database

    whole = read_database(url, store, calendar, Options(skip_failed=True, full=True, now=now))
    with edit_state(store, "database", _Refusals) as known:
        known.faults, known.read = faults_of(whole), read
    return known.faults
