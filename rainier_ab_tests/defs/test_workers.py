"""Dagster on PostgreSQL, with two Celery workers on Redis."""

import os
import signal

import dagster as dg

import rainier_ab as ab
from rainier_ab_tests import feed
from rainier_ab_tests.defs.harness import keys_of, shown
from rainier_ab_tests.defs.servers import eventually, free_port, instance_of, running, stop
from rainier_ab_tests.support import CHECKOUT, copy_workspace

# The first worker to score 50 of its share says who it is, and goes no further.
STALL = """
import itertools, os, time
from pathlib import Path
from rainier_ab.experiments.evaluator import Evaluator

if marker := os.environ.get("STALL_MARKER"):
    scored, real = itertools.count(), Evaluator.scorecard

    def scorecard(*arguments):
        if next(scored) == 50:
            try:
                Path(marker).symlink_to(str(os.getpgrp()))
                time.sleep(3600)
            except FileExistsError:
                pass
        return real(*arguments)

    Evaluator.scorecard = scorecard
"""


def test_a_grid_survives_a_killed_worker_with_the_rows_of_one_process(
    fed, tmp_path, postgres_url, redis_url, monkeypatch
):
    grid = {"layer_weight_money_flow": [(101 + step) / 400 for step in range(199)]}
    keys = keys_of(feed.activate(fed, challengers=None, grid=grid))
    twin = copy_workspace(fed, tmp_path / "twin")
    ab.run(twin, "trial")
    (fed.root / "plugins").mkdir()
    (fed.root / "plugins" / "stall.py").write_text(STALL)
    monkeypatch.setenv("RAINIER_AB_DAGSTER_URL", postgres_url.replace("://", "+psycopg2://"))
    monkeypatch.setenv("RAINIER_AB_REDIS_URL", redis_url)
    marker, port = tmp_path / "stalled", free_port()
    options = "--instance", CHECKOUT / "deploy" / "dagster.yaml", "--port", port

    with (
        running(fed, "ui", *options) as ui,
        running(fed, "worker", "--runs", 1, *options, STALL_MARKER=str(marker)) as first,
        running(fed, "worker", "--runs", 1, *options, STALL_MARKER=str(marker)) as second,
        instance_of(fed, port) as instance,
    ):
        eventually(marker.is_symlink)
        (stalled,) = (each for each in (first, second) if each.pid == int(marker.readlink().name))
        os.killpg(stalled.pid, signal.SIGKILL)
        eventually(lambda: shown(instance, "registry_row", f"{keys[0]}|{feed.LAST_OF_TRAIN}"))
        failed = instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.FAILURE]))
        assert [run.job_name for run in failed] == ["grid_share"]
        stop(ui, signal.SIGKILL)

    assert len(feed.results_in(fed)) == 200
    assert feed.results_in(fed) == feed.results_in(twin)
    assert len(ab.show(fed, "outcomes").drop_duplicates(["candidate_key"])) == 200
    password = postgres_url.rpartition(":")[0].rpartition(":")[2].partition("@")[0].encode()
    assert not any(password in path.read_bytes() for path in fed.root.rglob("*") if path.is_file())
