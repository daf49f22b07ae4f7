"""The sensors that follow new data, edited specs and the command line. They only start runs."""

import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, date, datetime

import dagster as dg
from pydantic import BaseModel

from rainier_ab.daily.due import due_after, due_when_new, fingerprint
from rainier_ab.daily.roster import Roster, followed_ids, read_roster
from rainier_ab.daily.scorecards import ScoreEntry, recorded_entries, rows_since
from rainier_ab.defs.batching import data_versions, log_without_run
from rainier_ab.defs.checks import (
    announce_errors,
    evaluation,
    settings_are_valid,
    specs_are_valid,
    try_to_open,
)
from rainier_ab.defs.experiments import CHAMPIONS, SPECS
from rainier_ab.defs.jobs import (
    SENSOR_JOBS,
    checks_job,
    corpus_job,
    experiment_job,
    shadow_job,
    share_job,
)
from rainier_ab.defs.market import SCRAPES, ingested_revision
from rainier_ab.defs.metadata import ROW, SCORECARD, ScorePages, table_of
from rainier_ab.defs.partitions import Candidates, first_day, loaded_days
from rainier_ab.defs.research import propose_job, research_job
from rainier_ab.defs.resources import Root
from rainier_ab.defs.runs import Backlog, Task, fail_dead_runs, late_retries, unfinished_runs
from rainier_ab.defs.tasks import experiment_tasks, unsealing_tasks
from rainier_ab.digests import digest
from rainier_ab.experiments.catalog import challenger_paths
from rainier_ab.experiments.ledger import Ledger
from rainier_ab.experiments.plan import Plan
from rainier_ab.market.changes import Changes, changes_since, market_revision
from rainier_ab.market.quality import due_session
from rainier_ab.progress import announce
from rainier_ab.services.daily import (
    DayScore,
    SourceState,
    listed_candidates,
    listed_entries,
    look_at_sources,
)
from rainier_ab.window import Window
from rainier_ab.workspace import Workspace

Event = dg.AssetMaterialization | dg.AssetCheckEvaluation
# Whatever is scored stays in the ledger, so a file that is still being saved is left alone.
QUIET_SECONDS = 1
# Dagster gives a tick 60 seconds, so a long registry is shown over several ticks.
RUNS_A_TICK = 200
_RUNNING = dg.DefaultSensorStatus.RUNNING
_SHOW_NO_ROWS = {job.name for job in (research_job, propose_job, share_job, checks_job)}
_OF_CHANGE = ("kind", "champion_file", "champion_version", "experiment_id", "candidate_id")


class _ScrapeCursor(BaseModel):
    revision: int | None = None  # The store's, up to which changes have been given their runs.
    corpus_from: date | None = None
    checked_for: date | None = None
    sources: SourceState = SourceState()
    settings_faults: list[str] | None = None
    backlog: Backlog = Backlog()


@dg.sensor(jobs=SENSOR_JOBS, minimum_interval_seconds=3, default_status=_RUNNING)
def scrape_sensor(context: dg.SensorEvaluationContext, root: Root) -> dg.SensorResult:
    """Starts ingest and the shadow when there is new data, then renews all that rests on it."""
    cursor, instance = _ScrapeCursor.model_validate_json(context.cursor or "{}"), context.instance
    workspace, events = try_to_open(root), []
    faults = [workspace] if isinstance(workspace, str) else []
    if faults != cursor.settings_faults:
        announce_errors(faults, cursor.settings_faults)
        events.append(evaluation(settings_are_valid.check_key, faults))
        cursor.settings_faults = faults
    if isinstance(workspace, str):
        return _result([], faults, cursor, events)

    fail_dead_runs(instance, workspace)
    loaded = loaded_days(context)
    tasks = [] if _is_ingesting(instance) else _scrape_tasks(instance, workspace, cursor, loaded)
    if cursor.backlog.tasks:
        cursor.backlog.keep_only(followed_ids(workspace))
    requests = cursor.backlog.release(instance, tasks) + late_retries(instance, workspace)
    if workspace.calendar.shift(loaded.first, -1) >= first_day(workspace):
        faults = [f"There is data before {loaded.first}. Reload the code location."]
    return _result(requests, faults, cursor, events)


def _scrape_tasks(
    instance: dg.DagsterInstance, workspace: Workspace, cursor: _ScrapeCursor, loaded: Window
) -> list[Task]:
    store, tasks = workspace.store, []
    if cursor.revision is None:  # The spec sensor backfills what is already stored.
        cursor.revision = market_revision(store)
    changes = changes_since(store, cursor.revision)
    cursor.sources = look_at_sources(workspace, cursor.sources)
    # With no scrape, the checks still run once for each session, so that its absence shows.
    due = due_session(workspace.calendar, datetime.now(UTC))
    is_new_session = due != cursor.checked_for
    is_by_hand = changes and changes.revision > ingested_revision(instance)
    if cursor.sources.has_news or is_by_hand or is_new_session:
        tasks.append(Task(job=shadow_job.name))

    renewed = changes if loaded.first == cursor.corpus_from else changes_since(store, 0)
    sessions = workspace.calendar.sessions(renewed.days).tolist() if renewed else []
    if days := [str(day) for day in sessions if day in loaded]:
        tasks.append(Task(job=corpus_job.name, partitions=(days[0], days[-1])))
    if changes:
        tasks += _tasks_after(instance, workspace, changes, loaded)
        cursor.revision = changes.revision
    if changes or is_new_session:
        tasks.append(Task(job=checks_job.name, after=(shadow_job.name,)))
    cursor.checked_for, cursor.corpus_from = due, loaded.first
    return tasks


def _tasks_after(
    instance: dg.DagsterInstance, workspace: Workspace, changes: Changes, loaded: Window
) -> list[Task]:
    roster, candidates, tasks = read_roster(workspace), Candidates(instance), []
    for plan in roster.plans:
        due = due_after(workspace, plan, plan.experiment.id in roster.watches, changes)
        # Scorecards that the user backfilled within train are outdated too.
        changed = Window(changes.days.first, plan.train.window.last)
        backfilled = _scored_days(instance, workspace, plan, changed, candidates)
        due = replace(due, scorecards=backfilled + due.scorecards)
        tasks += experiment_tasks(workspace, plan, due, candidates, loaded)
    return tasks


def _scored_days(
    instance: dg.DagsterInstance,
    workspace: Workspace,
    plan: Plan,
    within: Window,
    candidates: Candidates,
) -> list[date]:
    if within.first > within.last:
        return []
    champion = plan.experiment.key(plan.experiment.champion.candidate)
    sessions: list[date] = workspace.calendar.sessions(within).tolist()
    days = {candidates.partition(champion, day): day for day in sessions}
    shown = data_versions(instance, SCORECARD, list(days))
    return [day for partition, day in days.items() if partition in shown]


def _is_ingesting(instance: dg.DagsterInstance) -> bool:
    runs = (run for run in unfinished_runs(instance) if run.job_name == shadow_job.name)
    return any(SCRAPES in (run.asset_selection or [SCRAPES]) for run in runs)


class _SpecCursor(BaseModel):
    inputs: str = ""
    followed: dict[str, str] = {}  # Each experiment's fingerprint.
    errors: list[str] | None = None
    backlog: Backlog = Backlog()


@dg.sensor(jobs=SENSOR_JOBS, minimum_interval_seconds=3, default_status=_RUNNING)
def spec_sensor(context: dg.SensorEvaluationContext, root: Root) -> dg.SensorResult:
    """Gives each active experiment its partitions and backfills them, again after each edit."""
    cursor, instance = _SpecCursor.model_validate_json(context.cursor or "{}"), context.instance
    if isinstance(workspace := try_to_open(root), str):
        return _result([], [workspace], cursor, [])
    tasks, events, loaded = list[Task](), list[Event](), loaded_days(context)
    # A spec's default windows are fixed when it is first scored, so half an ingest won't do.
    if not _is_ingesting(instance) and (inputs := _inputs(workspace, loaded)):
        if inputs != cursor.inputs:
            tasks, events = _follow(instance, workspace, cursor, loaded)
        cursor.inputs = inputs
    return _result(cursor.backlog.release(instance, tasks), cursor.errors or [], cursor, events)


def _follow(
    instance: dg.DagsterInstance, workspace: Workspace, cursor: _SpecCursor, loaded: Window
) -> tuple[list[Task], list[Event]]:
    """The runs of each new or changed experiment, and what to show of the specs."""
    roster, before, candidates = read_roster(workspace), cursor.followed, Candidates(instance)
    experiments = [plan.experiment for plan in roster.plans]
    listed = [each.key(candidate) for each in experiments for candidate in listed_candidates(each)]
    candidates.add(listed)
    candidates.drop_oldest(keep=listed)
    cursor.followed = {
        plan.experiment.id: digest(fingerprint(workspace, plan), loaded.first)
        for plan in roster.plans
    }
    unchanged = {name for name, _ in cursor.followed.items() & before.items()}
    cursor.backlog.keep_only(unchanged)

    plans = [plan for plan in roster.plans if plan.experiment.id not in unchanged]
    tasks = [Task(job=shadow_job.name, assets=("paper_shadow",))] if plans else []
    for plan in plans:
        announce(f"Following {plan.experiment.id}.")
        due = due_when_new(workspace, plan, plan.experiment.id in roster.watches)
        tasks += experiment_tasks(workspace, plan, due, candidates, loaded)

    errors, errors_before = list(roster.errors.values()), cursor.errors
    announce_errors(errors, errors_before)
    cursor.errors = errors
    if cursor.followed != before or errors != errors_before or roster.attended:
        return tasks, [_listing(roster), evaluation(specs_are_valid.check_key, errors)]
    return tasks, []


def _inputs(workspace: Workspace, loaded: Window) -> str | None:
    """Changes with all that a plan or a seal depends on. None while a file is being written."""
    paths = [*workspace.experiments.rglob("[!.]*.*"), *workspace.root.glob("plugins/*.py")]
    paths += challenger_paths(workspace)
    modified = {str(path): path.stat().st_mtime for path in paths if path.is_file()}
    if any(abs(time.time() - each) < QUIET_SECONDS for each in modified.values()):
        return None
    seals = len(Ledger(workspace.store).of("pin", "look"))
    return digest(
        [modified, workspace.settings, market_revision(workspace.store), seals, loaded.first]
    )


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


@dg.sensor(job=experiment_job, minimum_interval_seconds=10, default_status=_RUNNING)
def registry_sensor(context: dg.SensorEvaluationContext, root: Root) -> dg.SensorResult:
    """Shows the command line's scorecards, verdicts and promotions, and unseals judged days."""
    instance = context.instance
    if isinstance(workspace := try_to_open(root), str):
        return dg.SensorResult(skip_reason=workspace)
    revision = workspace.store.revision
    started = instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTED]))
    if {run.job_name for run in started} - _SHOW_NO_ROWS:
        return dg.SensorResult(skip_reason="A run is going on, and will show its own rows.")
    rows = rows_since(workspace.store, int(context.cursor or 0), revision)
    if later := sorted({row["revision"] for row in rows})[RUNS_A_TICK:]:
        revision = later[0] - 1
        rows = [row for row in rows if row["revision"] <= revision]
    entries, candidates = recorded_entries(workspace, rows), Candidates(instance)
    count = _show_entries(instance, workspace, entries, candidates)
    judged = {Window.parse(it.card.window) for it in entries if it.card.stage == "holdout"}
    tasks = [task for it in judged for task in unsealing_tasks(instance, workspace, it, candidates)]
    return dg.SensorResult(
        run_requests=[task.request(instance) for task in tasks],
        skip_reason=None if tasks else f"{count} partitions came from outside Dagster.",
        cursor=str(revision),
        asset_events=[
            dg.AssetMaterialization(CHAMPIONS, metadata={name: row[name] for name in _OF_CHANGE})
            for row in rows
            if row["kind"] in ("promotion", "rollback")
        ],
    )


def _show_entries(
    instance: dg.DagsterInstance,
    workspace: Workspace,
    entries: list[ScoreEntry],
    candidates: Candidates,
) -> int:
    """Materialize those that Dagster does not yet show, and count their partitions."""
    candidates.add(entry.card.candidate_key for entry in listed_entries(entries))
    latest = {(entry.card.candidate_key, entry.day): entry for entry in entries}
    scores = [DayScore(key, day, it) for (key, day), it in latest.items() if key in candidates]
    pages, count = ScorePages(instance, workspace.store, candidates, scores), 0
    for asset in (SCORECARD, ROW):
        partitions = pages.of(asset)
        shown = data_versions(instance, asset, [each.key for each in partitions])
        new = [it for it in partitions if not shown.get(it.key, "").startswith(it.version)]
        log_without_run(instance, [partition.of(asset) for partition in new])
        count += len(new)
    return count


def _result(
    requests: list[dg.RunRequest], errors: list[str], cursor: BaseModel, events: Sequence[Event]
) -> dg.SensorResult:
    return dg.SensorResult(
        run_requests=requests,
        skip_reason=None if requests else "\n".join(errors) or "There is nothing new to start.",
        cursor=cursor.model_dump_json(),
        asset_events=list(events),
    )
