"""Commands for daily operation."""

from pathlib import Path
from typing import Annotated

import typer

from rainier_ab.cli.app import Format, FormatOption, WorkspaceOption, app, opened
from rainier_ab.cli.output import print_rows, say, warn

DEFAULT_PORT = 3000
MOST_SYMBOLS_SHOWN = 10
_INSTANCE = typer.Option(
    exists=True, dir_okay=False, help="A dagster.yaml, such as deploy/dagster.yaml."
)
Port = Annotated[
    int, typer.Option(min=1, max=65534, help="The UI's port. Reports are served on the next.")
]


@app.command()
def ui(
    context: typer.Context,
    port: Port = DEFAULT_PORT,
    instance: Annotated[Path | None, _INSTANCE] = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Run Dagster's web server and daemon on loopback, to follow specs and scrapes."""
    from rainier_ab.launcher import serve_ui

    raise typer.Exit(serve_ui(opened(context, workspace), port, instance))


@app.command()
def worker(
    context: typer.Context,
    instance: Annotated[Path, _INSTANCE],
    runs: Annotated[int, typer.Option(min=1, help="How many runs to take at a time.")] = 2,
    port: Port = DEFAULT_PORT,
    workspace: WorkspaceOption = None,
) -> None:
    """Take runs from the Redis queue of `ui --instance`, on a shared workspace folder."""
    from rainier_ab.launcher import become_worker

    become_worker(opened(context, workspace), port, instance, runs)


@app.command()
def shadow(
    context: typer.Context, style: FormatOption = Format.TABLE, workspace: WorkspaceOption = None
) -> None:
    """Take in new scrapes, then record and score the paper baskets. `ui` does this by itself."""
    from rainier_ab.forward.halting import halts_in_force
    from rainier_ab.forward.paper_log import PAPER_DAYS
    from rainier_ab.forward.paper_trading import trade_paper
    from rainier_ab.services.shadow import update_shadows

    opened_workspace = opened(context, workspace)
    update = update_shadows(opened_workspace, [PAPER_DAYS])
    trade_paper(opened_workspace)
    if style is Format.TABLE and update.rows:
        print_rows([row | {"symbols": _shortened(row["symbols"])} for row in update.rows], style)
        say("For each shadow's days and test: rainier-ab show verdicts")
    else:
        print_rows(update.rows, style)
    warn([*update.warnings, *(f"Halted: {halt}" for halt in halts_in_force(opened_workspace))])
    for error in update.errors:
        say(f"error: {error}")
    raise typer.Exit(1 if update.errors else 0)


def _shortened(basket: str) -> str:
    symbols = basket.split()
    more = len(symbols) - MOST_SYMBOLS_SHOWN
    return f"{' '.join(symbols[:MOST_SYMBOLS_SHOWN])} and {more} more" if more > 0 else basket
