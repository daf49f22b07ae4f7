"""Storing market data, and settling what is suspect in it."""

from typing import Any
from warnings import warn

import pandas as pd

from rainier_ab.experiments.plan import scoreable_days
from rainier_ab.forward.paper_log import on_paper
from rainier_ab.market.confirmations import Answer, record_answer
from rainier_ab.market.flow import declare_stored
from rainier_ab.market.history import Scope
from rainier_ab.market.readers.ingest import Source, ingest_sources
from rainier_ab.market.repair.mend import repair_store
from rainier_ab.services.requests import Day, as_day, optional_day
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


def confirm(
    workspace: Workspace,
    symbol: str,
    day: Day,
    answer: str = "real",
    value: float | None = None,
    new_symbol: str | None = None,
) -> Answer:
    """Settle a suspect move, and undo what paper trading did about it if it was not real.

    `answer` is real, split, spin-off, bad-bar, delisting or rename. `value` is a split's new shares
    for each old one, a spin-off's worth a share or a final price, and `new_symbol` a new ticker.
    """
    scope = Scope(books=False, warm_up=None)
    history = workspace.history(scoreable_days(workspace, scope), scope)
    found = record_answer(workspace.store, history, symbol, as_day(day), answer, value, new_symbol)
    if on_paper(workspace.store):
        # Imported here, since it loads the compiler.
        from rainier_ab.forward.paper_trading import trade_paper

        trade_paper(workspace)
    return found
