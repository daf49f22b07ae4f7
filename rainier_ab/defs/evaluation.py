"""Computing an experiment's partitions, and showing them."""

from collections.abc import Sequence, Set
from datetime import date

import dagster as dg

from rainier_ab.candidates.protocol import Candidate
from rainier_ab.daily.outcomes import store_outcomes
from rainier_ab.daily.scorecards import Scorer
from rainier_ab.defs.batching import data_versions
from rainier_ab.defs.market import CORPUS, NO_DATA
from rainier_ab.defs.metadata import (
    note_partition,
    outcome_partition,
    row_partitions,
    scorecard_partition,
)
from rainier_ab.defs.publishing import Partition, publish
from rainier_ab.experiments.plan import Plan
from rainier_ab.forward.decisions import final_decisions
from rainier_ab.window import Window
from rainier_ab.workspace import Workspace

OUTCOMES, SCORECARD, ROW = map(dg.AssetKey, ("basket_outcomes", "scorecard", "registry_row"))
_NOT_ON_DAY = "This candidate has no scorecard as of this day."


def show_outcomes(
    context: dg.OpExecutionContext,
    workspace: Workspace,
    plan: Plan,
    candidates: Sequence[Candidate],
    days: Sequence[date],
) -> None:
    rows = store_outcomes(workspace, plan, candidates, Window(days[0], days[-1]))
    hashes = data_versions(context.instance, CORPUS, list(map(str, days)))
    paper = final_decisions(workspace.store, plan.experiment.id, days[0], days[-1])
    partitions = [
        outcome_partition(
            row, hashes.get(str(row["date"])), paper[row["candidate_key"]].get(row["date"])
        )
        for row in rows
    ]
    empty = sorted(set(days) - {row["date"] for row in rows})
    keys = map(plan.experiment.key, candidates)
    partitions += [note_partition(key, day, NO_DATA) for key in keys for day in empty]
    publish(context, OUTCOMES, partitions)


def show_scores(
    context: dg.OpExecutionContext,
    workspace: Workspace,
    plan: Plan,
    candidates: Sequence[Candidate],
    days: Sequence[date],
    assets: Set[dg.AssetKey],
) -> None:
    scorer = Scorer(workspace, plan, candidates, records=ROW in assets)
    makers = {SCORECARD: scorecard_partition, ROW: row_partitions(workspace.store)}
    shown: dict[dg.AssetKey, list[Partition]] = {asset: [] for asset in makers if asset in assets}
    for day in days:
        scores = scorer.as_of(day)
        for key in map(plan.experiment.key, candidates):
            found = scores if isinstance(scores, str) else scores.get(key, _NOT_ON_DAY)
            for asset, partitions in shown.items():
                partitions.append(
                    note_partition(key, day, found)
                    if isinstance(found, str)
                    else makers[asset](found, day)
                )
    for asset, partitions in shown.items():
        publish(context, asset, partitions)
