"""The outcomes of 270 days by 3 candidates, on the embedded storage and on stock SQLite."""

import statistics
import time
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import dagster as dg

from benchmarks.measuring import filled_workspace, print_table
from rainier_ab.defs.batching import RANGE_TAGS
from rainier_ab.defs.definitions import build_definitions
from rainier_ab.defs.partitions import CANDIDATE_KEYS
from rainier_ab.experiments.catalog import load_experiment
from rainier_ab.experiments.plan import plan_experiment
from rainier_ab.launcher import EMBEDDED_INSTANCE

DAYS, ROUNDS = 270, 3
QUIET = {"loggers": {"console": {"config": {"log_level": "ERROR"}}}}
STORAGES = {
    "stock SQLite": "telemetry: {enabled: false}",
    "embedded": EMBEDDED_INSTANCE.read_text(),
}


def backfill(job, settings, keys, first, last):
    """The wall and CPU seconds of one run on a new instance."""
    with TemporaryDirectory() as home, chdir(home):
        Path("dagster.yaml").write_text(settings)
        with dg.DagsterInstance.from_config(home) as instance:
            instance.add_dynamic_partitions(CANDIDATE_KEYS, keys)
            tags = dict(zip(RANGE_TAGS, (f"{keys[0]}|{first}", f"{keys[-1]}|{last}"), strict=True))
            asset = dg.AssetKey("basket_outcomes")
            wall, cpu = time.perf_counter(), time.process_time()
            job.execute_in_process(QUIET, instance, asset_selection=[asset], tags=tags)
            spent = time.perf_counter() - wall, time.process_time() - cpu
            assert first == last or len(instance.get_materialized_partitions(asset)) == DAYS * len(
                keys
            )
    return spent


def main():
    with filled_workspace() as workspace:
        experiment = load_experiment(workspace, "layer-weights")
        keys = [experiment.key(each) for each in experiment.candidates]
        last = plan_experiment(workspace, experiment).train.window.last
        first = workspace.calendar.shift(last, 1 - DAYS)
        job = build_definitions(workspace).resolve_job_def("experiment_days")
        backfill(job, STORAGES["embedded"], keys, last, last)
        rounds = [
            [backfill(job, settings, keys, first, last) for settings in STORAGES.values()]
            for _ in range(ROUNDS)
        ]
    medians = [
        [statistics.median(each[storage][clock] for each in rounds) for clock in (0, 1)]
        for storage in (0, 1)
    ]
    print_table(
        ["storage", "wall s", "CPU s", "times as fast (wall)", "(CPU)"],
        [
            [
                name,
                f"{wall:.2f}",
                f"{cpu:.2f}",
                f"{medians[0][0] / wall:.1f}",
                f"{medians[0][1] / cpu:.1f}",
            ]
            for name, (wall, cpu) in zip(STORAGES, medians, strict=True)
        ],
    )


if __name__ == "__main__":
    main()
