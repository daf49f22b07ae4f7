"""Commands that change the champion, or hand it over."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rainier_ab.cli.app import SpecArgument, WorkspaceOption, app, opened
from rainier_ab.cli.experiments import print_verdict
from rainier_ab.cli.output import print_text

if TYPE_CHECKING:
    from rainier_ab.promotion.champion_change import ChampionChange
    from rainier_ab.workspace import Workspace

YesOption = Annotated[bool, typer.Option("--yes", help="Do not ask.")]


@app.command()
def promote(
    context: typer.Context,
    spec: SpecArgument,
    challenger: str,
    yes: YesOption = False,
    force: Annotated[
        bool, typer.Option("--force", help="Overrule the bar. Needs --reason.")
    ] = False,
    reason: Annotated[str | None, typer.Option(help="Why it is forced, for the record.")] = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Make a challenger the champion, on a `promote` verdict. This retires its experiment."""
    if force != (reason is not None):
        raise typer.BadParameter("--force and --reason TEXT go together.")

    from rainier_ab.experiments.run_card import read_card
    from rainier_ab.promotion.champion_change import propose_promotion

    opened_workspace = opened(context, workspace)
    succession, standing = propose_promotion(opened_workspace, spec, challenger, reason)
    if standing.row and standing.verdict:
        print_text(f"The evidence, from the {standing.row['stage']} {standing.row['window']}:\n")
        print_verdict(standing.verdict)
        held = read_card(opened_workspace, standing.row["run_id"]).benchmark
        if held and (score := held.rewards.get(primary := standing.row["primary"])) is not None:
            print_text(f"Holding {held.symbol} on those days had a {primary} of {score:.3f}.\n")
    if standing.obstacle:
        print_text(f"This promotion is FORCED. {standing.obstacle}\n")
    retired = succession.row["experiment_id"]
    print_text(f"This retires the experiment {retired}. The former champion goes on as a shadow.")
    _ask_and_carry_out(opened_workspace, succession, yes)


@app.command()
def rollback(
    context: typer.Context,
    yes: YesOption = False,
    version: Annotated[
        int | None, typer.Option("--to", help="Default: the champion's parent.")
    ] = None,
    champion: Annotated[
        str | None, typer.Option(help="Default: the one file that has a history.")
    ] = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Go back to an earlier champion's settings, as a new version."""
    from rainier_ab.promotion.champion_change import propose_rollback

    opened_workspace = opened(context, workspace)
    _ask_and_carry_out(opened_workspace, propose_rollback(opened_workspace, champion, version), yes)


@app.command("import-registry")
def import_old_registry(
    context: typer.Context, file: Path, workspace: WorkspaceOption = None
) -> None:
    """Keep the live screener's registry (Parquet) as provenance. It is never compared with."""
    from rainier_ab.experiments.registry import import_registry

    print_text(f"Imported {import_registry(opened(context, workspace).store, file)} new rows.")


def _ask_and_carry_out(
    workspace: "Workspace", succession: "ChampionChange", is_agreed: bool
) -> None:
    from rainier_ab.promotion.champion_change import carry_out

    before, after = succession.before, succession.after
    print_text(f"{before.name}, version {before.header.version} -> {after.header.version}:")
    for name, (old, new) in succession.changes.items():
        print_text(f"  {name}: {old} -> {new}")
    if succession.restarts:
        print_text(
            f"These restart against it, with fresh shadows: {', '.join(succession.restarts)}"
        )
    if not is_agreed:
        typer.confirm("Change the champion?", abort=True, err=True)
    carry_out(workspace, succession)
    print_text(f"{after.name} is now version {after.header.version}.")
    named = "" if after.name == "champion.yaml" else f" --champion {shlex.quote(after.name)}"
    print_text(f"To undo: rainier-ab rollback --to {before.header.version}{named}")
