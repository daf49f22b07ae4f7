"""The whole of `tune`: walk-forward, the winner's stress test, and the record of both."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import takewhile
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from rainier_ab.candidates.rules.simulator import Simulator
from rainier_ab.candidates.rules.type import Rules, as_candidate
from rainier_ab.digests import digest
from rainier_ab.errors import RainierError
from rainier_ab.experiments.ledger import Ledger
from rainier_ab.experiments.registry import append_rows, find_rows
from rainier_ab.experiments.scoring_version import scoring_sha
from rainier_ab.scoring.rewards import find_reward
from rainier_ab.scoring.windows import days_of
from rainier_ab.search.strategy_file import write_strategy
from rainier_ab.search.strategy_run import Readings
from rainier_ab.search.stress import Stress, stress
from rainier_ab.search.study import BACKTEST, TUNE, Study, design_of
from rainier_ab.search.tuning_plan import TuningPlan
from rainier_ab.search.walk_forward import (
    TunedFold,
    WalkForward,
    tested_both_ways,
    tune_walk_forward,
)
from rainier_ab.window import Window


def why_in_sample(study: Study, folds: Sequence[TunedFold]) -> str | None:
    kept = [fold for fold in folds if fold.train_score is None]
    for affected, windows, cause in [
        (kept, _chosen_on(study) if kept else [], "a search chose these very settings on"),
        (folds, _narrowed_after(study), "its ranges are narrower than those of a search on"),
    ]:
        tests = [Window.parse(fold.test) for fold in affected]
        if seen := sum(any(map(test.overlaps, windows)) for test in tests):
            return f"{cause} {max(windows)}, so {seen} of {len(folds)} test windows are not unseen"
    return None


def _chosen_on(study: Study) -> list[Window]:
    """The days on which a search found the file's own values."""
    ledger, own = Ledger(study.workspace.store), as_candidate(study.simulator.strategy).hash
    return [
        entry.window
        for entry in ledger.of("reveal")
        if entry.stage != BACKTEST
        and (design := ledger.design_of(entry)).evaluations
        and own in design.challengers
    ]


def _narrowed_after(study: Study) -> list[Window]:
    """The days on which the same rule was tuned more widely, before these ranges were."""
    strategy, ranges = study.simulator.strategy, study.simulator.strategy.tunable
    ours = to_jsonable_python(strategy)
    rows = find_rows(study.workspace.store, ["settings", "window"], kind=TUNE)
    alike = (row for row in rows if _rule(row["settings"]) == _rule(ours))
    return [
        Window.parse(row["window"])
        for row in takewhile(lambda row: row["settings"]["ranges"] != ours["ranges"], alike)
        for name, (low, high) in row["settings"]["ranges"].items()
        if name in strategy.logic.params
        and not (name in ranges and ranges[name][0] <= low and high <= ranges[name][1])
    ]


def _rule(settings: Mapping[str, Any]) -> list[Any]:
    return [settings[name] for name in ("universe", "side", "signals", "entry", "exit", "risk")]


@dataclass(frozen=True)
class Tuning:
    strategy: str
    window: str
    corpus_hash: str
    params: dict[str, float]
    walk_forward: WalkForward
    stress: Stress
    warnings: list[str]
    file: Path  # The winner, as a strategy file.

    @property
    def verdicts(self) -> str:
        walked, stressed = (
            "passed" if it.passed else "FAILED" for it in (self.walk_forward, self.stress)
        )
        return f"The walk-forward {walked}, and the stress test {stressed}."


def tune(study: Study, plan: TuningPlan, save: Path | None = None) -> Tuning:
    """Tune and stress, and enter both in the ledger and the registry before they are shown."""
    if save and save.exists():
        raise RainierError(f"{save} exists already. Name a new file for the winner.")
    workspace, simulator, corpus = study.workspace, study.simulator, study.corpus
    walked = tested_both_ways(tune_walk_forward(simulator, study.span, plan), simulator, study.span)
    warnings = [*study.notes, *walked.warnings]
    if seen := why_in_sample(study, walked.folds):
        if not walked.evaluations:
            raise RainierError(f"{study.name}: {seen}. Restore its ranges, or start later.")
        warnings.append(f"In sample: {seen}. It cannot pass on them.")
        walked = replace(walked, passed=False, in_sample=True)
    winner = Simulator.of(walked.winner, corpus, simulator.terms, simulator.indicators)
    tuning = Tuning(
        strategy=study.name,
        window=str(days_of(corpus, study.span)),
        corpus_hash=corpus.hash,
        params=dict(walked.winner.params),
        walk_forward=walked,
        stress=stress(winner, study.span, plan.seed),
        warnings=warnings + Readings.of(winner, winner.run(study.span)).warnings,
        file=save or workspace.root / "reports" / f"{study.name}-tuned.yaml",
    )
    _record(study, plan, tuning)
    note = f"Tuned on {tuning.window}, seed {plan.seed}. {tuning.verdicts}"
    write_strategy(tuning.file, walked.winner, note)
    return tuning


def _record(study: Study, plan: TuningPlan, tuning: Tuning) -> None:
    store, walked, strategy = study.workspace.store, tuning.walk_forward, study.simulator.strategy
    cost_bps, name = study.simulator.terms.cost_bps, f"tune-{study.name}"
    terms = asdict(plan) | {
        "cost_bps": cost_bps,
        "window": tuning.window,
        "ranges": strategy.tunable,
    }
    design = design_of(strategy, walked.winner, terms, walked.distinct_settings)
    detail = {
        "evaluations": walked.evaluations,
        "distinct_settings": walked.distinct_settings,
        "walk_forward_passed": walked.passed,
        "stress_passed": tuning.stress.passed,
        "in_sample": walked.in_sample,
        "representative": walked.representative,
        "against_hold": walked.against_hold,
        "plan": plan,
        "stress": tuning.stress,
    }
    sha = scoring_sha(part.function for part in find_reward(plan.objective).parts)
    with store.transaction() as transaction:
        ledger = Ledger(store)
        ledger.enter(transaction, "reveal", name, design, TUNE, days_of(study.corpus, study.span))
        is_new = design.hash not in ledger.definitions
        row = {
            "row_id": digest(design.hash, tuning.corpus_hash, sha),
            "kind": TUNE,
            "experiment_id": name,
            "candidate_id": study.name,
            "candidate_type": Rules.name,
            "settings_hash": as_candidate(walked.winner).hash,
            "champion_hash": design.champion,
            "stage": "walk_forward",
            "window": tuning.window,
            "cost_bps": cost_bps,
            "corpus_hash": tuning.corpus_hash,
            "evaluator_sha": sha,
            "n_challengers": walked.distinct_settings,
            "n_trials": ledger.trial_count() + is_new * max(1, walked.distinct_settings),
            "primary": "log_wealth",
            "score": walked.log_wealth,
            "rewards": walked.rewards,
            "folds": walked.folds,
            "settings": walked.winner,
            "detail": detail,
        }
        append_rows(store, transaction, [row])
