"""Verdicts on a paper shadow, which may be looked at every day."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial

from rainier_ab.candidates.protocol import Candidate
from rainier_ab.digests import digest
from rainier_ab.trials.bar import Bar
from rainier_ab.trials.both_ways import decide_both_ways
from rainier_ab.trials.evaluator import Evaluator
from rainier_ab.trials.evidence import AnytimeTest
from rainier_ab.trials.ledger import Ledger, append_entries, enter_reveal, entry_row
from rainier_ab.trials.plan import Plan
from rainier_ab.trials.registry import verdict_rows
from rainier_ab.trials.results import RunResult, Scored, record
from rainier_ab.trials.shadow.attempts import Attempt, Attempts
from rainier_ab.trials.shadow.paper import PaperEvaluator
from rainier_ab.trials.unpriced import unless_unpriced
from rainier_ab.trials.verdict import Verdict
from rainier_ab.workspace import Workspace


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
                append_entries(
                    transaction,
                    entry_row("freeze", experiment.id, detail, plan.design.hash, "shadow"),
                )
        frozen |= tests
    return {name: frozen[key] for name, key in keys.items()}


def shadow_verdicts(workspace: Workspace, plan: Plan, paper: PaperEvaluator) -> list[Verdict]:
    """For the evaluator's cohort. Each earlier shadow of the same settings halves the level."""
    experiment, tests = plan.experiment, start_shadow(workspace, plan)
    bar = Bar(experiment.objective, experiment.spec.gate)
    attempts = Attempts(workspace.store, experiment)
    verdicts = []
    for challenger in paper.challengers:
        earlier = attempts.before(challenger, paper.period.window.first)
        test = tests[challenger.id].after_restarts(len(earlier))
        verdict = unless_unpriced(
            decide_both_ways(bar, challenger, [paper], test), paper, challenger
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
    enter_reveal(workspace.store, experiment.id, plan.design, "train", plan.train.window)
    # One unadjusted split would pass for volatility, and set the scale for good.
    train = Evaluator.open(workspace, experiment, plan.train).other_reading
    terms = experiment.objective.primary.name, family_size, experiment.spec.gate.alpha
    return {
        _key(plan, each): AnytimeTest.frozen_on(train.pair(each), *terms) for each in challengers
    }
