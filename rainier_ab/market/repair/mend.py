"""Replacing the damaged files of a store, all or none, and saying what became of their rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, Literal

import pyarrow as pa

from rainier_ab.errors import (
    StoreError,
)
from rainier_ab.market.calendar import Calendar
from rainier_ab.market.inbox import INBOX
from rainier_ab.market.readers.database_prices import DATABASE_PRICES
from rainier_ab.market.readers.ingest import Source, checked_options
from rainier_ab.market.readers.origins import ORIGINS
from rainier_ab.market.repair.damage import Damage, days_of, lost_parts
from rainier_ab.market.repair.rebuild import DATA, Rebuild
from rainier_ab.market.tables import ADJUSTED_SPANS, BACKFILLS, PRICES, SOURCES
from rainier_ab.store.manifest import Part
from rainier_ab.store.tables import Store, Transaction

# No result rests on the rows of these, so their loss stops nothing.
BOOKKEEPING = (SOURCES, ORIGINS, DATABASE_PRICES)
# What the user has to do if rows of these are lost.
REMEDIES = {
    ADJUSTED_SPANS: "Without them dividends may count twice, until each adjusted history is "
    "ingested again as a whole.",
    BACKFILLS: "Without them each backfill must be declared again, with `rainier-ab backfill`.",
    INBOX: "Without them the inbox's files are ingested again, so move out any that is outdated.",
}
MOST_NAMED = 5

Result = Literal["exact", "rebuilt", "incomplete", "needs a backup"]


@dataclass(frozen=True)
class Repaired:
    table: str
    files: int  # That were damaged or missing.
    first: date | None  # The days that they spanned.
    last: date | None
    lost: int
    restored: int
    result: Result  # `exact` if the files are again what was written, byte for byte.
    notes: tuple[str, ...]


def repair_store(
    store: Store,
    calendar: Calendar,
    sources: Sequence[Source] = (),
    accept_loss: bool = False,
    **options: Any,
) -> list[Repaired]:
    """Rebuild the damaged tables of market data. The ledger and other records stay as they are."""
    checked = checked_options(options)
    with store.locked() as manifest, store.transaction() as transaction:
        lost = lost_parts(store, manifest)
        damages = {
            table: Damage.of(store, manifest, table, lost.pop(table.name))
            for table in (*DATA, *BOOKKEEPING, *REMEDIES)
            if table.name in lost
        }
        note = f"No source has these rows. Restore {store.folder} from a backup."
        others = [_report(name, parts, 0, "needs a backup", [note]) for name, parts in lost.items()]
        if not damages:
            return others
        rebuild = Rebuild(store, calendar, damages, sources, checked)
        rebuild.run()
        holes = {table: _hole(rebuild, damage) for table, damage in damages.items()}
        if any(holes.values()) and not accept_loss:
            raise StoreError(
                f"Nothing was changed. {' '.join(filter(None, holes.values()))} Name the sources "
                "where they are now, or other files, a database or a service with those days: "
                "`rainier-ab repair SOURCE...`. With --accept-loss, runs score what is left."
            )
        reports, changes = [], []
        for table, damage in damages.items():
            reports.append(_replace(store, transaction, rebuild, damage, holes[table]))
            days = days_of(damage.lost) or rebuild.draft().extent(PRICES)
            if days and reports[-1].result != "exact" and table not in (*BOOKKEEPING, INBOX):
                # Whatever was worked out from these days has to be worked out again.
                name = PRICES.name if table is ADJUSTED_SPANS else table.name
                entry = {"source": "", "name": "repair", "table": name, "added": 0, "revised": 0}
                changes.append(entry | vars(days) | {"ingested_at": checked.now})
        for table, rows in rebuild.added.items():
            transaction.append(table, rows)
        transaction.append(SOURCES, pa.Table.from_pylist(changes, SOURCES.schema))
    return reports + others


def _hole(rebuild: Rebuild, damage: Damage) -> str | None:
    """What is still missing from a table that results rest on."""
    table, count = damage.table, damage.written - len(damage.rows)
    if table in BOOKKEEPING or count <= 0 or rebuild.is_whole(damage):
        return None
    days = days_of(damage.lost)
    within = f", among the days {days}," if days else ""
    hole = f"{count:,} lost rows of {table.name}{within} cannot be restored."
    if names := list(dict.fromkeys(entry["name"] for entry in rebuild.unrestored(damage))):
        more = f" and {len(names) - MOST_NAMED:,} more" * (len(names) > MOST_NAMED)
        hole += f" Not found as it was ingested: {', '.join(names[:MOST_NAMED])}{more}."
    if table is PRICES and any(it.is_database for it in rebuild.substitutes.get(table, [])):
        hole += " A database's old prices lack later splits and dividends, so name `yahoo` too."
    return f"{hole} {REMEDIES.get(table, '')}".strip()


def _replace(
    store: Store, transaction: Transaction, rebuild: Rebuild, damage: Damage, hole: str | None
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
            others = f" and {len(batches) - 1:,} more" * (len(batches) > 1)
            notes.append(f"{batches[0].name}{others} stood in for sources that were not found.")
        notes.append("The rows may differ from those lost: `rainier-ab replay RUN` shows if so.")
    result: Result = "incomplete" if hole else "exact" if is_exact else "rebuilt"
    return _report(table.name, damage.lost, len(damage.rows) - damage.left, result, notes)


def _report(
    table: str, lost: list[Part], restored: int, result: Result, notes: list[str]
) -> Repaired:
    days, rows = days_of(lost), sum(part.rows for part in lost)
    first, last = (days.first, days.last) if days else (None, None)
    return Repaired(table, len(lost), first, last, rows, restored, result, tuple(notes))
