"""Commands that give verdicts and let them be checked."""

from datetime import date
from typing import Annotated

import typer

from rainier_ab.cli.app import (
    ChampionOption,
    Format,
    FormatOption,
    SpecArgument,
    WorkspaceOption,
    app,
    day_option,
    opened,
    parse_day,
)
from rainier_ab.cli.output import cell, print_json, print_rows, print_text, say
from rainier_ab.cli.scorecards import print_judged

MOST_SOURCES = 10


@app.command()
def judge(
    context: typer.Context,
    spec: SpecArgument,
    style: FormatOption = Format.TABLE,
    workspace: WorkspaceOption = None,
) -> None:
    """Open the holdout and give verdicts. This spends the holdout for the experiment's layer."""
    from rainier_ab.trials.catalog import load_experiment

    opened_workspace = opened(context, workspace)
    experiment = load_experiment(opened_workspace, spec)

    from rainier_ab.trials.judge import judge_experiment

    print_judged(judge_experiment(opened_workspace, experiment), experiment.objective, style)
    say(f"For the full report: rainier-ab report {experiment.id}")


@app.command()
def report(context: typer.Context, spec: SpecArgument, workspace: WorkspaceOption = None) -> None:
    """Write the experiment's HTML report, and print its path. It opens no holdout."""
    from rainier_ab.trials.catalog import load_experiment, retired_id

    place = opened(context, workspace)
    experiment = spec if retired_id(place, spec) else load_experiment(place, spec)

    from rainier_ab.report.html import write_report

    print_text(str(write_report(place, experiment)))


@app.command()
def replay(
    context: typer.Context,
    run: Annotated[str, typer.Argument(help="The id of a run, or of a row of the registry.")],
    style: FormatOption = Format.TABLE,
    workspace: WorkspaceOption = None,
) -> None:
    """Compute a past run again on the data as it stood then. The status is 1 if it differs."""
    from rainier_ab.trials.audit import replay_run

    replayed = replay_run(opened(context, workspace), run)
    if style is Format.JSON:
        print_json(replayed)
    elif style is Format.CSV:
        lists = {name: "; ".join(it) for name, it in vars(replayed).items() if isinstance(it, list)}
        print_rows([vars(replayed) | lists], style)
    else:
        outcome = "matches" if replayed.matches else "DOES NOT MATCH"
        print_text(f"Run {replayed.run_id} {outcome}, on corpus {replayed.corpus_hash}.")
        for line in replayed.differences + replayed.notes:
            print_text(f"  {line}")
        print_text(f"Its settings and versions are in {replayed.card}.")
        print_text(f"It read revision {replayed.data_revision} of the data, ingested from:")
        for source in replayed.sources[-MOST_SOURCES:]:
            print_text(f"  {source}")
        if earlier := len(replayed.sources[:-MOST_SOURCES]):
            print_text(f"  ... and {earlier:,} earlier. `rainier-ab show sources` lists them.")
    raise typer.Exit(0 if replayed.matches else 1)


@app.command()
def explain(
    context: typer.Context,
    symbol: str,
    day: Annotated[date, day_option("--date", "The evening of the choice.")],
    experiment: Annotated[str | None, typer.Option(help="An experiment's id or path.")] = None,
    candidate: Annotated[str, typer.Option(help="One of its candidates.")] = "champion",
    champion: ChampionOption = "champion.yaml",
    style: FormatOption = Format.TABLE,
    workspace: WorkspaceOption = None,
) -> None:
    """Say why a symbol was or was not picked on a day, down to each term of its score."""
    from rainier_ab.candidates.overrides import flatten
    from rainier_ab.trials.explain import explain_pick

    found = explain_pick(opened(context, workspace), symbol, day, experiment, candidate, champion)
    if style is Format.JSON:
        print_json(found)
        return
    if style is Format.TABLE:
        print_text(f"{found.pop('summary')}\n")
    shown = cell if style is Format.TABLE else str
    print_rows(
        [{"item": name, "value": shown(value)} for name, value in flatten(found).items()], style
    )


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
    from rainier_ab.api.data import confirm as settle

    found = settle(opened(context, workspace), symbol, day, answer, value, new_symbol)
    print_text(f"Confirmed: {found}.")
