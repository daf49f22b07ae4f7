"""Storing what is new or corrected in a set of sources, all or nothing."""

import codecs
import re
from collections.abc import Iterable, Sequence
from dataclasses import fields, replace
from datetime import datetime
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pyarrow as pa

from rainier_ab.errors import RainierError, unknown
from rainier_ab.market.calendar import Calendar
from rainier_ab.market.readers.batch import Batch, Options
from rainier_ab.market.readers.changes import find_changes
from rainier_ab.market.readers.files import read_path
from rainier_ab.market.readers.ingested import Ingested
from rainier_ab.market.readers.kinds import read_sheet
from rainier_ab.market.readers.prices import note_shut_days, refuse_unfinished
from rainier_ab.market.readers.redating import without_early_copies
from rainier_ab.market.readers.repeats import without_repeats
from rainier_ab.market.readers.series import vix_among
from rainier_ab.market.store import Store, Table, Transaction
from rainier_ab.market.tables import PRICES, SOURCES
from rainier_ab.progress import track

if TYPE_CHECKING:
    import pandas as pd

Source: TypeAlias = "str | Path | pd.DataFrame"
# The module and function that read each service. They are imported only when asked for.
SERVICES = {
    "yahoo": ("yahoo", "pull_prices"),
    "yahoo-news": ("yahoo", "pull_news"),
    "yahoo-earnings": ("yahoo", "pull_earnings"),
    "fred": ("fred", "pull_fred"),
    "polygon": ("news", "pull_polygon"),
    "gdelt": ("news", "pull_gdelt"),
}


def ingest_sources(
    store: Store, calendar: Calendar, sources: Iterable[Source], **options: Any
) -> list[Ingested]:
    """Read files, folders, data frames, databases and services, and store them all at once.

    `options` are the fields of `Options`.
    """
    checked = _checked(options)
    batches = [
        batch
        for number, each in enumerate(track(sources, "Reading"), 1)
        for batch in _read(each, number, store, calendar, checked)
    ]
    for batch in [batch for batch in batches if batch.table is PRICES]:
        refuse_unfinished(batch, calendar, checked)
        note_shut_days(batch, calendar)
        batches += [*batch.companions, *vix_among(batch)]
    with store.locked():
        reports = _store(store, batches, checked.now)
        for batch in batches:
            if batch.remember:
                batch.remember()
    return reports


def _checked(given: dict[str, Any]) -> Options:
    known = [field.name for field in fields(Options)]
    if strange := sorted(given.keys() - known):
        raise RainierError(unknown("option", strange[0], known))
    options = Options(**{name: value for name, value in given.items() if value is not None})
    try:
        codecs.lookup(options.encoding)
    except LookupError:
        raise RainierError(f"--encoding {options.encoding} is not known. Try cp1252.") from None
    if options.date_order not in (None, "dmy", "mdy", "ymd"):
        raise RainierError(f"--date-order is {options.date_order!r}. Give dmy, mdy or ymd.")
    if options.decimal not in (None, ".", ","):
        raise RainierError(f"--decimal is {options.decimal!r}. Give a point or a comma.")
    if not 0 <= (options.lag or 0) <= 3660:
        raise RainierError(f"--lag is {options.lag}. Give a number of days from 0 to 3660.")
    if options.first and options.last and options.last < options.first:
        raise RainierError(f"--from {options.first} is after --to {options.last}.")
    return options


def _read(
    source: Source, number: int, store: Store, calendar: Calendar, options: Options
) -> Iterable[Batch]:
    if not isinstance(source, str | PathLike):
        from rainier_ab.market.readers.frames import frame_sheet

        sheet = frame_sheet(
            source, f"source {number} (a data frame)", _read_whole(options, "A data frame")
        )
        return [read_sheet(sheet, calendar)]
    text = str(source).strip()
    if re.match(r"(?i)postgres(ql)?(\+\w+)?:/", text):
        from rainier_ab.market.readers.postgres import read_database

        return read_database(text, store, calendar, options)
    service, _, named = text.partition(":")
    if isinstance(source, str) and service.lower() in SERVICES and not named.startswith("//"):
        from rainier_ab.market.readers.pull import Pull

        if text == service and Path(source).exists():
            raise RainierError(f"{text} is a service and a path. Write ./{text} or {text}:")
        module, function = SERVICES[service.lower()]
        pull = Pull(service.lower(), named.replace(",", " ").split(), store, calendar, options)
        batches: list[Batch] = getattr(import_module(f"{__package__}.{module}"), function)(pull)
        return batches
    if re.search(r"://|:.*@|password\s*=", text) and not Path(source).exists():
        # It is not repeated, since it may hold a password.
        raise RainierError(
            "A source is an address of a kind that cannot be read. Write a database as "
            "postgresql://user:password@host/name, and download a file before ingesting it."
        )
    return read_path(Path(source).expanduser(), calendar, _read_whole(options, f"{text}: a file"))


def _read_whole(options: Options, what: str) -> Options:
    if options.first or options.last:
        raise RainierError(f"{what} is read whole. --from and --to are for services.")
    return options


def _store(store: Store, batches: Sequence[Batch], now: datetime) -> list[Ingested]:
    stored: dict[int, Ingested] = {}
    with store.transaction() as transaction:
        tables = {batch.table.name: batch.table for batch in batches if batch.table}
        for table in track(tables.values(), "Storing"):
            stored |= _store_table(store, transaction, table, batches)
        reports = [
            replace(
                stored.get(number) or Ingested(batch.name, ""),
                source=batch.source,
                refused=batch.refused,
                notes=tuple(filter(None, [batch.unmended, *batch.notes])),
                unmended=batch.unmended,
                too_early=batch.too_early,
            )
            for number, batch in enumerate(batches)
        ]
        entries = [vars(r) | {"ingested_at": now} for r in reports if r.added or r.revised]
        transaction.append(SOURCES, pa.Table.from_pylist(entries, SOURCES.schema))
    return reports


def _store_table(
    store: Store, transaction: Transaction, table: Table, batches: Sequence[Batch]
) -> dict[int, Ingested]:
    """Append the changes of all the batches for `table`, and report on each by its number."""
    own = {number: batch for number, batch in enumerate(batches) if batch.table is table}
    rows = pa.concat_tables(
        batch.rows.append_column("batch", [np.full(len(batch.rows), number, np.int32)])
        for number, batch in own.items()
    )
    is_added = np.zeros(0, bool)
    if len(rows):
        rows = without_early_copies(table, without_repeats(table, rows, batches), batches)
        changes = find_changes(store, table, rows, batches)
        rows, is_added = changes.rows, changes.is_added
    sources = pa.array([batch.source for batch in batches]).take(rows["batch"])
    transaction.append(table, rows.append_column("source", sources))

    numbers = np.asarray(rows["batch"])
    added, revised, sent = (
        np.bincount(numbers[chosen], minlength=len(batches)).tolist()
        for chosen in (is_added, ~is_added, np.asarray(rows["line"]) > 0)
    )
    spans = {}
    if day := table.day_column:
        for span in rows.group_by("batch").aggregate([(day, "min"), (day, "max")]).to_pylist():
            spans[span["batch"]] = {"first": span[f"{day}_min"], "last": span[f"{day}_max"]}
    return {
        at: Ingested(
            batch.name,
            table.name,
            added[at],
            revised[at],
            len(batch.rows) - sent[at],
            **spans.get(at, {}),
        )
        for at, batch in own.items()
    }
