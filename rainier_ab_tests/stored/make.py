"""Make a stored workspace of today's format: python -m rainier_ab_tests.stored.make format-N.zip

Once a format is released its archive is never made again. A new format adds an archive.

It drives the command line alone, so an earlier release can run it too. With the release of
format 1 on PYTHONPATH, `python rainier_ab_tests/stored/make.py format-1-in-use.zip` made that one.
"""

import json
import sys
from contextlib import ExitStack, contextmanager, redirect_stdout
from dataclasses import replace
from datetime import date, timedelta
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch
from zipfile import ZIP_DEFLATED, ZipFile

import pyarrow.compute as pc
import pyarrow.parquet as pq
import yaml

import rainier_ab as ab
from rainier_ab.cli import main
from rainier_ab_tests.support import SMALL_MARKET, write_spec

MARKET = replace(SMALL_MARKET, symbols=30, sessions=236, warm_up=90, edge=0.03)
DAY_COLUMNS = {
    "stock_prices": "date",
    "money_flow_snapshots": "data_date",
    "stock_capital_flow": "flow_date",
}
# So many of the market's last sessions arrive one at a time, and the last of those after packing.
LIVE_DAYS, LATER_DAYS = 16, 2
EXTRAS = {
    "vix.csv": "date,value\n2025-11-28,14.5\n",
    "stocks.csv": "symbol,name,sector\nSYN0000,Synthetic Zero,Energy\n",
    "note.md": "---\ndate: 2025-11-28\ntickers: [SYN0000]\n---\nA made-up note.\n",
}
CORRECTION = "date,open,high,low,close\n2025-06-02,100,102,99,101\n"
STRATEGIES = {
    "swing": {
        "universe": [f"SYN{number:04}" for number in range(8)],
        "params": {"n": {"value": 5, "range": [2, 12]}},
        "entry": {"when": "close > sma(n)", "size": "equity_pct(10)"},
        "exit": {"when": "close < sma(n)"},
    },
    # Its costs make every trade a loss.
    "churn": {
        "universe": ["SYN0010", "SYN0011"],
        "entry": {"when": "close > 0", "size": "fixed_usd(1000)"},
        "exit": {"when": "true"},
    },
    # It is most of the account, so its bad days trip the account's limits.
    "heavy": {"universe": ["SYN0012"], "capital": 900_000, "entry": {"when": "close > 0"}},
}
SHOWN = ("registry", "ledger", "runs", "verdicts", "shadow", "paper", "halts")
QUERIES = ("paper status", "halts", "changes", "changes c1", *(f"show {it}" for it in SHOWN))
# By the format that a release writes, where it reads the time.
CLOCKS = {
    1: ["rainier_ab.trials.shadow.decide.clock", "rainier_ab.research.paper.records.clock"],
    2: ["rainier_ab.forward.clock.now"],
}


def command(workspace, line, *more):
    """What the command prints. It must succeed."""
    with redirect_stdout(StringIO()) as printed:
        try:
            main(["--workspace", str(workspace.root), *line.split(), *map(str, more)])
        except SystemExit as stop:
            assert not stop.code, line
    return printed.getvalue()


def figures(workspace, queries=QUERIES):
    """The JSON of each query."""
    return {line: json.loads(command(workspace, line, "--format", "json")) for line in queries}


@contextmanager
def on_the_evening_of(workspace, day):
    evening = workspace.calendar.closes_at(day) + timedelta(hours=4)
    with ExitStack() as patches:
        manifest = json.loads((workspace.root / "data/manifest.json").read_text())
        for clock in CLOCKS[manifest["format_version"]]:
            patches.enter_context(patch(clock, lambda: evening))
        yield


def live_a_day(workspace, folder):
    """Ingest a folder that is named for its day, and give what `shadow` then prints."""
    with on_the_evening_of(workspace, date.fromisoformat(folder.name)):
        command(workspace, "ingest", folder)
        return figures(workspace, ["shadow"])["shadow"]


def write_days(tables, folder, first, last):
    folder.mkdir(parents=True)
    for name, column in DAY_COLUMNS.items():
        rows = tables[name].filter((pc.field(column) >= first) & (pc.field(column) <= last))
        pq.write_table(rows, folder / f"{name}.parquet")
    return folder


def new_workspace(root):
    ab.init_workspace(root)
    for example in (root / "experiments").rglob("*.yaml"):
        if example.name != "champion.yaml":
            example.unlink()
    (root / "rainier.yaml").write_text("synthetic: true\n")
    (root / "trust.yaml").write_text("mode: 2\n")
    workspace = ab.open_workspace(root)
    for name, settings in STRATEGIES.items():
        content = yaml.safe_dump({"type": "rules"} | settings)
        (workspace.champions / f"{name}.yaml").write_text(content)
    return workspace


def experiment_and_search(workspace, days):
    """A spent holdout, a promotion, an experiment with no holdout, a tuning and a research run."""
    window = {"train": f"{days[90]}..{days[150]}", "holdout": f"{days[156]}..{days[-1]}"}
    write_spec(workspace, status="active", guardrails=[], window=window | {"embargo_days": 5})
    for line in ("run trial", "judge trial", "promote trial mf80 --yes"):
        command(workspace, line)
    write_spec(
        workspace,
        "swings",
        status="active",
        champion="swing.yaml",
        layer="logic",
        challengers=[{"id": f"n{n}", "override": {"params.n": n}} for n in (3, 8)],
        window={"train": f"{days[20]}..{days[150]}"},
    )
    for line in ("run swings", "tune swing --evaluations 64", "research swing --steps 2"):
        command(workspace, line)


def operate(workspace, folders):
    """Shadows and paper accounts, day by day, with each kind of halt and a change."""
    lines = {
        3: ["propose swing --candidate swings.n3", "approve c1"],
        6: ["halt --strategy swings.n8 --reason shadow", "halt --strategy tuned --reason strategy"],
        8: ["resume --strategy tuned", "paper stop brief"],
        9: ["halt --symbol SYN0011 --reason symbol"],
    }
    for at, folder in enumerate(folders):
        # One day's data comes late, with the next one's.
        if at == 4:
            command(workspace, "ingest", folder)
            continue
        live_a_day(workspace, folder)
        with on_the_evening_of(workspace, date.fromisoformat(folder.name)):
            for line in lines.get(at, ()):
                command(workspace, line)
            if any(it["reach"] == "everything" for it in figures(workspace, ["halts"])["halts"]):
                command(workspace, "resume")


def make(archive):
    with TemporaryDirectory() as name, ZipFile(archive, "w", ZIP_DEFLATED) as packed:
        sources, tables = Path(name, "sources"), MARKET.tables()
        days = sorted(set(tables["stock_prices"]["date"].to_pylist()))
        past, live = days[:-LIVE_DAYS], days[-LIVE_DAYS:]
        history = write_days(tables, sources / "history", past[0], past[-1])
        for file, text in EXTRAS.items():
            (history / file).write_text(text)
        workspace = new_workspace(Path(name, "workspace"))
        command(workspace, "ingest", history)
        experiment_and_search(workspace, past)
        # A later revision, so that the runs replay on what is no longer current.
        (sources / "SPY.csv").write_text(CORRECTION)
        command(workspace, "ingest", sources / "SPY.csv")
        with on_the_evening_of(workspace, past[-1]):
            for line in ("swing", "churn --cost-bps 300", "heavy", "heavy --name brief"):
                command(workspace, f"paper start {line}")
            command(
                workspace, "paper start --name tuned", workspace.root / "reports/swing-tuned.yaml"
            )
        folders = [write_days(tables, sources / str(day), day, day) for day in live]
        operate(workspace, folders[:-LATER_DAYS])

        reported = figures(workspace)
        for path in sorted(workspace.root.rglob("[!.]*.*")):
            if path.suffix != ".html":
                packed.write(path, path.relative_to(workspace.root))
        for path in sorted(path for folder in folders[-LATER_DAYS:] for path in folder.iterdir()):
            packed.write(path, "later" / path.relative_to(sources))
        shadows = [live_a_day(workspace, folder) for folder in folders[-LATER_DAYS:]]
        later = figures(workspace, ["paper status", "halts"]) | {"shadow": shadows}
        packed.writestr("figures.json", json.dumps({"packed": reported, "later": later}))


if __name__ == "__main__":
    make(Path(__file__).with_name(sys.argv[1]))
