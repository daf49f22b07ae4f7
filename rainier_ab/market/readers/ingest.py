"""Storing what is new or corrected in a set of sources, all or nothing."""

import codecs
import re
from collections.abc import Iterable, Sequence
from dataclasses import fields, replace
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from rainier_ab.errors import (
    NotFoundError,
    RainierError,
    unknown,
)
from rainier_ab.market.calendar import Calendar
from rainier_ab.market.columns import distinct, matches
from rainier_ab.market.draft import Draft
from rainier_ab.market.flow import declare_backfill
from rainier_ab.market.readers.batch import Batch, Options
from rainier_ab.market.readers.file_names import fold_named
from rainier_ab.market.readers.files import read_path
from rainier_ab.market.readers.headings import mapped_headings
from rainier_ab.market.readers.ingested import Ingested
from rainier_ab.market.readers.kinds import read_sheet
from rainier_ab.market.readers.prices import note_shut_days, refuse_unfinished
from rainier_ab.market.readers.series import vix_among
from rainier_ab.market.readers.storing import draft_ingest
from rainier_ab.market.tables import FLOW, KEYS, PRICES, read_current
from rainier_ab.progress import track
from rainier_ab.store.tables import Store

if TYPE_CHECKING:
    import pandas as pd

    Source: TypeAlias = str | Path | pd.DataFrame
else:
    Source = Any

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
    checked = checked_options(options)
    return store_batches(store, calendar, read_sources(store, calendar, sources, checked), checked)


def store_batches(
    store: Store, calendar: Calendar, batches: Sequence[Batch], options: Options
) -> list[Ingested]:
    with store.locked():
        with store.transaction() as transaction:
            draft = Draft(store, transaction.revision - 1)
            reports = draft_ingest(draft, calendar, batches, options)
            for table, rows in draft.added.items():
                transaction.append(table, rows)
            if options.backfill:
                declare_backfill(store, transaction, _backfill_hashes(draft, batches), options.now)
        for batch in batches:
            if batch.remember:
                batch.remember()
    return reports


def read_sources(
    store: Store, calendar: Calendar, sources: Iterable[Source], options: Options
) -> list[Batch]:
    batches = [
        batch
        for number, each in enumerate(track(sources, "Reading"), 1)
        for batch in _read(each, number, store, calendar, options)
    ]
    fold_named(batches)
    for batch in [batch for batch in batches if batch.table is PRICES]:
        refuse_unfinished(batch, calendar, options)
        note_shut_days(batch, calendar)
        batches += [*batch.companions, *vix_among(batch)]
    return batches


def checked_options(given: dict[str, Any]) -> Options:
    known = [field.name for field in fields(Options)]
    if strange := sorted(given.keys() - known):
        raise NotFoundError(unknown("option", strange[0], known))
    options = Options(**{name: value for name, value in given.items() if value is not None})
    # Any mapping becomes one of plain text, which can be recorded for `repair`.
    options = replace(options, columns=mapped_headings(options.columns) or None)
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
    path = Path(source).expanduser()
    batches = list(read_path(path, calendar, _read_whole(options, f"{text}: a file")))
    for batch in batches:
        batch.path = path.absolute()
    return batches


def _read_whole(options: Options, what: str) -> Options:
    if options.first or options.last:
        raise RainierError(f"{what} is read whole. --from and --to are for services.")
    return options


def _backfill_hashes(draft: Draft, batches: Sequence[Batch]) -> list[str]:
    """Of the sources that the batches' capital flow is stored from: themselves, or earlier ones."""
    if not (flows := [batch.rows for batch in batches if batch.table is FLOW]):
        raise RainierError("--backfill is for capital flow, and these sources have none.")
    sent = pa.concat_tables(flows)
    days = pc.min_max(sent["flow_date"]).as_py()
    stored = read_current(draft.after(), FLOW, days["min"], days["max"], ["source"])
    return list(distinct(stored["source"].filter(matches(stored, sent, KEYS[FLOW.name]) >= 0)))
