"""Scoring the recorded baskets, with the accounting that replay uses."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np

from rainier_ab.arrays import Ints
from rainier_ab.candidates.protocol import Candidate, Replay
from rainier_ab.market.window import Window
from rainier_ab.scoring.outcomes import Outcomes
from rainier_ab.scoring.scorecard import Scorecard
from rainier_ab.scoring.windows import Span
from rainier_ab.trials.evaluator import Evaluator
from rainier_ab.trials.experiment import Experiment
from rainier_ab.trials.plan import Period, Plan
from rainier_ab.trials.shadow.attempts import Attempts
from rainier_ab.trials.shadow.decisions import Decisions, final_decisions, paper_scope
from rainier_ab.workspace import Workspace


@dataclass(frozen=True)
class Cohort:
    """Challengers that were shadowed beside the champion on the same days."""

    window: Window
    challengers: list[Candidate]


def cohorts(workspace: Workspace, plan: Plan, day: date) -> list[Cohort]:
    """Those that have a decision for `day`, newest first. A challenger added later has its own."""
    experiment = plan.experiment
    first = workspace.calendar.shift(plan.last_day, 1)
    decisions = final_decisions(workspace.store, experiment.id, first, day)
    champion = decisions[experiment.key(experiment.champion.candidate)]
    attempts, alike = Attempts(workspace.store, experiment), defaultdict(list)
    for challenger in experiment.challengers:
        shared = champion.keys() & decisions[experiment.key(challenger)].keys()
        if day in shared and (start := attempts.start(challenger, min(shared))) <= day:
            alike[start, _on_time(experiment, decisions, [challenger])].append(challenger)
    found = [Cohort(Window(start, day), members) for (start, _), members in alike.items()]
    return sorted(found, key=lambda cohort: cohort.window, reverse=True)


class PaperEvaluator(Evaluator):
    """Its outcomes follow from the recorded baskets, on the days when all were decided on time."""

    def __init__(
        self, workspace: Workspace, plan: Plan, cohort: Cohort, revision: int | None = None
    ) -> None:
        experiment, window, store = plan.experiment, cohort.window, workspace.store
        revision = store.revision if revision is None else revision
        self._decisions = final_decisions(store, experiment.id, window.first, window.last, revision)
        self.challengers = cohort.challengers
        self.on_time = _on_time(experiment, self._decisions, cohort.challengers)
        scope = paper_scope(store, experiment, window, revision)
        corpus = workspace.corpus(window, scope, revision)
        super().__init__(experiment, corpus, Period("shadow", window), store)

    @property
    def lateness(self) -> str | None:
        """What to say of the days that were decided too late to count."""
        late, days = len(self.span) - len(self.on_time), len(self.span)
        note = f"{late} days were caught up after the next open, and nothing is bought on them."
        return None if not late else note if late < days else f"No day counts: all {note}"

    def score(self, challengers: Iterable[Candidate]) -> list[Scorecard]:
        """With no forecast of costs, since nothing is picked anew."""
        candidates = [self.experiment.champion.candidate, *challengers]
        return [self.scorecard(each, self.replay(each).outcomes) for each in candidates]

    def replay(self, candidate: Candidate) -> Replay:
        replay, corpus = super().replay(candidate), self.corpus
        decisions = self._decisions[self.experiment.key(candidate)]
        # A basket has as many slots as the candidate gives it, filled or not.
        slots = replay.picks(Span(corpus.last + 1, corpus.last)).shape[1]
        widest = max((len(decision.symbols) for decision in decisions.values()), default=0)
        picks = np.full((len(corpus.sessions), max(slots, widest)), -1)
        for session in range(corpus.first, corpus.last + 1):
            if (day := corpus.day(session)) in self.on_time:
                codes = [corpus.code(symbol, day) for symbol in decisions[day].symbols]
                picks[session, : len(codes)] = codes
            elif candidate.type.keeps_positions and session > corpus.first:
                picks[session] = picks[session - 1]
        return _Recorded(replay, picks)


@dataclass(frozen=True)
class _Recorded:
    replay: Replay
    recorded: Ints

    def picks(self, span: Span) -> Ints:
        return self.recorded

    def outcomes(self, span: Span) -> Outcomes:
        return self.settle(span, self.recorded)

    def settle(self, span: Span, picks: Ints) -> Outcomes:
        return self.replay.settle(span, picks)

    def explain(self, span: Span, symbol: str, day: date) -> dict[str, Any]:
        return self.replay.explain(span, symbol, day)


def _on_time(
    experiment: Experiment, decisions: Decisions, challengers: Sequence[Candidate]
) -> frozenset[date]:
    keys = map(experiment.key, [experiment.champion.candidate, *challengers])
    each = ({day for day, made in decisions[key].items() if not made.caught_up} for key in keys)
    return frozenset(set.intersection(*each))
