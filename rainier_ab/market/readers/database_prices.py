"""What is news in a database's prices, and which basis it is on.

A nightly job rewrites only a symbol's last sessions after a split or a dividend, so its older rows
stay on older bases. The store therefore records every row as the database gave it. A row that is
given again, unchanged, is no news. The latest rewritten rows rebase the stored bars, as a file of
them would. Any other change is a correction, and is brought to the stored basis.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rainier_ab.arrays import Dates, Flags, Floats, Ints
from rainier_ab.market.columns import dates, matches, positions
from rainier_ab.market.readers.batch import Batch, Options, with_sources
from rainier_ab.market.readers.headings import PRICE_FIELDS
from rainier_ab.market.readers.origins import ORIGINS
from rainier_ab.market.readers.other_security import is_other_security, refuse_other_security
from rainier_ab.market.readers.rebase import LARGE_SHIFT, SAME_PRICE, SMALLEST_SHIFT, by_symbol
from rainier_ab.market.tables import KEYS, PRICES, SOURCES, current_rows
from rainier_ab.store.tables import Store, Table

DATABASE_PRICES = Table("database_prices", PRICES.schema, PRICES.day_column)
REWRITTEN = 10  # The sessions that the job writes each night.
ROUNDING = 1e-3  # Ratios this close are one basis.

_KEY = KEYS[PRICES.name]
_FIELDS = [*PRICE_FIELDS, "volume"]
_CLOSE, _VOLUME = _FIELDS.index("close"), _FIELDS.index("volume")


@dataclass(frozen=True)
class News:
    as_given: pa.Table  # For DATABASE_PRICES.
    on_stored_basis: pa.Table  # Corrections and backfills.
    latest: pa.Table  # Rows on the database's latest basis, which may rebase the stored bars.


def database_news(store: Store, read: pa.Table, batches: Sequence[Batch], options: Options) -> News:
    given = _current(store, DATABASE_PRICES, read)
    news = read.filter(~_is_among(read, given)) if len(given) else read
    if not len(news):
        return News(with_sources(news, batches), news, news)
    symbols = _symbols_in_doubt(news, _current(store, PRICES, news))
    is_in_doubt = pc.is_in(news["symbol"], pa.array(symbols, pa.string()))
    older, latest = [news.slice(0, 0)], [news.filter(pc.invert(is_in_doubt))]
    if symbols:
        versions = store.read(PRICES, symbols=symbols)
        given = current_rows(PRICES, store.read(DATABASE_PRICES, symbols=symbols))
        if store.is_empty(DATABASE_PRICES):
            given = _given_unrecorded(store, news.filter(is_in_doubt), versions)
        olds, givens = by_symbol(current_rows(PRICES, versions)), by_symbol(given)
        for symbol, rows in by_symbol(news.filter(is_in_doubt)).items():
            bars = _Bars.of(rows, givens.get(symbol, given[:0]), olds[symbol])
            if bars.look_like_another_security():
                batch = batches[rows["batch"][0].as_py()]
                older.append(refuse_other_security(rows, olds[symbol], batch, options))
            else:
                count = bars.count_older(dates(rows["date"]))
                older.append(bars.on_stored_basis(rows[:count]))
                latest.append(rows[count:])
    left_out = pa.array({symbol for batch in batches for symbol in batch.left_out}, pa.string())
    news = news.filter(pc.invert(pc.is_in(news["symbol"], left_out)))
    return News(with_sources(news, batches), pa.concat_tables(older), pa.concat_tables(latest))


def _current(store: Store, table: Table, rows: pa.Table) -> pa.Table:
    """The bars from the first day of `rows` on."""
    columns = [*_KEY, *_FIELDS, "revision"]
    return current_rows(PRICES, store.read(table, pc.min(rows["date"]).as_py(), columns=columns))


def is_as_it_came(store: Store, bars: pa.Table) -> Flags:
    """Which stored bars are a database's rows, from a release that took them as they came."""
    sources = store.read(SOURCES, columns=["source", "name"])
    own = sources["source"].filter(pc.starts_with(sources["name"], "postgresql://"))
    is_later = np.isin(bars["revision"], store.read(ORIGINS)["revision"])
    return np.asarray(pc.and_(pc.is_in(bars["source"], own.combine_chunks()), ~is_later))


def _given_unrecorded(store: Store, read: pa.Table, versions: pa.Table) -> pa.Table:
    """With no record, a row was given as it is now if it was ever stored so, or as it last came."""
    at = matches(versions, read, _KEY)
    is_same = (at >= 0) & _is_unchanged(_values(read)[at], _values(versions))
    same = current_rows(PRICES, versions.filter(is_same))
    last = current_rows(PRICES, versions.filter(is_as_it_came(store, versions)))
    return (
        pa.concat_tables([same, last.filter(matches(last, same, _KEY) < 0)]) if len(last) else same
    )


def _symbols_in_doubt(news: pa.Table, stored: pa.Table) -> list[str]:
    """Those with news that is neither stored already, nor later than all their stored bars."""
    if not len(stored):
        return []
    ends = stored.group_by("symbol").aggregate([("date", "max")])
    end = ends["date_max"].take(pc.index_in(news["symbol"], ends["symbol"]))
    old = news.filter(pc.less_equal(news["date"], end))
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
    def of(cls, news: pa.Table, given: pa.Table, history: pa.Table) -> "_Bars":
        known = np.union1d(dates(news["date"]), dates(given["date"]))
        days, _, places = np.intersect1d(known, dates(history["date"]), return_indices=True)

        def on_days(rows: pa.Table) -> Floats:
            at = positions(days.view(np.int64), dates(rows["date"]).view(np.int64))
            return np.vstack([_values(rows), np.full(len(_FIELDS), np.nan)])[at]

        now, before = on_days(news), on_days(given)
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
        """A value that the database has not corrected stays as stored, since it may be mended."""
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
