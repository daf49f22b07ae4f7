"""Commands that score and judge experiments, and trace their results."""

import json
import textwrap
from collections import Counter
from collections.abc import Mapping
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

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
)
from rainier_ab.cli.output import cell, print_json, print_rows, print_text, say, warn

if TYPE_CHECKING:
    from rainier_ab.experiments.judge import JudgeResult
    from rainier_ab.experiments.run import RunResult
    from rainier_ab.experiments.verdict import Verdict
    from rainier_ab.scoring.objective import Objective
    from rainier_ab.scoring.scorecard import Scorecard

MOST_SHOWN = 20
MOST_VERDICTS = 5
MOST_SOURCES = 10


def print_run(result: "RunResult", objective: "Objective", style: Format) -> None:
    if style is Format.JSON:
        print_json(result)
    elif style is Format.CSV:
        shared = {"experiment_id": result.experiment_id, "corpus_hash": result.corpus_hash}
        rows = [_csv_row(card) | shared | _other_reading(card) for card in result.scorecards]
        print_rows(rows, style)
    else:
        print_scorecards(result, objective)
    warn(result.warnings)


def print_scorecards(result: "RunResult", objective: "Objective") -> None:
    champion, *challengers = result.scorecards
    challengers.sort(key=lambda card: -objective.merit(card.rewards))
    shown = [champion, *challengers[:MOST_SHOWN]]
    print_text(
        f"{result.experiment_id}: {champion.stage} {champion.window}, "
        f"corpus {result.corpus_hash}, run {result.run_id}\n"
    )
    rows: list[Mapping[str, object]] = []
    for card in shown:
        other = {"candidate_id": "  without suspects", **card.rewards_without_suspects}
        rows += [_row(card), other] if card.rests_on_suspects else [_row(card)]
    if held := result.benchmark:
        rows.append({"candidate_id": f"({held.symbol}, held)", **held.rewards})
    print_rows(rows, Format.TABLE)
    if hidden := len(challengers[MOST_SHOWN:]):
        print_text(f"... and {hidden:,} with a lower {result.primary}. CSV and JSON have them all.")
    regimes = champion.regime_scores.items()
    days = ", ".join(f"{scores['n_selection_days']} {name}" for name, scores in regimes)
    print_text(f"\n{result.primary} by regime (days: {days}), and folds won:\n")
    print_rows([_slices(card, champion, objective) for card in shown], Format.TABLE)


def _row(card: "Scorecard") -> dict[str, object]:
    counts = {"candidate_id": card.candidate_id, "n_selection_days": card.n_selection_days}
    return {**counts, **card.rewards, "deflated_sharpe": card.deflated_sharpe, **card.extra_figures}


def _csv_row(card: "Scorecard") -> dict[str, object]:
    return _row(card) | {"window": card.window}


def _other_reading(card: "Scorecard") -> dict[str, object]:
    return {f"{name}_without_suspects": it for name, it in card.rewards_without_suspects.items()}


def _slices(card: "Scorecard", champion: "Scorecard", objective: "Objective") -> dict[str, object]:
    won = sum(
        objective.merit(fold.rewards) > objective.merit(rival.rewards)
        for fold, rival in zip(card.folds, champion.folds, strict=True)
    )
    return {
        "candidate_id": card.candidate_id,
        **{name: scores[objective.primary.name] for name, scores in card.regime_scores.items()},
        "folds_won": None if card is champion or not card.folds else f"{won} of {len(card.folds)}",
    }


def print_judged(result: "JudgeResult", objective: "Objective", style: Format) -> None:
    if style is Format.JSON:
        print_json(result)
    elif style is Format.CSV:
        figures = {card.candidate_id: _csv_row(card) for card in result.scorecards}
        blank = dict.fromkeys(figures["champion"])
        names = ("candidate_id", "verdict", "p_value", "test", "reason")
        rows = [
            blank | figures.get(verdict.candidate_id, {}) | {n: getattr(verdict, n) for n in names}
            for verdict in result.verdicts
        ]
        rows.insert(0, figures["champion"] | dict.fromkeys(names[1:]))
        others = {card.candidate_id: _other_reading(card) for card in result.scorecards}
        print_rows([row | others.get(str(row["candidate_id"]), {}) for row in rows], style)
    else:
        verdicts = sorted(result.verdicts, key=lambda verdict: verdict.standing)
        for verdict in verdicts[:MOST_VERDICTS]:
            print_verdict(verdict)
        if rest := Counter(verdict.verdict for verdict in verdicts[MOST_VERDICTS:]):
            print_text(f"The rest: {', '.join(f'{n:,} {name}' for name, n in rest.items())}.\n")
        print_scorecards(result, objective)
    warn(result.warnings)


def print_verdict(verdict: "Verdict") -> None:
    print_text(
        textwrap.fill(f"{verdict.candidate_id}: {verdict.verdict.upper()}. {verdict.reason}", 100)
    )
    for condition in verdict.conditions:
        print_text(f"  {'pass' if condition.passed else 'FAIL'}  {condition.text}")
    for step in verdict.to_do:
        print_text(f"  {step}")
    print_text()


@app.command()
def run(
    context: typer.Context,
    spec: SpecArgument,
    style: FormatOption = Format.TABLE,
    workspace: WorkspaceOption = None,
) -> None:
    """Score the champion and every challenger on train. The holdout stays locked."""
    from rainier_ab.experiments.catalog import load_experiment

    opened_workspace = opened(context, workspace)
    experiment = load_experiment(opened_workspace, spec)

    from rainier_ab.experiments.run import run_experiment

    print_run(run_experiment(opened_workspace, experiment), experiment.objective, style)


@app.command()
def compare(
    context: typer.Context,
    rows: Annotated[list[str], typer.Argument(metavar="ROW_ID...", help="From `show registry`.")],
    style: FormatOption = Format.TABLE,
    workspace: WorkspaceOption = None,
) -> None:
    """Order registry rows, best first. Rows from different corpora are refused."""
    from rainier_ab.experiments.registry import compare_rows

    names = ("row_id", "experiment_id", "candidate_id", "primary", "score", "corpus_hash")
    compared = compare_rows(opened(context, workspace).store, rows)
    print_rows([{name: row[name] for name in names} for row in compared], style)


@app.command()
def judge(
    context: typer.Context,
    spec: SpecArgument,
    style: FormatOption = Format.TABLE,
    workspace: WorkspaceOption = None,
) -> None:
    """Open the holdout and give verdicts. This spends the holdout for the experiment's layer."""
    from rainier_ab.experiments.catalog import load_experiment

    opened_workspace = opened(context, workspace)
    experiment = load_experiment(opened_workspace, spec)

    from rainier_ab.experiments.judge import judge_experiments

    print_judged(judge_experiments(opened_workspace, [experiment])[0], experiment.objective, style)
    say(f"For the full report: rainier-ab report {experiment.id}")


@app.command()
def report(context: typer.Context, spec: SpecArgument, workspace: WorkspaceOption = None) -> None:
    """Write the experiment's HTML report, and print its path. It opens no holdout."""
    from rainier_ab.experiments.catalog import load_experiment, retired_id

    place = opened(context, workspace)
    experiment = spec if retired_id(place, spec) else load_experiment(place, spec)

    from rainier_ab.report.experiment import write_report

    print_text(str(write_report(place, experiment)))


@app.command()
def replay(
    context: typer.Context,
    run: Annotated[str, typer.Argument(help="The id of a run, or of a row of the registry.")],
    style: FormatOption = Format.TABLE,
    workspace: WorkspaceOption = None,
) -> None:
    """Compute a past run again on the data as it stood then. The status is 1 if it differs."""
    from rainier_ab.services.replay import replay_run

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
    from rainier_ab.services.experiments import explain_pick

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
def validate(
    context: typer.Context,
    files: Annotated[list[Path] | None, typer.Argument(help="Default: all of them.")] = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Check specs, champion files and rainier.yaml. It needs no data, and exits 1 on a fault."""
    from rainier_ab.experiments.catalog import validate_files

    faults = validate_files(opened(context, workspace), files or ())
    # A broken champion is the fault of each of its specs too.
    for fault in dict.fromkeys(filter(None, faults.values())):
        say(f"error: {fault}")
    if any(faults.values()):
        raise typer.Exit(1)
    print_text(f"Valid: {len(faults)} {'file' if len(faults) == 1 else 'files'}.")


@app.command()
def schema(
    context: typer.Context,
    kind: Annotated[str, typer.Argument(help="spec, champion or settings.")],
    workspace: WorkspaceOption = None,
) -> None:
    """Print a JSON Schema for editors. It covers the types that plugins register."""
    from rainier_ab.experiments.catalog import json_schema

    opened(context, workspace)
    print(json.dumps(json_schema(kind), indent=2))
