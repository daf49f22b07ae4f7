"""Under `rainier-ab ui`: its start, a spec to its registry rows, and a scrape to its baskets."""

import signal
import time
from datetime import date
from tempfile import TemporaryDirectory

import dagster as dg

import rainier_ab as ab
from benchmarks.measuring import print_table
from benchmarks.shadow import LAST_STORED, drop
from rainier_ab.daily.intake import take_files
from rainier_ab.experiments.registry import find_rows
from rainier_ab.forward.decisions import latest_shadow_day
from rainier_ab_tests.defs.servers import free_port, instance_of, running, stop

SPEC = """
id: {name}
layer: [{setting}]
grid: {{{setting}: [0.3, 0.4]}}
window: {{train: 2014-01-02..2018-01-12}}
"""
SETTINGS = {"cold": "layer_weight_money_flow", "warm": "layer_weight_pattern"}


def seconds_until(condition, started):
    while not condition():
        time.sleep(0.1)
    return time.perf_counter() - started


def wait_until_idle(instance):
    """No run has been unfinished for two of the sensors' rounds."""
    busy_at = time.monotonic()
    while time.monotonic() < busy_at + 11:
        time.sleep(0.5)
        runs = instance.get_runs()
        assert not any(run.is_failure for run in runs)
        if not runs or not all(run.is_finished for run in runs):
            busy_at = time.monotonic()


def one_start(workspace, name, day, cache):
    """The seconds to the page, to the spec's rows, and to the day's baskets and rows."""
    port, store, started = free_port(), workspace.store, time.perf_counter()
    spec = workspace.experiments / f"{name}.yaml"
    with running(workspace, "ui", "--port", port, NUMBA_CACHE_DIR=cache) as ui:
        instance = instance_of(workspace, port)
        spent = [time.perf_counter() - started]
        wait_until_idle(instance)

        def has_rows(stage):
            return lambda: find_rows(store, ["row_id"], experiment_id=name, stage=stage)

        spec.write_text(SPEC.format(name=name, setting=SETTINGS[name]))
        spent.append(seconds_until(has_rows("train"), time.perf_counter()))
        wait_until_idle(instance)
        drop(workspace, day, day)
        started, rows = time.perf_counter(), dg.AssetKey("registry_row")
        spent.append(seconds_until(lambda: latest_shadow_day(store) == day, started))
        keys = [f"{key}|{day}" for key in instance.get_dynamic_partitions("rainier_candidates")]
        latest = dg.AssetRecordsFilter(rows, keys)
        spent.append(seconds_until(lambda: instance.fetch_materializations(latest, 1)[0], started))
        wait_until_idle(instance)
        stop(ui, signal.SIGTERM)
    spec.unlink()
    return spent


def main():
    with TemporaryDirectory() as folder, TemporaryDirectory() as cache:
        workspace = ab.init_workspace(folder)
        drop(workspace, date(2000, 1, 1), LAST_STORED)
        assert not take_files(workspace)
        rows = []
        for count, name in enumerate(SETTINGS, 1):
            spent = one_start(workspace, name, workspace.calendar.shift(LAST_STORED, count), cache)
            rows.append([name, *(f"{seconds:.1f}" for seconds in spent)])
    header = ["start", "to the page, s", "spec to rows", "scrape to baskets", "scrape to rows"]
    print_table(header, rows)


if __name__ == "__main__":
    main()
