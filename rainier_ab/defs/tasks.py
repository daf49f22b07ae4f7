"""Cutting an experiment's due days into runs, each of a block of candidates and days."""

from collections.abc import Iterable, Sequence
from datetime import date
from itertools import groupby
from typing import TypeVar

from dagster import AssetKey

from rainier_ab.daily.due import Due
from rainier_ab.defs.agenda import Task
from rainier_ab.defs.evaluation import OUTCOMES, ROW, SCORECARD
from rainier_ab.defs.jobs import experiment_job
from rainier_ab.defs.partitions import partition_key
from rainier_ab.experiments.plan import Plan
from rainier_ab.window import Window
from rainier_ab.workspace import Workspace

Item = TypeVar("Item", str, date)
# A run takes seconds to start, so a grid is cut into few shares, and none is small.
MOST_SHARES, LEAST_SHARE = 8, 100
LAST_STEP = 3  # No task waits for one of these.


def experiment_tasks(
    workspace: Workspace, plan: Plan, due: Due, registered: Sequence[str], loaded: Window
) -> list[Task]:
    """`registered` has every candidate's key in Dagster's order, and `loaded` its days."""
    experiment, trained = plan.experiment, plan.train.window.last
    sessions: list[date] = workspace.calendar.sessions(loaded).tolist()
    blocks = _unbroken(map(experiment.key, experiment.candidates), registered)
    size = max(LEAST_SHARE, -(-len(experiment.candidates) // MOST_SHARES))
    shares = [block[at : at + size] for block in blocks for at in range(0, len(block), size)]

    def task(step: int, assets: Sequence[AssetKey], keys: list[str], days: list[date]) -> Task:
        return Task(
            job=experiment_job.name,
            step=step,
            experiment=experiment.id,
            assets=tuple(asset.to_user_string() for asset in assets),
            partitions=(partition_key(keys[0], days[0]), partition_key(keys[-1], days[-1])),
        )

    tasks, is_scored_in_shares = [], False
    if days := [day for day in sessions if due.outcomes and day in due.outcomes]:
        is_scored_in_shares = len(shares) > len(blocks) and trained in due.scorecards
        if is_scored_in_shares and days == [trained]:
            tasks += [task(1, [OUTCOMES, SCORECARD], keys, days) for keys in shares]
        else:
            tasks += [task(1, [OUTCOMES], keys, days) for keys in shares]
            if is_scored_in_shares:
                tasks += [task(2, [SCORECARD], keys, [trained]) for keys in shares]
    for days in _unbroken(due.scorecards, sessions):
        # No score reads the outcomes. Train's need nothing, and a shadow's only its baskets.
        step = LAST_STEP if is_scored_in_shares else 1 if days[-1] > trained else 0
        tasks += [task(step, [SCORECARD, ROW], keys, days) for keys in blocks]
    return tasks


def _unbroken(wanted: Iterable[Item], order: Sequence[Item]) -> list[list[Item]]:
    """The wanted items, in the groups that stand together in `order`."""
    return [list(run) for is_in, run in groupby(order, set(wanted).__contains__) if is_in]
