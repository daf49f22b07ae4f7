"""The one stress suite: whether a candidate's result survives changes that should not matter."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import median

import numpy as np

from rainier_ab.candidates.tunable import StressedRuns, Tunable
from rainier_ab.scoring.rewards import find_reward
from rainier_ab.scoring.standard_rewards import sharpe
from rainier_ab.scoring.windows import Span
from rainier_ab.search.optimiser import Grid

KEPT_SHARE = 0.5
NUDGE = 0.10  # A share of a setting's range.
NEAR_BOUND = 0.02  # A share of a setting's range.


@dataclass(frozen=True)
class StressTest:
    """One test. `sharpe` is its worst run's, or on other markets its median run's."""

    test: str
    runs: int  # With none, the data gave nothing to test on.
    sharpe: float | None
    must_exceed: float
    collapsed: bool


@dataclass(frozen=True)
class Stress:
    """The unstressed Sharpe ratio and each test. They include the days that chose the values."""

    sharpe: float | None
    tests: list[StressTest]
    flags: list[str]  # Each is a reason why it failed.
    passed: bool


def stress(tunable: Tunable, span: Span, seed: int = 0) -> Stress:
    """Stress a candidate of any type at its own values. It reads nothing after `span`.

    The figures are as published. It passes only if it does without the suspect moves too.
    """
    published = _stress(tunable, span, seed)
    if not (published.passed and (reread := tunable.without_suspects())):
        return published
    other = _stress(reread, span, seed)
    flags = [f"Without the suspect moves: {flag}" for flag in other.flags]
    return replace(published, flags=flags, passed=other.passed)


def _stress(tunable: Tunable, span: Span, seed: int) -> Stress:
    unstressed = sharpe(tunable.outcomes(span).equity)

    def judged(runs: StressedRuns) -> StressTest:
        sharpes = [sharpe(equity) or 0.0 for equity in runs.equities]
        if runs.on_other_markets:
            return _test(runs.test, len(sharpes), median(sharpes) if sharpes else None, 0)
        return _on_same_market(runs.test, sharpes, unstressed)

    tests = [
        judged(StressedRuns("doubled costs", tunable.at_doubled_costs(span))),
        judged(StressedRuns("a one-bar delay", tunable.delayed(span))),
        _on_same_market("nudged parameters", _nudged(tunable, span), unstressed),
        *map(judged, tunable.further_stress(span, np.random.default_rng(seed))),
    ]
    flags = [f"Collapse under {test.test}." for test in tests if test.collapsed]
    if not unstressed or unstressed < 0:
        flags = ["It does not gain even unstressed."]
    flags += [*_at_bounds(tunable), *tunable.stress_flags(span)]
    return Stress(unstressed, tests, flags, passed=not flags)


def _on_same_market(test: str, sharpes: Sequence[float], unstressed: float | None) -> StressTest:
    """The worst run must keep half of the unstressed Sharpe ratio."""
    least = KEPT_SHARE * max(unstressed or 0, 0)
    return _test(test, len(sharpes), min(sharpes, default=None), least)


def _test(test: str, runs: int, sharpe: float | None, least: float) -> StressTest:
    return StressTest(test, runs, sharpe, least, sharpe is not None and sharpe <= least)


def _nudged(tunable: Tunable, span: Span) -> list[float]:
    """The Sharpe ratios with each value in turn a little up and a little down, within its range."""
    grid, own = Grid(tunable.ranges), np.array([*tunable.values.values()], float)
    moves = np.diag(np.maximum(1, np.rint(NUDGE * grid.steps)) * grid.step)
    points = np.clip(
        own + np.vstack([moves, -moves]), np.minimum(grid.low, own), np.maximum(grid.high, own)
    )
    rows = [
        row
        for row in points[(points != own).any(axis=1)].tolist()
        if tunable.accepts(dict(zip(tunable.ranges, row, strict=True)))
    ]
    if not rows:
        return []
    (reward,) = find_reward("sharpe").parts
    scores = tunable.scores(np.array(rows), [span], np.zeros(len(rows), np.int64), reward)
    return [float(score) for score in np.nan_to_num(scores)]


def _at_bounds(tunable: Tunable) -> Iterator[str]:
    """A best value at the end of its range may well lie beyond it."""
    steps, values = Grid(tunable.ranges).step.tolist(), tunable.values
    for (name, (low, high)), step in zip(tunable.ranges.items(), steps, strict=True):
        value, near = values[name], NEAR_BOUND * (high - low)
        beyond = [low - step] * (value - low <= near) + [high + step] * (high - value <= near)
        if any(tunable.accepts({name: each}) for each in beyond):
            yield f"At a bound: {name} is {value:g}, in a range of {low:g} to {high:g}."
