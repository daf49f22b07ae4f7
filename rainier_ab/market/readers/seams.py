"""False jumps in a store that took a database's rows as they came, and kept no record of them.

It has the rows that a nightly job had rewritten, and the earlier bars on the old basis.
Every version is still there, so the first read that is recorded can find each such seam.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rainier_ab.arrays import Flags, Floats
from rainier_ab.market.columns import dates, is_repeated, row_keys
from rainier_ab.market.readers.batch import Batch
from rainier_ab.market.readers.database_prices import DATABASE_PRICES, REWRITTEN, is_as_it_came
from rainier_ab.market.readers.rebase import (
    SAME_PRICE,
    SMALLEST_SHIFT,
    agree,
    by_symbol,
    for_batch,
    keeps_join,
    scaled,
    volume_factor,
)
from rainier_ab.market.tables import KEYS, PRICES, current_rows
from rainier_ab.store.tables import Store
from rainier_ab.window import Window


def without_seams(store: Store, read: pa.Table, batches: Sequence[Batch]) -> pa.Table:
    """The stored bars before any seam that is still there, rebased, as rows of this read."""
    mended, number = [read.slice(0, 0)], read["batch"][0].as_py()
    if store.is_empty(PRICES) or not store.is_empty(DATABASE_PRICES):
        return mended[0]
    versions = store.read(PRICES)
    is_own = is_as_it_came(store, versions)
    revised = versions["symbol"].filter(is_own & is_repeated(row_keys(versions, KEYS[PRICES.name])))
    versions = versions.append_column("is_own", [is_own])
    versions = versions.filter(pc.is_in(versions["symbol"], revised.unique()))
    for symbol, rows in by_symbol(versions).items():
        bars = current_rows(PRICES, rows)
        close = np.asarray(bars["close"])
        price, volume, end = np.ones(len(bars)), np.ones(len(bars)), 0
        for at, true, false, shares in _seams(rows):
            join = close[at] * price[at] / (close[at - 1] * price[at - 1])
            if agree(false / true, join / true):
                price[:at] *= false / true
                volume[:at] *= shares
                end = max(end, at)
        if end:
            mended.append(for_batch(scaled(bars, price, volume)[:end], read, number))
            days = bars["date"].to_pylist()
            batches[number].rescaled[symbol] = Window(days[0], days[end])
            batches[number].notes.append(
                f"An earlier read left {symbol} a false jump on {days[end]}, where the database's "
                f"rewritten rows began, so {end:,} earlier bars were rebased."
            )
    return pa.concat_tables(mended)


def _seams(versions: pa.Table) -> Iterator[tuple[int, float, float, float]]:
    """Each bar at which a read changed the basis, oldest read first.

    With it come its close over the one before, first as it was and then as the read left it, and
    the ratio of the volumes.
    """
    days, place = np.unique(dates(versions["date"]), return_inverse=True)
    closes, volumes, revisions, is_own = (
        np.asarray(versions[name]) for name in ("close", "volume", "revision", "is_own")
    )
    close, volume, given = np.full((3, len(days)), np.nan)
    order = np.argsort(revisions, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(revisions[order])) + 1):
        before, volume_before = close.copy(), volume.copy()
        close[place[rows]], volume[place[rows]] = closes[rows], volumes[rows]
        if not is_own[rows].all():
            continue
        is_put_back = np.abs(close / given - 1) <= SAME_PRICE
        given[place[rows]] = closes[rows]
        for at in _steps(before, close, is_put_back):
            true, false = before[at] / before[at - 1], close[at] / close[at - 1]
            now, then = volume[[at]] * volume_before[at - 1], volume_before[[at]] * volume[at - 1]
            yield at, true, false, volume_factor(false / true, now, then)


def _steps(before: Floats, after: Floats, is_put_back: Flags) -> Iterator[int]:
    """Where rewritten rows begin, or old rows end that were put back over mended ones."""
    ratio = after / before
    is_moved = np.abs(ratio - 1) > SMALLEST_SHIFT
    if not is_moved.any():
        return
    last = int(np.flatnonzero(~np.isnan(before))[-1])
    for at in (np.flatnonzero(np.abs(np.diff(np.log(ratio))) > SMALLEST_SHIFT) + 1).tolist():
        if agree(ratio[at], ratio[at - 1]):
            continue
        is_undone = (is_moved & is_put_back)[max(at - REWRITTEN // 2, 0) : at].all()
        is_rewritten = (
            last - REWRITTEN < at < last
            and is_moved[at:last].all()
            and agree(ratio[at], ratio[at + 1])
            and keeps_join(ratio[at] / ratio[at - 1], before, at, at - 1)
        )
        if is_undone or is_rewritten:
            yield at
