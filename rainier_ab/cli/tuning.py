"""The command that tunes a rule strategy."""

import math
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rainier_ab.cli.app import FirstDay, Format, FormatOption, LastDay, WorkspaceOption, app, opened
from rainier_ab.cli.output import cell, print_json, print_rows, print_text, say, warn
from rainier_ab.cli.strategies import CostOption, FileArgument
from rainier_ab.research.strategies.tuning_plan import TuningPlan
from rainier_ab.scoring.scorecard import readings_differ
from rainier_ab.scoring.windows import Terms

if TYPE_CHECKING:
    from rainier_ab.research.strategies.tune import Tuning


@app.command()
def tune(
    context: typer.Context,
    file: FileArgument,
    first: FirstDay = None,
    last: LastDay = None,
    cost_bps: CostOption = Terms.cost_bps,
    objective: Annotated[
        str, typer.Option(help="The reward to optimise on train.")
    ] = TuningPlan.objective,
    evaluations: Annotated[
        int, typer.Option(help="For each train window.")
    ] = TuningPlan.evaluations,
    train: Annotated[
        int, typer.Option(min=1, help="Sessions in a train window.")
    ] = TuningPlan.train,
    test: Annotated[int, typer.Option(min=1, help="Sessions in a test window.")] = TuningPlan.test,
    anchored: Annotated[bool, typer.Option(help="Start each train window at the start.")] = False,
    against_hold: Annotated[
        bool | None,
        typer.Option(help="Score against buy-and-hold. Default: where the market never shuts."),
    ] = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    save: Annotated[Path | None, typer.Option(help="Default: reports/NAME-tuned.yaml.")] = None,
    style: FormatOption = Format.TABLE,
    workspace: WorkspaceOption = None,
) -> None:
    """Tune a rule strategy by walk-forward, stress the winner, and save it."""
    from rainier_ab.research.strategies.strategy_file import read_strategy

    place = opened(context, workspace)
    strategy = read_strategy(place, file)

    from rainier_ab.research.strategies.study import open_study
    from rainier_ab.research.strategies.tune import tune as run_tune

    plan = TuningPlan(objective, evaluations, train, test, anchored, against_hold, seed)
    study = open_study(place, strategy, first, last, cost_bps, all_symbols=True)
    tuning = run_tune(study, plan, save)
    if style is Format.JSON:
        print_json(tuning)
    elif style is Format.CSV:
        print_rows(_fold_rows(tuning, float), style)
    else:
        _print_tuning(tuning)
    warn(tuning.warnings)
    say(f"The settings are in {tuning.file}\n{tuning.verdicts}")


def _fold_rows(tuning: "Tuning", shown: Callable[[float], object]) -> list[dict[str, object]]:
    rows = [asdict(fold) for fold in tuning.walk_forward.folds]
    return [
        {key: value for key, value in row.items() if key != "params"}
        | {f"params.{name}": shown(value) for name, value in row["params"].items()}
        for row in rows
    ]


def _print_tuning(tuning: "Tuning") -> None:
    walked, stress = tuning.walk_forward, tuning.stress
    print_text(
        f"{tuning.strategy}: {tuning.window}, {walked.evaluations:,} evaluations of "
        f"{walked.distinct_settings:,} parameter sets\n"
    )
    print_rows(_fold_rows(tuning, "{:g}".format), Format.TABLE)
    unseen = ", ".join(f"{it} {cell(walked.rewards[it])}" for it in ("sharpe", "total_return"))
    if readings_differ(walked.rewards, other := walked.rewards_without_suspects):
        unseen += f" ({cell(other['sharpe'])} and {cell(other['total_return'])} without suspects)"
    winner = ", ".join(f"{name} {value:g}" for name, value in tuning.params.items())
    print_text(
        f"\nWalk-forward {'passed' if walked.passed else 'FAILED'}: log_wealth "
        f"{walked.log_wealth:.4f}{' against buy-and-hold' * walked.against_hold}. "
        f"{'IN SAMPLE' if walked.in_sample else 'Out of sample'}: "
        f"{unseen}, {sum(fold.trades for fold in walked.folds):,} trades. Holding the universe "
        f"over the same folds made {math.prod(it.held_growth for it in walked.folds) - 1:+.1%}."
        f"\nThe winner, chosen on the latest days: {winner or 'as written'}. Over the whole "
        f"window, which includes those days, its sharpe is {cell(stress.sharpe)}.\n"
    )
    print_rows([asdict(test) for test in stress.tests], Format.TABLE)
    print_text(
        f"\nStress test {'passed.' if stress.passed else 'FAILED:'} {' '.join(stress.flags)}"
    )
