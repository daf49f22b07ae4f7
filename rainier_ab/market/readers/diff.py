"""What an ingest's rows add to the store or revise in it, once repeated rows are resolved."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rainier_ab.arrays import Flags, Ints
from rainier_ab.errors import InvalidFileError
from rainier_ab.market.columns import dates, is_repeated, matches, paired_keys, positions, row_keys
from rainier_ab.market.readers.batch import Batch, Options, with_sources
from rainier_ab.market.readers.database_prices import database_updates, repair_basis_breaks
from rainier_ab.market.readers.headings import PRICE_FIELDS
from rainier_ab.market.readers.price_basis import SAME_PRICE, rebase
from rainier_ab.market.readers.withdrawals import withdrawals, without_early_copies
from rainier_ab.market.staging import StagedStore
from rainier_ab.market.tables import (
    BOOKS,
    DATABASE_PRICES,
    KEYS,
    NULL_IF_WITHDRAWN,
    PRICES,
    content_of,
    read_current,
)
from rainier_ab.store.tables import Store, Table


@dataclass(frozen=True)
class Diff:
    """The rows to append to a table."""

    rows: pa.Table
    is_added: Flags  # The other rows revise stored ones.


def diff_rows(
    staged: StagedStore, table: Table, new: pa.Table, batches: Sequence[Batch], options: Options
) -> Diff:
    """The rows of `new` that change `table`. Only their days are read, unless bars are rebased."""
    if table is PRICES:
        return _price_changes(staged, new, batches, options)
    new = without_early_copies(table, _without_repeats(table, new, batches, options), batches)
    changes = _changed_rows(table, new, _overlap(staged, table, new))
    if table.name not in NULL_IF_WITHDRAWN:
        return changes
    withdrawn = withdrawals(staged, table, new, batches)
    is_added = np.append(changes.is_added, np.zeros(len(withdrawn), bool))
    return Diff(pa.concat_tables([changes.rows, withdrawn]), is_added)


def _overlap(store: Store, table: Table, new: pa.Table) -> pa.Table:
    days = pc.min_max(new[table.day_column]).as_py() if table.day_column else {}
    return read_current(store, table, days.get("min"), days.get("max"), content_of(table))


def _changed_rows(table: Table, new: pa.Table, old: pa.Table) -> Diff:
    if not len(old):
        return Diff(new, np.ones(len(new), bool))
    new_keys, old_keys = paired_keys(new, old, KEYS[table.name])
    at = positions(new_keys, old_keys)
    if table is BOOKS:
        # A scrape changes as a whole, also when it only loses a row.
        sent, held = paired_keys(new, old, content_of(table))
        changed = [new_keys[positions(sent, held) < 0], old_keys[positions(held, sent) < 0]]
        is_changed = positions(new_keys, np.concatenate(changed)) >= 0
    else:
        values = [name for name in content_of(table) if name not in KEYS[table.name]]
        sent, held = paired_keys(new, old, values)
        is_changed = (at < 0) | (sent != held[at])
    return Diff(new.filter(is_changed), at[is_changed] < 0)


def _price_changes(
    staged: StagedStore, new: pa.Table, batches: Sequence[Batch], options: Options
) -> Diff:
    """A database's rows come first, and other sources are laid over them."""
    changes = Diff(new.slice(0, 0), np.zeros(0, bool))

    def so_far() -> Store:
        return staged.after({PRICES: with_sources(changes.rows, batches)})

    def lay(rows: pa.Table, may_rebase: bool) -> Diff:
        if not len(rows):
            return changes
        store = so_far()
        old = _overlap(store, PRICES, rows)

        def history(symbols: pa.Array) -> pa.Table:
            return store.read(PRICES, columns=old.column_names, symbols=symbols.to_pylist())

        if not may_rebase:
            return _laid_over(changes, _changed_bars(rows, old))
        rebased = rebase(rows, old, history, batches, options)
        earlier = Diff(rebased.old, np.zeros(len(rebased.old), bool))
        return _laid_over(changes, _joined(_changed_bars(rebased.new, old), earlier))

    is_database = np.array([batch.is_database for batch in batches])[np.asarray(new["batch"])]
    if is_database.any():
        read = _without_repeats(PRICES, new.filter(is_database), batches, options)
        changes = lay(repair_basis_breaks(staged, read, batches), may_rebase=False)
        updates = database_updates(so_far(), read, batches, options)
        staged.add(DATABASE_PRICES, updates.as_given)
        changes = lay(updates.on_stored_basis, may_rebase=False)
        changes = lay(updates.latest, may_rebase=True)
        new = new.filter(~is_database)
    return lay(_without_repeats(PRICES, new, batches, options), may_rebase=True)


def _changed_bars(new: pa.Table, old: pa.Table) -> Diff:
    if not len(old):
        return Diff(new, np.ones(len(new), bool))
    at = matches(new, old, KEYS[PRICES.name])
    is_added = at < 0

    def differs(name: str, tolerance: float) -> Flags:
        sent, held = np.asarray(new[name]), np.asarray(old[name])[at]
        return np.asarray(~(np.abs(sent - held) <= tolerance * held) & ~np.isnan(sent))

    has_new_close = is_added | differs("close", SAME_PRICE)
    is_changed = has_new_close | differs("volume", 0)
    for name in PRICE_FIELDS[:3]:
        is_changed |= differs(name, SAME_PRICE)
    rows = new.filter(is_changed)
    # A source with fewer fields does not erase those of a bar that it agrees with.
    same_bars = old.take(pa.array(at[is_changed], mask=has_new_close[is_changed]))
    for name in (*PRICE_FIELDS[:3], "volume"):
        filled = pc.coalesce(rows[name], same_bars[name])
        rows = rows.set_column(rows.column_names.index(name), name, filled)
    return Diff(rows, is_added[is_changed])


def _laid_over(earlier: Diff, later: Diff) -> Diff:
    if not len(earlier.rows):
        return later
    at = matches(later.rows, earlier.rows, KEYS[PRICES.name])
    is_kept = np.ones(len(earlier.rows), bool)
    is_kept[at[at >= 0]] = False
    kept = Diff(earlier.rows.filter(is_kept), earlier.is_added[is_kept])
    return _joined(kept, Diff(later.rows, later.is_added | (at >= 0) & earlier.is_added[at]))


def _joined(one: Diff, other: Diff) -> Diff:
    rows = pa.concat_tables([one.rows, other.rows])
    return Diff(rows, np.append(one.is_added, other.is_added))


def _without_repeats(
    table: Table, rows: pa.Table, batches: Sequence[Batch], options: Options
) -> pa.Table:
    """Identical rows are one. Rows that conflict are refused, unless one download is the later."""
    names = KEYS[table.name] + (["rank"] if table is BOOKS else [])
    if not len(rows) or not (is_shared := is_repeated(row_keys(rows, names))).any():
        return rows
    shared = rows.filter(is_shared)
    content, keys = row_keys(shared, content_of(table)), row_keys(shared, names)
    rivals = keys
    if table is PRICES:
        reach = _reach(rows)
        rivals = row_keys(shared.append_column("reach", [reach[is_shared]]), [*names, "reach"])
    first = positions(rivals, rivals)
    is_clash = content != content[first]
    if table is BOOKS:
        # One list may give two names the same rank.
        batch = np.asarray(shared["batch"])
        is_clash &= batch != batch[first]
        is_clash &= positions(content, content[batch == batch[first]]) < 0
    if is_clash.any():
        row = int(is_clash.argmax())
        raise _conflict(names, shared.take([int(first[row]), row]).to_pylist(), batches)

    is_kept = ~is_shared
    if (content == content[positions(keys, keys)]).all() or table is BOOKS:
        is_kept[is_shared] = positions(content, content) == np.arange(len(shared))
        return rows.filter(is_kept)
    is_kept[is_shared] = first == np.arange(len(shared))
    return _latest_downloads(rows.filter(is_kept), reach[is_kept], batches, options)


def _reach(rows: pa.Table) -> Ints:
    """For each bar, the last day that its source has for its symbol."""
    _, group = np.unique(row_keys(rows, ["batch", "symbol"]), return_inverse=True)
    last = np.full(group.max() + 1, np.iinfo(np.int64).min)
    np.maximum.at(last, group, dates(rows["date"]).view(np.int64))
    return last[group]


def _latest_downloads(
    rows: pa.Table, reach: Ints, batches: Sequence[Batch], options: Options
) -> pa.Table:
    """Lay overlapping downloads over each other, in the order in which they must have been made."""
    symbol = row_keys(rows, ["symbol"])
    downloads, download = np.unique(symbol << 32 | (reach - reach.min()), return_inverse=True)
    turn = (np.arange(len(downloads)) - positions(downloads >> 32, downloads >> 32))[download]
    merged = rows.filter(turn == 0)
    for number in range(1, turn.max() + 1):
        later = rows.filter(turn == number)

        def history(symbols: pa.Array, held: pa.Table = merged) -> pa.Table:
            return held.filter(pc.is_in(held["symbol"], symbols))

        overlap = merged.filter(pc.greater_equal(merged["date"], pc.min(later["date"])))
        rebased = rebase(later, overlap, history, batches, options)
        later = pa.concat_tables([rebased.new, rebased.old])
        is_replaced = matches(merged, later, KEYS[PRICES.name]) >= 0
        merged = pa.concat_tables([merged.filter(~is_replaced), later])
    return merged


def _conflict(
    names: list[str], pair: list[dict[str, Any]], batches: Sequence[Batch]
) -> InvalidFileError:
    first, second = pair
    one, other = batches[first["batch"]], batches[second["batch"]]
    line, other_line = first["line"], second["line"]
    key = " ".join(str(first[name]) for name in names if first[name] not in (None, ""))
    field = next(name for name in first if first[name] != second[name])
    what = f"conflict for {key}: {field} is {first[field]!r:.40} and {second[field]!r:.40}."
    if one is other:
        rows = "two rows" if one.describe_line else f"{one.unit}s {line} and {other_line}"
        message = f"{one.name}: {rows} {what} Keep one of them."
        if one.table is PRICES:
            message += " Bars must be daily, and several symbols need a `symbol` column."
    else:
        message = (
            f"{one.name}, {one.place(line)}, and {other.name}, {other.place(other_line)}, "
            f"{what} Keep one, or ingest them one at a time, the right one last."
        )
    return InvalidFileError(message, other.name, other_line)
