"""Commands that print what is stored, or say how to read it."""

from datetime import date
from typing import Annotated

import typer

from rainier_ab.cli.app import (
    ChampionOption,
    FirstDay,
    Format,
    FormatOption,
    LastDay,
    WorkspaceOption,
    app,
    day_option,
    opened,
)
from rainier_ab.cli.output import print_rows, say, warn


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
    from rainier_ab.report.views import VIEWS, view_rows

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
    from rainier_ab.market.backfills import declare_stored

    print_rows(declare_stored(opened(context, workspace).store, sources), style)
    say("These rows now count from their dates. Rows ingested later count from their capture.")


@app.command()
def rank(
    context: typer.Context,
    day: Annotated[date | None, day_option("--date", "Default: the latest book's day.")] = None,
    first: FirstDay = None,
    last: LastDay = None,
    changes: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting.")
    ] = None,
    champion: ChampionOption = "champion.yaml",
    style: FormatOption = Format.TABLE,
    workspace: WorkspaceOption = None,
) -> None:
    """Print the champion's ranking, from what was known on the evening of each day."""
    if day and (first or last):
        raise typer.BadParameter("give --date, or --from and --to, not both.")
    override: dict[str, str] = {}
    for change in changes or []:
        key, equals, value = (part.strip() for part in change.partition("="))
        if not equals or key in override:
            raise typer.BadParameter(f"--set {change}: give each setting once, as KEY=VALUE.")
        override[key] = value

    from rainier_ab.report.ranking import rank_days

    rows, warnings = rank_days(
        opened(context, workspace), day or first, day or last, override, champion
    )
    print_rows(rows, style)
    warn(warnings)
