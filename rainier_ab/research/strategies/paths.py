"""Other histories that might have been: the stationary bootstrap (Politis and Romano, 1994)."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from rainier_ab.arrays import Ints
from rainier_ab.candidates.rules.market import Market
from rainier_ab.candidates.rules.settings import Strategy
from rainier_ab.candidates.rules.type import Rules
from rainier_ab.market.bars import Bars
from rainier_ab.scoring.windows import Span

MEAN_BLOCK = 20


def stationary_draw(length: int, random: np.random.Generator) -> Ints:
    """Runs of consecutive days, of geometric length, that wrap around at the end."""
    day = np.arange(length)
    began = np.maximum.accumulate(np.where(random.random(length) < 1 / MEAN_BLOCK, day, 0))
    drawn: Ints = (random.integers(length, size=length)[began] + day - began) % length
    return drawn


def resampled_markets(
    market: Market, strategy: Strategy, span: Span, count: int, random: np.random.Generator
) -> Iterator[Market]:
    """Each session of the span repeats a drawn one, relative to the close before it.

    All symbols, books and outside series take the same draw, so they stay in step. A market
    lasts only until the next is asked for, which overwrites its bars.
    """
    corpus, scope = market.corpus, Rules().scope([strategy])
    needed = {corpus.benchmark, *market.symbols, *map(corpus.name, scope.symbols)}
    kept = np.flatnonzero([scope.books or symbol in needed for symbol in corpus.symbols])
    bars, days = Bars(*(field[kept] for field in corpus.bars)), slice(span.first + 1, span.last + 1)
    latest = corpus.latest_close[kept, span.first : span.last + 1]
    moves, volume = (
        [field[:, days] / latest[:, :-1] for field in bars[:4]],
        bars.volume[:, days].copy(),
    )
    growth = np.nan_to_num(moves[3], nan=1.0)
    start = latest[np.arange(len(kept)), np.argmax(~np.isnan(latest), axis=1), None]
    symbols, is_halted = tuple(corpus.symbols[at] for at in kept), corpus.is_halted[kept]
    # Fresh memory for each path would take longer than simulating it.
    taken, before = np.empty((2, *growth.shape))
    for _ in range(count):
        drawn, origin = stationary_draw(len(span) - 1, random), np.arange(len(corpus.sessions))
        origin[days] = days.start + drawn
        take = partial(np.take, indices=drawn, axis=1, out=taken, mode="wrap")
        np.cumprod(take(growth), axis=1, out=before)
        before *= start
        before /= taken
        for field, move in zip(bars, moves, strict=False):
            np.multiply(take(move), before, out=field[:, days])
        bars.volume[:, days] = take(volume)
        path = replace(
            corpus,
            symbols=symbols,
            # The corpus locks what it is given, and the next path must write to these.
            bars=Bars(*(field.view() for field in bars)),
            is_halted=is_halted[:, origin] if is_halted.any() else is_halted,
            actions=(),
        )
        yield Market(path, market.symbols, origin)
