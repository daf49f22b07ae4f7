"""Commands in real processes that are killed or run out of disk, and what they must leave behind.

`benchmarks/kills.py` tries hundreds of these, and the tests a few.
"""

import errno
import multiprocessing
import os
import resource
import shutil
import signal
import sys
import time
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import replace
from io import StringIO

import pyarrow.parquet as pq

import rainier_ab as ab
from rainier_ab.cli import main
from rainier_ab_tests.support import SMALL_MARKET, write_spec

MARKET = replace(SMALL_MARKET, edge=0.02)
COMMANDS = ("ingest", "run", "judge", "promote")
# When the blow falls: before the n-th change to a file, once a file has n bytes, or after a time.
FAULTS = (
    "kill at a step",
    "kill in a write",
    "kill at a time",
    "full at a step",
    "full in a write",
)
_CLOCKS = ("recorded_at", "ingested_at", "revision")
_CHANGES = ("os.rename", "os.remove", "os.mkdir")

processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(
    [__name__, "rainier_ab.store.tables", "exchange_calendars", "numba"]
)


class Stage:
    """A workspace as it is just before a command, and what the whole command makes of it."""

    def __init__(self, workspace, arguments, folder):
        self.arguments, self.folder = arguments, folder
        shutil.copytree(workspace.root, folder / "before")
        self.before = state(workspace.root)
        steps, started = processes.RawValue("i"), time.perf_counter()
        assert in_a_process(workspace.root, arguments, "none", 0, steps) == 0
        self.seconds, self.steps = time.perf_counter() - started, steps.value
        self.after = state(workspace.root)
        assert self.after != self.before

    def interrupt(self, fault, fraction):
        """Strike `fraction` of the way through, check all, and say if the blow landed."""
        root = self.folder / "struck"
        shutil.rmtree(root, ignore_errors=True)
        shutil.copytree(self.folder / "before", root)
        points = {"step": int(fraction * self.steps), "time": fraction * self.seconds + 1e-3}
        point = points.get(fault.split()[-1], int(100 * 300**fraction))
        status = in_a_process(root, self.arguments, fault, point, processes.RawValue("i"))
        assert status <= 0 if fault.startswith("kill") else status in (0, 1), status

        found = state(root)
        if self.arguments[0] in ("ingest", "promote"):
            assert found in (self.before, self.after), "half of a change was stored"
        for name, rows in self.before.items():
            assert isinstance(rows, bytes) or found[name][: len(rows)] == rows, f"{name} lost rows"
        if found != self.after:
            assert command(root, self.arguments) == 0, "it could not be run again"
        assert state(root) == self.after, "running it again gave another result"
        return status != 0


def stages(folder):
    """The four commands, each on what the one before it left."""
    replace(MARKET, seed=2, symbols=4).write(folder / "old")
    MARKET.write(folder / "market")
    workspace = ab.init_workspace(folder / "workspace")
    ab.ingest(workspace, folder / "old" / "stock_capital_flow.parquet")
    spec = write_spec(workspace, status="active", guardrails=[])
    lines = [[str(folder / "market")], [spec], [spec], [spec, "mf80", "--yes"]]
    return {
        name: Stage(workspace, [name, *line], folder / name)
        for name, line in zip(COMMANDS, lines, strict=True)
    }


def state(root):
    """Every stored row and every file of experiments/, without the times of their making."""
    workspace = ab.open_workspace(root)
    with workspace.store.locked() as manifest:
        assert manifest.faults(workspace.store.folder) == []
    found = {}
    for name in manifest.tables:
        rows = pq.read_table(workspace.store.folder / name)
        found[name] = rows.drop_columns([clock for clock in _CLOCKS if clock in rows.schema.names])
    for path in [*workspace.experiments.rglob("[!.]*.yaml"), *root.glob("data/runs/[!.]*")]:
        lines = path.read_bytes().splitlines() if path.suffix == ".yaml" else []
        found[str(path.relative_to(root))] = b"\n".join(x for x in lines if b"created" not in x)
    return found


def command(root, arguments):
    with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
        try:
            main(["--workspace", str(root), *arguments])
        except SystemExit as stop:
            return stop.code


def in_a_process(*arguments):
    process = processes.Process(target=_struck, args=arguments)
    process.start()
    process.join()
    return process.exitcode


def _struck(root, arguments, fault, point, steps):
    def before_a_change(event, details):
        is_write = event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR)
        path = str(details[0]) if is_write or event in _CHANGES else ""
        if not path.startswith(str(root)) or path.endswith((".lock", "data")):
            return
        steps.value += 1
        if fault == "kill at a step" and steps.value > point:
            os.kill(os.getpid(), signal.SIGKILL)
        if fault == "full at a step" and steps.value > point and event != "os.remove":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    sys.addaudithook(before_a_change)
    if fault.endswith("in a write"):
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (point, point))
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL if "kill" in fault else signal.SIG_IGN)
    if fault == "kill at a time":
        # Unhandled, the alarm ends the process on the spot, as SIGKILL does.
        signal.setitimer(signal.ITIMER_REAL, point)
    status = 99  # For an error that would reach the user as a traceback.
    try:
        status = command(root, arguments)
    finally:
        os._exit(status)
