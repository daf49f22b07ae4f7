"""Commands that store market data, check it and print what is stored."""

from dataclasses import fields
from datetime import date
from itertools import groupby
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rainier_ab.cli.app import (
    FirstDay,
    Format,
    FormatOption,
    LastDay,
    WorkspaceOption,
    app,
    day_option,
    opened,
    parse_day,
)
from rainier_ab.cli.output import print_json, print_rows, print_text, say, warn

if TYPE_CHECKING:
    pass

MAX_WARNINGS = 30
_SOURCES = (
    "A file, a folder, postgresql://..., or yahoo, yahoo-news, yahoo-earnings, polygon or gdelt "
    "(each for the names in the stored books, or as in yahoo:AAPL,MSFT), or fred:DGS10,UNRATE."
)
DayOption = Annotated[date | None, day_option("--date", "The day of a scrape.")]
LINES_A_TOPIC = 12


def _option(meaning: str, metavar: str) -> object:
    return typer.Option(help=meaning, metavar=metavar)


SymbolOption = Annotated[str | None, _option("For a file with no symbol column.", "TICKER")]
SeriesOption = Annotated[str | None, _option("Read a file as this outside series.", "NAME")]
LagOption = Annotated[int | None, _option("From a series' date to its publication.", "DAYS")]
DateOrderOption = Annotated[str | None, _option("For dates like 01/02/2024.", "dmy|mdy|ymd")]
DecimalOption = Annotated[str | None, _option("For numbers like 1,234.", ".|,")]
EncodingOption = Annotated[str | None, _option("For text that is not UTF-8.", "NAME")]
ColumnsOption = Annotated[
    str | None, _option("For headings that are not known.", "FIELD=HEADING,...")
]
BookOption = Annotated[str | None, _option("The book of a scrape.", "top100|bottom100")]


def _reading_options(context: typer.Context, benchmark: str) -> dict[str, Any]:
    """Those of the command's parameters that are fields of `Options`."""
    from rainier_ab.market.readers.batch import Options

    given = context.params | {"benchmark": benchmark}
    return {field.name: given[field.name] for field in fields(Options) if field.name in given}


@app.command()
def ingest(
    context: typer.Context,
    sources: Annotated[list[str], typer.Argument(metavar="SOURCE...", help=_SOURCES)],
    symbol: SymbolOption = None,
    series: SeriesOption = None,
    lag: LagOption = None,
    date_order: DateOrderOption = None,
    decimal: DecimalOption = None,
    encoding: EncodingOption = None,
    columns: ColumnsOption = None,
    day: DayOption = None,
    book: BookOption = None,
    first: FirstDay = None,
    last: LastDay = None,
    skip_failed: Annotated[
        bool, typer.Option("--skip-failed", help="Store the rest if some symbols have no data.")
    ] = False,
    full: Annotated[bool, typer.Option("--full", help="Read all of a database again.")] = False,
    replace: Annotated[
        bool, typer.Option("--replace", help="Store closes that look like another security's.")
    ] = False,
    adjusted: Annotated[
        bool, typer.Option("--adjusted", help="The prices are adjusted for dividends already.")
    ] = False,
    backfill: Annotated[
        bool, typer.Option("--backfill", help="The capital flow is a backfill of the whole list.")
    ] = False,
    style: FormatOption = Format.TABLE,
    workspace: WorkspaceOption = None,
) -> None:
    """Store what is new or corrected in the sources: all of it or, after an error, none."""
    from rainier_ab.market.readers.ingest import ingest_sources
    from rainier_ab.market.readers.ingested import in_brief

    opened_workspace = opened(context, workspace)
    options = _reading_options(context, opened_workspace.settings.benchmark)
    reports = ingest_sources(opened_workspace.store, opened_workspace.calendar, sources, **options)
    if style is Format.JSON:
        print_json(reports)
    else:
        hidden = ["notes", "unmended"] + ["source"] * (style is Format.TABLE)
        shown = in_brief(reports) if style is Format.TABLE else reports
        print_rows([{k: v for k, v in vars(r).items() if k not in hidden} for r in shown], style)
    notes = [f"{report.name}: {note}" for report in reports for note in report.notes]
    warn(notes[:MAX_WARNINGS])
    if len(notes) > MAX_WARNINGS:
        warn([f"and {len(notes) - MAX_WARNINGS:,} more. --format json lists them all."])


@app.command()
def repair(
    context: typer.Context,
    sources: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[SOURCE]...",
            help="Files that have moved, or a database or service. Default: the stored sources.",
        ),
    ] = None,
    accept_loss: Annotated[
        bool, typer.Option("--accept-loss", help="Go on without the rows that no source has.")
    ] = False,
    symbol: SymbolOption = None,
    series: SeriesOption = None,
    lag: LagOption = None,
    date_order: DateOrderOption = None,
    decimal: DecimalOption = None,
    encoding: EncodingOption = None,
    columns: ColumnsOption = None,
    day: DayOption = None,
    book: BookOption = None,
    style: FormatOption = Format.TABLE,
    workspace: WorkspaceOption = None,
) -> None:
    """Rebuild damaged or missing files of market data from their sources."""
    from rainier_ab.market.repair.mend import repair_store

    opened_workspace = opened(context, workspace)
    options = _reading_options(context, opened_workspace.settings.benchmark)
    store, calendar = opened_workspace.store, opened_workspace.calendar
    reports = repair_store(store, calendar, sources or [], accept_loss, **options)
    if style is Format.JSON:
        print_json(reports)
    elif reports:
        print_rows([{k: v for k, v in vars(r).items() if k != "notes"} for r in reports], style)
    else:
        say("No file is damaged or missing.")
    for report in reports:
        for note in report.notes:
            say(f"{report.table}: {note}")
    if any(report.result == "needs a backup" for report in reports):
        raise typer.Exit(1)


@app.command()
def show(
    context: typer.Context,
    what: Annotated[
        str,
        typer.Argument(
            help="prices, actions, books, flow, stocks, series, documents, sources, inbox, "
            "registry, verdicts, ledger, runs, outcomes, shadow, paper, halts, theses, calls, "
            "rejections, models, rewards, experiments, champions or versions."
        ),
    ],
    first: FirstDay = None,
    last: LastDay = None,
    symbol: Annotated[str | None, typer.Option(help="Only this symbol's rows.")] = None,
    experiment: Annotated[str | None, typer.Option(help="Only this experiment's rows.")] = None,
    style: FormatOption = Format.TABLE,
    workspace: WorkspaceOption = None,
) -> None:
    """Print what is stored. CSV and JSON have every column."""
    from rainier_ab.services.tables import VIEWS, view_rows

    rows = view_rows(opened(context, workspace), what, (first, last), symbol, experiment)
    brief = VIEWS[what].brief if style is Format.TABLE else ()
    print_rows(rows.select(brief) if brief else rows, style)


@app.command()
def backfill(
    context: typer.Context,
    sources: Annotated[
        list[str],
        typer.Argument(metavar="SOURCE...", help="Names or hashes, as `show sources` lists them."),
    ],
    style: FormatOption = Format.TABLE,
    workspace: WorkspaceOption = None,
) -> None:
    """Count stored capital flow from its dates, however late it was captured.

    Only for history that was fetched for the whole list. Flow that was fetched for a name because
    it had come to lead the list would reward tomorrow's leaders.
    """
    from rainier_ab.market.flow import declare_stored

    print_rows(declare_stored(opened(context, workspace).store, sources), style)
    say("These rows now count from their dates. Rows ingested later count from their capture.")


@app.command()
def status(
    context: typer.Context, style: FormatOption = Format.TABLE, workspace: WorkspaceOption = None
) -> None:
    """Say what is stored, its gaps and suspect bars, the experiments, and what to do next."""
    from rainier_ab.services.status import workspace_status

    findings = workspace_status(opened(context, workspace))
    if style is not Format.TABLE:
        print_rows([vars(finding) for finding in findings], style)
    else:
        for topic, group in groupby(findings, lambda finding: finding.topic):
            listed = list(group)
            shown = listed[:LINES_A_TOPIC] if topic in ("gaps", "suspect") else listed
            width = max(len(finding.subject) for finding in shown)
            print_text(topic.capitalize())
            for finding in shown:
                print_text(f"  {finding.subject:{width}}  {finding.detail}")
            if len(listed) > len(shown):
                print_text(f"  and {len(listed) - len(shown):,} more: see --format csv")
            print_text()
    if any(finding.topic == "damaged" for finding in findings):
        raise typer.Exit(1)


@app.command()
def confirm(
    context: typer.Context,
    symbol: str,
    day: Annotated[date, typer.Argument(metavar="DATE", parser=parse_day)],
    answer: Annotated[
        str, typer.Option("--as", help="real, split, spin-off, bad-bar, delisting or rename.")
    ] = "real",
    value: Annotated[
        float | None,
        typer.Option(
            help="A split's new shares for each old one, or a spin-off's or special dividend's "
            "worth a share (by default, both are read from the gap), or a final price."
        ),
    ] = None,
    new_symbol: Annotated[
        str | None, typer.Option("--to", metavar="TICKER", help="The new ticker, for a rename.")
    ] = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Settle a suspect move: say that it was real, or what else it was."""
    from rainier_ab.services.data import confirm as settle

    found = settle(opened(context, workspace), symbol, day, answer, value, new_symbol)
    print_text(f"Confirmed: {found}.")
