"""Taking in scrapes, and bringing up to date whatever depends on their days."""

import time
from dataclasses import replace
from datetime import UTC, date, datetime

import dagster as dg
from pydantic import BaseModel

from rainier_ab.daily.due import due_after
from rainier_ab.daily.intake import take_database, take_files
from rainier_ab.daily.price_fill import TICK, Fill, fill_prices
from rainier_ab.daily.roster import followed_ids, read_roster
from rainier_ab.defs.agenda import Event, RunQueue, Task, tick_result
from rainier_ab.defs.batching import data_versions
from rainier_ab.defs.checks import announce_errors, evaluation, scrapes_are_readable
from rainier_ab.defs.evaluation import SCORECARD
from rainier_ab.defs.jobs import SENSOR_JOBS, checks_job, corpus_job, shadow_job
from rainier_ab.defs.liveness import fail_dead_runs
from rainier_ab.defs.market import source_events
from rainier_ab.defs.partitions import CANDIDATE_KEYS, first_day, loaded_days, partition_key
from rainier_ab.defs.resources import Rainier
from rainier_ab.defs.tasks import LAST_STEP, experiment_tasks
from rainier_ab.experiments.plan import Plan
from rainier_ab.forward.paper_log import PAPER_DAYS
from rainier_ab.market.changes import Changes, changes_since
from rainier_ab.market.inbox import refusals
from rainier_ab.market.quality import due_session
from rainier_ab.progress import announce
from rainier_ab.window import Window
from rainier_ab.workspace import Workspace

DATABASE_POLL_SECONDS = 30
FILL_POLL_SECONDS = 60  # With no new data, a session's close or a retry may still be due.


class _Cursor(BaseModel):
    revision: int = 0
    first_partition: date | None = None
    checked_for: date | None = None
    polled_at: float = 0
    database_errors: list[str] = []
    fill: Fill = Fill()
    filled_at: float = 0
    filled_revision: int = 0
    errors: list[str] | None = None
    agenda: RunQueue = RunQueue()


@dg.sensor(
    jobs=SENSOR_JOBS, minimum_interval_seconds=3, default_status=dg.DefaultSensorStatus.RUNNING
)
def scrape_sensor(context: dg.SensorEvaluationContext, rainier: Rainier) -> dg.SensorResult:
    """Takes in new data and missing prices, then updates the corpus, shadow and scores."""
    cursor, instance = _Cursor.model_validate_json(context.cursor or "{}"), context.instance
    events: list[Event] = []
    if (errors := _take_in(rainier, cursor)) != cursor.errors:
        events.append(evaluation(scrapes_are_readable, errors))
        announce_errors(errors, cursor.errors)
        cursor.errors = errors
    if cursor.fill.is_unfinished:
        # No basket is decided on half of the prices.
        return tick_result([], ["Missing prices are being fetched.", *errors], cursor, events)

    loaded, tasks = loaded_days(context), []
    changes = changes_since(rainier.store, cursor.revision)
    if loaded.first != cursor.first_partition and (whole := changes_since(rainier.store, 0)):
        tasks += _corpus_tasks(rainier, whole, loaded)
    elif changes:
        tasks += _corpus_tasks(rainier, changes, loaded)
    if changes:
        events += source_events(changes)
        announce(f"New data for {changes.days}, from {len(changes.sources):,} sources.")
        # On the first tick, the spec sensor backfills every experiment.
        if cursor.revision:
            tasks += _experiment_tasks(context, rainier, changes, loaded)
        cursor.revision = changes.revision
    # With no scrape, the checks still run once for each session, so that its absence shows.
    due = due_session(rainier.calendar, datetime.now(UTC))
    if changes or due != cursor.checked_for:
        tasks = [Task(job=shadow_job.name), *tasks, Task(job=checks_job.name, step=LAST_STEP)]
    cursor.checked_for, cursor.first_partition = due, loaded.first

    fail_dead_runs(instance, rainier)
    cursor.agenda.add(instance, tasks)
    if cursor.agenda.tasks:
        cursor.agenda.keep_only(followed_ids(rainier))
    requests = cursor.agenda.requests(instance)
    if rainier.calendar.shift(loaded.first, -1) >= first_day(rainier):
        errors = [*errors, f"There is data before {loaded.first}. Reload the code location."]
    return tick_result(requests, errors, cursor, events)


def _take_in(workspace: Workspace, cursor: _Cursor) -> list[str]:
    """Ingest the database, the inbox and then what they lack. Give the faults that stand."""
    if time.time() >= cursor.polled_at + DATABASE_POLL_SECONDS:
        cursor.database_errors, cursor.polled_at = take_database(workspace), time.time()
    errors, store = take_files(workspace), workspace.store
    is_stale = cursor.fill.is_unfinished or store.revision != cursor.filled_revision
    if is_stale or time.time() >= cursor.filled_at + FILL_POLL_SECONDS:
        cursor.fill = fill_prices(workspace, TICK, [PAPER_DAYS])
        cursor.filled_at, cursor.filled_revision = time.time(), store.revision
        errors = errors and refusals(store, workspace.inbox)
    return errors + cursor.database_errors + cursor.fill.faults


def _corpus_tasks(workspace: Workspace, changes: Changes, loaded: Window) -> list[Task]:
    days = [day for day in workspace.calendar.sessions(changes.days).tolist() if day in loaded]
    return [Task(job=corpus_job.name, partitions=(str(days[0]), str(days[-1])))] if days else []


def _experiment_tasks(
    context: dg.SensorEvaluationContext, workspace: Workspace, changes: Changes, loaded: Window
) -> list[Task]:
    roster, tasks = read_roster(workspace), []
    registered = context.instance.get_dynamic_partitions(CANDIDATE_KEYS)
    for plan in roster.plans:
        due = due_after(workspace, plan, plan.experiment.id in roster.watches, changes)
        backfilled = _backfilled_days(context.instance, workspace, plan, changes.days.first)
        due = replace(due, scorecards=backfilled + due.scorecards)
        tasks += experiment_tasks(workspace, plan, due, registered, loaded)
    return tasks


def _backfilled_days(
    instance: dg.DagsterInstance, workspace: Workspace, plan: Plan, since: date
) -> list[date]:
    """The days of train from `since` on that have a scorecard, which the change has outdated."""
    experiment, last = plan.experiment, plan.train.window.last
    days: list[date] = workspace.calendar.sessions(Window(min(since, last), last)).tolist()
    champion = experiment.key(experiment.champion.candidate)
    keys = {partition_key(champion, day): day for day in days if day >= since}
    shown = data_versions(instance, SCORECARD, list(keys))
    return [day for key, day in keys.items() if key in shown]
