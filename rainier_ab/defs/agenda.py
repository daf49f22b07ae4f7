"""The runs that a sensor owes. They are kept in its cursor until each has succeeded."""

import time
from uuid import uuid4

import dagster as dg
from pydantic import BaseModel

from rainier_ab.defs.batching import RANGE_TAGS
from rainier_ab.defs.publishing import ONLY_CHANGED_TAG

TASK_TAG = "rainier/task"
# The waits before a run is tried again. The last one repeats.
RETRY_SECONDS = (0, 60, 300, 1800, 6 * 3600)
# After this many failures, whatever was waiting for a task goes on without it.
PATIENCE = 2
_ENDED = (dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.CANCELED)

Event = dg.AssetMaterialization | dg.AssetCheckEvaluation


class Task(BaseModel, frozen=True):
    """It waits for the tasks of an earlier step that are of its own experiment, or of none."""

    job: str
    step: int = 0
    experiment: str | None = None
    assets: tuple[str, ...] = ()
    partitions: tuple[str, str] | None = None  # The first and the last.

    def waits_for(self, other: "Task") -> bool:
        return other.step < self.step and other.experiment in (None, self.experiment)

    def request(self, name: str, failures: int) -> dg.RunRequest:
        tags = {TASK_TAG: name, "dagster/max_retries": "0"}
        if self.experiment:
            tags["experiment"] = self.experiment
        if self.partitions:
            tags |= dict(zip(RANGE_TAGS, self.partitions, strict=True))
        if not failures:
            # A failed run marks all its partitions as failed, so the next one renews them all.
            tags[ONLY_CHANGED_TAG] = "true"
        return dg.RunRequest(
            # Dagster never launches a run key twice.
            run_key=f"{name}-{failures + 1}",
            job_name=self.job,
            asset_selection=[dg.AssetKey(asset) for asset in self.assets] or None,
            tags=tags,
        )


class RunQueue(BaseModel):
    tasks: dict[str, Task] = {}

    def add(self, instance: dg.DagsterInstance, tasks: list[Task]) -> None:
        waiting = {task for name, task in self.tasks.items() if not _runs(instance, name)}
        self.tasks |= {uuid4().hex[:12]: task for task in tasks if task not in waiting}

    def keep_only(self, experiments: set[str]) -> None:
        self.tasks = {
            name: task
            for name, task in self.tasks.items()
            if task.experiment is None or task.experiment in experiments
        }

    def requests(self, instance: dg.DagsterInstance) -> list[dg.RunRequest]:
        """Strike out what is done, and ask for all that can start or be tried again."""
        runs = {name: _runs(instance, name) for name in self.tasks}
        for name, records in runs.items():
            if any(record.dagster_run.status in _ENDED for record in records):
                del self.tasks[name]
        failures = {name: sum(r.dagster_run.is_failure for r in runs[name]) for name in self.tasks}
        awaited = [task for name, task in self.tasks.items() if failures[name] < PATIENCE]
        return [
            task.request(name, failures[name])
            for name, task in self.tasks.items()
            if failures[name] == len(runs[name])
            and _has_rested(runs[name])
            and not any(map(task.waits_for, awaited))
        ]


def tick_result(
    requests: list[dg.RunRequest], errors: list[str], cursor: BaseModel, events: list[Event]
) -> dg.SensorResult:
    return dg.SensorResult(
        run_requests=requests,
        skip_reason=None if requests else "\n".join(errors) or "There is nothing new to start.",
        cursor=cursor.model_dump_json(),
        asset_events=list(events),
    )


def _runs(instance: dg.DagsterInstance, name: str) -> list[dg.RunRecord]:
    """Newest first."""
    return list(instance.get_run_records(dg.RunsFilter(tags={TASK_TAG: name})))


def _has_rested(failed: list[dg.RunRecord]) -> bool:
    if not failed:
        return True
    wait = RETRY_SECONDS[min(len(failed), len(RETRY_SECONDS)) - 1]
    return time.time() >= (failed[0].end_time or 0) + wait
