"""Rows that the sources of one ingest give more than once."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rainier_ab.arrays import Ints
from rainier_ab.errors import RainierError
from rainier_ab.market.columns import dates, is_repeated, matches, positions, row_keys
from rainier_ab.market.readers.batch import Batch, Options
from rainier_ab.market.readers.rebase import rebase
from rainier_ab.market.tables import BOOKS, KEYS, PRICES
from rainier_ab.store.tables import Table


def content_of(table: Table) -> list[str]:
    return [name for name in table.schema.names if name != "source"]


def without_repeats(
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
    names: list[str], pair: list[dict[str, object]], batches: Sequence[Batch]
) -> RainierError:
    first, second = pair
    one, other = (batches[int(str(row["batch"]))] for row in pair)
    line, other_line = (int(str(row["line"])) for row in pair)
    key = " ".join(str(first[name]) for name in names if first[name] not in (None, ""))
    field = next(name for name in first if first[name] != second[name])
    what = f"conflict for {key}: {field} is {first[field]!r:.40} and {second[field]!r:.40}."
    if one is other:
        remedy = "Keep one of them."
        if one.table is PRICES:
            remedy += " Bars must be daily, and several symbols need a `symbol` column."
        rows = "two rows" if one.describe_line else f"{one.unit}s {line} and {other_line}"
        return RainierError(f"{one.name}: {rows} {what} {remedy}")
    return RainierError(
        f"{one.name}, {one.place(line)}, and {other.name}, {other.place(other_line)}, "
        f"{what} Keep one, or ingest them one at a time, the right one last."
    )
