"""The user's own PostgreSQL database, read in one read-only snapshot.

A checksum is kept for each symbol (or each day of books), up to the last day read. The later days
are fetched, and so is each group that no longer has its checksum. So a correction or a backfill of
any age arrives. Only names from this module, never the user's text, go into SQL.
"""

import re
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import cached_property, partial
from io import BytesIO
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import psycopg2
import pyarrow as pa
import pyarrow.csv
from psycopg2.extensions import parse_dsn
from pydantic import BaseModel, Field

from rainier_ab.digests import digest, digest_bytes
from rainier_ab.errors import InvalidFileError, InvalidOptionError, UnavailableError
from rainier_ab.market.calendar import Calendar
from rainier_ab.market.readers.batch import Batch, Options, row_schema
from rainier_ab.market.readers.cells import RawTable, is_blank
from rainier_ab.market.readers.files import read_table
from rainier_ab.market.symbols import canonical_symbol
from rainier_ab.market.tables import BOOKS, DATABASE_PRICES, FLOW, PRICES, STOCKS
from rainier_ab.progress import track
from rainier_ab.store.journal import write_atomically
from rainier_ab.store.tables import Store, Table

# The latest days are always read again, since their bars may have been unfinished.
UNSETTLED = timedelta(2)
_URL = re.compile(r"[^:]+:/{1,2}(?:([^:/@?]*)(?::(.*))?@)?([^@]*)", re.DOTALL)
_MALFORMED = "The PostgreSQL URL cannot be read. Write it as postgresql://user:password@host/name."
# The table that each is stored in, and what is fetched again as a whole when an old row changes.
DATABASE_TABLES = {
    "stock_prices": (PRICES, "symbol"),
    "money_flow_snapshots": (BOOKS, "data_date"),
    "stock_capital_flow": (FLOW, "symbol"),
    "stocks": (STOCKS, "symbol"),
}
BEGINNING = "-infinity"
_TIMES = ("date", "timestamp", "timestamptz")
_NUMBERS = ("int2", "int4", "int8", "float4", "float8", "numeric")


class Bookmark(BaseModel, frozen=True):
    """How far one of the database's tables was read."""

    until: str = BEGINNING
    sums: dict[str, int] = {}  # Of each group's rows up to and including that day.
    versions: str | None = None  # Stands for the transactions that wrote those rows.
    # Groups with rows that were left out. They are fetched each time. The alias is the stored key.
    unresolved: list[str] = Field([], alias="unmended")


@dataclass(frozen=True)
class DatabaseTable:
    """One of the user's tables. `table` stores its rows, and each `group` has one checksum."""

    cursor: Any
    name: str
    table: Table
    group: str

    @cached_property
    def types(self) -> dict[str, str]:
        """Of those of the stored table's columns that the database has."""
        present = dict(
            self._rows(
                "SELECT attname, typname FROM pg_attribute JOIN pg_type t ON t.oid = atttypid "
                "WHERE attrelid = to_regclass(%s)",
                self.name,
            )
        )
        if self.table is STOCKS and not {"symbol", "sector"} <= present.keys():
            return {}
        wanted = [*self.table.schema.names, "adj_close"]
        return {name: present[name] for name in wanted if name in present and name != "source"}

    def compare(self, seen: Bookmark, settled: date) -> tuple[Bookmark, list[str]]:
        """A bookmark for the rows up to `settled`, and the groups whose earlier rows changed."""
        is_old, is_settled = self._up_to(seen.until), self._up_to(str(settled))
        old_versions, versions = self._versions(is_old, is_settled)
        is_untouched = old_versions is not None and old_versions == seen.versions
        found = self._rows(
            f"SELECT {self._group}, {is_old}, sum({self._hash}), max({self._day})::date::text "
            f"FROM {self.name} WHERE {is_settled} AND NOT ({is_untouched} AND {is_old}) "
            "GROUP BY 1, 2"
        )
        old = seen.sums if is_untouched else {key: int(sum) for key, was, sum, _ in found if was}
        new = {key: old.get(key, 0) + int(sum) for key, was, sum, _ in found if not was}
        days = [day for *_, day in found] + [seen.until] * is_untouched
        stale = {key for key in old if old[key] != seen.sums.get(key)} | {*seen.unresolved}
        bookmark = Bookmark(until=max(days, default=BEGINNING), sums=old | new, versions=versions)
        return bookmark, sorted(stale)

    def fetch(self, after: str, groups: list[str]) -> memoryview:
        """As CSV, the rows of these groups, and all that are later than `after` or have no day."""
        chosen = ", ".join(
            f'"{name}"::date' if name == self.table.day_column else f'"{name}"'
            for name in self.types
        )
        wanted = f"NOT {self._up_to(after)} OR {self._day} IS NULL"
        if groups:
            wanted += self._quoted(f" OR {self._group} IN (SELECT unnest(%s))", groups)
        query = f"COPY (SELECT {chosen} FROM {self.name} WHERE {wanted}) TO STDOUT CSV HEADER"
        self.cursor.copy_expert(query, content := BytesIO())
        return content.getbuffer()

    def _versions(self, is_old: str, is_settled: str) -> tuple[str | None, str | None]:
        """For the old and the settled rows, a hash that any insert, update or delete changes.

        Each row has the id of the transaction that wrote it, which is far quicker to hash than its
        content. That holds only in a plain table, and while the server and the columns stay.
        """
        setting = self._rows(
            "SELECT pg_postmaster_start_time(), oid, (SELECT string_agg(enumlabel, ',') FROM "
            "pg_enum), (SELECT string_agg(attname || attnum, ',') FROM pg_attribute WHERE "
            "attrelid = c.oid) FROM pg_class c WHERE oid = %s::regclass AND relkind = 'r' AND NOT "
            "relhassubclass",
            self.name,
        )
        if not setting:
            return None, None
        # `age` is the one quick way from an id to a number, and 3 is the first ordinary id.
        writer = "hashint8extended((SELECT age('3'::xid)::int8) - age(xmin), 0)"
        conditions = is_old, f"NOT {is_old} AND {is_settled}"
        sums = ", ".join(f"sum({writer}) FILTER (WHERE {each})" for each in conditions)
        old, new = (int(total or 0) for total in self._rows(f"SELECT {sums} FROM {self.name}")[0])
        return digest(setting, old), digest(setting, old + new)

    @property
    def _hash(self) -> str:
        values = [
            f'"{name}"' if kind in (*_TIMES, *_NUMBERS) else f'"{name}"::text'
            for name, kind in self.types.items()
        ]
        # A numeric's hash leaves out its sign.
        values += [f'"{name}" < 0' for name, kind in self.types.items() if kind == "numeric"]
        row = f"ROW({', '.join(values)})"
        if self.cursor.connection.server_version < 140000:
            return f"hashtext({row}::text)"
        # A record's hash is a weighted sum of its fields'. Unless it is hashed again, two rows can
        # swap values and keep their total.
        return f"hashint8extended(hash_record_extended({row}, 0), 0)"

    @property
    def _group(self) -> str:
        return f"""coalesce("{self.group}"::text, '')"""

    @property
    def _day(self) -> str:
        if not (column := self.table.day_column):
            return f"'{BEGINNING}'::date"
        return f'"{column}"' if self.types.get(column) in _TIMES else f'"{column}"::date'

    def _up_to(self, day: str) -> str:
        """The condition for rows up to and including `day`, in a form that an index can answer."""
        if not self.table.day_column:
            return "(0 = 0)"
        following = self._rows("SELECT (%s::date + 1)::text", day)[0][0]
        return self._quoted(f"({self._day} < %s)", following)

    def _quoted(self, text: str, value: object) -> str:
        return str(self.cursor.mogrify(text, [value]).decode())

    def _rows(self, query: str, *values: object) -> list[tuple[Any, ...]]:
        self.cursor.execute(query, values or None)
        return list(self.cursor.fetchall())


def read_database(url: str, store: Store, calendar: Calendar, options: Options) -> list[Batch]:
    """A batch for each of the database's tables, with the rows changed since the last read."""
    settings = _settings(url)
    host = ":".join(settings[key] for key in ("host", "port") if key in settings)
    name = f"postgresql://{host}/{settings.get('dbname', '')}"
    batches, problem = [], f"it has none of the tables {', '.join(DATABASE_TABLES)}"
    is_unreachable = False
    try:
        with closing(psycopg2.connect(**settings)) as connection:
            connection.set_session(isolation_level="REPEATABLE READ", readonly=True)
            cursor = connection.cursor()
            cursor.execute(
                "SET LOCAL TimeZone = 'UTC'; SET LOCAL DateStyle = 'ISO, YMD'; "
                "SET LOCAL extra_float_digits = 3; SET LOCAL client_encoding = 'UTF8'"
            )
            for each in track(DATABASE_TABLES, "Reading the database"):
                if (remote := DatabaseTable(cursor, each, *DATABASE_TABLES[each])).types:
                    batches.append(_read(remote, f"{name}/{each}", store, calendar, options))
    except psycopg2.Error as error:
        batches, problem = [], " ".join(str(error).split())
        is_unreachable = isinstance(error, psycopg2.OperationalError)
        if password := settings.get("password"):
            problem = problem.replace(password, "***")
    # Raised out here, so that the driver's own error is not carried along as its context.
    if is_unreachable:
        raise UnavailableError(f"{name}: {problem}")
    if not batches:
        raise InvalidFileError(f"{name}: {problem}", name)
    return batches


def _settings(url: str) -> dict[str, Any]:
    """The password never goes through the driver's parser, whose errors quote their input."""
    if (match := _URL.fullmatch(url)) and "password=" not in (match[2] or ""):
        with suppress(psycopg2.Error):
            given = {"user": match[1], "password": match[2]}
            settings = {"connect_timeout": "10"} | parse_dsn(f"postgresql://{match[3]}")
            if re.fullmatch(r"[\d,]*", settings.get("port", "")):
                return settings | {key: unquote(text) for key, text in given.items() if text}
    raise InvalidOptionError(_MALFORMED)


def _read(
    remote: DatabaseTable, name: str, store: Store, calendar: Calendar, options: Options
) -> Batch:
    path = store.folder / "checksums" / f"{digest(name)}.json"
    # What is new can be told only from a record of all that the database has given.
    has_no_record = remote.table is PRICES and store.is_empty(DATABASE_PRICES)
    is_whole = options.full or has_no_record or (options.backfill and remote.table is FLOW)
    seen = Bookmark() if is_whole else _bookmark(path)
    bookmark, stale = remote.compare(seen, options.now.date() - UNSETTLED)
    raw = _raw_table(name, remote.fetch(seen.until, stale), remote, options)

    is_usable = np.ones(len(raw), bool)
    if options.skip_failed:
        is_usable = raw.has_ticker() & (~is_blank(raw["date"]) | ("date" not in raw))
    left_out, raw = raw.keep(~is_usable), raw.keep(is_usable)
    batch = Batch(name, raw.source, remote.table, row_schema(remote.table).empty_table())
    if len(raw):
        batch = read_table(raw, calendar)
    if len(left_out):
        batch.refused += len(left_out)
        batch.unresolved = _fault(left_out)
    faulty, groups = (
        each.cells[remote.group].fill_null("").unique().to_pylist() for each in (left_out, raw)
    )

    def save_bookmark() -> None:
        unresolved = {*faulty, *(it for it in groups if canonical_symbol(it) in batch.left_out)}
        if (reached := bookmark.model_copy(update={"unresolved": sorted(unresolved)})) != seen:
            write_atomically(path, reached.model_dump_json(by_alias=True).encode())

    batch.is_database, batch.save_bookmark = True, save_bookmark
    return batch


def _bookmark(path: Path) -> Bookmark:
    try:
        return Bookmark.model_validate_json(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return Bookmark()


def _raw_table(name: str, content: memoryview, remote: DatabaseTable, options: Options) -> RawTable:
    cells = pyarrow.csv.read_csv(
        pa.BufferReader(content),
        parse_options=pyarrow.csv.ParseOptions(newlines_in_values=True),
        convert_options=pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(remote.types, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )
    raw = RawTable.of(name, digest_bytes([content]), Options(now=options.now), cells, "row")
    keys = ("symbol", remote.table.day_column)
    return replace(
        raw, describe_line=partial(_row, [cells[it] for it in keys if it in remote.types])
    )


def _row(keys: list[pa.ChunkedArray], line: int) -> str:
    """A table's rows have no order, so one is known by its symbol and day."""
    return "the row of " + " on ".join(f"{key[line - 1].as_py() or 'NULL':.40}" for key in keys)


def _fault(rows: RawTable) -> str:
    symbol, day = (rows[name][0].as_py() for name in ("symbol", "date"))
    return (
        f"Rows with no valid ticker or no date are left out: {len(rows):,}, such as {symbol!r:.40}"
        f"{f' on {day}' if day else ''}. Correct or delete them in the database, and ingest again."
    )
