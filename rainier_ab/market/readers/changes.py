"""What a table's new rows change in the store."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rainier_ab.arrays import Flags
from rainier_ab.market.columns import matches, paired_keys, positions
from rainier_ab.market.draft import Draft
from rainier_ab.market.readers.batch import Batch, Options, with_sources
from rainier_ab.market.readers.database_prices import DATABASE_PRICES, database_news
from rainier_ab.market.readers.headings import PRICE_FIELDS
from rainier_ab.market.readers.rebase import SAME_PRICE, rebase
from rainier_ab.market.readers.redating import withdrawals, without_early_copies
from rainier_ab.market.readers.repeats import content_of, without_repeats
from rainier_ab.market.readers.seams import without_seams
from rainier_ab.market.tables import BOOKS, KEYS, NULL_IF_WITHDRAWN, PRICES, read_current
from rainier_ab.store.tables import Store, Table


@dataclass(frozen=True)
class Changes:
    rows: pa.Table
    is_added: Flags  # The other rows revise stored ones.


def find_changes(
    draft: Draft, table: Table, new: pa.Table, batches: Sequence[Batch], options: Options
) -> Changes:
    """This reads only the stored days that `new` spans, unless a symbol must be rebased."""
    if table is PRICES:
        return _price_changes(draft, new, batches, options)
    new = without_early_copies(table, without_repeats(table, new, batches, options), batches)
    changes = _changed_rows(table, new, _overlap(draft, table, new))
    if table.name not in NULL_IF_WITHDRAWN:
        return changes
    withdrawn = withdrawals(draft, table, new, batches)
    is_added = np.append(changes.is_added, np.zeros(len(withdrawn), bool))
    return Changes(pa.concat_tables([changes.rows, withdrawn]), is_added)


def _overlap(store: Store, table: Table, new: pa.Table) -> pa.Table:
    days = pc.min_max(new[table.day_column]).as_py() if table.day_column else {}
    return read_current(store, table, days.get("min"), days.get("max"), content_of(table))


def _changed_rows(table: Table, new: pa.Table, old: pa.Table) -> Changes:
    if not len(old):
        return Changes(new, np.ones(len(new), bool))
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
    return Changes(new.filter(is_changed), at[is_changed] < 0)


def _price_changes(
    draft: Draft, new: pa.Table, batches: Sequence[Batch], options: Options
) -> Changes:
    """A database's rows come first, and other sources are laid over them."""
    changes = Changes(new.slice(0, 0), np.zeros(0, bool))

    def so_far() -> Store:
        return draft.after({PRICES: with_sources(changes.rows, batches)})

    def lay(rows: pa.Table, may_rebase: bool) -> Changes:
        if not len(rows):
            return changes
        store = so_far()
        old = _overlap(store, PRICES, rows)

        def history(symbols: pa.Array) -> pa.Table:
            return store.read(PRICES, columns=old.column_names, symbols=symbols.to_pylist())

        if not may_rebase:
            return _laid_over(changes, _changed_bars(rows, old))
        rebased = rebase(rows, old, history, batches, options)
        earlier = Changes(rebased.old, np.zeros(len(rebased.old), bool))
        return _laid_over(changes, _joined(_changed_bars(rebased.new, old), earlier))

    is_database = np.array([batch.is_database for batch in batches])[np.asarray(new["batch"])]
    if is_database.any():
        read = without_repeats(PRICES, new.filter(is_database), batches, options)
        changes = lay(without_seams(draft, read, batches), may_rebase=False)
        news = database_news(so_far(), read, batches, options)
        draft.add(DATABASE_PRICES, news.as_given)
        changes = lay(news.on_stored_basis, may_rebase=False)
        changes = lay(news.latest, may_rebase=True)
        new = new.filter(~is_database)
    return lay(without_repeats(PRICES, new, batches, options), may_rebase=True)


def _changed_bars(new: pa.Table, old: pa.Table) -> Changes:
    if not len(old):
        return Changes(new, np.ones(len(new), bool))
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
    return Changes(rows, is_added[is_changed])


def _laid_over(earlier: Changes, later: Changes) -> Changes:
    if not len(earlier.rows):
        return later
    at = matches(later.rows, earlier.rows, KEYS[PRICES.name])
    is_kept = np.ones(len(earlier.rows), bool)
    is_kept[at[at >= 0]] = False
    kept = Changes(earlier.rows.filter(is_kept), earlier.is_added[is_kept])
    return _joined(kept, Changes(later.rows, later.is_added | (at >= 0) & earlier.is_added[at]))


def _joined(one: Changes, other: Changes) -> Changes:
    rows = pa.concat_tables([one.rows, other.rows])
    return Changes(rows, np.append(one.is_added, other.is_added))
