"""Following the files in experiments/: partitions and a backfill for each new or edited spec."""

import time

import dagster as dg
from pydantic import BaseModel

from rainier_ab.daily.due import due_when_new, fingerprint
from rainier_ab.daily.roster import Roster, read_roster
from rainier_ab.defs.agenda import Event, RunQueue, Task, tick_result
from rainier_ab.defs.checks import announce_errors, evaluation, specs_are_valid
from rainier_ab.defs.experiments import SPECS
from rainier_ab.defs.jobs import SENSOR_JOBS, corpus_job, shadow_job
from rainier_ab.defs.liveness import fail_dead_runs
from rainier_ab.defs.partitions import add_candidates, loaded_days
from rainier_ab.defs.publishing import table_of
from rainier_ab.defs.resources import Rainier
from rainier_ab.defs.tasks import experiment_tasks
from rainier_ab.digests import digest
from rainier_ab.experiments.catalog import challenger_paths
from rainier_ab.experiments.ledger import Ledger
from rainier_ab.market.changes import market_revision
from rainier_ab.progress import announce
from rainier_ab.workspace import Workspace

# Whatever is scored stays in the ledger, so a file that is still being saved is left alone.
QUIET_SECONDS = 1
_UNFINISHED = [
    dg.DagsterRunStatus[name] for name in ("QUEUED", "NOT_STARTED", "STARTING", "STARTED")
]


class _Cursor(BaseModel):
    inputs: str = ""
    fingerprints: dict[str, str] = {}  # By experiment.
    errors: list[str] | None = None
    agenda: RunQueue = RunQueue()


@dg.sensor(
    jobs=SENSOR_JOBS, minimum_interval_seconds=3, default_status=dg.DefaultSensorStatus.RUNNING
)
def spec_sensor(context: dg.SensorEvaluationContext, rainier: Rainier) -> dg.SensorResult:
    """Gives each active experiment its partitions and backfills them, again after each edit."""
    cursor, instance = _Cursor.model_validate_json(context.cursor or "{}"), context.instance
    events, requests = [], []
    if (inputs := _inputs(context, rainier)) and inputs != cursor.inputs:
        cursor.inputs = inputs
        events = _follow(context, rainier, cursor)
    corpus_runs = dg.RunsFilter(job_name=corpus_job.name, statuses=_UNFINISHED)
    if cursor.agenda.tasks:
        fail_dead_runs(instance, rainier)
        if not instance.get_run_records(corpus_runs, limit=1):
            requests = cursor.agenda.requests(instance)
    return tick_result(requests, cursor.errors or [], cursor, events)


def _follow(
    context: dg.SensorEvaluationContext, workspace: Workspace, cursor: _Cursor
) -> list[Event]:
    """Put each new or changed experiment on the agenda."""
    roster, loaded, before = read_roster(workspace), loaded_days(context), cursor.fingerprints
    cursor.fingerprints = {
        plan.experiment.id: digest(fingerprint(workspace, plan), loaded.first)
        for plan in roster.plans
    }
    unchanged = {name for name, _ in cursor.fingerprints.items() & before.items()}
    plans = [plan for plan in roster.plans if plan.experiment.id not in unchanged]
    keys = (plan.experiment.key(each) for plan in plans for each in plan.experiment.candidates)
    registered = add_candidates(context.instance, keys)

    tasks = [Task(job=shadow_job.name)] if plans else []
    for plan in plans:
        announce(f"Following {plan.experiment.id}.")
        due = due_when_new(workspace, plan, plan.experiment.id in roster.watches)
        tasks += experiment_tasks(workspace, plan, due, registered, loaded)
    cursor.agenda.keep_only(unchanged)
    cursor.agenda.add(context.instance, tasks)

    errors, errors_before = list(roster.errors.values()), cursor.errors
    announce_errors(errors, errors_before)
    cursor.errors = errors
    if cursor.fingerprints != before or errors != errors_before or roster.attended:
        return [_listing(roster), evaluation(specs_are_valid, errors)]
    return []


def _inputs(context: dg.SensorEvaluationContext, workspace: Workspace) -> str | None:
    """Changes with all that a plan or a seal depends on. None while a file is being written."""
    paths = [*workspace.experiments.rglob("[!.]*.*"), *workspace.root.glob("plugins/*.py")]
    paths += challenger_paths(workspace)
    modified = {str(path): path.stat().st_mtime for path in paths if path.is_file()}
    if any(abs(time.time() - each) < QUIET_SECONDS for each in modified.values()):
        return None
    seals = len(Ledger(workspace.store).of("pin", "look"))
    days = loaded_days(context).first
    return digest(modified, workspace.settings, market_revision(workspace.store), seals, days)


def _listing(roster: Roster) -> dg.AssetMaterialization:
    followed = (
        {
            "experiment": plan.experiment.id,
            "challengers": len(plan.experiment.challengers),
            "train": plan.train.window,
            "holdout": plan.holdout,
            "design": plan.design.hash,
        }
        for plan in roster.plans
    )
    attended = ({"file": name, "reason": reason} for name, reason in roster.attended.items())
    metadata = {"followed": table_of(followed), "run_only_when_asked": table_of(attended)}
    return dg.AssetMaterialization(SPECS, metadata=metadata)
