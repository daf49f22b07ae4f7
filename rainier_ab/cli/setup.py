"""Commands that make a workspace."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from rainier_ab.cli.app import Format, FormatOption, app
from rainier_ab.cli.output import print_result, print_text, say
from rainier_ab.cli.scorecards import print_judged, print_scorecards


@app.command()
def init(folder: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Make a workspace, with the default champion and the example experiments."""
    from rainier_ab.workspace import init_workspace

    root = init_workspace(folder).root
    print_text(f"The workspace is ready in {root}. From there:")
    print_text("  rainier-ab ingest SOURCE...   # your prices, books and capital flow")
    print_text("  rainier-ab run layer-weights  # an example from experiments/")


@app.command()
def demo(
    context: typer.Context,
    folder: Annotated[
        Path | None, typer.Argument(metavar="[DIR]", help="Default: rainier-demo.")
    ] = None,
    style: FormatOption = Format.TABLE,
    workspace: Annotated[Path | None, typer.Option("--workspace", hidden=True)] = None,
) -> None:
    """Go from data to a verdict and a report, on a synthetic market in a workspace of its own."""
    from rainier_ab.demo import EXPERIMENT_ID, MARKET, demo_workspace
    from rainier_ab.report.experiment import write_report
    from rainier_ab.services.experiments import judge, run

    tell = print_text if style is Format.TABLE else say
    tell(f"A SYNTHETIC market of {MARKET.symbols} names, with an edge planted in capital flow.\n")
    made = demo_workspace(folder or workspace or context.obj or Path("rainier-demo"))
    if style is Format.TABLE:
        print_scorecards(run(made, EXPERIMENT_ID))
        tell("\nOpening the holdout, for the best on train alone:\n")
    judged = judge(made, EXPERIMENT_ID)
    print_result(judged, style, lambda: print_judged(judged))
    place = f"--workspace {shlex.quote(str(made.root))}"
    tell(f"\nThe report:  {write_report(made, EXPERIMENT_ID)}")
    tell(f"In the UI:   rainier-ab ui {place}")
    tell(f"To promote:  rainier-ab promote {EXPERIMENT_ID} planted-edge {place}")
