"""A champion on its train days: the only data that research has, and the record of its use."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import Any

from rainier_ab.candidates.protocol import Candidate
from rainier_ab.experiments.champion import Champion
from rainier_ab.experiments.evaluator import Evaluator
from rainier_ab.experiments.experiment import experiment_of_one
from rainier_ab.experiments.plan import (
    Plan,
    default_holdout,
    find_default_days,
    place,
    unsealed_window,
)
from rainier_ab.experiments.registry import append_rows, score_rows
from rainier_ab.experiments.warnings import run_warnings
from rainier_ab.scoring.scorecard import Scorecard
from rainier_ab.search.research.log import ROW_KIND, Setting
from rainier_ab.search.study import terms_of
from rainier_ab.store.tables import Transaction
from rainier_ab.workspace import Workspace


@dataclass(frozen=True)
class Tried:
    candidate: Candidate
    card: Scorecard
    evaluations: int = 0  # The other settings that the optimiser scored on the way.


def pin_setting(
    workspace: Workspace, candidate: Candidate, cost_bps: float, first: date | None = None
) -> Setting:
    """The holdout is the last 63 sessions, and train ends before it and every sealed holdout.

    With no `first`, train starts when the candidate can work.
    """
    revision, scope = workspace.store.revision, candidate.type.scope([candidate.settings])
    train, _ = unsealed_window(workspace, scope, first)
    if first is None:
        train = find_default_days(workspace, candidate, train) or train
    holdout = default_holdout(workspace, scope)
    cost_bps = terms_of(cost_bps).cost_bps
    return Setting(train=train, holdout=holdout, cost_bps=cost_bps, revision=revision)


@dataclass(frozen=True)
class SearchContext:
    """Its evaluator's corpus ends with train, so nothing made here can depend on a later day."""

    workspace: Workspace
    name: str
    champion: Champion
    setting: Setting

    @cached_property
    def plan(self) -> Plan:
        """Its results bear on every setting, so its layer is all of them."""
        train = self.setting.train
        experiment = experiment_of_one(self.name, self.champion, **self.setting.spec_keys)
        return place(experiment, self.workspace.calendar, train, self.setting.holdout)

    @cached_property
    def evaluator(self) -> Evaluator:
        plan = self.plan
        return Evaluator.open(self.workspace, plan, plan.train, self.setting.revision)

    def candidate(self, settings: Any, name: str = "proposal") -> Candidate:
        kind = self.champion.candidate.type
        return Candidate(name, kind, kind.settings_model.model_validate(settings))

    def score(self, candidate: Candidate) -> Scorecard:
        return self.evaluator.scorecard(candidate, self.evaluator.replay(candidate).outcomes)

    def reveal(self, candidate: Candidate) -> Scorecard:
        """Score it, and enter it, for one that is shown at once."""
        card = self.score(candidate)
        with self.workspace.store.transaction() as transaction:
            self.enter(transaction, [Tried(candidate, card)], {})
        return card

    def warnings(self, candidate: Candidate, card: Scorecard) -> list[str]:
        """What `run` would say of this one candidate."""
        experiment = replace(self.plan.experiment, challengers=(candidate,))
        plan = replace(self.plan, experiment=experiment)
        evaluator = Evaluator(self.workspace, plan, plan.train, self.evaluator.corpus)
        evaluator._is_entered = self.evaluator._is_entered
        return run_warnings(self.workspace, evaluator, [card])

    def enter(
        self, transaction: Transaction, tried: Sequence[Tried], batch: Mapping[str, object]
    ) -> None:
        """Put these in the ledger and the registry. Call it before any of them is shown."""
        if not tried:
            return
        store, challengers = self.workspace.store, tuple(each.candidate for each in tried)
        experiment = replace(self.plan.experiment, challengers=challengers)
        design = replace(self.plan, experiment=experiment).design
        design = replace(
            design,
            terms={**design.terms, **batch},
            evaluations=sum(each.evaluations for each in tried),
        )
        self.evaluator.count_trials(transaction, design)
        rows = score_rows(experiment, [each.card for each in tried])
        for row, each in zip(rows, tried, strict=True):
            row["kind"] = ROW_KIND
            row["detail"] = each.card.extension | {"evaluations": each.evaluations}
        append_rows(store, transaction, rows)
