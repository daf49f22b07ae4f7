"""One of the user's PostgreSQL tables, and which of its rows have changed since it was last read.

A checksum is kept for each symbol (or each day of books), up to the last day read. The later days
are fetched, and so is each group that no longer has its checksum. So a correction or a backfill of
any age arrives. Only names from this module, never the user's text, go into SQL.
"""

from dataclasses import dataclass
from datetime import date
from functools import cached_property
from io import BytesIO
from typing import Any

from pydantic import BaseModel

from rainier_ab.digests import digest
from rainier_ab.market.tables import BOOKS, FLOW, PRICES, STOCKS
from rainier_ab.store.tables import Table

# The table that each is stored in, and what is fetched again as a whole when an old row changes.
RELATIONS = {
    "stock_prices": (PRICES, "symbol"),
    "money_flow_snapshots": (BOOKS, "data_date"),
    "stock_capital_flow": (FLOW, "symbol"),
    "stocks": (STOCKS, "symbol"),
}
BEGINNING = "-infinity"
_TIMES = ("date", "timestamp", "timestamptz")
_NUMBERS = ("int2", "int4", "int8", "float4", "float8", "numeric")


class Bookmark(BaseModel, frozen=True):
    """How far a relation was read."""

    until: str = BEGINNING
    sums: dict[str, int] = {}  # Of each group's rows up to and including that day.
    versions: str | None = None  # Stands for the transactions that wrote those rows.
    unmended: list[str] = []  # Groups with rows that were left out. They are fetched each time.


@dataclass(frozen=True)
class Relation:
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
        stale = {key for key in old if old[key] != seen.sums.get(key)} | {*seen.unmended}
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
