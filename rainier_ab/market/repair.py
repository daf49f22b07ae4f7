"""Rebuilding damaged or missing files of market data from their sources, all or none.

Each ingest whose rows were lost is done again, on the store as it stood before it. So the rows come
back under their own revisions, and earlier runs replay. Where a source is gone or has changed, the
sources that the user names are its substitutes.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rainier_ab.errors import StoreError
from rainier_ab.market.calendar import Calendar
from rainier_ab.market.columns import matches, positions, row_keys
from rainier_ab.market.intake import INBOX
from rainier_ab.market.readers.batch import Batch, Options, list_some
from rainier_ab.market.readers.ingest import Source, checked_options, stage_ingest
from rainier_ab.market.readers.originals import SourceFinder
from rainier_ab.market.staging import StagedStore
from rainier_ab.market.tables import (
    ACTIONS,
    ADJUSTED_SPANS,
    BACKFILLS,
    BOOKS,
    DATABASE_PRICES,
    DOCUMENTS,
    FLOW,
    KEYS,
    ORIGINS,
    PRICES,
    SERIES,
    SOURCES,
    STOCKS,
    SourceRecord,
    days_changed,
)
from rainier_ab.progress import track
from rainier_ab.store.manifest import Manifest, Part
from rainier_ab.store.tables import Store, Table, Transaction, read_checked
from rainier_ab.window import Window

# No result rests on the rows of these, so their loss stops nothing.
BOOKKEEPING = (SOURCES, ORIGINS, DATABASE_PRICES)
# What the user has to do if rows of these are lost.
REMEDIES = {
    ADJUSTED_SPANS: "Without them dividends may count twice, until each adjusted history is "
    "ingested again as a whole.",
    BACKFILLS: "Without them each backfill must be declared again, with `rainier-ab backfill`.",
    INBOX: "Without them the inbox's files are ingested again, so move out any that is outdated.",
}

Outcome = Literal["exact", "rebuilt", "incomplete", "needs a backup"]
DATA = (PRICES, BOOKS, FLOW, STOCKS, SERIES, DOCUMENTS, ACTIONS)


@dataclass(frozen=True)
class Repaired:
    """What a repair did to one table."""

    table: str
    files: int  # That were damaged or missing.
    first: date | None  # The days that they spanned.
    last: date | None
    lost: int
    restored: int
    result: Outcome  # `exact` if the files are again what was written, byte for byte.
    notes: tuple[str, ...]


def repair_store(
    store: Store,
    calendar: Calendar,
    sources: Sequence[Source] = (),
    accept_loss: bool = False,
    **options: Any,
) -> list[Repaired]:
    """Rebuild the damaged tables of market data, and report on each. Other records are not touched.

    `sources` are moved files or substitutes, and `options` the fields of `Options`.
    """
    checked = checked_options(options)
    with store.locked() as manifest, store.transaction() as transaction:
        lost = _lost_parts(store, manifest)
        damages = {
            table: _Damage.of(store, manifest, table, lost.pop(table.name))
            for table in (*DATA, *BOOKKEEPING, *REMEDIES)
            if table.name in lost
        }
        note = f"No source has these rows. Restore {store.folder} from a backup."
        others = [
            _repaired(name, parts, 0, "needs a backup", [note]) for name, parts in lost.items()
        ]
        if not damages:
            return others
        rebuild = _Rebuild(store, calendar, damages, sources, checked)
        rebuild.run()
        holes = {table: _missing_rows(rebuild, damage) for table, damage in damages.items()}
        if any(holes.values()) and not accept_loss:
            raise StoreError(
                f"Nothing was changed. {' '.join(filter(None, holes.values()))} Name the sources "
                "where they are now, or other files, a database or a service with those days: "
                "`rainier-ab repair SOURCE...`. With --accept-loss, runs score what is left."
            )
        reports, changes = [], []
        for table, damage in damages.items():
            reports.append(_replace(store, transaction, rebuild, damage, holes[table]))
            days = _days_of(damage.lost) or rebuild.staged().extent(PRICES)
            if days and reports[-1].result != "exact" and table not in (*BOOKKEEPING, INBOX):
                # Whatever was worked out from these days has to be worked out again.
                name = PRICES.name if table is ADJUSTED_SPANS else table.name
                changes.append(_change_record(name, days, checked.now))
        for table, rows in rebuild.added.items():
            transaction.append(table, rows)
        SOURCES.append(transaction, changes)
    return reports + others


@dataclass
class _Damage:
    """What is left of a table that has damaged or missing files."""

    table: Table
    parts: list[Part]  # All of its files, as they were written.
    lost: list[Part]
    rows: pa.Table  # Those of the other files, and those restored so far, in order of revision.
    left: int  # How many of them were not lost.
    gaps: list[range]  # The revisions that the lost files may have rows of.

    @classmethod
    def of(cls, store: Store, manifest: Manifest, table: Table, lost: list[Part]) -> "_Damage":
        parts = list(manifest.tables[table.name])
        pieces, gaps, since, is_in_gap = [table.stored_schema.empty_table()], [], 0, False
        for part in parts:
            if part in lost:
                is_in_gap = True
            elif part.rows:
                pieces.append(rows := read_checked(store.folder / table.name / part.name, part))
                gaps += [range(since, rows["revision"][0].as_py() + 1)] * is_in_gap
                since, is_in_gap = rows["revision"][-1].as_py(), False
        gaps += [range(since, manifest.revision + 1)] * is_in_gap
        return cls(table, parts, lost, pa.concat_tables(pieces), sum(map(len, pieces)), gaps)

    @property
    def written(self) -> int:
        return sum(part.rows for part in self.parts)

    def may_lack(self, revision: int) -> bool:
        return any(revision in gap for gap in self.gaps)

    def incomplete(self, entries: list[SourceRecord]) -> list[SourceRecord]:
        """Those of one revision's sources that stored more rows in this table than it has now."""
        entries = [entry for entry in entries if entry["table"] == self.table.name]
        if not entries or not self.may_lack(revision := entries[0]["revision"]):
            return []
        counts = self.rows[self._span(revision)]["source"].value_counts().to_pylist()
        lacking = Counter({each["values"]: -each["counts"] for each in counts})
        for entry in entries:
            lacking[entry["source"]] += entry["added"] + entry["revised"]
        return [entry for entry in entries if lacking[entry["source"]] > 0]

    def restore(self, rows: pa.Table, revision: int, key: list[str]) -> None:
        """Put back those of a revision's rows that are not there."""
        if not len(rows):
            return
        rows, span = self.table.as_stored(rows, revision), self._span(revision)
        left = self.rows[span]
        # Where they include every row that is left, they have the order in which it was written.
        if len(left) and not np.all(matches(left, rows, self.table.schema.names) >= 0):
            rows = pa.concat_tables([left, rows.filter(matches(rows, left, key) < 0)])
        self.rows = pa.concat_tables([self.rows[: span.start], rows, self.rows[span.stop :]])

    def _span(self, revision: int) -> slice:
        return slice(*np.searchsorted(self.rows["revision"], [revision, revision + 1]).tolist())


class _Rebuild:
    """Restores the lost rows of `damages` in memory. It writes nothing."""

    def __init__(
        self,
        store: Store,
        calendar: Calendar,
        damages: dict[Table, _Damage],
        sources: Sequence[Source],
        options: Options,
    ) -> None:
        self._store, self._calendar, self._options = store, calendar, options
        self._damages, self._revision = damages, store.revision
        if record := damages.get(DATABASE_PRICES):
            # A part of it would pass old rows off as new. The next read records them all again.
            record.rows, record.left = record.rows[:0], 0
        self._ingests = defaultdict[int, list[SourceRecord]](list)
        for entry in SOURCES.read(self.staged()):
            self._ingests[entry["revision"]].append(entry)
        days = _days_of([part for damage in damages.values() for part in damage.lost])
        self._finder = SourceFinder(self.staged(), calendar, sources, options, days)
        self.substitutes: dict[Table, list[Batch]] = {}
        self.added: dict[Table, pa.Table] = {}  # What they change, as a new revision.

    def staged(self, revision: int | None = None) -> StagedStore:
        overrides = {table.name: damage.rows for table, damage in self._damages.items()}
        return StagedStore(self._store, self._revision if revision is None else revision, overrides)

    def run(self) -> None:
        for revision, entries in track(sorted(self._ingests.items()), "Rebuilding"):
            self._ingest_again(revision, entries)
        for table, damage in self._damages.items():
            if table in DATA and len(damage.rows) < damage.written:
                self._substitutes_for(table)
        # This brings back the corrections that they have, and one basis.
        hashes = {entry["source"] for entries in self._ingests.values() for entry in entries}
        given = (batch for batches in self.substitutes.values() for batch in batches)
        batches = [batch for batch in given if hashes.isdisjoint(self._finder.hashes_of(batch))]
        stage_ingest(staged := self.staged(), self._calendar, batches, self._options)
        self.added = staged.added
        if sources := self._damages.get(SOURCES):
            _list_sources(self.staged(), DATA, sources, self._finder.name_of, self._options.now)

    def unrestored(self, damage: _Damage) -> list[SourceRecord]:
        return [entry for entries in self._ingests.values() for entry in damage.incomplete(entries)]

    def is_whole(self, damage: _Damage) -> bool:
        """Whether no day is left empty, or left as it was before a lost correction."""
        table = damage.table
        if table not in self.substitutes:
            return len(damage.rows) >= damage.written
        entries = (entry for each in self._ingests.values() for entry in each)
        revised = sum(entry["revised"] for entry in entries if entry["table"] == table.name)
        rows = self.staged().after(self.added).read(table)
        count = len(np.unique(row_keys(rows, _key(table)))) if len(rows) else 0
        corrections = [entry for entry in self.unrestored(damage) if entry["revised"]]
        return count >= damage.written - revised and self._are_sent_again(table, corrections)

    def _are_sent_again(self, table: Table, entries: list[SourceRecord]) -> bool:
        # A database's old prices are on old bases, so it cannot give back what rebased them.
        batches = [it for it in self.substitutes[table] if not (it.is_database and table is PRICES)]
        if not entries or not batches or not table.day_column:
            return bool(batches) or not entries
        days = pc.min_max(pa.concat_tables(it.rows for it in batches)[table.day_column]).as_py()
        return all(days["min"] <= it["first"] and it["last"] <= days["max"] for it in entries)

    def _ingest_again(self, revision: int, entries: list[SourceRecord]) -> None:
        damages = [
            it for it in self._damages.values() if it.table in DATA and it.incomplete(entries)
        ]
        names = {damage.table.name for damage in damages}
        if (spans := self._damages.get(ADJUSTED_SPANS)) and spans.may_lack(revision):
            damages, names = [*damages, spans], {*names, PRICES.name}
        # A source of prices may have withdrawn misdated bars, which are rows of the actions.
        sources = {entry["source"] for entry in entries if entry["table"] in names & {ACTIONS.name}}
        needed = [
            entry
            for entry in entries
            if entry["table"] in names
            or (entry["table"] == PRICES.name and entry["source"] in sources)
        ]
        found = map(self._finder.batch, needed)
        staged = self.staged(revision - 1)
        if batches := [batch for batch in found if batch]:
            stage_ingest(staged, self._calendar, batches, self._finder.options_of(entries[0]))
        for damage in damages:
            rows = staged.added.get(damage.table, damage.rows[:0])
            damage.restore(rows, revision, _key(damage.table))
            if incomplete := damage.incomplete(entries):
                self._fill_in(damage, incomplete)

    def _fill_in(self, damage: _Damage, entries: list[SourceRecord]) -> None:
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
            days = days_changed(entries)
            is_within = (day >= days.first) & (day <= days.last)
            rows, stored = rows.filter(is_within), stored.filter(is_within)
        if len(rows):
            keys = row_keys(rows, _key(table))
            is_first = positions(keys, keys) == np.arange(len(rows))
            rows = rows.filter(is_first & (matches(rows, stored, KEYS[table.name]) < 0))
            damage.restore(rows, entries[0]["revision"], _key(table))

    def _substitutes_for(self, table: Table) -> list[Batch]:
        given = [it for it in self._finder.given if it.table is table and len(it.rows)]
        return self.substitutes.setdefault(table, given)


def _change_record(table: str, days: Window, now: datetime) -> SourceRecord:
    return SourceRecord(
        source="",
        name="repair",
        table=table,
        first=days.first,
        last=days.last,
        added=0,
        revised=0,
        ingested_at=now,
    )


def _missing_rows(rebuild: _Rebuild, damage: _Damage) -> str | None:
    """What is still missing from a table that results rest on."""
    table, count = damage.table, damage.written - len(damage.rows)
    if table in BOOKKEEPING or count <= 0 or rebuild.is_whole(damage):
        return None
    days = _days_of(damage.lost)
    within = f", among the days {days}," if days else ""
    hole = f"{count:,} lost rows of {table.name}{within} cannot be restored."
    if names := {entry["name"] for entry in rebuild.unrestored(damage)}:
        hole += f" These sources are gone or have changed: {list_some(names)}."
    if table is PRICES and any(it.is_database for it in rebuild.substitutes.get(table, [])):
        hole += " A database's old prices lack later splits and dividends, so name `yahoo` too."
    return f"{hole} {REMEDIES.get(table, '')}".strip()


def _replace(
    store: Store, transaction: Transaction, rebuild: _Rebuild, damage: _Damage, hole: str | None
) -> Repaired:
    table, notes = damage.table, [hole] if hole else []
    for part in damage.lost:
        if (path := store.folder / table.name / part.name).is_file():
            aside = store.folder / "damaged" / f"{table.name}-{transaction.revision}-{part.name}"
            transaction.write_file(aside, path.read_bytes())
            notes.append(f"The damaged file is kept as {aside}.")
    parts = transaction.rebuild(table, damage.rows)
    is_exact = len(damage.rows) == damage.written and all(part in parts for part in damage.lost)
    if not is_exact and table in DATA:
        if batches := rebuild.substitutes.get(table):
            names = list_some({batch.name for batch in batches})
            notes.append(f"Used in place of the sources that were not found: {names}.")
        notes.append("The rows may differ from those lost: `rainier-ab replay RUN` shows if so.")
    result: Outcome = "incomplete" if hole else "exact" if is_exact else "rebuilt"
    return _repaired(table.name, damage.lost, len(damage.rows) - damage.left, result, notes)


def _repaired(
    table: str, lost: list[Part], restored: int, result: Outcome, notes: list[str]
) -> Repaired:
    days, rows = _days_of(lost), sum(part.rows for part in lost)
    first, last = (days.first, days.last) if days else (None, None)
    return Repaired(table, len(lost), first, last, rows, restored, result, tuple(notes))


def _days_of(parts: list[Part]) -> Window | None:
    days = [day for part in parts for day in (part.first, part.last) if day]
    return Window(min(days), max(days)) if days else None


def _lost_parts(store: Store, manifest: Manifest) -> dict[str, list[Part]]:
    """By table. This reads every file."""
    lost = {
        name: [part for part in parts if not part.is_intact(store.folder / name / part.name)]
        for name, parts in manifest.tables.items()
    }
    return {name: parts for name, parts in lost.items() if parts}


def _key(table: Table) -> list[str]:
    """What tells one row of a revision from another."""
    return KEYS.get(table.name, table.schema.names) + ["rank", "symbol"] * (table is BOOKS)


def _list_sources(
    store: Store,
    tables: Sequence[Table],
    damage: _Damage,
    name_of: Callable[[str], str],
    now: datetime,
) -> None:
    """Work out lost rows of `sources` from stored rows, which have a source's hash and revision."""
    ingests = defaultdict[int, list[SourceRecord]](list)
    for table in tables:
        for entry in _entries(table, store.read(table)):
            if damage.may_lack(entry["revision"]):
                entry |= {"name": name_of(entry["source"]), "ingested_at": now}
                ingests[entry["revision"]].append(entry)
    for revision, entries in ingests.items():
        damage.restore(pa.Table.from_pylist(entries, SOURCES.schema), revision, ["source", "table"])


def _entries(table: Table, rows: pa.Table) -> Iterator[SourceRecord]:
    if not len(rows):
        return
    keys, revisions = row_keys(rows, KEYS[table.name]), np.asarray(rows["revision"])
    facts = pa.table(
        {
            "source": rows["source"],
            "revision": revisions,
            "new": revisions[positions(keys, keys)] == revisions,
            "day": rows[table.day_column] if table.day_column else pa.nulls(len(rows), pa.date32()),
        }
    )
    totals = [("new", "sum"), ("new", "count"), ("day", "min"), ("day", "max")]
    for each in facts.group_by(["source", "revision"], False).aggregate(totals).to_pylist():
        counts = {"added": each["new_sum"], "revised": each["new_count"] - each["new_sum"]}
        yield (
            each | counts | {"table": table.name, "first": each["day_min"], "last": each["day_max"]}
        )
