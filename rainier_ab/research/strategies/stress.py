"""Whether a strategy's result survives changes that should not matter."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from rainier_ab.candidates.rules.bank import Bank
from rainier_ab.candidates.rules.market import Market
from rainier_ab.candidates.rules.simulator import Run, Simulator
from rainier_ab.progress import track
from rainier_ab.research.collapse import (
    NUDGE,
    StressTest,
    collapses,
    on_other_markets,
    on_same_market,
)
from rainier_ab.research.strategies.paths import resampled_markets
from rainier_ab.research.strategies.search import Grid
from rainier_ab.scoring.equity import Equity
from rainier_ab.scoring.standard_rewards import sharpe
from rainier_ab.scoring.windows import Span

PATHS, BASKETS = 25, 5
NEAR_BOUND = 0.02  # A share of a parameter's range.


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
        # `map` lets go of each market before it makes the next.
        return list(map(lambda market: _sharpe(simulator.on(Bank(market)), span), markets))  # noqa: C417

    later = simulator.with_logic(simulator.logic.delayed())
    tests = [
        on_same_market("doubled costs", _at_doubled_costs(simulator, span), baseline),
        on_same_market("a one-bar delay", [_sharpe(later, span)], baseline),
        on_same_market("nudged parameters", _nudged(simulator, span), baseline),
    ]
    simulator.bank.make_room()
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


def _one_symbol(simulator: Simulator, run: Run) -> Iterator[str]:
    count = len(simulator.market.symbols)
    profits = np.bincount(run.trades["symbol"], run.trades["pnl"], minlength=1)
    if count > 1 and simulator.strategy.side != "pair" and profits.sum() > 0:
        share = profits.max() / profits.sum()
        if share > max(0.5, 1.5 / count):
            symbol = run.corpus.symbols[profits.argmax()]
            yield f"One symbol: {symbol} made {share:.0%} of the profit."
