"""Commands for daily operation."""

from pathlib import Path
from typing import Annotated

import typer

from rainier_ab.cli.app import WorkspaceOption, app, opened

DEFAULT_PORT = 3000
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
