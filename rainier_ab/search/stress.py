"""Whether a candidate's result survives changes that should not matter."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import median

import numpy as np

from rainier_ab.arrays import Ints
from rainier_ab.candidates.rules.indicator_cache import IndicatorCache
from rainier_ab.candidates.rules.market import Market
from rainier_ab.candidates.rules.settings import Strategy
from rainier_ab.candidates.rules.simulator import Simulation, Simulator
from rainier_ab.candidates.rules.type import Rules
from rainier_ab.market.bars import Bars
from rainier_ab.progress import track
from rainier_ab.scoring.equity import Equity
from rainier_ab.scoring.standard_rewards import sharpe
from rainier_ab.scoring.windows import Span
from rainier_ab.search.optimiser import Grid

KEPT_SHARE = 0.5
NUDGE = 0.10  # A share of a parameter's range.
MEAN_BLOCK = 20
PATHS, BASKETS = 25, 5
NEAR_BOUND = 0.02  # A share of a parameter's range.


@dataclass(frozen=True)
class StressTest:
    test: str
    runs: int  # With none, the data gave nothing to test on.
    sharpe: float | None
    must_exceed: float
    collapsed: bool


def on_same_market(test: str, sharpes: Sequence[float], unstressed: float | None) -> StressTest:
    """The worst run must keep half of the unstressed Sharpe ratio."""
    least = KEPT_SHARE * max(unstressed or 0, 0)
    return _judged(test, len(sharpes), min(sharpes, default=None), least)


def on_other_markets(test: str, sharpes: Sequence[float]) -> StressTest:
    """The middle run must gain."""
    return _judged(test, len(sharpes), median(sharpes) if sharpes else None, 0)


def collapses(unstressed: float | None, tests: Iterable[StressTest]) -> list[str]:
    """The flags that the tests raise. They are not run if there is no gain to lose."""
    if not unstressed or unstressed < 0:
        return ["It does not gain even unstressed."]
    return [f"Collapse under {test.test}." for test in tests if test.collapsed]


def _judged(test: str, runs: int, sharpe: float | None, least: float) -> StressTest:
    return StressTest(test, runs, sharpe, least, sharpe is not None and sharpe <= least)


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


@dataclass(frozen=True)
class Stress:
    """These figures include the days that the parameters were chosen on."""

    sharpe: float | None
    tests: list[StressTest]
    flags: list[str]
    passed: bool


def stress(simulator: Simulator, span: Span, seed: int = 0) -> Stress:
    """It reads nothing after `span`, and stores nothing. Other symbols come from the corpus.

    The figures are as published. It passes only if it does without the suspect moves too.
    """
    published = _stress(simulator, span, seed)
    if not (published.passed and (suspects := simulator.suspects)):
        return published
    other = _stress(simulator.without(suspects), span, seed)
    flags = [f"Without the suspect moves: {flag}" for flag in other.flags]
    return replace(published, flags=flags, passed=other.passed)


def _stress(simulator: Simulator, span: Span, seed: int) -> Stress:
    random, run = np.random.default_rng(seed), simulator.run(span)
    baseline = sharpe(Equity(run.returns, run.corpus.calendar.sessions_a_year))

    def on(markets: Iterable[Market]) -> list[float]:
        caches = map(IndicatorCache, markets)
        # `map` lets go of each market before it makes the next.
        return list(map(partial(_sharpe, span=span), map(simulator.on, caches)))

    later = simulator.with_logic(simulator.logic.delayed())
    tests = [
        on_same_market("doubled costs", _at_doubled_costs(simulator, span), baseline),
        on_same_market("a one-bar delay", [_sharpe(later, span)], baseline),
        on_same_market("nudged parameters", _nudged(simulator, span), baseline),
    ]
    simulator.indicators.make_room()
    resampled = resampled_markets(simulator.market, simulator.strategy, span, PATHS, random)
    tests += [
        on_other_markets("other symbols", on(_other_markets(simulator.market, span, random))),
        on_other_markets("bootstrap paths", on(track(resampled, "Stressing", PATHS))),
    ]
    flags = [*collapses(baseline, tests), *_at_bounds(simulator), *_one_symbol(simulator, run)]
    return Stress(baseline, tests, flags, passed=not flags)


def _at_doubled_costs(simulator: Simulator, span: Span) -> list[float]:
    """With no costs there is nothing to test."""
    strategy, terms = simulator.strategy, simulator.terms
    dearer = replace(
        simulator,
        terms=replace(terms, cost_bps=2 * terms.cost_bps),
        strategy=strategy.model_copy(update={"borrow_pct": 2 * strategy.borrow_pct}),
    )
    is_paying = terms.cost_bps or (strategy.side != "long" and strategy.borrow_pct)
    return [_sharpe(dearer, span)] if is_paying else []


def _sharpe(simulator: Simulator, span: Span) -> float:
    return sharpe(simulator.equity(span)) or 0.0


def _nudged(simulator: Simulator, span: Span) -> list[float]:
    """Each tunable parameter in turn, a little up and a little down, within its range."""
    grid, year = Grid(simulator.strategy), simulator.market.corpus.calendar.sessions_a_year
    own = np.array([simulator.strategy.params[name] for name in grid.names], float)
    moves = np.diag(np.maximum(1, np.rint(NUDGE * grid.steps)) * grid.step)
    points = np.clip(
        own + np.vstack([moves, -moves]), np.minimum(grid.low, own), np.maximum(grid.high, own)
    )
    if not len(points := points[(points != own).any(axis=1)]):
        return []
    values = dict(zip(grid.names, points.T, strict=True))
    returns, _ = simulator.run_population(values, simulator.span_rows([span] * len(points)))
    return [sharpe(Equity(daily, year)) or 0.0 for daily in returns]


def _other_markets(market: Market, span: Span, random: np.random.Generator) -> Iterator[Market]:
    """Random baskets of the universe's size, from stored symbols that are not in it."""
    corpus, size, taken = market.corpus, len(market.symbols), {*market.symbols}
    is_priced = ~np.isnan(corpus.bars.close[:, span.first])
    others = [
        symbol
        for symbol, has_bar in zip(corpus.symbols, is_priced, strict=True)
        if has_bar and symbol not in taken and symbol != corpus.benchmark
    ]
    others = random.permutation(others).tolist()
    for start in range(0, min(BASKETS * size, len(others) - size + 1), size):
        yield Market(corpus, others[start : start + size])


def _at_bounds(simulator: Simulator) -> Iterator[str]:
    for name, (low, high) in simulator.strategy.tunable.items():
        value = simulator.strategy.params[name]
        if min(value - low, high - value) <= NEAR_BOUND * (high - low):
            yield f"At a bound: {name} is {value:g}, in a range of {low:g} to {high:g}."


def _one_symbol(simulator: Simulator, run: Simulation) -> Iterator[str]:
    count = len(simulator.market.symbols)
    profits = np.bincount(run.trades["symbol"], run.trades["pnl"], minlength=1)
    if count > 1 and simulator.strategy.side != "pair" and profits.sum() > 0:
        share = profits.max() / profits.sum()
        if share > max(0.5, 1.5 / count):
            symbol = run.corpus.symbols[profits.argmax()]
            yield f"One symbol: {symbol} made {share:.0%} of the profit."
