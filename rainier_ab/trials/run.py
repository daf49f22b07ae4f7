"""An ordinary run: the champion and every challenger, on train alone."""

from dataclasses import dataclass, replace
from functools import cached_property

from rainier_ab.candidates.protocol import Candidate
from rainier_ab.errors import RainierError
from rainier_ab.scoring.outcomes import Outcomes
from rainier_ab.scoring.scorecard import Scorecard
from rainier_ab.trials.bar import choose_finalist
from rainier_ab.trials.both_ways import why_no_finalist
from rainier_ab.trials.catalog import require_open
from rainier_ab.trials.evaluator import Evaluator
from rainier_ab.trials.experiment import Experiment
from rainier_ab.trials.ledger import Ledger, enter_reveal
from rainier_ab.trials.looks import NoLook, look_taken, plan_look
from rainier_ab.trials.plan import Plan, plan_experiment
from rainier_ab.trials.results import RunResult, Scored, record
from rainier_ab.trials.warnings import run_warnings
from rainier_ab.workspace import Workspace


@dataclass(frozen=True)
class Trained:
    """A recorded run on train, with its evaluator, so that later steps need not load it again."""

    plan: Plan
    evaluator: Evaluator
    result: RunResult

    @cached_property
    def finalist(self) -> Candidate:
        experiment = self.plan.experiment
        return experiment.candidate(choose_finalist(experiment.objective, self.result.scorecards))

    @cached_property
    def why_no_finalist(self) -> str | None:
        return why_no_finalist(self.evaluator, self.result.scorecards)


def run_experiment(workspace: Workspace, experiment: Experiment) -> RunResult:
    require_open(experiment)
    trained = score_train(workspace, plan_experiment(workspace, experiment))
    warnings = [*trained.result.warnings, *_holdout_warnings(workspace, trained)]
    return replace(trained.result, warnings=warnings)


def score_train(workspace: Workspace, plan: Plan) -> Trained:
    evaluator = Evaluator.open(workspace, plan.experiment, plan.train)
    scored = reveal(workspace, plan, evaluator, evaluator.score(plan.experiment.challengers))
    return Trained(plan, evaluator, record(workspace, plan, scored))


def reveal(
    workspace: Workspace, plan: Plan, evaluator: Evaluator, cards: list[Scorecard]
) -> Scored:
    """Enter the evaluator's period in the ledger, after which its scorecards may be shown."""
    period = evaluator.period
    enter_reveal(workspace.store, plan.experiment.id, plan.design, period.stage, period.window)
    return Scored(evaluator, cards, run_warnings(workspace, evaluator, cards))


def train_outcomes(workspace: Workspace, experiment: Experiment, candidate_id: str) -> Outcomes:
    """What lies beneath one candidate's scorecard."""
    candidate, plan = experiment.candidate(candidate_id), plan_experiment(workspace, experiment)
    outcomes = Evaluator.open(workspace, experiment, plan.train).outcomes(candidate)
    enter_reveal(workspace.store, experiment.id, plan.design, "train", plan.train.window)
    return outcomes


def _holdout_warnings(workspace: Workspace, trained: Trained) -> list[str]:
    """What `judge` would say of the holdout, while the spec can still be changed."""
    plan, ledger = trained.plan, Ledger(workspace.store)
    try:
        if plan.holdout is None or look_taken(ledger, plan):
            return []
    except RainierError as error:
        return [f"`judge` will refuse. {error}"]
    look = plan_look(ledger, workspace.calendar, plan, plan.holdout, trained.finalist)
    if isinstance(look, NoLook):
        return [look.reason]
    if look.finalist and trained.why_no_finalist:
        return [*look.notes, f"`judge` will refuse. {trained.why_no_finalist}"]
    return look.notes
