"""Which of a database's prices are new or changed, and which basis they are on.

A nightly job rewrites only a symbol's last sessions after a split or a dividend, so its older rows
stay on older bases. The store therefore records every row as the database gave it, and ignores one
that comes again unchanged. The latest rewritten rows rebase the stored bars, as a file of them
would. Any other change is a correction, and is brought to the stored basis.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rainier_ab.arrays import Dates, Flags, Floats, Ints
from rainier_ab.market.columns import dates, is_repeated, matches, positions, row_keys
from rainier_ab.market.readers.batch import Batch, Options, with_sources
from rainier_ab.market.readers.headings import PRICE_FIELDS
from rainier_ab.market.readers.price_basis import (
    LARGE_SHIFT,
    SAME_PRICE,
    SMALLEST_SHIFT,
    agree,
    by_symbol,
    for_batch,
    is_other_security,
    keeps_join,
    refuse_other_security,
    scaled,
    volume_factor,
)
from rainier_ab.market.tables import DATABASE_PRICES, KEYS, ORIGINS, PRICES, SOURCES, current_rows
from rainier_ab.store.tables import Store, Table
from rainier_ab.window import Window

REWRITTEN = 10  # The sessions that the job writes each night.
ROUNDING = 1e-3  # Ratios this close are one basis.

_KEY = KEYS[PRICES.name]
_FIELDS = [*PRICE_FIELDS, "volume"]
_CLOSE, _VOLUME = _FIELDS.index("close"), _FIELDS.index("volume")


@dataclass(frozen=True)
class DatabaseUpdates:
    """The rows that a database gives for the first time, or gives changed."""

    as_given: pa.Table  # For DATABASE_PRICES.
    on_stored_basis: pa.Table  # Corrections and backfills.
    latest: pa.Table  # Rows on the database's latest basis, which may rebase the stored bars.


def database_updates(
    store: Store, read: pa.Table, batches: Sequence[Batch], options: Options
) -> DatabaseUpdates:
    """Sort the new and changed rows of one `read` by the basis that they are on."""
    given = _current(store, DATABASE_PRICES, read)
    updates = read.filter(~_is_among(read, given)) if len(given) else read
    if not len(updates):
        return DatabaseUpdates(with_sources(updates, batches), updates, updates)
    symbols = _symbols_in_doubt(updates, _current(store, PRICES, updates))
    is_in_doubt = pc.is_in(updates["symbol"], pa.array(symbols, pa.string()))
    older, latest = [updates.slice(0, 0)], [updates.filter(pc.invert(is_in_doubt))]
    if symbols:
        versions = store.read(PRICES, symbols=symbols)
        given = current_rows(PRICES, store.read(DATABASE_PRICES, symbols=symbols))
        if store.is_empty(DATABASE_PRICES):
            given = _given_unrecorded(store, updates.filter(is_in_doubt), versions)
        olds, givens = by_symbol(current_rows(PRICES, versions)), by_symbol(given)
        for symbol, rows in by_symbol(updates.filter(is_in_doubt)).items():
            bars = _Bars.of(rows, givens.get(symbol, given[:0]), olds[symbol])
            if bars.look_like_another_security():
                batch = batches[rows["batch"][0].as_py()]
                older.append(refuse_other_security(rows, olds[symbol], batch, options))
            else:
                count = bars.count_older(dates(rows["date"]))
                older.append(bars.on_stored_basis(rows[:count]))
                latest.append(rows[count:])
    left_out = pa.array({symbol for batch in batches for symbol in batch.left_out}, pa.string())
    updates = updates.filter(pc.invert(pc.is_in(updates["symbol"], left_out)))
    return DatabaseUpdates(
        with_sources(updates, batches), pa.concat_tables(older), pa.concat_tables(latest)
    )


def repair_basis_breaks(store: Store, read: pa.Table, batches: Sequence[Batch]) -> pa.Table:
    """Rebased bars for each false jump in a store that has no record of the database's rows.

    Such a store took the rows as they came, so it has those that a nightly job had rewritten, and
    the earlier bars on the old basis. Every version is still there, so the first read that is
    recorded can find each break.
    """
    rebased, number = [read.slice(0, 0)], read["batch"][0].as_py()
    if store.is_empty(PRICES) or not store.is_empty(DATABASE_PRICES):
        return rebased[0]
    versions = store.read(PRICES)
    is_own = is_unrecorded(store, versions)
    revised = versions["symbol"].filter(is_own & is_repeated(row_keys(versions, KEYS[PRICES.name])))
    versions = versions.append_column("is_own", [is_own])
    versions = versions.filter(pc.is_in(versions["symbol"], revised.unique()))
    for symbol, rows in by_symbol(versions).items():
        bars = current_rows(PRICES, rows)
        close = np.asarray(bars["close"])
        price, volume, end = np.ones(len(bars)), np.ones(len(bars)), 0
        for at, true, false, shares in _basis_breaks(rows):
            join = close[at] * price[at] / (close[at - 1] * price[at - 1])
            if agree(false / true, join / true):
                price[:at] *= false / true
                volume[:at] *= shares
                end = max(end, at)
        if end:
            rebased.append(for_batch(scaled(bars, price, volume)[:end], read, number))
            days = bars["date"].to_pylist()
            batches[number].rescaled[symbol] = Window(days[0], days[end])
            batches[number].notes.append(
                f"{symbol} had a false jump on {days[end]}, because the database had adjusted only "
                f"its latest rows. The {end:,} bars before it were rebased."
            )
    return pa.concat_tables(rebased)


def is_unrecorded(store: Store, bars: pa.Table) -> Flags:
    """Which stored bars came from a database before its rows were recorded in DATABASE_PRICES."""
    sources = store.read(SOURCES, columns=["source", "name"])
    own = sources["source"].filter(pc.starts_with(sources["name"], "postgresql://"))
    is_later = np.isin(bars["revision"], store.read(ORIGINS)["revision"])
    return np.asarray(pc.and_(pc.is_in(bars["source"], own.combine_chunks()), ~is_later))


def _current(store: Store, table: Table, rows: pa.Table) -> pa.Table:
    """The bars from the first day of `rows` on."""
    columns = [*_KEY, *_FIELDS, "revision"]
    return current_rows(PRICES, store.read(table, pc.min(rows["date"]).as_py(), columns=columns))


def _given_unrecorded(store: Store, read: pa.Table, versions: pa.Table) -> pa.Table:
    """With no record, a row was given as it is now if it was ever stored so, or as it last came."""
    at = matches(versions, read, _KEY)
    is_same = (at >= 0) & _is_unchanged(_values(read)[at], _values(versions))
    same = current_rows(PRICES, versions.filter(is_same))
    last = current_rows(PRICES, versions.filter(is_unrecorded(store, versions)))
    return (
        pa.concat_tables([same, last.filter(matches(last, same, _KEY) < 0)]) if len(last) else same
    )


def _symbols_in_doubt(updates: pa.Table, stored: pa.Table) -> list[str]:
    """Those with updates that are neither stored already, nor later than all their stored bars."""
    if not len(stored):
        return []
    ends = stored.group_by("symbol").aggregate([("date", "max")])
    end = ends["date_max"].take(pc.index_in(updates["symbol"], ends["symbol"]))
    old = updates.filter(pc.less_equal(updates["date"], end))
    return list(old["symbol"].filter(~_is_among(old, stored)).unique().to_pylist())


def _is_among(rows: pa.Table, others: pa.Table) -> Flags:
    at = matches(rows, others, _KEY)
    return (at >= 0) & _is_unchanged(_values(rows), _values(others)[at])


def _is_unchanged(now: Floats, before: Floats) -> Flags:
    tolerance = np.array([SAME_PRICE * (name != "volume") for name in _FIELDS])
    return np.asarray(((np.abs(now - before) <= tolerance * before) | np.isnan(now)).all(axis=1))


def _values(rows: pa.Table) -> Floats:
    return np.column_stack([np.asarray(rows[name], float) for name in _FIELDS])


@dataclass(frozen=True)
class _Bars:
    """One symbol's rows in the database that are stored too, as [row, field]."""

    days: Dates
    now: Floats
    given: Floats  # NaN where the row is given for the first time.
    stored: Floats
    places: Ints  # Among all the stored bars.
    history: pa.Table
    last_day: np.datetime64  # Of all its rows in the database.

    @classmethod
    def of(cls, updates: pa.Table, given: pa.Table, history: pa.Table) -> "_Bars":
        known = np.union1d(dates(updates["date"]), dates(given["date"]))
        days, _, places = np.intersect1d(known, dates(history["date"]), return_indices=True)

        def on_days(rows: pa.Table) -> Floats:
            at = positions(days.view(np.int64), dates(rows["date"]).view(np.int64))
            return np.vstack([_values(rows), np.full(len(_FIELDS), np.nan)])[at]

        now, before = on_days(updates), on_days(given)
        now = np.where(np.isnan(now[:, [_CLOSE]]), before, now)
        return cls(days, now, before, on_days(history), places, history, known[-1])

    @cached_property
    def is_first(self) -> Flags:
        return np.isnan(self.given[:, _CLOSE])

    @cached_property
    def is_moved(self) -> Flags:
        """Whether the close is not the one that was given before, if any was."""
        return ~(np.abs(np.log(self.now / self.given)[:, _CLOSE]) <= SMALLEST_SHIFT)

    @cached_property
    def rewritten(self) -> Flags:
        """The rows that are on some basis for the first time, and so are no corrections."""
        is_rewritten = self.is_first.copy()
        known = np.flatnonzero(~self.is_first)
        if len(moved := np.flatnonzero(self.is_moved[known])):
            stretches = _stretches(self.is_moved[known])
            stretch = stretches == stretches[moved[-1]]
            # A source that adjusts a day late leaves the ex-date's row as it was.
            after = len(known) - 1 - moved[-1]
            if after == 0 or after < REWRITTEN // 2 <= stretch.sum():
                is_rewritten[known[stretch]] = True
        return is_rewritten

    @cached_property
    def shift(self) -> Floats:
        """The logarithm of each stored value over the database's, leaving corrections aside."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.log(self.stored / np.where(self.rewritten[:, None], self.now, self.given))

    @cached_property
    def is_scaled(self) -> Flags:
        """Whether all four prices differ by one ratio, which shows a basis in a single row."""
        tolerance = np.clip(np.abs(self.shift[:, _CLOSE]) / 10, SAME_PRICE, 0.005)
        is_one_ratio = np.ptp(self.shift[:, :_VOLUME], axis=1) <= tolerance
        return np.asarray(is_one_ratio & (np.ptp(self.stored[:, :_VOLUME], axis=1) > 0))

    def look_like_another_security(self) -> bool:
        stored = self.stored[:, _CLOSE]
        sent = np.where(self.is_moved, self.now[:, _CLOSE], stored)
        return any(
            is_other_security(sent[start:], stored[start:], self.places[start:])
            for start in (0, -REWRITTEN)
        )

    def count_older(self, days: Dates) -> int:
        """How many of these days come before the rows that are on the database's latest basis."""
        start, end = self._latest_start(), dates(self.history["date"])[-1]
        return int(np.searchsorted(days, end + 1 if start is None else self.days[start]))

    def _latest_start(self) -> int | None:
        if self._is_better_adjusted():
            return 0
        end, rows = dates(self.history["date"])[-1], np.flatnonzero(self.rewritten)
        # Stored bars that reach further are on the later basis.
        if end > self.last_day or not len(rows) or rows[-1] < len(self.days) - REWRITTEN:
            return None
        stretches = _stretches(self.rewritten)
        rows = np.flatnonzero(stretches == stretches[rows[-1]])
        if (~self.is_first[rows]).sum() > 2 * REWRITTEN:
            return int(rows[0])  # The history was downloaded again.
        # Each split or dividend since the last read has left a basis of its own.
        runs = _runs(self.shift[rows, _CLOSE])
        if len(steady := runs[(np.bincount(runs)[runs] > 1) | self.is_scaled[rows]]):
            return int(rows[runs == steady[-1]][0])
        return int(rows[0]) if self.last_day > end else None

    def _is_better_adjusted(self) -> bool:
        """Whether a first read differs from the stored bars only as adjusted prices do from raw."""
        if len(self.days) < 2 or not self.is_first[0] or (self.is_moved & ~self.is_first).any():
            return False
        step = -np.diff(_level(self.shift[:, _CLOSE]))
        now, stored = (np.abs(np.diff(np.log(it[:, _CLOSE]))) for it in (self.now, self.stored))
        # A split makes a jump smaller, and a dividend makes a return higher.
        is_adjustment = np.where(np.abs(step) > LARGE_SHIFT, now < stored, step > 0)
        is_step = np.abs(step) > 2 * ROUNDING
        return bool(is_step.any() and is_adjustment[is_step].all())

    def on_stored_basis(self, rows: pa.Table) -> pa.Table:
        days, values = dates(rows["date"]), _values(rows)
        at = positions(days.view(np.int64), self.days.view(np.int64))
        with np.errstate(divide="ignore", invalid="ignore"):
            basis = self._basis()
            values[at >= 0] = self._corrected(basis)[at[at >= 0]]
        # A backfill is on the latest basis or on a neighbour's: whichever joins the stored bars.
        stored_days, stored = dates(self.history["date"]), np.asarray(self.history["close"])
        following = np.searchsorted(stored_days, days)
        for place in np.unique(following[at < 0]):
            own = np.flatnonzero((following == place) & (at < 0))
            near = int(np.searchsorted(self.days, days[own[0]]))
            choices = np.vstack([np.ones(len(_FIELDS)), basis[max(near - 1, 0) : near + 1]])
            jumps = np.log(choices[:, _CLOSE] * values[own[-1], _CLOSE] / stored[place])
            values[own] *= choices[np.abs(jumps).argmin()]
        values[:, _VOLUME] = values[:, _VOLUME].round()
        for name, column in zip(_FIELDS, values.T, strict=True):
            place = rows.column_names.index(name)
            rows = rows.set_column(place, name, pa.array(column, from_pandas=True))
        return rows

    def _basis(self) -> Floats:
        """[row, field]: what turns the database's values into stored ones."""
        is_own = self.is_scaled & (~self.rewritten | (self.rewritten.sum() > 1))
        price, volume = (
            np.where(is_own & np.isfinite(shift), shift, _level(shift))
            for shift in self.shift[:, [_CLOSE, _VOLUME]].T
        )
        # A corrected row may have been fetched again, on the latest basis.
        left = np.abs(np.log(self.now / self.stored)[:, _CLOSE])
        is_whole = ~(np.abs(self.now / self.given - 1)[:, :_VOLUME] <= SMALLEST_SHIFT).any(axis=1)
        stretches = _stretches(self.is_moved)
        is_latest = np.where(
            np.abs(price) > LARGE_SHIFT,
            left < np.abs(np.log(self.now / self.stored)[:, _CLOSE] + price),
            np.bincount(stretches)[stretches] > 2 * REWRITTEN,
        )
        price[(is_latest & is_whole & ~self.rewritten) | (left <= SMALLEST_SHIFT)] = 0
        volume = np.where(np.abs(price) > ROUNDING, volume, 0)
        return np.column_stack([*[np.exp(price)] * len(PRICE_FIELDS), np.exp(volume)])

    def _corrected(self, basis: Floats) -> Floats:
        """A value that the database has not corrected stays as stored, since it may be repaired."""
        change = self.now / self.given
        is_kept = (np.abs(change - 1) <= SMALLEST_SHIFT) & ~np.isnan(self.stored)
        kept = np.where(self.stored == self.given, self.now, self.stored * change)
        return np.where(is_kept, kept, self.now * basis)


def _stretches(flags: Flags) -> Ints:
    """A number for each row, the same while the flag stays the same."""
    return np.cumsum(np.diff(flags, prepend=flags[:1]))


def _runs(shift: Floats) -> Ints:
    """A number for each row, the same while a logarithm of a ratio stays steady."""
    steps = np.diff(shift, prepend=shift[:1])
    tolerance = np.clip(np.abs(shift) / 10, SMALLEST_SHIFT, 0.005)
    return np.cumsum(~(np.abs(steps) <= tolerance))


def _level(shift: Floats) -> Floats:
    """Logarithms of ratios, where one that stands alone takes the nearer of its neighbours'."""
    runs = _runs(shift)
    steady = np.flatnonzero(np.bincount(runs)[runs] > 1)
    if not len(steady):
        return np.zeros(len(shift))
    after = np.searchsorted(steady, np.arange(len(shift)))
    left, right = (shift[steady[np.clip(at, 0, len(steady) - 1)]] for at in (after - 1, after))
    return np.where(np.abs(left - shift) < np.abs(right - shift), left, right)


def _basis_breaks(versions: pa.Table) -> Iterator[tuple[int, float, float, float]]:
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
    """Where rewritten rows begin, or old rows end that were put back over rebased ones."""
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
