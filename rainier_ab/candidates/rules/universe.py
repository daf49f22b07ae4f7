"""The symbols that a strategy trades, with their bars and costs laid out for the engine."""

import math
import re
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from rainier_ab.arrays import Flags, Floats, Ints, offsets
from rainier_ab.candidates.rules.account import BAR, Costs, RecordArray
from rainier_ab.candidates.rules.settings import AccountSettings
from rainier_ab.compiled import kernel
from rainier_ab.errors import MissingDataError, NotFoundError, RefusedError
from rainier_ab.market.calendar import ALWAYS_OPEN, Calendar
from rainier_ab.market.corpus import Corpus
from rainier_ab.market.tables import Action
from rainier_ab.scoring.windows import Span, Terms

VOLUME_BARS = 20
_COIN = re.compile(r"[A-Z0-9]{2,}([-/](USDT?|USDC|EUR|BTC)|USDT)")


class UniverseBars:
    """The bars of the symbols that a strategy trades, in the two shapes that it reads them in.

    A *series* has a value for each bar, symbol after symbol. A *grid* is [session, symbol]. Where
    the corpus's bars are resampled, `origin` gives the real session behind each session.
    """

    def __init__(self, corpus: Corpus, symbols: Sequence[str], origin: Ints | None = None) -> None:
        self.corpus, self.symbols, self.origin = corpus, tuple(symbols), origin
        place = {symbol: at for at, symbol in enumerate(corpus.symbols)}
        if absent := [symbol for symbol in symbols if symbol not in place]:
            raise NotFoundError(f"{absent[0]} is not among the symbols that were loaded.")
        self.codes: Ints = np.array([place[symbol] for symbol in symbols], np.int64)
        self.has_bar: Flags = ~np.isnan(corpus.bars.close[self.codes])  # [symbol, session]
        self.starts = offsets(self.has_bar.sum(axis=1))
        self.charts = [slice(*ends) for ends in pairwise(self.starts.tolist()) if ends[0] < ends[1]]
        self.size = int(self.starts[-1])

    @cached_property
    def bar_grid(self) -> RecordArray:
        return bar_grid_of(self.corpus, self.codes)

    @cached_property
    def payouts(self) -> RecordArray:
        return payouts_of(self.corpus, self.codes)

    @cached_property
    def lots(self) -> Floats:
        return lots_of(self.corpus, self.codes)

    @cached_property
    def cells(self) -> tuple[Ints, Ints]:
        """Each bar's symbol and session."""
        symbol, session = np.nonzero(self.has_bar)
        return symbol, session

    @cached_property
    def latest(self) -> Ints:
        """A grid of each symbol's latest bar so far, as its place in a series, or -1."""
        count = np.cumsum(self.has_bar, axis=1)
        return np.ascontiguousarray(np.where(count, count + self.starts[:-1, None] - 1, -1).T)

    @cached_property
    def bars_before(self) -> Ints:
        """For each bar, how many earlier bars its symbol has."""
        return np.arange(self.size) - np.repeat(self.starts[:-1], np.diff(self.starts))

    def field(self, name: str) -> Floats:
        """The series of one field of the bars, such as `close`."""
        series: Floats = getattr(self.corpus.bars, name)[self.codes][self.has_bar]
        return series

    def series_of(self, grid: Floats) -> Floats:
        """A grid's values on the bars. A grid of one column serves every symbol."""
        return np.broadcast_to(grid.T, self.has_bar.shape)[self.has_bar].astype(np.float64)

    def grid_of(self, series: Floats, undefined: float, out: Floats | None = None) -> Floats:
        """A series as a grid, in which each session has the value on the latest bar so far."""
        return np.append(series, undefined).take(self.latest, out=out, mode="wrap")


def universe_symbols(corpus: Corpus, universe: str | Sequence[str]) -> tuple[str, ...]:
    """The symbols that may ever be traded, in the order of preference."""
    if universe == "all":
        # A share index is only a yardstick, but the benchmark of coins is a coin like the others.
        yardstick = None if corpus.calendar.name == ALWAYS_OPEN else corpus.benchmark
        symbols = tuple(symbol for symbol in corpus.symbols if symbol != yardstick)
    else:
        listed = corpus.top.names if universe == "top100" else map(corpus.name, universe)
        symbols = tuple(dict.fromkeys(listed))
    if not symbols:
        missing = "top100 books" if universe == "top100" else "prices but the benchmark's"
        raise MissingDataError(
            f"No {missing} are stored up to {corpus.window.last}. Use `rainier-ab ingest`."
        )
    if corpus.calendar.name != ALWAYS_OPEN and (
        coin := next(filter(_COIN.fullmatch, symbols), None)
    ):
        raise RefusedError(
            f"{coin} trades every day, but this workspace's calendar is {corpus.calendar.name}, "
            "which would skip its weekends. Keep it in a workspace whose rainier.yaml says "
            f"`calendar: 24/7` and `benchmark: {coin}`."
        )
    return symbols


def costs_of(settings: AccountSettings, terms: Terms, calendar: Calendar) -> Costs:
    """The engine's form of a strategy's capital and limits, and of the experiment's costs."""
    is_fractional = settings.fractional
    return Costs(
        capital=settings.capital,
        rate=float(terms.cost),
        borrow=settings.borrow_pct / 100 / calendar.sessions_a_year,
        volume_share=(settings.max_volume_pct or math.inf) / 100,
        is_fractional=calendar.name == ALWAYS_OPEN if is_fractional is None else is_fractional,
    )


def last_traded(corpus: Corpus, span: Span) -> int:
    """The span's last session that has prices. Later ones have no return, which is not one of 0."""
    return max(span.first, min(span.last, corpus.last_priced))


def payouts_of(corpus: Corpus, symbols: Ints) -> RecordArray:
    """The corpus's payouts on these symbols, numbered by their place among them."""
    place = np.full(len(corpus.symbols), -1)
    place[symbols] = np.arange(len(symbols))
    payouts: RecordArray = corpus.payouts[place[corpus.payouts["symbol"]] >= 0]
    payouts["symbol"] = place[payouts["symbol"]]
    return payouts


def lots_of(corpus: Corpus, symbols: Ints) -> Floats:
    """[session, place in `symbols`]: what a later reverse split leaves of a share, if any does."""
    place = {corpus.symbols[code]: at for at, code in enumerate(symbols.tolist())}
    splits = [
        (it.symbol, it.date, it.value)
        for it in corpus.actions
        if it.action == Action.SPLIT and it.value and it.value < 1 and it.symbol in place
    ]
    lots = np.ones((len(corpus.sessions) if splits else 0, len(symbols)))
    for symbol, day, left in splits:
        lots[corpus.sessions < np.datetime64(day), place[symbol]] *= left
    return lots


def bar_grid_of(corpus: Corpus, symbols: Ints) -> RecordArray:
    """[session, place in `symbols`]: each bar, and the mean volume of the bars up to it."""
    bar_grid = np.empty((len(corpus.sessions), len(symbols)), BAR)
    _lay_out(bar_grid, symbols, corpus.traded_open, *corpus.bars[1:])
    return bar_grid


@kernel
def _lay_out(
    bar_grid: RecordArray,
    symbols: Ints,
    opens: Floats,
    highs: Floats,
    lows: Floats,
    closes: Floats,
    volumes: Floats,
) -> None:
    recent = np.zeros(len(bar_grid))
    for place, symbol in enumerate(symbols):
        close, total, count = math.nan, 0.0, 0
        for session in range(len(bar_grid)):
            bar, opened = bar_grid[session, place], opens[symbol, session]
            bar["open"] = bar["high"] = bar["low"] = opened
            if not math.isnan(closes[symbol, session]):
                close = closes[symbol, session]
            if not math.isnan(opened):
                # Some published bars have an open or a close outside their range.
                bar["high"] = max(highs[symbol, session], opened, close)
                bar["low"] = min(lows[symbol, session], opened, close)
                recent[count] = volumes[symbol, session]
                total += recent[count] - (
                    recent[count - VOLUME_BARS] if count >= VOLUME_BARS else 0
                )
                count += 1
            bar["close"], bar["average_volume"] = close, total / max(min(count, VOLUME_BARS), 1)
