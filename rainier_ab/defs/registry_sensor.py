"""Showing in the UI what was recorded outside it."""

import dagster as dg

from rainier_ab.daily.score_entries import recorded_entries, rows_since
from rainier_ab.defs.batching import data_versions, log_without_run
from rainier_ab.defs.evaluation import ROW, SCORECARD
from rainier_ab.defs.experiments import CHAMPIONS
from rainier_ab.defs.liveness import started_runs
from rainier_ab.defs.metadata import row_partitions, scorecard_partition
from rainier_ab.defs.partitions import add_candidates
from rainier_ab.defs.research import propose_job, research_job
from rainier_ab.defs.resources import Rainier

_OF_CHANGE = ("kind", "champion_file", "champion_version", "experiment_id", "candidate_id")


@dg.sensor(minimum_interval_seconds=10, default_status=dg.DefaultSensorStatus.RUNNING)
def registry_sensor(context: dg.SensorEvaluationContext, rainier: Rainier) -> dg.SensorResult:
    """Shows the scorecards, verdicts and promotions of the command line. It computes nothing."""
    instance, revision = context.instance, rainier.store.revision
    if {run.job_name for run in started_runs(instance)} - {research_job.name, propose_job.name}:
        return dg.SensorResult(skip_reason="A run is going on, and will show its own rows.")
    rows = rows_since(rainier.store, int(context.cursor or 0), revision)
    entries, count = recorded_entries(rainier, rows), 0
    add_candidates(instance, (entry.card.candidate_key for entry in entries))
    for asset, describe in [(SCORECARD, scorecard_partition), (ROW, row_partitions(rainier.store))]:
        latest = {(each := describe(entry, entry.day)).key: each for entry in entries}
        shown = data_versions(instance, asset, list(latest))
        new = [p for key, p in latest.items() if not shown.get(key, "").startswith(p.version)]
        log_without_run(instance, [partition.of(asset) for partition in new])
        count += len(new)
    return dg.SensorResult(
        skip_reason=f"{count} partitions came from outside Dagster.",
        cursor=str(revision),
        asset_events=[
            dg.AssetMaterialization(CHAMPIONS, metadata={name: row[name] for name in _OF_CHANGE})
            for row in rows
            if row["kind"] in ("promotion", "rollback")
        ],
    )
