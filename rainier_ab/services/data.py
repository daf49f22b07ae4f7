"""Storing market data, repairing it, and settling what is suspect in it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from rainier_ab.market.confirmations import Confirmation, record_confirmation
from rainier_ab.market.history import Scope
from rainier_ab.market.money_flow import declare_stored
from rainier_ab.market.readers.batch import Ingested
from rainier_ab.market.readers.ingest import Source, ingest_sources
from rainier_ab.market.repair import Repaired, repair_store
from rainier_ab.results import Result, Rows
from rainier_ab.services.requests import Day, as_day, as_frame, optional_day, service
from rainier_ab.workspace import Workspace

MAX_SOURCES_LISTED = 20
MAX_WARNINGS = 30


@dataclass(frozen=True)
class IngestReport(Result):
    """What an ingest did. Its table and its JSON have a row for each source and table."""

    sources: list[Ingested]
    paper_warnings: list[str] = field(default_factory=list)  # From trading paper on the new data.

    @property
    def warnings(self) -> list[str]:
        """Why rows were refused, and what else the user should know."""
        notes = [f"{source.name}: {note}" for source in self.sources for note in source.notes]
        if (more := len(notes) - MAX_WARNINGS) > 0:
            notes[MAX_WARNINGS:] = [f"and {more:,} more. --format json lists them all, as `notes`."]
        return notes + self.paper_warnings

    def rows(self) -> Sequence[Mapping[str, object]]:
        """A row for each source and table."""
        return [vars(source) for source in self.sources]

    def brief(self) -> list[Ingested]:
        """All sources or, if they are many, those with refused rows and each table's total."""
        if len(self.sources) <= MAX_SOURCES_LISTED:
            return self.sources
        by_table = defaultdict(list)
        for source in self.sources:
            by_table[source.table].append(source)
        refused = [it for it in self.sources if it.refused and len(by_table[it.table]) > 1]
        return [*refused, *map(_total, by_table.values())]

    def _json_value(self) -> object:
        return self.sources


@service
def ingest_data(
    workspace: Workspace,
    *sources: Source,
    symbol: str | None = None,
    series: str | None = None,
    lag: int | None = None,
    date_order: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    columns: str | Mapping[str, Any] | None = None,
    day: Day | None = None,
    book: str | None = None,
    first: Day | None = None,
    last: Day | None = None,
    skip_failed: bool = False,
    full: bool = False,
    replace: bool = False,
    adjusted: bool = False,
    backfill: bool = False,
) -> IngestReport:
    """Store what is new or corrected in the sources: all of it or, after an error, none.

    A source is a file, a folder, a data frame, a PostgreSQL URL or a service such as "yahoo". The
    options are those of `rainier-ab ingest`, with `day` for --date, and `first` and `last` for
    --from and --to. It gives the rows added, revised, unchanged and refused for each source.
    If anything changed, the strategies on paper then trade the new sessions.
    """
    reports = ingest_sources(
        workspace.store,
        workspace.calendar,
        sources,
        benchmark=workspace.settings.benchmark,
        symbol=symbol,
        series=series,
        lag=lag,
        date_order=date_order,
        decimal=decimal,
        encoding=encoding,
        columns=columns,
        day=optional_day(day),
        book=book,
        first=optional_day(first),
        last=optional_day(last),
        skip_failed=skip_failed,
        full=full,
        replace=replace,
        adjusted=adjusted,
        backfill=backfill,
    )
    has_changed = any(report.has_changed for report in reports)
    return IngestReport(reports, _trade_paper(workspace) if has_changed else [])


@dataclass(frozen=True)
class RepairReport(Result):
    """What a repair did. Its table and its JSON have a row for each damaged table."""

    tables: list[Repaired]

    @property
    def needs_backup(self) -> bool:
        """Whether a table is still damaged, because no source has its rows."""
        return any(table.result == "needs a backup" for table in self.tables)

    @property
    def warnings(self) -> list[str]:
        """What is still missing, and where the damaged files were put."""
        return [f"{table.table}: {note}" for table in self.tables for note in table.notes]

    def rows(self) -> Sequence[Mapping[str, object]]:
        """A row for each damaged table."""
        return [vars(table) for table in self.tables]

    def _json_value(self) -> object:
        return self.tables


@service
def repair_data(
    workspace: Workspace,
    *sources: Source,
    accept_loss: bool = False,
    symbol: str | None = None,
    series: str | None = None,
    lag: int | None = None,
    date_order: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    columns: str | Mapping[str, Any] | None = None,
    day: Day | None = None,
    book: str | None = None,
) -> RepairReport:
    """Rebuild damaged or missing files of market data, and give the rows lost and restored.

    Each stored source is looked for where it was ingested from. `sources` are files that have
    moved, or substitutes, and are read with the same options as in `ingest`. If rows are still
    missing, this raises `StoreError` and changes nothing, unless `accept_loss` is set.
    """
    tables = repair_store(
        workspace.store,
        workspace.calendar,
        sources,
        accept_loss,
        benchmark=workspace.settings.benchmark,
        symbol=symbol,
        series=series,
        lag=lag,
        date_order=date_order,
        decimal=decimal,
        encoding=encoding,
        columns=columns,
        day=optional_day(day),
        book=book,
    )
    return RepairReport(tables)


@service
def declare_backfills(workspace: Workspace, *sources: str) -> Rows:
    """Count stored capital flow from its own dates, however late it was captured.

    `sources` are names or hashes, as `show(workspace, "sources")` lists them. It gives their rows
    of that table. Use it only for history that was fetched for the whole list.
    """
    return Rows(declare_stored(workspace.store, list(map(str, sources))))


@service
def confirm(
    workspace: Workspace,
    symbol: str,
    day: Day,
    answer: str = "real",
    value: float | None = None,
    new_symbol: str | None = None,
) -> Confirmation:
    """Settle a suspect move, and give the answer as it was stored.

    `answer` is real, split, spin-off, bad-bar, delisting or rename. `value` is a split's new shares
    for each old one, a spin-off's worth a share or a final price, and `new_symbol` a new ticker.
    Paper trading then undoes what it did about a move that was not real.
    """
    # Imported here, since it loads the compiler, which an ingest does not need.
    from rainier_ab.experiments.plan import scoreable_days

    scope = Scope(books=False, warm_up=None)
    history = workspace.history(scoreable_days(workspace, scope), scope)
    confirmation = record_confirmation(
        workspace.store, history, symbol, as_day(day), answer, value, new_symbol
    )
    if workspace.store.revision == history.revision:
        return confirmation
    return replace(confirmation, warnings=_trade_paper(workspace))


ingest = as_frame(ingest_data)
repair = as_frame(repair_data)
backfill = as_frame(declare_backfills)


def _trade_paper(workspace: Workspace) -> list[str]:
    # The manifest answers for most workspaces, and spares them the slow import below.
    if "paper_strategies" not in workspace.store.manifest().tables:
        return []
    from rainier_ab.services.paper import trade_after_ingest

    return trade_after_ingest(workspace)


def _total(reports: list[Ingested]) -> Ingested:
    if len(reports) == 1:
        return reports[0]
    days = [day for report in reports for day in (report.first, report.last) if day]
    return Ingested(
        f"all {len(reports):,} {'sources' if reports[0].table else 'skipped'}",
        reports[0].table,
        sum(report.added for report in reports),
        sum(report.revised for report in reports),
        sum(report.unchanged for report in reports),
        sum(report.refused for report in reports),
        min(days, default=None),
        max(days, default=None),
    )
