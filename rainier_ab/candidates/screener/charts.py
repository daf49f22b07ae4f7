"""The six months of a symbol's own bars that the screener sees on a day."""

from typing import NamedTuple

import numpy as np

from rainier_ab.arrays import Floats, Ints, offsets
from rainier_ab.candidates.screener.warm_up import oldest_known
from rainier_ab.compiled import kernel
from rainier_ab.market.bars import Bars
from rainier_ab.market.corpus import Corpus


class OwnBars(NamedTuple):
    """One symbol's bars, without the sessions on which it has none."""

    high: Floats
    low: Floats
    close: Floats
    volume: Floats


class Charts(NamedTuple):
    """For each row of a universe, its symbol's own bars from `first` up to but not `end`.

    Work goes symbol by symbol, which keeps its bars in the processor's cache. Symbol `s` has the
    rows `by_symbol[starts[s]:starts[s + 1]]`.
    """

    first: Ints
    end: Ints
    by_symbol: Ints
    starts: Ints


def charts_of(corpus: Corpus, session: Ints, symbol: Ints) -> Charts:
    """Bars dated after `session` less six months, up to and including `session`."""
    count = len(corpus.symbols)
    by_symbol = np.argsort(symbol.astype(np.min_scalar_type(count)), kind="stable")
    starts = offsets(np.bincount(symbol, minlength=count))
    charts = Charts(np.empty(len(symbol), int), np.empty(len(symbol), int), by_symbol, starts)
    _bound(charts, corpus.bars.close, oldest_known(corpus), np.ascontiguousarray(session))
    return charts


@kernel
def _bound(charts: Charts, close: Floats, oldest: Ints, session: Ints) -> None:
    before = np.zeros(close.shape[1] + 1, np.int64)
    for symbol in range(len(close)):
        for day in range(close.shape[1]):
            before[day + 1] = before[day] + (not np.isnan(close[symbol, day]))
        for row in charts.by_symbol[charts.starts[symbol] : charts.starts[symbol + 1]]:
            charts.first[row] = before[oldest[session[row]]]
            charts.end[row] = before[session[row] + 1]


@kernel
def own_bars(bars: Bars, symbol: int, sign: float) -> OwnBars:
    """With a `sign` of -1 the chart is upside down, so that its highs become lows."""
    high, low = (bars.high, bars.low) if sign > 0 else (bars.low, bars.high)
    own, count = np.empty((4, bars.close.shape[1])), 0
    for day in range(bars.close.shape[1]):
        own[0, count], own[1, count] = sign * high[symbol, day], sign * low[symbol, day]
        own[2, count], own[3, count] = sign * bars.close[symbol, day], bars.volume[symbol, day]
        count += not np.isnan(bars.close[symbol, day])
    return OwnBars(own[0, :count], own[1, :count], own[2, :count], own[3, :count])
