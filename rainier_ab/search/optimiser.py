"""The best parameters for each of several spans, by differential evolution in step.

All spans' populations go through the engine together, so the result is the same on any number
of cores.
"""

import math
from collections.abc import Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from rainier_ab.arrays import Floats, Ints
from rainier_ab.candidates.rules.indicator_cache import row_keys
from rainier_ab.candidates.rules.settings import Strategy
from rainier_ab.candidates.rules.simulator import Simulator
from rainier_ab.compiled import core_count
from rainier_ab.extras import require_extra
from rainier_ab.progress import track
from rainier_ab.scoring.equity import Equity
from rainier_ab.scoring.rewards import Reward
from rainier_ab.scoring.windows import Span

POPULATION = 64
# A small grid is done with after so many draws for each of its points.
DRAWS_A_POINT = 3
# One lucky trade has a fine Sharpe ratio, so a set with fewer than these ranks last.
MIN_TRAIN_TRADES = 5
GENERATIONS, GENERATIONS_A_PARAMETER = 4, 4
# Several starts go through the engine together, while their daily returns stay under this many.
MAX_STARTS, MAX_RETURNS = 8, 4_000_000
_WORST = 1e30


@dataclass(frozen=True)
class Found:
    values: list[dict[str, float]]  # For each span. Where nothing qualified, the strategy's own.
    scores: list[float | None]
    evaluations: int  # Those that repeat an earlier one on the same span are looked up.
    distinct: int  # How many different parameter sets those were.
    bars_simulated: int  # Parameter sets × symbols × bars, without the repeats.


class Grid:
    """The values that are searched. Round steps let parameter sets share their indicators."""

    def __init__(self, strategy: Strategy) -> None:
        self.names = list(strategy.tunable)
        self.low, self.high = np.array(list(strategy.tunable.values()), float).reshape(-1, 2).T
        self.step = np.array([strategy.step(name) for name in self.names], float)
        self.steps = np.ceil((self.high - self.low) / self.step - 1e-9)

    def values(self, points: Floats) -> Floats:
        """[member, parameter], for points that count steps from the lower ends."""
        values: Floats = np.clip(self.low + np.rint(points) * self.step, self.low, self.high)
        return values.round(12) + 0.0  # With no -0.0, whose bytes are not those of 0.0.


def search(
    simulator: Simulator, spans: Sequence[Span], objective: Reward, evaluations: int, seed: int
) -> Found:
    """Spend about `evaluations` on each span, seeing nothing after that span's last close."""
    strategy, grid = simulator.strategy, Grid(simulator.strategy)
    own = {name: float(strategy.params[name]) for name in grid.names}
    if not grid.names:
        return Found([own] * len(spans), [None] * len(spans), 0, 0, 0)
    budget = min(evaluations, DRAWS_A_POINT * math.prod((grid.steps + 1).tolist()))
    generations, random = math.ceil(budget / POPULATION), np.random.default_rng(seed)
    life = GENERATIONS + GENERATIONS_A_PARAMETER * len(own)
    rows = simulator.span_rows(spans)
    sessions = rows[:, 1] - rows[:, 0] + 1
    asked = generations * POPULATION * len(spans)
    abreast = max(1, min(MAX_STARTS, MAX_RETURNS // (POPULATION * len(spans) * sessions.max())))
    with ThreadPoolExecutor(core_count()) as pool:
        trials = _Trials(simulator, objective, rows, pool if core_count() > 1 else None, asked)
        for age, starts in track(_rounds(generations, life, abreast), "Tuning"):
            if age == 0:
                optimisers = [_optimiser(grid, random) for _ in range(starts * len(spans))]
            optimisers = optimisers[: starts * len(spans)]
            values = grid.values(np.concatenate([optimiser.ask() for optimiser in optimisers]))
            owners = np.repeat(np.arange(len(optimisers)) % len(spans), POPULATION)
            losses = trials.losses(owners, values).reshape(len(optimisers), -1)
            for optimiser, own_losses in zip(optimisers, losses, strict=True):
                optimiser.tell(own_losses)

    owners, tried, losses = trials.scored()
    places = [np.where(owners == at, losses, np.inf).argmin() for at in range(len(spans))]
    best = [(dict(zip(own, tried[at].tolist(), strict=True)), losses[at]) for at in places]
    return Found(
        values=[values if loss < _WORST else own for values, loss in best],
        scores=[float(_sign(objective) * loss) if loss < _WORST else None for _, loss in best],
        evaluations=asked,
        distinct=len(set(row_keys(tried))),
        bars_simulated=int(sessions[owners].sum()) * len(simulator.market.symbols),
    )


def _rounds(generations: int, life: int, abreast: int) -> list[tuple[int, int]]:
    """For each round, the age of its populations and how many each span has.

    A population soon gathers on one peak, so after `life` generations another starts elsewhere.
    """
    lives = [min(life, generations - spent) for spent in range(0, generations, life)]
    waves = [lives[at : at + abreast] for at in range(0, len(lives), abreast)]
    return [(age, sum(age < it for it in wave)) for wave in waves for age in range(wave[0])]


class _Trials:
    """A trial is a span's number and a parameter set. Each goes through the engine once."""

    def __init__(
        self, simulator: Simulator, objective: Reward, spans: Ints, pool: Executor | None, most: int
    ) -> None:
        self._simulator, self._objective = simulator, objective
        self._spans, self._pool = spans, pool
        self._numbers: dict[bytes, int] = {}
        self._rows = np.empty((most, 1 + len(simulator.strategy.tunable)))
        self._losses = np.empty(most)

    def losses(self, owners: Ints, values: Floats) -> Floats:
        rows, numbers = np.column_stack([owners, values]), self._numbers
        # One pass over the dictionary: a new trial is numbered by its size at that moment.
        known, next_number = len(numbers), iter(numbers.__len__, None)
        asked = np.fromiter(map(numbers.setdefault, row_keys(rows), next_number), np.int64)
        self._rows[asked] = rows
        if known < len(numbers):
            owners, values, losses = self.scored(known)
            losses[:] = self._simulate(owners, values)
        return self._losses[asked]

    def scored(self, first: int = 0) -> tuple[Ints, Floats, Floats]:
        """The span, the values and the loss of each trial, from the `first` on."""
        part = slice(first, len(self._numbers))
        return self._rows[part, 0].astype(np.int64), self._rows[part, 1:], self._losses[part]

    def _simulate(self, owners: Ints, values: Floats) -> Floats:
        simulator, spans = self._simulator, self._spans[owners]
        named = dict(zip(simulator.strategy.tunable, values.T, strict=True))
        returns, trades = simulator.run_population(named, spans, self._pool)
        lengths = np.where(trades >= MIN_TRAIN_TRADES, spans[:, 1] - spans[:, 0], 0)
        year, ranked = simulator.market.corpus.calendar.sessions_a_year, np.flatnonzero(lengths)
        equities = Equity.each(returns[ranked], lengths[ranked], year)
        scores = np.full(len(owners), np.nan)
        scores[ranked] = list(map(self._objective.function, equities))
        return np.where(np.isfinite(scores), _sign(self._objective) * scores, _WORST)


def _optimiser(grid: Grid, random: np.random.Generator) -> Any:
    require_extra("fcmaes", "tune")
    from fcmaes.decpp import DE_C
    from scipy.optimize import Bounds

    bounds = Bounds(np.full(len(grid.steps), -0.5), grid.steps + 0.5)
    # Given a start, fcmaes draws from a normal generator that all its optimisers share, and the
    # same seed would then give different results after other work.
    return DE_C(len(grid.steps), bounds, POPULATION, rg=random)


def _sign(objective: Reward) -> int:
    return -1 if objective.direction == "higher" else 1
