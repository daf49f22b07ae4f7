"""Storing market data, and reading what is stored."""

from typing import Any
from warnings import warn

import pandas as pd

from rainier_ab.api.days import Day, as_day, optional_day
from rainier_ab.market import suspects
from rainier_ab.market.backfills import declare_stored
from rainier_ab.market.history import Scope
from rainier_ab.market.readers.ingest import Source, ingest_sources
from rainier_ab.market.repair.mend import repair_store
from rainier_ab.market.symbols import canonical_symbol
from rainier_ab.market.window import Window
from rainier_ab.report.status import workspace_status
from rainier_ab.report.views import view_rows
from rainier_ab.workspace import Workspace


def ingest(workspace: Workspace, *sources: Source, **options: Any) -> pd.DataFrame:
    """Store what is new in the sources, and say what was added, revised and refused."""
    days = {name: optional_day(options[name]) for name in {"day", "first", "last"} & options.keys()}
    options = {"benchmark": workspace.settings.benchmark} | options | days
    reports = ingest_sources(workspace.store, workspace.calendar, sources, **options)
    for report in reports:
        for note in report.notes:
            warn(f"{report.name}: {note}", stacklevel=2)
    return pd.DataFrame(reports)


def repair(
    workspace: Workspace, *sources: Source, accept_loss: bool = False, **options: Any
) -> pd.DataFrame:
    """Rebuild damaged or missing files of market data, and say what was lost and restored.

    The stored sources are looked for where they lay. `sources` are others, read with `options`.
    """
    options = {"benchmark": workspace.settings.benchmark} | options
    options["day"] = optional_day(options.get("day"))
    reports = repair_store(workspace.store, workspace.calendar, sources, accept_loss, **options)
    for report in reports:
        for note in report.notes:
            warn(f"{report.table}: {note}", stacklevel=2)
    return pd.DataFrame(reports)


def backfill(workspace: Workspace, *sources: str) -> pd.DataFrame:
    """Declare stored capital flow a backfill of the whole list, so that it counts from its dates.

    `sources` are names or hashes, as `show(workspace, "sources")` lists them.
    """
    frame: pd.DataFrame = declare_stored(workspace.store, list(map(str, sources))).to_pandas()
    return frame


def show(
    workspace: Workspace,
    what: str,
    first: Day | None = None,
    last: Day | None = None,
    symbol: str | None = None,
    experiment: str | None = None,
) -> pd.DataFrame:
    """A stored table, such as "prices" or "registry"."""
    rows = view_rows(workspace, what, (optional_day(first), optional_day(last)), symbol, experiment)
    frame: pd.DataFrame = rows.to_pandas()
    return frame


def status(workspace: Workspace) -> pd.DataFrame:
    """What is stored, its gaps and suspect bars, the active experiments, and what to do next."""
    return pd.DataFrame(workspace_status(workspace))


def confirm(workspace: Workspace, symbol: str, day: Day) -> suspects.Suspect:
    """Record that a suspected split was a real move in price."""
    symbol, window = canonical_symbol(symbol), Window(as_day(day), as_day(day))
    corpus = workspace.corpus(window, Scope(books=False, symbols=frozenset([symbol])))
    return suspects.confirm(workspace.store, corpus, symbol)
