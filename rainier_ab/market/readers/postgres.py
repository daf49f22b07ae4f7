"""The user's own PostgreSQL database, read in one read-only snapshot."""

import re
from contextlib import closing, suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import psycopg2
import pyarrow as pa
import pyarrow.csv
from psycopg2.extensions import parse_dsn

from rainier_ab.digests import digest, digest_bytes
from rainier_ab.errors import RainierError
from rainier_ab.market.calendar import Calendar
from rainier_ab.market.readers.batch import Batch, Options, row_schema
from rainier_ab.market.readers.database_prices import DATABASE_PRICES
from rainier_ab.market.readers.kinds import read_sheet
from rainier_ab.market.readers.numbers import is_blank
from rainier_ab.market.readers.relations import RELATIONS, Bookmark, Relation
from rainier_ab.market.readers.sheet import Sheet
from rainier_ab.market.symbols import canonical_symbol
from rainier_ab.market.tables import FLOW, PRICES
from rainier_ab.progress import track
from rainier_ab.store.journal import write_atomically
from rainier_ab.store.tables import Store

# The latest days are always read again, since their bars may have been unfinished.
UNSETTLED = timedelta(2)
_URL = re.compile(r"[^:]+:/{1,2}(?:([^:/@?]*)(?::(.*))?@)?([^@]*)", re.DOTALL)
_MALFORMED = "The PostgreSQL URL cannot be read. Write it as postgresql://user:password@host/name."


def read_database(url: str, store: Store, calendar: Calendar, options: Options) -> list[Batch]:
    settings = _settings(url)
    host = ":".join(settings[key] for key in ("host", "port") if key in settings)
    name = f"postgresql://{host}/{settings.get('dbname', '')}"
    batches, problem = [], f"it has none of the tables {', '.join(RELATIONS)}"
    try:
        with closing(psycopg2.connect(**settings)) as connection:
            connection.set_session(isolation_level="REPEATABLE READ", readonly=True)
            cursor = connection.cursor()
            cursor.execute(
                "SET LOCAL TimeZone = 'UTC'; SET LOCAL DateStyle = 'ISO, YMD'; "
                "SET LOCAL extra_float_digits = 3; SET LOCAL client_encoding = 'UTF8'"
            )
            for each in track(RELATIONS, "Reading the database"):
                if (relation := Relation(cursor, each, *RELATIONS[each])).types:
                    batches.append(_read(relation, f"{name}/{each}", store, calendar, options))
    except psycopg2.Error as error:
        batches, problem = [], " ".join(str(error).split())
        if password := settings.get("password"):
            problem = problem.replace(password, "***")
    # Raised out here, so that the driver's own error is not carried along as its context.
    if not batches:
        raise RainierError(f"{name}: {problem}")
    return batches


def _settings(url: str) -> dict[str, Any]:
    """The password never goes through the driver's parser, whose errors quote their input."""
    if (match := _URL.fullmatch(url)) and "password=" not in (match[2] or ""):
        with suppress(psycopg2.Error):
            given = {"user": match[1], "password": match[2]}
            settings = {"connect_timeout": "10"} | parse_dsn(f"postgresql://{match[3]}")
            if re.fullmatch(r"[\d,]*", settings.get("port", "")):
                return settings | {key: unquote(text) for key, text in given.items() if text}
    raise RainierError(_MALFORMED)


def _read(
    relation: Relation, name: str, store: Store, calendar: Calendar, options: Options
) -> Batch:
    path = store.folder / "checksums" / f"{digest(name)}.json"
    # What is news can be told only from a record of all that the database has given.
    is_unrecorded = relation.table is PRICES and store.is_empty(DATABASE_PRICES)
    is_whole = options.full or is_unrecorded or (options.backfill and relation.table is FLOW)
    seen = Bookmark() if is_whole else _bookmark(path)
    bookmark, stale = relation.compare(seen, options.now.date() - UNSETTLED)
    sheet = _sheet(name, relation.fetch(seen.until, stale), relation, options)

    is_usable = np.ones(len(sheet), bool)
    if options.skip_failed:
        is_usable = sheet.has_ticker() & (~is_blank(sheet["date"]) | ("date" not in sheet))
    left_out, sheet = sheet.keep(~is_usable), sheet.keep(is_usable)
    batch = Batch(name, sheet.source, relation.table, row_schema(relation.table).empty_table())
    if len(sheet):
        batch = read_sheet(sheet, calendar)
    if len(left_out):
        batch.refused += len(left_out)
        batch.unmended = _fault(left_out)
    faulty, groups = (
        each.cells[relation.group].fill_null("").unique().to_pylist() for each in (left_out, sheet)
    )

    def remember() -> None:
        unmended = {*faulty, *(it for it in groups if canonical_symbol(it) in batch.left_out)}
        if (reached := bookmark.model_copy(update={"unmended": sorted(unmended)})) != seen:
            write_atomically(path, reached.model_dump_json().encode())

    batch.is_database, batch.remember = True, remember
    return batch


def _bookmark(path: Path) -> Bookmark:
    try:
        return Bookmark.model_validate_json(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return Bookmark()


def _sheet(name: str, content: memoryview, relation: Relation, options: Options) -> Sheet:
    cells = pyarrow.csv.read_csv(
        pa.BufferReader(content),
        parse_options=pyarrow.csv.ParseOptions(newlines_in_values=True),
        convert_options=pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(relation.types, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )
    sheet = Sheet.of(name, digest_bytes([content]), Options(now=options.now), cells, "row")
    keys = ("symbol", relation.table.day_column)
    return replace(
        sheet, describe_line=partial(_row, [cells[it] for it in keys if it in relation.types])
    )


def _row(keys: list[pa.ChunkedArray], line: int) -> str:
    """A table's rows have no order, so one is known by its symbol and day."""
    return "the row of " + " on ".join(f"{key[line - 1].as_py() or 'NULL':.40}" for key in keys)


def _fault(rows: Sheet) -> str:
    symbol, day = (rows[name][0].as_py() for name in ("symbol", "date"))
    return (
        f"Rows with no valid ticker or no date are left out: {len(rows):,}, such as {symbol!r:.40}"
        f"{f' on {day}' if day else ''}. Mend or delete them, and the next ingest takes that in."
    )
