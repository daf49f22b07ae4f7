"""All that may be shown of an experiment. A holdout is in it only once it has been opened."""

from dataclasses import dataclass, replace
from functools import cached_property

from rainier_ab.errors import RainierError
from rainier_ab.experiments.bar import choose_finalist
from rainier_ab.experiments.catalog import require_open
from rainier_ab.experiments.evaluator import Evaluator
from rainier_ab.experiments.experiment import Experiment
from rainier_ab.experiments.holdout import NoLook, look_taken, plan_look
from rainier_ab.experiments.judge import Judgement, holdout_evaluator, record_look
from rainier_ab.experiments.ledger import Ledger
from rainier_ab.experiments.plan import Period, Plan, plan_experiment
from rainier_ab.experiments.registry import Row, find_rows
from rainier_ab.experiments.run import RunResult, score_train
from rainier_ab.experiments.run_card import RunCard, plan_of_card, read_card
from rainier_ab.experiments.verdict import Verdict
from rainier_ab.promotion.eligibility import latest_verdicts, promotion_eligibility, verdict_of
from rainier_ab.window import Window
from rainier_ab.workspace import Workspace


@dataclass(frozen=True)
class Run:
    card: RunCard
    evaluator: Evaluator


@dataclass(frozen=True)
class ReportData:
    plan: Plan
    train: Run
    holdout: Run | None
    shadow_rows: list[Row]
    promotion: Row | None = None
    obstacle: str | None = None  # What stands in the way of judging it, or of promoting.

    @cached_property
    def judgement(self) -> Judgement | None:
        return Judgement.model_validate(self.holdout.card.judgement) if self.holdout else None

    @cached_property
    def shadows(self) -> list[tuple[str, Verdict]]:
        """Each shadow's window and verdict, the most promising first."""
        verdicts = [(row["window"], verdict_of(row)) for row in self.shadow_rows]
        return sorted(verdicts, key=lambda each: each[1].standing)

    @cached_property
    def leader(self) -> str:
        """The challenger that the plots follow."""
        if self.judgement:
            return self.judgement.leader
        return choose_finalist(self.plan.experiment.objective, self.train.card.scorecards)

    @cached_property
    def decisive(self) -> tuple[str, Verdict] | None:
        """The stage and verdict to lead with. A shadow that has decided outranks the holdout."""
        verdicts = self.judgement.verdicts if self.judgement else []
        judged = next((each for each in verdicts if each.candidate_id == self.leader), None)
        for _, verdict in self.shadows:
            is_overturned = verdict.verdict == "reject" and verdict.candidate_id == self.leader
            if is_overturned or (
                verdict.verdict == "promote" and not (judged and judged.verdict == "promote")
            ):
                return "shadow", verdict
        return ("holdout", judged) if judged else None


def current_dossier(workspace: Workspace, experiment: Experiment) -> ReportData:
    """Brought up to date with the data. Judging an opened holdout again is the same look."""
    dossier = _scored_dossier(workspace, experiment)
    if dossier.decisive and dossier.decisive[1].verdict == "promote":
        challenger = experiment.candidate(dossier.decisive[1].candidate_id)
        return replace(
            dossier, obstacle=promotion_eligibility(workspace, experiment, challenger).obstacle
        )
    return dossier


def _scored_dossier(workspace: Workspace, experiment: Experiment) -> ReportData:
    require_open(experiment)
    plan = plan_experiment(workspace, experiment)
    trained, ledger = score_train(workspace, plan), Ledger(workspace.store)
    train = _fresh(workspace, trained.result, trained.evaluator)
    dossier = ReportData(plan, train, None, latest_verdicts(workspace.store, experiment, "shadow"))
    if plan.holdout is None:
        return replace(
            dossier, obstacle="This experiment has no holdout, so only a paper shadow can decide."
        )
    if taken := look_taken(ledger, plan):
        holdout = holdout_evaluator(trained.evaluator, taken.window)
        result, _ = record_look(workspace, trained, taken, holdout)
        return replace(dossier, holdout=_fresh(workspace, result, holdout))
    look = plan_look(ledger, workspace.calendar, trained.entrant(plan.holdout))
    if isinstance(look, NoLook):
        return replace(dossier, obstacle=look.reason)
    return replace(dossier, obstacle=look.finalist and trained.why_no_finalist)


def past_dossier(workspace: Workspace, experiment_id: str) -> ReportData:
    """A retired experiment as it last stood, against the champion of that time."""
    store = workspace.store
    rows = find_rows(store, ["kind", "run_id", "stage"], experiment_id=experiment_id)
    newest = {row["stage"]: row["run_id"] for row in rows if row["kind"] in ("score", "verdict")}
    if "train" not in newest:
        raise RainierError(f"{experiment_id} was retired without being run, so there is no report.")
    holdout = read_card(workspace, newest["holdout"]) if "holdout" in newest else None
    train_run = holdout.judgement["train_run"] if holdout and holdout.judgement else newest["train"]
    train = read_card(workspace, train_run)
    plan, keys = plan_of_card(workspace, train), {card.candidate_key for card in train.scorecards}

    def as_it_stood(card: RunCard) -> Run:
        period = Period(card.stage, Window.parse(card.window), card.embargo)
        return Run(
            card, Evaluator.open(workspace, plan, period, card.data_revision).shown_before(card)
        )

    promotions = find_rows(store, kind="promotion", experiment_id=experiment_id)
    return ReportData(
        plan,
        as_it_stood(train),
        as_it_stood(holdout) if holdout else None,
        latest_verdicts(store, plan.experiment, "shadow"),
        next((row for row in reversed(promotions) if row["candidate_key"] in keys), None),
        "The experiment is retired.",
    )


def _fresh(workspace: Workspace, result: RunResult, evaluator: Evaluator) -> Run:
    """The stored card, with what later trials and confirmations have changed."""
    fresh = {name: getattr(result, name) for name in ("scorecards", "warnings", "n_trials")}
    return Run(read_card(workspace, result.run_id).model_copy(update=fresh), evaluator)
