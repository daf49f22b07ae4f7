"""Scoring a shadow's recorded baskets, and its verdicts, which may be looked at every day."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import date
from functools import partial

from rainier_ab.candidates.protocol import Candidate
from rainier_ab.digests import digest
from rainier_ab.experiments.bar import Bar
from rainier_ab.experiments.evaluator import Evaluator
from rainier_ab.experiments.experiment import Experiment
from rainier_ab.experiments.ledger import LEDGER, Entry, Ledger
from rainier_ab.experiments.plan import Period, Plan
from rainier_ab.experiments.registry import verdict_rows
from rainier_ab.experiments.run import RunResult, Scored, record
from rainier_ab.experiments.significance_tests import AnytimeTest
from rainier_ab.experiments.verdict import Verdict
from rainier_ab.experiments.withholding import decide_both_ways, unless_unpriced
from rainier_ab.forward.attempts import Attempt, Attempts
from rainier_ab.forward.decisions import DailyDecisions, final_decisions, paper_scope
from rainier_ab.forward.settlement import FalseMoves, ForwardEvaluator
from rainier_ab.scoring.scorecard import Scorecard
from rainier_ab.window import Window
from rainier_ab.workspace import Workspace


@dataclass(frozen=True)
class Cohort:
    """Challengers that were shadowed beside the champion on the same days."""

    window: Window
    challengers: list[Candidate]


def cohorts(workspace: Workspace, plan: Plan, day: date) -> list[Cohort]:
    """The cohorts that have decided `day`, newest first. A challenger added later has its own."""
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


class PaperEvaluator(ForwardEvaluator):
    """A cohort's shadow, on the days that all of it decided on time, as stored at `revision`."""

    def __init__(
        self, workspace: Workspace, plan: Plan, cohort: Cohort, revision: int | None = None
    ) -> None:
        experiment, window, store = plan.experiment, cohort.window, workspace.store
        revision = store.revision if revision is None else revision
        self._recorded = final_decisions(store, experiment.id, window.first, window.last, revision)
        self.challengers = cohort.challengers
        self.on_time = _on_time(experiment, self._recorded, cohort.challengers)
        counted = {
            key: {day: self._recorded[key][day] for day in self.on_time}
            for key in map(experiment.key, [experiment.champion.candidate, *cohort.challengers])
        }
        scope = paper_scope(store, experiment, window, revision)
        corpus_at = partial(workspace.corpus, window, scope)
        super().__init__(workspace, plan, Period("shadow", window), corpus_at(revision), counted)
        self._false_moves = FalseMoves(store, self.corpus, corpus_at)

    @property
    def lateness(self) -> str | None:
        """What to say of the days that were decided too late to count."""
        late, days = len(self.span) - len(self.on_time), len(self.span)
        note = f"{late} days were caught up after the next open, and nothing is bought on them."
        return None if not late else note if late < days else f"No day counts: all {note}"

    def score(self, challengers: Iterable[Candidate]) -> list[Scorecard]:
        """The champion's scorecard and each challenger's. Nothing is picked anew, so it is free."""
        candidates = [self.experiment.champion.candidate, *challengers]
        return list(map(self.scorecard, candidates))

    def false_move(self, challenger: Candidate) -> date | None:
        """The day of a move that was not real, if either side's record still follows it."""
        if not challenger.type.keeps_positions:
            return None
        keys = map(self.experiment.key, [self.experiment.champion.candidate, challenger])
        days = (self._false_moves.first_acted_on([self._recorded[key]]) for key in keys)
        return min(filter(None, days), default=None)


def _on_time(
    experiment: Experiment,
    decisions: Mapping[str, DailyDecisions],
    challengers: Sequence[Candidate],
) -> frozenset[date]:
    keys = map(experiment.key, [experiment.champion.candidate, *challengers])
    each = ({day for day, made in decisions[key].items() if not made.caught_up} for key in keys)
    return frozenset(set.intersection(*each))


def start_shadow(workspace: Workspace, plan: Plan) -> dict[str, AnytimeTest]:
    """Each challenger's test, by id. The first call for a challenger freezes it, from train."""
    experiment, store = plan.experiment, workspace.store
    keys = {each.id: _key(plan, each) for each in experiment.challengers}
    ledger = Ledger(store)
    frozen = _frozen(ledger)
    if new := [each for each in experiment.challengers if keys[each.id] not in frozen]:
        tests = _measure(workspace, plan, new, _family_size(ledger, plan))
        with store.transaction() as transaction:
            frozen = _frozen(Ledger(store))
            # Another process may have frozen some meanwhile.
            if tests := {key: test for key, test in tests.items() if key not in frozen}:
                detail = json.dumps({key: asdict(test) for key, test in tests.items()})
                entry = Entry("freeze", experiment.id, plan.design.hash, "shadow", detail=detail)
                LEDGER.append(transaction, [entry])
        frozen |= tests
    return {name: frozen[key] for name, key in keys.items()}


def shadow_verdicts(workspace: Workspace, plan: Plan, paper: PaperEvaluator) -> list[Verdict]:
    """A verdict on each of the cohort. Each earlier shadow of its settings halves the level."""
    experiment, tests = plan.experiment, start_shadow(workspace, plan)
    bar = Bar(experiment.objective, experiment.spec.gate)
    attempts = Attempts(workspace.store, experiment)
    verdicts = []
    for challenger in paper.challengers:
        earlier = attempts.before(challenger, paper.period.window.first)
        test = tests[challenger.id].after_restarts(len(earlier))
        verdict = decide_both_ways(bar, challenger, [paper], test)
        verdict = unless_unpriced(verdict, paper, challenger)
        if day := paper.false_move(challenger):
            verdict = verdict.withheld(
                "suspect_moves",
                f"A move on {day} was not real, and the recorded orders still follow it. "
                "`rainier-ab shadow` redoes them.",
            )
        reason = filter(None, [verdict.reason, paper.lateness, _restarts(earlier)])
        verdicts.append(replace(verdict, reason=" ".join(reason)))
    return verdicts


def record_shadow(
    workspace: Workspace, plan: Plan, scored: Scored, verdicts: Sequence[Verdict]
) -> RunResult:
    """Append a shadow's scorecards and verdicts to the registry, where `promote` finds them."""
    champion = scored.scorecards[0]
    corpora = {champion.window: champion.corpus_hash}
    rows = partial(verdict_rows, plan.experiment, champion, verdicts, corpora)
    return record(workspace, plan, scored, {"verdicts": [asdict(each) for each in verdicts]}, rows)


def _restarts(earlier: Sequence[Attempt]) -> str | None:
    if not earlier:
        return None
    return (
        "These settings were already shadowed against this champion from "
        f"{', '.join(str(each.first) for each in earlier)}, and each restart halves the level."
    )


def _key(plan: Plan, challenger: Candidate) -> str:
    terms = [plan.design.terms[name] for name in ("primary", "horizon", "cost_bps")]
    return digest(plan.design.champion, challenger.hash, terms)


def _frozen(ledger: Ledger) -> dict[str, AnytimeTest]:
    entries = ledger.of("freeze")
    return {key: AnytimeTest(**test) for entry in entries for key, test in entry.facts.items()}


def _family_size(ledger: Ledger, plan: Plan) -> int:
    """Every challenger that has been shadowed against this champion on this layer."""
    ours = plan.design
    designs = [ours, *(ledger.design_of(entry) for entry in ledger.of("freeze"))]
    alike = [
        each for each in designs if each.champion == ours.champion and ours.shares_layer_with(each)
    ]
    return len({challenger for design in alike for challenger in design.challengers})


def _measure(
    workspace: Workspace, plan: Plan, challengers: Sequence[Candidate], family_size: int
) -> dict[str, AnytimeTest]:
    experiment = plan.experiment
    # One unadjusted split would pass for volatility, and set the scale for good.
    train = Evaluator.open(workspace, plan, plan.train).other_reading
    terms = experiment.objective.primary.name, family_size, experiment.spec.gate.alpha
    return {
        _key(plan, each): AnytimeTest.frozen_on(train.pair(each), *terms) for each in challengers
    }
