"""Tuning and stress for a kind that is scored one setting at a time, through its replay."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, cached_property
from random import Random

import numpy as np

from rainier_ab.candidates.overrides import flat_settings, overridden
from rainier_ab.candidates.protocol import Settings
from rainier_ab.errors import RainierError
from rainier_ab.scoring.equity import Equity
from rainier_ab.scoring.outcomes import Outcomes
from rainier_ab.scoring.standard_rewards import sharpe
from rainier_ab.scoring.windows import Fold
from rainier_ab.search.research.kinds.protocol import Kind, Tuned
from rainier_ab.search.research.proposals import Ranges, between
from rainier_ab.search.stress import NUDGE, collapses, on_same_market
from rainier_ab.search.walk_forward import train_spans

# A replay of one setting costs about as much as this many evaluations of a rule strategy.
EVALUATIONS_A_DRAW = 20


class ReplayedKind(Kind[Settings]):
    def tune(self, settings: Settings, ranges: Ranges, budget: int, seed: int) -> Tuned[Settings]:
        """Over seeded draws: each test window is run with the best draw of its train window."""
        random, draws = Random(seed), {self.context.candidate(settings).hash: settings}
        for _ in range(math.ceil(budget / EVALUATIONS_A_DRAW) if ranges else 0):
            values = {name: between(*ends, random.random()) for name, ends in ranges.items()}
            for draw in _if_valid(settings, values):
                draws.setdefault(self.context.candidate(draw).hash, draw)
        trains = train_spans(self.context.evaluator.span, self.folds)
        tried, best = [*draws.values()], [0] * len(trains)
        if len(tried) > 1:
            replays = map(self.replay, tried)
            merits = [[_merit(replay.outcomes(span)) for span in trains] for replay in replays]
            best = np.argmax(merits, axis=0).tolist()
        replay_of = cache(lambda at: self.replay(tried[at]))
        tests = [replay_of(at).outcomes(it.test) for it, at in zip(self.folds, best, strict=False)]
        returns = np.concatenate([test.equity.returns for test in tests])
        score = sharpe(Equity(returns, self.context.workspace.calendar.sessions_a_year))
        positions = sum(len(test.holds().symbol) for test in tests)
        return Tuned(tried[best[-1]], score, positions, len(tried) - 1)

    def stress(self, settings: Settings, ranges: Ranges, seed: int) -> list[str]:
        unstressed = sharpe(self.replay(settings).outcomes(self.context.evaluator.span).equity)
        tests = (
            on_same_market(test, [sharpe(run.equity) or 0.0 for run in runs], unstressed)
            for test, runs in self.stressed(settings, ranges)
        )
        return collapses(unstressed, tests)

    def stressed(self, settings: Settings, ranges: Ranges) -> Iterator[tuple[str, list[Outcomes]]]:
        """Each test's name and runs."""
        evaluator, own = self.context.evaluator, flat_settings(settings)
        terms, kind = evaluator.experiment.terms, self.context.champion.candidate.type
        dearer = replace(terms, cost_bps=2 * terms.cost_bps)
        replay_of = kind.prepare(evaluator.corpus, dearer, self.context.workspace.store)
        yield "doubled costs", [replay_of(settings).outcomes(evaluator.span)]
        if evaluator.suspects:
            other = evaluator.other_reading.outcomes(self.context.candidate(settings))
            yield "no suspect moves", [other]
        nudges = [
            {name: between(low, high, min(1, max(0, (own[name] - low) / (high - low) + move)))}
            for name, (low, high) in ranges.items()
            for move in (-NUDGE, NUDGE)
        ]
        nudged = (it for nudge in nudges for it in _if_valid(settings, nudge))
        yield "nudged parameters", [self.replay(it).outcomes(evaluator.span) for it in nudged]

    @cached_property
    def folds(self) -> list[Fold]:
        if folds := self.context.evaluator.folds:
            return folds
        raise RainierError(
            f"{len(self.context.evaluator.span)} train sessions are too few to walk forward. Start "
            "earlier with --from, or ingest more history."
        )


def _if_valid(settings: Settings, values: dict[str, float]) -> list[Settings]:
    """Values may be valid apart, and not together."""
    try:
        return [overridden(settings, values)]
    except ValueError:
        return []


def _merit(outcomes: Outcomes) -> float:
    return -math.inf if (value := sharpe(outcomes.equity)) is None else value
