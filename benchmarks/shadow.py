"""From a scrape to the paper baskets of 50 challengers, by length of history."""

import os
import statistics
import time
from contextlib import contextmanager
from datetime import date, timedelta
from tempfile import TemporaryDirectory

import pyarrow.compute as pc
import pyarrow.parquet as pq

import rainier_ab as ab
from benchmarks.measuring import MARKET, print_table
from rainier_ab.daily.intake import take_files
from rainier_ab.daily.roster import read_roster
from rainier_ab.forward.shadow import decide_baskets

TABLES = {
    "stock_prices": "date",
    "money_flow_snapshots": "data_date",
    "stock_capital_flow": "flow_date",
}
LAST_STORED, SCRAPES = date(2018, 1, 19), 3
# The first day of the data, and of the shadow. Each has the year of bars that a decision reads.
HISTORIES = {
    "14 months, shadowed for 1 day": (date(2016, 11, 15), LAST_STORED),
    "5 years, shadowed for 1 day": (date(2013, 1, 1), LAST_STORED),
    "5 years, shadowed for 4": (date(2013, 1, 1), date(2014, 1, 21)),
}
SPEC = """
id: grid
layer: layer_weights
grid: {{layer_weight_money_flow: {weights}}}
window: {{train: {first}..{last}}}
"""


def drop(workspace, first, last):
    """The files are dated a minute ago, so the wait for a writer to finish is left out."""
    for table, column in TABLES.items():
        rows = pq.read_table(MARKET / f"{table}.parquet")
        day = rows[column].cast("date32")
        part = workspace.inbox / f"{table}-{last}.part"
        part.parent.mkdir(exist_ok=True)
        pq.write_table(
            rows.filter(pc.and_(pc.greater_equal(day, first), pc.less_equal(day, last))), part
        )
        os.utime(part, (then := time.time() - 60, then))
    for part in list(workspace.inbox.glob("*.part")):
        part.rename(part.with_suffix(".parquet"))


def decide(workspace):
    assert not take_files(workspace)
    (plan,) = read_roster(workspace).plans
    return decide_baskets(workspace, plan)


@contextmanager
def shadowed(first, start):
    with TemporaryDirectory() as folder:
        workspace = ab.init_workspace(folder)
        weights = [round(0.3 + step / 100, 2) for step in range(50)]
        spec = SPEC.format(weights=weights, first=start - timedelta(40), last=start - timedelta(5))
        (workspace.experiments / "grid.yaml").write_text(spec)
        drop(workspace, first, start)
        decide(workspace)
        if start < LAST_STORED:
            drop(workspace, start + timedelta(1), LAST_STORED)
            decide(workspace)
        yield workspace


def scrapes(workspace):
    for count in range(1, SCRAPES + 1):
        drop(workspace, day := workspace.calendar.shift(LAST_STORED, count), day)
        yield day


def in_process(workspace):
    """The median wall and CPU seconds of ingesting a day and deciding its baskets."""
    spent = []
    for _ in scrapes(workspace):
        wall, cpu = time.perf_counter(), time.process_time()
        assert decide(workspace) == 51
        spent.append((time.perf_counter() - wall, time.process_time() - cpu))
    return list(map(statistics.median, zip(*spent, strict=True)))


def main():
    rows = []
    for name, history in HISTORIES.items():
        with shadowed(*history) as workspace:
            wall, cpu = in_process(workspace)
        rows.append([name, f"{cpu:.2f}", f"{wall:.2f}"])
    print_table(["history", "CPU s", "wall s"], rows)


if __name__ == "__main__":
    main()
