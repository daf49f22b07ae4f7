"""Series that do not come from bars: those that the user ingested, and the screener's view."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from rainier_ab.arrays import Floats, Ints
from rainier_ab.candidates.rules.universe import UniverseBars
from rainier_ab.candidates.screener.charts import charts_of
from rainier_ab.candidates.screener.money_flow import MoneyFlow, money_flow
from rainier_ab.candidates.screener.patterns import detect
from rainier_ab.candidates.screener.ranker import PATTERN_NAMES
from rainier_ab.candidates.screener.settings import StockScreenerConfig
from rainier_ab.candidates.screener.setups import Detection, Setups
from rainier_ab.errors import MissingDataError
from rainier_ab.market.columns import codes, dates, equals
from rainier_ab.market.corpus import REGIME_BARS, Regime


class Releases(NamedTuple):
    """One series of one symbol, in order of publication. Days are counted from 1970."""

    about: Ints
    published: Ints
    value: Floats


def latest_value(universe: UniverseBars, name: str, max_age: int) -> Floats:
    """A grid of the series' latest value published by each session, if within `max_age` days.

    A revision of the latest value replaces it. A revision of an older one does not.
    """

    def read(rows: Releases, days: Ints) -> Floats:
        is_newest = rows.about == np.maximum.accumulate(rows.about)
        published, value = rows.published[is_newest], rows.value[is_newest]
        at = np.searchsorted(published, days, side="right") - 1
        return np.where((at >= 0) & (days - published[at] <= max_age), value[at], np.nan)

    return _grid(universe, name, read)


def recent_mean(universe: UniverseBars, name: str, length: int) -> Floats:
    """A grid of the mean of the values published in the `length` days up to and including each."""

    def read(rows: Releases, days: Ints) -> Floats:
        published, value = rows.published[~np.isnan(rows.value)], rows.value[~np.isnan(rows.value)]
        start, end = (np.searchsorted(published, it, side="right") for it in (days - length, days))
        total = np.append(0, np.cumsum(value))
        mean: Floats = (total[end] - total[start]) / np.where(end > start, end - start, np.nan)
        return mean

    return _grid(universe, name, read)


def near_event(universe: UniverseBars, name: str, before: int, after: int) -> Floats:
    """A grid of whether each session is from `before` days before an event to `after` days after.

    Only events published by that session count, and it is undefined for a symbol until the first
    is. However long the weekend, the last close before an event is near it, if `before` is above 0.
    An earnings date holds until its next release, and one with the value 0 withdraws it.
    """
    corpus = universe.corpus
    upcoming = np.datetime64(corpus.calendar.shift(corpus.day(len(corpus.sessions) - 1), 1), "D")
    sessions = np.append(corpus.sessions, upcoming).view(np.int64)

    def read(rows: Releases, days: Ints) -> Floats:
        eve = sessions[np.maximum(np.searchsorted(sessions, rows.about) - 1, 0)]
        begins = np.minimum(rows.about - before, eve if before else rows.about)
        start = np.searchsorted(days, np.maximum(begins, rows.published))
        last = rows.about + after
        if name == "earnings_date":
            last = np.where(rows.value == 0, -1, np.minimum(last, _next_release(rows) - 1))
        end = np.maximum(start, np.searchsorted(days, last, side="right"))
        begun, ended = (np.bincount(it, minlength=len(days) + 1)[:-1] for it in (start, end))
        is_near = np.cumsum(begun - ended) > 0
        return np.where(days >= rows.published[0], 2.0 * is_near - 1, 0.0)

    return _grid(universe, name, read, is_event=True)


def is_stored(universe: UniverseBars, name: str) -> bool:
    """Whether the corpus has any value of the series `name`."""
    return bool(equals(universe.corpus.series["series"], name).any())


def _next_release(rows: Releases) -> Ints:
    """The day of the next release about the same date. With none, a day that never comes."""
    order = np.argsort(rows.about, kind="stable")
    is_followed = np.diff(rows.about[order]) == 0
    following = np.full(len(order), np.iinfo(np.int64).max)
    following[order[:-1][is_followed]] = rows.published[order[1:][is_followed]]
    return following


def _grid(
    universe: UniverseBars,
    name: str,
    read: Callable[[Releases, Ints], Floats],
    is_event: bool = False,
) -> Floats:
    """A symbol's own values replace the market-wide ones, and its own events add to them."""
    corpus = universe.corpus
    if not is_stored(universe, name):
        raise MissingDataError(
            f"The strategy reads the series {name!r}, and none of it was published by "
            f"{corpus.window.last}. Add it with `rainier-ab ingest`; `rainier-ab show series` "
            "lists what is stored."
        )
    rows = corpus.series.filter(pc.equal(corpus.series["series"], name))
    owner = codes(rows["symbol"].fill_null(""), ("", *universe.symbols))
    about, published = (dates(rows[column]).view(np.int64) for column in ("date", "published"))
    value, days = rows["value"].to_numpy(), corpus.sessions.view(np.int64)
    grid = np.full((len(days), len(universe.symbols)), 0.0 if is_event else np.nan)
    # The corpus sorts rows by symbol, and the market-wide ones come first.
    for own in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(owner)) + 1):
        if (place := owner[own[0]]) >= 0:
            values = read(Releases(about[own], published[own], value[own]), days)[:, None]
            cells = grid[:, place - 1 : place] if place else grid
            is_known = (days >= published[own[0]])[:, None]
            np.copyto(cells, values, where=is_known & (cells <= 0) if is_event else is_known)
    return grid


class ScreenerSeries:
    """What the screener knew on each evening, for rules to read: books, regime and patterns."""

    def __init__(self, universe: UniverseBars) -> None:
        self._universe, self._corpus = universe, universe.corpus

    def from_books(self, name: str) -> Floats:
        """A grid of one of BOOK_PRIMITIVES. With no recent book it is undefined."""
        top = self._corpus.top
        if not top.names:
            raise MissingDataError(
                f"{name}() reads the money-flow books, and none is stored up to "
                f"{self._corpus.window.last}. Add them with `rainier-ab ingest`."
            )
        if name in ("money_flow_strength", "sector_sentiment"):
            flow = self._flow
            values = flow.strength if name == "money_flow_strength" else flow.sector_balance
            return self._grid(flow.session, flow.symbol, values)
        rank = self._grid(
            top.session, top.symbol_codes(self._corpus.symbols), top.rank.astype(float)
        )
        if name == "money_flow_rank":
            return rank
        return np.where(np.isnan(rank), -1.0, 1.0) * top.is_fresh[:, None]

    def regime(self) -> Floats:
        """A column of each session's regime, from the benchmark's bars up to and including it."""
        corpus = self._corpus
        if np.isnan(corpus.bars.close[corpus.symbols.index(corpus.benchmark)]).all():
            raise MissingDataError(
                f"The regime needs {REGIME_BARS} bars of the benchmark, {corpus.benchmark}, and "
                "none is stored. Ingest them, or name another `benchmark` in rainier.yaml."
            )
        return np.where(corpus.regimes == Regime.UNKNOWN, np.nan, corpus.regimes)[:, None]

    def pattern(self, name: str) -> Floats:
        """A series of the condition. It is undefined on a chart too short to be screened."""
        setups, absent = self._patterns
        active = absent.copy()
        active[setups["row"][setups["pattern"] == PATTERN_NAMES.index(name)]] = 1
        return active

    @cached_property
    def _flow(self) -> MoneyFlow:
        return money_flow(self._corpus, ignore_case=True)

    @cached_property
    def _patterns(self) -> tuple[Setups, Floats]:
        settings, (symbol, session) = StockScreenerConfig(), self._universe.cells
        charts = charts_of(self._corpus, session, self._universe.codes[symbol])
        detection = Detection(*(getattr(settings, name) for name in Detection._fields))
        is_screened = charts.end - charts.first >= settings.min_daily_bars
        return detect(self._corpus.bars, charts, detection), np.where(is_screened, -1.0, 0.0)

    def _grid(self, session: Ints, symbol: Ints, values: Floats) -> Floats:
        corpus = self._corpus
        grid = np.full((len(corpus.sessions), len(corpus.symbols)), np.nan)
        grid[session, symbol] = values
        grid[~corpus.top.is_fresh] = np.nan
        return grid[:, self._universe.codes]
