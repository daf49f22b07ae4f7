"""The verdicts on a holdout."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from pydantic import BaseModel

from rainier_ab.market.window import Window
from rainier_ab.progress import track
from rainier_ab.trials.bar import Bar
from rainier_ab.trials.both_ways import decide_both_ways
from rainier_ab.trials.catalog import require_open
from rainier_ab.trials.diagnostics import (
    PairStatistics,
    SelectionStatistics,
    pair_statistics,
    selection_statistics,
)
from rainier_ab.trials.evaluator import Evaluator
from rainier_ab.trials.evidence import FinalistTest, PooledTest, Test, differences
from rainier_ab.trials.experiment import Experiment
from rainier_ab.trials.ledger import Ledger
from rainier_ab.trials.looks import Look, NoLook, look_taken
from rainier_ab.trials.opening import complete_holdout, open_holdout
from rainier_ab.trials.plan import Period, plan_experiment
from rainier_ab.trials.registry import verdict_rows
from rainier_ab.trials.results import RunResult, Scored, record
from rainier_ab.trials.run import Trained, score_train
from rainier_ab.trials.run_card import card_path, read_card
from rainier_ab.trials.standing import standing_of
from rainier_ab.trials.unpriced import TOLERATED_IN_HISTORY, unless_unpriced
from rainier_ab.trials.verdict import Verdict
from rainier_ab.trials.warnings import run_warnings
from rainier_ab.workspace import Workspace

Statistics = dict[str, SelectionStatistics | PairStatistics]


class Judgement(BaseModel, frozen=True):
    """What a look found. The statistics of a pair are those of the leading challenger."""

    look: Look
    verdicts: list[Verdict]
    leader: str
    corpora: dict[str, str]  # The corpus hash of each window that the verdicts rest on.
    selection: SelectionStatistics
    pair: PairStatistics


@dataclass(frozen=True)
class JudgeResult(RunResult):
    """With no usable holdout, the scorecards are those of train and there are no statistics."""

    verdicts: list[Verdict]
    statistics: Statistics

    def __repr__(self) -> str:
        best = min(self.verdicts, key=lambda verdict: verdict.standing)
        return f"{best.candidate_id}: {best.verdict}. {best.reason}\n{super().__repr__()}"


def judge_experiment(workspace: Workspace, experiment: Experiment) -> JudgeResult:
    require_open(experiment)
    plan = plan_experiment(workspace, experiment)
    days = complete_holdout(workspace, plan)
    taken = look_taken(Ledger(workspace.store), plan)
    trained = score_train(workspace, plan)
    holdout = holdout_evaluator(workspace, trained.evaluator, taken.window if taken else days)
    look = taken or open_holdout(workspace, trained, holdout.corpus)
    if isinstance(look, NoLook):
        verdicts = [
            Verdict(each.id, "inconclusive", look.reason) for each in experiment.challengers
        ]
        return JudgeResult(**vars(trained.result), verdicts=verdicts, statistics={})
    if look.window != holdout.period.window:
        holdout = holdout_evaluator(workspace, trained.evaluator, look.window)

    result, judgement = record_look(workspace, trained, look, holdout)
    if any(verdict.verdict == "promote" for verdict in judgement.verdicts):
        leader = experiment.candidate(judgement.leader)
        if obstacle := standing_of(workspace, experiment, leader).obstacle:
            result.warnings.append(f"`promote` will refuse. {obstacle}")
    statistics: Statistics = {"selection": judgement.selection, "pair": judgement.pair}
    return JudgeResult(**vars(result), verdicts=judgement.verdicts, statistics=statistics)


def holdout_evaluator(workspace: Workspace, train: Evaluator, days: Window) -> Evaluator:
    """On the same revision of the data as train."""
    period = Period("holdout", days)
    return Evaluator.open(workspace, train.experiment, period, train.corpus.revision)


def record_look(
    workspace: Workspace, trained: Trained, look: Look, holdout: Evaluator
) -> tuple[RunResult, Judgement]:
    """Score and judge a look that is already in the ledger."""
    plan, experiment = trained.plan, trained.plan.experiment
    cards = holdout.score(look.tested(experiment))
    warnings = [*look.notes, *run_warnings(workspace, holdout, cards)]
    scored = Scored(holdout, cards, warnings, basis=trained.result.run_id)
    # The same run has the same judgement, and its resampling is most of a small report's time.
    if card_path(workspace, run_id := scored.run_id(plan)).exists():
        judgement = Judgement.model_validate(read_card(workspace, run_id).judgement)
    else:
        judgement = weigh(look, trained.evaluator, holdout)
    rows = partial(verdict_rows, experiment, cards[0], judgement.verdicts, judgement.corpora)
    stored = judgement.model_dump(mode="json") | {"train_run": trained.result.run_id}
    return record(workspace, plan, scored, stored, rows), judgement


def weigh(look: Look, train: Evaluator, holdout: Evaluator) -> Judgement:
    experiment, objective = train.experiment, train.experiment.objective
    usual = {name: reward(train.champion) for name, reward in objective.deciding.items()}
    bar = Bar(objective, experiment.spec.gate, usual)
    periods = [holdout] if look.finalist else [train, holdout]
    test = _test(look, experiment, periods)
    verdicts = {
        each.id: unless_unpriced(
            decide_both_ways(bar, each, periods, test), holdout, each, TOLERATED_IN_HISTORY
        )
        for each in track(look.tested(experiment), "Judging")
    }
    leader = min(verdicts.values(), key=lambda verdict: verdict.standing).candidate_id
    hidden = f"{leader} was the finalist on train, so this one's holdout figures stay hidden."
    returns = np.array(
        [train.outcomes(each).equity.returns for each in track(experiment.candidates, "Statistics")]
    )
    return Judgement(
        look=look,
        verdicts=[
            verdicts.get(each.id) or Verdict(each.id, "inconclusive", hidden)
            for each in experiment.challengers
        ],
        leader=leader,
        corpora={str(each.period.window): each.corpus.hash for each in (train, holdout)},
        selection=selection_statistics(experiment, returns, train.corpus.calendar.sessions_a_year),
        pair=pair_statistics(experiment, holdout.pair(experiment.candidate(leader))),
    )


def _test(look: Look, experiment: Experiment, periods: list[Evaluator]) -> Test:
    primary, gate = experiment.objective.primary, experiment.spec.gate
    if look.finalist:
        return FinalistTest(primary, gate, look.level, experiment.spec.horizon)
    champion = experiment.champion.candidate
    model = champion.type.settings_model
    rivals = [replace(champion, settings=model.model_validate(s)) for s in look.family.values()]
    family = [
        differences(primary, gate, [period.pair(rival) for period in periods])
        for rival in track(rivals, "Pooling")
    ]
    return PooledTest(primary, gate, look.level, family)
