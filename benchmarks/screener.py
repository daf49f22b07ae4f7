"""The cost of replaying screener candidates over the whole market, in process and as commands."""

import os
import shutil
import statistics
from tempfile import TemporaryDirectory

import numpy as np
import yaml

from benchmarks.measuring import command, cpu_seconds, filled_workspace, print_table
from rainier_ab.experiments.catalog import load_experiment
from rainier_ab.experiments.evaluator import Evaluator
from rainier_ab.experiments.plan import Plan, plan_experiment, scoreable_days
from rainier_ab.market.history import Scope

# Read by numba when it is imported.
os.environ["NUMBA_NUM_THREADS"] = "1"


# The live screener's stated CPU time for one candidate on one day. It does not run here.
LIVE_SECONDS_A_DAY = 0.2


def write_grid(workspace, name, layer, **axes):
    spec = {
        "id": name,
        "status": "draft",
        "layer": layer,
        "grid": {key: np.round(values, 5).tolist() for key, values in axes.items()},
        "window": {"train": str(scoreable_days(workspace, Scope()))},
    }
    (workspace.experiments / f"{name}.yaml").write_text(yaml.safe_dump(spec))


def in_process(workspace):
    experiment = load_experiment(workspace, "200")
    period = plan_experiment(workspace, experiment).train
    corpus = workspace.corpus(period.window, experiment.scope)
    days = corpus.last - corpus.first + 1

    def evaluator():
        return Evaluator(workspace, Plan(experiment, period, None), period, corpus)

    load = cpu_seconds(lambda: workspace.corpus(period.window, experiment.scope).hash)
    fresh = cpu_seconds(lambda: evaluator().score([]))
    warm = evaluator()
    further = cpu_seconds(lambda: warm.score(experiment.challengers)) / len(experiment.candidates)
    live = LIVE_SECONDS_A_DAY * days
    print_table(
        [f"one core, {days:,} days", "CPU time", "ratio"],
        [
            ["read the store, build and hash the corpus", f"{load * 1e3:.0f} ms", ""],
            [
                "a candidate with fresh detection, and its scorecard",
                f"{fresh * 1e3:.0f} ms",
                f"{live / fresh:,.0f} × the live screener",
            ],
            [
                "each further set of weights, and its scorecard",
                f"{further * 1e3:.2f} ms",
                f"1/{fresh / further:.0f} of a fresh one",
            ],
        ],
    )


def first_run(workspace, name, threads):
    """On a copy, so that every run has all its rows to append."""
    with TemporaryDirectory() as folder:
        shutil.copytree(workspace.root, folder, dirs_exist_ok=True)
        return command(folder, "run", name, "--format", "json", NUMBA_NUM_THREADS=str(threads))


def commands(workspace):
    rows, two = [], None
    for name, what, threads, repeats in [
        ("2", "2 sets of weights", 1, 5),
        ("200", "200 sets of weights", 1, 5),
        ("10000", "10,000 sets of weights", 1, 1),
        ("detection", "100 sets of detection settings", 1, 3),
        ("detection", "the same, on two cores", 2, 3),
    ]:
        costs = [first_run(workspace, name, threads) for _ in range(repeats)]
        seconds = statistics.median(cost.seconds for cost in costs)
        two = two or seconds
        progress = "yes" if "Scoring" in costs[-1].stderr else "no"
        rows.append(
            [
                what,
                f"{seconds:.2f} s",
                f"{seconds / two:.2f}",
                f"{costs[-1].peak_mb:.0f} MB",
                progress,
            ]
        )
    print_table(
        ["`rainier-ab run`", "wall time", "× the first", "peak memory", "shows progress"], rows
    )


def main():
    with filled_workspace() as workspace:
        for flow, pattern in [(1, 2), (10, 20), (100, 100)]:
            write_grid(
                workspace,
                str(flow * pattern),
                "layer_weights",
                layer_weight_money_flow=np.linspace(0.11, 0.9, flow),
                layer_weight_pattern=np.linspace(0.11, 0.9, pattern),
            )
        write_grid(
            workspace,
            "detection",
            "detection",
            swing_lookback=np.arange(3, 8),
            stop_buffer_pct=np.linspace(0.011, 0.05, 20),
        )
        in_process(workspace)
        commands(workspace)


if __name__ == "__main__":
    main()
