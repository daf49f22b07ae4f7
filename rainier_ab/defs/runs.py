"""The sensors' runs. Dagster queues, limits, retries and monitors them, but for three things.

- Its queue orders starts, and cannot make a run wait for the end of another: `Backlog`.
- Its run retries come at once, and an op's retry holds its place in the queue while it waits. A
  fault that lasts for hours, such as a spent daily budget, needs `late_retries`.
- Its monitor cannot see that a run's process is gone, unless its code server lives on. The default
  launcher has no health check, and Celery calls a killed task started: `fail_dead_runs`.
"""

import errno
import json
import socket
import time
from collections.abc import Iterable, Mapping, Sequence, Set
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from typing import Any

import dagster as dg
from filelock import FileLock, Timeout
from pydantic import BaseModel

from rainier_ab.daily.roster import followed_ids
from rainier_ab.defs.batching import RANGE_TAGS, SERVER_TAG
from rainier_ab.defs.metadata import ONLY_CHANGED_TAG
from rainier_ab.defs.partitions import Candidates, split_partitions
from rainier_ab.defs.resources import run_lock
from rainier_ab.digests import digest
from rainier_ab.workspace import Workspace

TASK_TAG = "rainier/task"  # The same on every run of the same work.
EXPERIMENT_TAG = "experiment"
_OWED_TAG = "rainier/until_done"
# The wait after each failure in a row. The first is for an instance with no run retries.
RETRY_SECONDS = (60, 60, 300, 1800, 6 * 3600)
# A run takes its lock within moments of starting, and ends within moments of giving it up.
SECONDS_TO_LOCK, SECONDS_WITHOUT_LOCK = 2, 120
_Status = dg.DagsterRunStatus
_UNFINISHED = [_Status.QUEUED, _Status.NOT_STARTED, _Status.STARTING, _Status.STARTED]


class Task(BaseModel, frozen=True):
    """A run to launch once no run of the jobs in `after` is left, of its experiment or of none."""

    job: str
    experiment: str | None = None
    after: tuple[str, ...] = ()
    assets: tuple[str, ...] = ()  # By default, all of the job's.
    partitions: tuple[str, str] | None = None  # The first and the last.
    config: dict[str, Any] = {}
    tags: dict[str, str] = {}

    @property
    def name(self) -> str:
        """The same for tasks that do the same work."""
        return digest(self.model_dump(exclude={"after"}))

    def request(self, instance: dg.DagsterInstance) -> dg.RunRequest:
        """The request for its run, which Dagster retries once."""
        tags = self.tags | {TASK_TAG: self.name, _OWED_TAG: "true"}
        tags |= {"dagster/max_retries": "1", "dagster/retry_strategy": "ALL_STEPS"}
        if self.experiment:
            tags[EXPERIMENT_TAG] = self.experiment
        if self.partitions:
            tags |= dict(zip(RANGE_TAGS, self.partitions, strict=True))
        if not _failures(instance, self.name):
            tags[ONLY_CHANGED_TAG] = "true"
        assets = [dg.AssetKey(asset) for asset in self.assets] or None
        return dg.RunRequest(
            job_name=self.job, asset_selection=assets, run_config=self.config, tags=tags
        )


class Backlog(BaseModel):
    """The tasks that wait for other runs. It is kept in a sensor's cursor."""

    tasks: list[Task] = []

    def keep_only(self, experiments: Set[str]) -> None:
        """Drop the tasks of any other experiment."""
        self.tasks = [it for it in self.tasks if not it.experiment or it.experiment in experiments]

    def release(self, instance: dg.DagsterInstance, new: Iterable[Task]) -> list[dg.RunRequest]:
        """Add `new` tasks, and give the requests of all that need wait no longer."""
        tasks = {task.name: task for task in [*self.tasks, *new]}
        if not tasks:
            return []
        runs, candidates = unfinished_runs(instance), Candidates(instance)
        # A run that has yet to start will read the latest data, so its task needs no second one.
        queued = {run.tags.get(TASK_TAG) for run in runs if run.status == _Status.QUEUED}
        due = [
            task
            for name, task in tasks.items()
            if name not in queued and _still_exist(task.partitions or (), candidates)
        ]
        ahead = {(run.job_name, run.tags.get(EXPERIMENT_TAG)) for run in runs}
        ahead |= {(task.job, task.experiment) for task in due}
        self.tasks = [
            task
            for task in due
            if any({(job, None), (job, task.experiment)} & ahead for job in task.after)
        ]
        return [task.request(instance) for task in due if task not in self.tasks]


def unfinished_runs(instance: dg.DagsterInstance) -> list[dg.DagsterRun]:
    """The runs that wait or run, and those that Dagster is about to retry."""
    retried = dg.RunsFilter(
        statuses=[_Status.FAILURE],
        tags={"dagster/will_retry": "true"},
        updated_after=datetime.now(UTC) - timedelta(seconds=RETRY_SECONDS[0]),
    )
    failed = [it for it in instance.get_runs(retried) if "dagster/auto_retry_run_id" not in it.tags]
    return [*instance.get_runs(dg.RunsFilter(statuses=_UNFINISHED)), *failed]


def late_retries(instance: dg.DagsterInstance, workspace: Workspace) -> list[dg.RunRequest]:
    """Requests for the tasks whose last run failed, each after a wait that grows."""
    owed = instance.get_runs(dg.RunsFilter(statuses=[_Status.FAILURE], tags={_OWED_TAG: "true"}))
    requests = []
    for run in owed:
        failures = _failures(instance, run.tags[TASK_TAG])
        if failures and failures[0].dagster_run.run_id == run.run_id:
            wait = RETRY_SECONDS[min(len(failures), len(RETRY_SECONDS)) - 1]
            if time.time() < (failures[0].end_time or 0) + wait:
                continue
            if _is_wanted(instance, workspace, run.tags):
                requests.append(_retry(run))
                continue
        # A later run has taken its place, or its work is no longer wanted.
        instance.add_run_tags(run.run_id, {_OWED_TAG: "false"})
    return requests


def _failures(instance: dg.DagsterInstance, task: str) -> list[dg.RunRecord]:
    """The task's latest runs, newest first, for as long as they failed."""
    runs = instance.get_run_records(dg.RunsFilter(tags={TASK_TAG: task}), len(RETRY_SECONDS))
    return list(takewhile(lambda record: record.dagster_run.is_failure, runs))


def _is_wanted(instance: dg.DagsterInstance, workspace: Workspace, tags: Mapping[str, str]) -> bool:
    if EXPERIMENT_TAG not in tags:
        return True
    ends = [tags[name] for name in RANGE_TAGS if name in tags]
    is_followed = tags[EXPERIMENT_TAG] in followed_ids(workspace)
    return is_followed and _still_exist(ends, Candidates(instance))


def _still_exist(partitions: Sequence[str], candidates: Candidates) -> bool:
    by_candidate = [partition for partition in partitions if "|" in partition]
    return not by_candidate or {*split_partitions(by_candidate)[0]} <= {*candidates.names}


def _retry(run: dg.DagsterRun) -> dg.RunRequest:
    kept = {
        name: value
        for name, value in run.tags.items()
        if name != ONLY_CHANGED_TAG
        and (name.startswith("rainier/") or name in (EXPERIMENT_TAG, *RANGE_TAGS))
    }
    return dg.RunRequest(
        job_name=run.job_name,
        asset_selection=list(run.asset_selection or ()) or None,
        run_config=run.run_config,
        tags=kept | {"dagster/max_retries": "0"},
    )


def fail_dead_runs(instance: dg.DagsterInstance, workspace: Workspace) -> None:
    """Fail the runs whose process is gone, so that they are retried and hold up no other."""
    for run in instance.get_runs(dg.RunsFilter(statuses=[_Status.STARTING, _Status.STARTED])):
        if _is_dead(instance, workspace, run):
            now = instance.get_run_by_id(run.run_id)
            if now and now.status == run.status:
                instance.report_run_failed(run, "The process that ran this has died.")


def _is_dead(instance: dg.DagsterInstance, workspace: Workspace, run: dg.DagsterRun) -> bool:
    lock = run_lock(workspace, run.run_id)
    if not lock.exists():
        # Only a sensor's run is known to be of this workspace.
        is_ours = TASK_TAG in run.tags and run.status == _Status.STARTED
        is_silent = is_ours and _quiet_seconds(instance, run) > SECONDS_WITHOUT_LOCK
        return is_silent or _is_server_gone(run)
    if _quiet_seconds(instance, run) > SECONDS_TO_LOCK:
        with suppress(Timeout), FileLock(lock, timeout=0):
            lock.unlink(missing_ok=True)
            return True
    return False


def _is_server_gone(run: dg.DagsterRun) -> bool:
    """Whether the local code server that was to start the run has stopped, as Ctrl-C makes it."""
    if not (path := json.loads(run.tags.get(SERVER_TAG, "{}")).get("socket")):
        return False
    with socket.socket(socket.AF_UNIX) as server:
        server.setblocking(False)
        return server.connect_ex(path) in (errno.ENOENT, errno.ECONNREFUSED)


def _quiet_seconds(instance: dg.DagsterInstance, run: dg.DagsterRun) -> float:
    (last,) = instance.get_records_for_run(run.run_id, limit=1, ascending=False).records
    return time.time() - last.timestamp
