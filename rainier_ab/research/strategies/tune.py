"""The whole of `tune`: walk-forward, the winner's stress test, and the record of both."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path

from rainier_ab.candidates.rules.simulator import Simulator
from rainier_ab.candidates.rules.type import Rules, as_candidate
from rainier_ab.digests import digest
from rainier_ab.errors import RainierError
from rainier_ab.research.strategies.in_sample import why_in_sample
from rainier_ab.research.strategies.runs import Readings
from rainier_ab.research.strategies.strategy_file import write_strategy
from rainier_ab.research.strategies.stress import Stress, stress
from rainier_ab.research.strategies.study import TUNE, Study, design_of
from rainier_ab.research.strategies.tuning_plan import TuningPlan
from rainier_ab.research.strategies.walk_forward import (
    WalkForward,
    tested_both_ways,
    tune_walk_forward,
)
from rainier_ab.scoring.rewards import find_reward
from rainier_ab.scoring.windows import days_of
from rainier_ab.trials.ledger import Ledger
from rainier_ab.trials.registry import append_rows, as_json
from rainier_ab.trials.scoring_version import scoring_sha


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
    winner = Simulator.of(walked.winner, corpus, simulator.terms, simulator.bank)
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
            "rewards": as_json(walked.rewards),
            "folds": as_json(walked.folds),
            "settings": as_json(walked.winner),
            "detail": as_json(detail),
        }
        append_rows(store, transaction, [row])
