"""What an experiment's report shows, from its recorded runs. It writes nothing."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from rainier_ab.errors import NotFoundError
from rainier_ab.experiments.bar import choose_finalist
from rainier_ab.experiments.catalog import load_experiment, retired_id
from rainier_ab.experiments.evaluator import Evaluator
from rainier_ab.experiments.experiment import Experiment
from rainier_ab.experiments.holdout import Entrant, NoLook, look_taken, plan_look
from rainier_ab.experiments.judge import Judgement
from rainier_ab.experiments.ledger import Ledger
from rainier_ab.experiments.plan import Period, Plan, plan_experiment
from rainier_ab.experiments.registry import Row, find_rows
from rainier_ab.experiments.run import best_sharpe_by_luck, deflate
from rainier_ab.experiments.run_card import RunCard, is_current, plan_of_card, read_card
from rainier_ab.experiments.verdict import Verdict
from rainier_ab.experiments.withholding import why_no_finalist
from rainier_ab.promotion.eligibility import latest_verdicts, promotion_eligibility, verdict_of
from rainier_ab.services.requests import service
from rainier_ab.window import Window
from rainier_ab.workspace import Workspace


class NotRunError(NotFoundError):
    """The experiment has no recorded run of its present candidates on its train days."""


@dataclass(frozen=True)
class RecordedRun:
    """A run card, and an evaluator on the data that it saw, for plots."""

    card: RunCard
    evaluator: Evaluator
    is_stale: bool = False  # The data or the scoring rules have changed since.


@dataclass(frozen=True)
class ReportData:
    """All that may be shown of an experiment. A holdout is in it only once it has been judged."""

    plan: Plan
    train: RecordedRun
    holdout: RecordedRun | None
    shadow_rows: list[Row]
    promotion: Row | None = None
    blocker: str | None = None  # Why it cannot be judged, or its winner promoted.

    @cached_property
    def judgement(self) -> Judgement | None:
        """With the verdicts of the challengers that the experiment still has."""
        if not self.holdout:
            return None
        judged = Judgement.model_validate(self.holdout.card.judgement)
        ids = {each.id for each in self.plan.experiment.challengers}
        verdicts = [each for each in judged.verdicts if each.candidate_id in ids]
        leader = min(verdicts, key=lambda verdict: verdict.standing).candidate_id
        return judged.model_copy(update={"verdicts": verdicts, "leader": leader})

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


@service
def experiment_report(workspace: Workspace, spec: str | Path) -> ReportData:
    """The recorded results of an experiment. If there are none, this raises `NotRunError`."""
    if retired := retired_id(workspace, spec):
        return _retired(workspace, retired)
    experiment = load_experiment(workspace, spec)
    plan = plan_experiment(workspace, experiment, pin=False)
    if not (train := _recorded(workspace, plan, "train", plan.train.window)):
        raise NotRunError(
            f"{experiment.id} has not been run. Run `rainier-ab run {experiment.id}`."
        )
    look = look_taken(Ledger(workspace.store), plan)
    holdout = _recorded(workspace, plan, "holdout", look.window) if look else None
    data = ReportData(plan, train, holdout, latest_verdicts(workspace.store, experiment, "shadow"))
    if data.decisive and data.decisive[1].verdict == "promote":
        winner = experiment.candidate(data.decisive[1].candidate_id)
        return replace(data, blocker=promotion_eligibility(workspace, experiment, winner).blocker)
    if look and not holdout:
        again = f"Its holdout is open. For the verdicts, run `rainier-ab judge {experiment.id}`."
        return replace(data, blocker=again)
    return data if look else replace(data, blocker=_why_not_judged(workspace, data))


def _why_not_judged(workspace: Workspace, data: ReportData) -> str | None:
    plan, train = data.plan, data.train
    if plan.holdout is None:
        return "This experiment has no holdout, so only a paper shadow can decide."
    entrant = Entrant(plan, plan.holdout, plan.experiment.candidate(data.leader))
    look = plan_look(Ledger(workspace.store), workspace.calendar, entrant)
    if isinstance(look, NoLook):
        return look.reason
    if look.finalist and not train.is_stale:
        return why_no_finalist(train.evaluator, train.card.scorecards)
    return None


def _recorded(workspace: Workspace, plan: Plan, stage: str, days: Window) -> RecordedRun | None:
    """The newest run of these candidates that is not stale, or else the newest."""
    newest = None
    for card in _cards(workspace, plan.experiment, stage, days):
        if is_current(workspace, plan.experiment, card, (card.judgement or {}).get("corpora")):
            return _opened(workspace, plan, card)
        newest = newest or card
    return replace(_opened(workspace, plan, newest), is_stale=True) if newest else None


def _cards(
    workspace: Workspace, experiment: Experiment, stage: str, days: Window
) -> Iterator[RunCard]:
    """Newest first, those that scored it as it now is, less any challengers deleted since."""
    same = {"experiment_id": experiment.id, "stage": stage, "window": str(days)}
    rows = find_rows(workspace.store, ["run_id"], **same, **experiment.scoring_rules)
    keys = set(map(experiment.key, experiment.candidates))
    for run_id in dict.fromkeys(row["run_id"] for row in reversed(rows) if row["run_id"]):
        card = read_card(workspace, run_id)
        kept = [each for each in card.scorecards if each.candidate_key in keys]
        # A holdout scores only the champion and those that it tested.
        is_whole = len(kept) == len(keys) if stage == "train" else len(kept) > 1
        has_rewards = is_whole and experiment.objective.deciding.keys() <= kept[0].rewards.keys()
        if has_rewards and kept[0] is card.scorecards[0]:
            yield card.model_copy(update={"scorecards": kept})


def _retired(workspace: Workspace, experiment_id: str) -> ReportData:
    """A retired experiment as it last stood, against the champion of that time."""
    store = workspace.store
    rows = find_rows(store, ["kind", "run_id", "stage"], experiment_id=experiment_id)
    newest = {row["stage"]: row["run_id"] for row in rows if row["kind"] in ("score", "verdict")}
    if "train" not in newest:
        raise NotFoundError(f"{experiment_id} was retired without being run, so it has no report.")
    holdout = read_card(workspace, newest["holdout"]) if "holdout" in newest else None
    train_run = holdout.judgement["train_run"] if holdout and holdout.judgement else newest["train"]
    train = read_card(workspace, train_run)
    plan, keys = plan_of_card(workspace, train), {card.candidate_key for card in train.scorecards}
    promotions = find_rows(store, kind="promotion", experiment_id=experiment_id)
    return ReportData(
        plan,
        _opened(workspace, plan, train),
        _opened(workspace, plan, holdout) if holdout else None,
        latest_verdicts(store, plan.experiment, "shadow"),
        next((row for row in reversed(promotions) if row["candidate_key"] in keys), None),
        "The experiment is retired.",
    )


def _opened(workspace: Workspace, plan: Plan, card: RunCard) -> RecordedRun:
    """Its Sharpe ratios are deflated by all of today's trials, and not only those before it."""
    period = Period(card.stage, Window.parse(card.window), card.embargo)
    evaluator = Evaluator.open(workspace, plan, period, card.data_revision).already_in_ledger(card)
    n_trials, by_luck = best_sharpe_by_luck(workspace, plan.experiment, card.scorecards)
    today = {"scorecards": deflate(card.scorecards, by_luck), "n_trials": n_trials}
    return RecordedRun(card.model_copy(update=today), evaluator)
