"""Following the user's database unattended, so that no refused row is forgotten."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from rainier_ab.digests import digest
from rainier_ab.market.calendar import Calendar
from rainier_ab.market.keys import matches
from rainier_ab.market.memory import remembered
from rainier_ab.market.readers.batch import Options
from rainier_ab.market.readers.database_prices import DATABASE_PRICES
from rainier_ab.market.readers.ingest import ingest_sources
from rainier_ab.market.readers.ingested import Ingested
from rainier_ab.market.readers.postgres import read_database
from rainier_ab.market.readers.repeats import content_of
from rainier_ab.market.refused_rows import TOO_EARLY, await_bars, refusal_notes, unfinished_bars
from rainier_ab.market.store import Store
from rainier_ab.market.tables import PRICES, current_rows


class _Refusals(BaseModel):
    faults: list[str] = []
    read: str = ""  # Stands for what the database last gave.


def follow_database(store: Store, calendar: Calendar, url: str, now: datetime) -> list[str]:
    """Ingest what is new, and give the faults that stand. Unfinished bars are awaited."""
    reports = ingest_sources(store, calendar, [url], skip_failed=True, now=now)
    faults = [f"{report.name}: {report.unmended}" for report in reports if report.unmended]
    if any(report.too_early for report in reports):
        faults += _set_aside_early_bars(store, calendar, url, now)
    return faults + _standing_refusals(store, calendar, url, now, reports)


def _set_aside_early_bars(store: Store, calendar: Calendar, url: str, now: datetime) -> list[str]:
    """Record them as given, so that they are no news later, until the database changes them."""
    options, faults = Options(skip_failed=True, now=now), []
    for batch in read_database(url, store, calendar, options):
        if batch.table is PRICES:
            bars = unfinished_bars(batch, calendar, options)
            faults += await_bars(store, calendar, batch.name, bars, now.date())
            # A bar of a day that has not begun shows only that our clock is behind.
            today = now.astimezone(ZoneInfo(calendar.timezone)).date()
            bars = bars.filter(pc.field("date") <= today)
            with store.transaction() as transaction:
                given = current_rows(PRICES, store.read(DATABASE_PRICES, calendar.shift(today, -1)))
                bars = bars.filter(matches(bars, given, content_of(PRICES)) < 0)
                source = pa.repeat(batch.source, len(bars))
                transaction.append(DATABASE_PRICES, bars.append_column("source", source))
    return faults


def _standing_refusals(
    store: Store, calendar: Calendar, url: str, now: datetime, reports: list[Ingested]
) -> list[str]:
    """An old row is fetched only once, so only a whole read can show that it has been mended."""
    notes = [note for note in refusal_notes(reports) if TOO_EARLY not in note]
    read = digest(notes, [report.source for report in reports])
    with remembered(store, "database", _Refusals) as known:
        if not (notes or known.faults) or read == known.read:
            return known.faults
    whole = read_database(url, store, calendar, Options(skip_failed=True, full=True, now=now))
    with remembered(store, "database", _Refusals) as known:
        known.faults, known.read = refusal_notes(whole), read
    return known.faults
