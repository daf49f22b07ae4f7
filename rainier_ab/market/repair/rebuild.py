"""Doing each ingest whose rows were lost again, on the store as it stood before it.

So the rows come back under their own revisions, and earlier runs replay. Where a source is gone or
has changed, the sources that the user gives stand in for it.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rainier_ab.market.calendar import Calendar
from rainier_ab.market.columns import matches, positions, row_keys
from rainier_ab.market.draft import Draft
from rainier_ab.market.readers.batch import Batch, Options
from rainier_ab.market.readers.database_prices import DATABASE_PRICES
from rainier_ab.market.readers.ingest import Source
from rainier_ab.market.readers.storing import draft_ingest
from rainier_ab.market.repair.damage import Damage, Entry, days_of
from rainier_ab.market.repair.originals import Originals
from rainier_ab.market.repair.source_list import list_sources
from rainier_ab.market.tables import (
    ACTIONS,
    ADJUSTED_SPANS,
    BOOKS,
    DOCUMENTS,
    FLOW,
    KEYS,
    PRICES,
    SERIES,
    SOURCES,
    STOCKS,
)
from rainier_ab.progress import track
from rainier_ab.store.tables import Store, Table

DATA = (PRICES, BOOKS, FLOW, STOCKS, SERIES, DOCUMENTS, ACTIONS)


class Rebuild:
    """It restores the rows of `damages` in memory, and writes nothing."""

    def __init__(
        self,
        store: Store,
        calendar: Calendar,
        damages: dict[Table, Damage],
        sources: Sequence[Source],
        options: Options,
    ) -> None:
        self._store, self._calendar, self._options = store, calendar, options
        self._damages, self._revision = damages, store.revision
        if record := damages.get(DATABASE_PRICES):
            # A part of it would pass old rows off as news. The next read records them all again.
            record.rows, record.left = record.rows[:0], 0
        self._ingests = defaultdict[int, list[Entry]](list)
        for entry in self.draft().read(SOURCES).to_pylist():
            self._ingests[entry["revision"]].append(entry)
        days = days_of([part for damage in damages.values() for part in damage.lost])
        self._originals = Originals(self.draft(), calendar, sources, options, days)
        self.substitutes: dict[Table, list[Batch]] = {}
        self.added: dict[Table, pa.Table] = {}  # What they change, as a new revision.

    def draft(self, revision: int | None = None) -> Draft:
        stand_ins = {table.name: damage.rows for table, damage in self._damages.items()}
        return Draft(self._store, self._revision if revision is None else revision, stand_ins)

    def run(self) -> None:
        for revision, entries in track(sorted(self._ingests.items()), "Rebuilding"):
            self._ingest_again(revision, entries)
        for table, damage in self._damages.items():
            if table in DATA and len(damage.rows) < damage.written:
                self._substitutes_for(table)
        # This brings back the corrections that they have, and one basis.
        hashes = {entry["source"] for entries in self._ingests.values() for entry in entries}
        given = (batch for batches in self.substitutes.values() for batch in batches)
        batches = [batch for batch in given if hashes.isdisjoint(self._originals.hashes_of(batch))]
        draft_ingest(draft := self.draft(), self._calendar, batches, self._options)
        self.added = draft.added
        if sources := self._damages.get(SOURCES):
            list_sources(self.draft(), DATA, sources, self._originals.name_of, self._options.now)

    def unrestored(self, damage: Damage) -> list[Entry]:
        return [entry for entries in self._ingests.values() for entry in damage.short(entries)]

    def is_whole(self, damage: Damage) -> bool:
        """Whether no day is left empty, or left as it was before a lost correction."""
        table = damage.table
        if table not in self.substitutes:
            return len(damage.rows) >= damage.written
        entries = (entry for each in self._ingests.values() for entry in each)
        revised = sum(entry["revised"] for entry in entries if entry["table"] == table.name)
        rows = self.draft().after(self.added).read(table)
        count = len(np.unique(row_keys(rows, _key(table)))) if len(rows) else 0
        corrections = [entry for entry in self.unrestored(damage) if entry["revised"]]
        return count >= damage.written - revised and self._are_sent_again(table, corrections)

    def _are_sent_again(self, table: Table, entries: list[Entry]) -> bool:
        # A database's old prices are on old bases, so it cannot give back what rebased them.
        batches = [it for it in self.substitutes[table] if not (it.is_database and table is PRICES)]
        if not entries or not batches or not table.day_column:
            return bool(batches) or not entries
        days = pc.min_max(pa.concat_tables(it.rows for it in batches)[table.day_column]).as_py()
        return all(days["min"] <= it["first"] and it["last"] <= days["max"] for it in entries)

    def _ingest_again(self, revision: int, entries: list[Entry]) -> None:
        damages = [it for it in self._damages.values() if it.table in DATA and it.short(entries)]
        names = {damage.table.name for damage in damages}
        if (spans := self._damages.get(ADJUSTED_SPANS)) and spans.may_lack(revision):
            damages, names = [*damages, spans], {*names, PRICES.name}
        found = (self._originals.batch(entry) for entry in entries if entry["table"] in names)
        draft = self.draft(revision - 1)
        if batches := [batch for batch in found if batch]:
            draft_ingest(draft, self._calendar, batches, self._originals.options_of(entries[0]))
        for damage in damages:
            rows = draft.added.get(damage.table, damage.rows[:0])
            damage.restore(rows, revision, _key(damage.table))
            if short := damage.short(entries):
                self._fill_in(damage, short)

    def _fill_in(self, damage: Damage, entries: list[Entry]) -> None:
        """Take from the substitutes the rows of the entries' days that the store has none for."""
        table, hashes = damage.table, {entry["name"]: entry["source"] for entry in entries}
        batches = self._substitutes_for(table)
        if not (batches := [batch for batch in batches if batch.name in hashes] or batches):
            return
        sources = [hashes.get(batch.name, entries[0]["source"]) for batch in batches]
        numbers = np.repeat(np.arange(len(batches)), [len(batch.rows) for batch in batches])
        rows, stored = pa.concat_tables(batch.rows for batch in batches), damage.rows
        rows = rows.append_column("source", pa.array(sources).take(numbers))
        if table.day_column:
            day = pc.field(table.day_column)
            first, last = min(it["first"] for it in entries), max(it["last"] for it in entries)
            rows, stored = (it.filter((day >= first) & (day <= last)) for it in (rows, stored))
        if len(rows):
            keys = row_keys(rows, _key(table))
            is_first = positions(keys, keys) == np.arange(len(rows))
            rows = rows.filter(is_first & (matches(rows, stored, KEYS[table.name]) < 0))
            damage.restore(rows, entries[0]["revision"], _key(table))

    def _substitutes_for(self, table: Table) -> list[Batch]:
        given = [it for it in self._originals.given if it.table is table and len(it.rows)]
        return self.substitutes.setdefault(table, given)


def _key(table: Table) -> list[str]:
    """What tells one row of a revision from another."""
    return KEYS.get(table.name, table.schema.names) + ["rank", "symbol"] * (table is BOOKS)
