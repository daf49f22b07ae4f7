"""Opening the holdout: a deliberate step, entered in the ledger before any result is computed."""

import numpy as np

from rainier_ab.errors import RainierError
from rainier_ab.experiments.experiment import Experiment
from rainier_ab.experiments.ledger import Ledger
from rainier_ab.experiments.looks import Look, NoLook, look_taken, plan_look
from rainier_ab.experiments.plan import Plan, scoreable_days
from rainier_ab.experiments.run import TrainRun
from rainier_ab.market.corpus import Corpus
from rainier_ab.window import Window
from rainier_ab.workspace import Workspace

MOST_DAYS_MISSING = 0.25


def complete_holdout(workspace: Workspace, plan: Plan) -> Window:
    document = plan.experiment.document
    if plan.holdout is None:
        raise document.error(("window",), "there is no holdout, so nothing can be judged. Add one.")
    if (last := scoreable_days(workspace, plan.experiment.scope).last) < plan.holdout.last:
        raise document.error(
            ("window", "holdout"),
            f"the holdout ends on {plan.holdout.last}, and the prices on {last}. It can be opened "
            "only once, so ingest the rest first.",
        )
    return plan.holdout


def open_holdout(workspace: Workspace, trained: TrainRun, holdout: Corpus) -> Look | NoLook:
    plan = trained.plan
    _refuse_missing_days(plan.experiment, holdout)
    with workspace.store.transaction() as transaction:
        ledger = Ledger(workspace.store)
        # Another process may have opened it since train was scored.
        if look := look_taken(ledger, plan):
            return look
        planned = plan_look(ledger, workspace.calendar, plan, holdout.window, trained.finalist)
        if isinstance(planned, Look):
            if planned.finalist and trained.why_no_finalist:
                raise RainierError(trained.why_no_finalist)
            name, facts = plan.experiment.id, planned.model_dump(mode="json")
            ledger.enter(transaction, "look", name, plan.design, "holdout", planned.window, facts)
    return planned


def _refuse_missing_days(experiment: Experiment, corpus: Corpus) -> None:
    """One symbol's late bars must not pass for the whole market's. This reads no price."""
    priced = (~np.isnan(corpus.bars.close[:, max(0, corpus.first - 1) :])).sum(axis=0)
    is_short = (priced * 2 <= priced.max())[-(corpus.last - corpus.first + 1) :]
    lacking = "prices for most names"
    if experiment.scope.books and not is_short.any():
        is_short, lacking = ~corpus.top.is_fresh[corpus.first :], "a recent top100 book"
    if is_short[-1] or is_short.mean() > MOST_DAYS_MISSING:
        raise experiment.document.error(
            ("window", "holdout"),
            f"{is_short.sum()} of the holdout's sessions lack {lacking}, from "
            f"{corpus.day(corpus.first + int(is_short.argmax()))} on. It can be opened only once, "
            "so ingest the rest first, or choose other days.",
        )
