"""Cutting an experiment's due days into runs, each of a block of candidates and days."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date
from itertools import groupby
from typing import Any, TypeVar

import dagster as dg

from rainier_ab.daily.due import Due
from rainier_ab.daily.outcome_table import LONGEST_HOLD
from rainier_ab.daily.roster import followed_ids
from rainier_ab.defs.batching import data_versions
from rainier_ab.defs.experiments import OUTCOMES_DUE_TAG, UNTIL_TAG
from rainier_ab.defs.jobs import experiment_job, shadow_job, share_job
from rainier_ab.defs.metadata import OUTCOMES, ROW, SCORECARD
from rainier_ab.defs.partitions import Candidates, experiment_id, partition_key
from rainier_ab.defs.runs import Task
from rainier_ab.experiments.plan import Plan
from rainier_ab.window import Window
from rainier_ab.workspace import Workspace

Item = TypeVar("Item", str, date)
# A run takes seconds to start, so a grid is cut into few shares, and none is small.
MOST_SHARES, LEAST_SHARE = 8, 100


def experiment_tasks(
    workspace: Workspace, plan: Plan, due: Due, candidates: Candidates, loaded: Window
) -> list[Task]:
    """The runs that compute what is `due`, on the days that have partitions (`loaded`)."""
    experiment, trained = plan.experiment, plan.train.window.last
    sessions: list[date] = workspace.calendar.sessions(loaded).tolist()
    listed = [key for key in map(experiment.key, experiment.candidates) if key in candidates]
    blocks = _unbroken(map(candidates.name, listed), candidates.names)
    after_baskets = (shadow_job.name,)

    tasks, tags = [], {}
    if days := [day for day in sessions if due.outcomes and day in due.outcomes]:
        tasks += [_task([OUTCOMES], names, days, after=after_baskets) for names in blocks]
        tags = {OUTCOMES_DUE_TAG: str(Window(days[0], days[-1]))}
    if listed and len(listed) < len(experiment.candidates):
        tasks += _share_tasks(plan, due)
    for days in _unbroken(due.scorecards, sessions):
        # Train's scores need no basket, but would compute again what the shares are computing.
        after = after_baskets if days[-1] > trained else (share_job.name,)
        tasks += [_task([SCORECARD, ROW], names, days, after=after, tags=tags) for names in blocks]
    return tasks


def _share_tasks(plan: Plan, due: Due) -> list[Task]:
    experiment = plan.experiment
    shares = min(MOST_SHARES, -(-len(experiment.challengers) // LEAST_SHARE))
    score = shares > 1 and plan.train.window.last in due.scorecards
    config = {"experiment": experiment.id, "shares": shares, "score": score}
    config |= {"outcome_days": str(due.outcomes)} if due.outcomes else {}
    return [
        Task(
            job=share_job.name,
            experiment=experiment.id,
            after=(shadow_job.name,),
            config={"ops": {"share": {"config": config | {"share": share}}}},
        )
        for share in range(shares if score or due.outcomes else 0)
    ]


def unsealing_tasks(
    instance: dg.DagsterInstance, workspace: Workspace, holdout: Window, candidates: Candidates
) -> list[Task]:
    """The runs that renew the outcomes that a holdout had sealed, where no sensor follows them.

    They read no price after the holdout, since that would spend days that nobody asked to see.
    """
    calendar, followed = workspace.calendar, followed_ids(workspace)
    affected = Window(calendar.shift(holdout.first, -LONGEST_HOLD), holdout.last)
    sessions: list[date] = calendar.sessions(affected).tolist()
    names = [name for name in candidates.names if experiment_id(name) not in followed]
    shown = data_versions(
        instance, OUTCOMES, [partition_key(n, d) for n in names for d in sessions]
    )
    alike = defaultdict(list)
    for name in names:
        days = tuple(day for day in sessions if partition_key(name, day) in shown)
        alike[experiment_id(name), days].append(name)
    return [
        _task([OUTCOMES], block, stretch, tags={UNTIL_TAG: str(holdout.last)})
        for (_, days), own in alike.items()
        for block in _unbroken(own, candidates.names)
        for stretch in _unbroken(days, sessions)
    ]


def _task(assets: Sequence[dg.AssetKey], names: list[str], days: list[date], **more: Any) -> Task:
    return Task(
        job=experiment_job.name,
        experiment=experiment_id(names[0]),
        assets=tuple(asset.to_user_string() for asset in assets),
        partitions=(partition_key(names[0], days[0]), partition_key(names[-1], days[-1])),
        **more,
    )


def _unbroken(wanted: Iterable[Item], order: Sequence[Item]) -> list[list[Item]]:
    """The wanted items, in the groups that stand together in `order`."""
    return [list(run) for is_in, run in groupby(order, set(wanted).__contains__) if is_in]
