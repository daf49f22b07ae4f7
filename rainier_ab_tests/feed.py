"""The small market, delivered a day at a time as a scraper would."""

import os
from datetime import date, timedelta
from functools import cache
from itertools import count

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import rainier_ab as ab
from rainier_ab.experiments.catalog import load_experiment
from rainier_ab.experiments.plan import plan_experiment
from rainier_ab.experiments.registry import find_rows
from rainier_ab.market.calendar import Calendar
from rainier_ab.window import Window
from rainier_ab_tests.support import SMALL_MARKET, copy_workspace, write_spec

PRICES, BOOKS, FLOW = "stock_prices", "money_flow_snapshots", "stock_capital_flow"
DAY_COLUMNS = {PRICES: "date", BOOKS: "data_date", FLOW: "flow_date"}
# Books start on 2024-10-21. The market was shut on 2025-01-09 and 2025-04-18.
TRAIN, HOLDOUT = "2024-10-21..2025-01-31", "2025-02-03..2025-03-31"
WINDOW = {"train": TRAIN, "holdout": HOLDOUT, "embargo_days": 5}
LAST_OF_TRAIN, START = date(2025, 1, 31), date(2025, 3, 31)
LATER = Calendar().sessions(Window(date(2025, 4, 1), SMALL_MARKET.last)).tolist()
_NUMBERS = count()


@cache
def _tables():
    return SMALL_MARKET.tables()


def rows_of(table, first=date.min, last=None):
    day = pc.field(DAY_COLUMNS[table])
    return _tables()[table].filter((day >= first) & (day <= (last or first)))


def changed(rows, column, change):
    return rows.set_column(rows.column_names.index(column), column, change(rows[column]))


def reversed_book(day):
    """A later scrape of the day, with the ranks upside down and every label `Long in`."""
    rows = changed(rows_of(BOOKS, day), "rank", lambda rank: pc.subtract(31, rank))
    rows = changed(rows, "long_short", lambda labels: pa.repeat("Long in", len(labels)))
    return changed(rows, "captured_at", lambda at: pc.add(at, timedelta(minutes=30)))


def drop(workspace, table, rows):
    """Save a file in the inbox, as written a while ago."""
    number = next(_NUMBERS)
    path = workspace.inbox / f"{table}-{number:05}.parquet"
    path.parent.mkdir(exist_ok=True)
    pq.write_table(rows, path.with_suffix(".part"))
    os.utime(path.with_suffix(".part"), (number, number))
    return path.with_suffix(".part").rename(path)


def drop_days(workspace, first, last=None, tables=DAY_COLUMNS):
    return [drop(workspace, table, rows_of(table, first, last)) for table in tables]


def store(workspace, table, rows):
    path = drop(workspace, table, rows)
    ab.ingest(workspace, path)
    path.unlink()


def store_days(workspace, first, last=None, tables=DAY_COLUMNS):
    for table in tables:
        store(workspace, table, rows_of(table, first, last))


def started(folder):
    """A workspace with the market up to the holdout's last day."""
    workspace = ab.init_workspace(folder)
    store_days(workspace, date.min, START)
    return workspace


def activate(workspace, id="trial", **keys):
    write_spec(workspace, id, **{"status": "active", "window": WINDOW} | keys)
    os.utime(workspace.experiments / f"{id}.yaml", (number := next(_NUMBERS), number))
    return plan_experiment(workspace, load_experiment(workspace, id))


def evening(day):
    return Calendar().closes_at(day) + timedelta(hours=4)


@pytest.fixture(name="set_clock")
def shadow_clock(monkeypatch):
    """Set the time at which the shadow decides: `set_clock(evening(day))`."""
    return lambda now: monkeypatch.setattr("rainier_ab.forward.clock.now", lambda: now)


@cache
def _template(root):
    return started(root / "started")


@pytest.fixture(name="fed")
def fed_workspace(tmp_path_factory, tmp_path):
    """A copy of `started` to change."""
    return copy_workspace(_template(tmp_path_factory.getbasetemp()), tmp_path / "fed")


def overwrite(path, content):
    """Change a file, as of a while ago."""
    path.write_bytes(content)
    os.utime(path, (number := next(_NUMBERS), number))


def results_in(workspace):
    """The registry's rows, but for when they were written."""
    return [row | {"recorded_at": None, "revision": None} for row in find_rows(workspace.store)]
