"""Commands that check and backtest a rule strategy, and tune a candidate."""

import math
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rainier_ab.cli.app import FirstDay, Format, FormatOption, LastDay, WorkspaceOption, app, opened
from rainier_ab.cli.output import cell, print_result, print_rows, print_text, say
from rainier_ab.scoring.scorecard import readings_differ
from rainier_ab.scoring.windows import Terms
from rainier_ab.search.plans import TuningPlan

if TYPE_CHECKING:
    from rainier_ab.search.backtest import Backtest
    from rainier_ab.search.tune import Tuning

FileArgument = Annotated[
    str, typer.Argument(help="A file's path, or its name in experiments/champions/.")
]
CostOption = Annotated[float, typer.Option(help="The cost of each side, in basis points.")]


@app.command()
def primitives(
    word: Annotated[str, typer.Argument(help="Part of a family, a name or a meaning.")] = "",
    style: FormatOption = Format.TABLE,
) -> None:
    """List what a rule strategy's expressions can use."""
    from rainier_ab.candidates.expressions.primitives import primitive_rows

    rows = primitive_rows(word)
    if style is Format.TABLE and rows:
        print_text(
            "\n".join("{call}\n    {meaning} ({family}, {gives})".format(**it) for it in rows)
        )
    else:
        print_rows(rows, style)


@app.command()
def check(
    context: typer.Context,
    file: FileArgument,
    style: FormatOption = Format.TABLE,
    workspace: WorkspaceOption = None,
) -> None:
    """Say what is wrong or suspect in a rule strategy, without showing how it did."""
    from rainier_ab.services import strategies

    result = strategies.check(opened(context, workspace), file)
    print_result(
        result, style, lambda: print_text("\n".join([result.summary(), *result.likely_mistakes]))
    )


@app.command()
def backtest(
    context: typer.Context,
    file: FileArgument,
    first: FirstDay = None,
    last: LastDay = None,
    cost_bps: CostOption = Terms.cost_bps,
    periods: Annotated[
        list[str] | None,
        typer.Option("--period", metavar="NAME=A..B", help="A stress period of your own."),
    ] = None,
    report: Annotated[bool, typer.Option(help="Write reports/backtest-NAME.html.")] = True,
    style: FormatOption = Format.TABLE,
    workspace: WorkspaceOption = None,
) -> None:
    """Score a rule strategy as written. Without --to, it stops before the sealed days."""
    from rainier_ab.services import strategies

    place, named = opened(context, workspace), dict(map(_period, periods or []))
    result = strategies.backtest(place, file, first, last, cost_bps, periods=named, report=report)
    print_result(result, style, lambda: _print_backtest(result))
    if result.report:
        say(f"Report: {result.report}")


def _period(text: str) -> tuple[str, str]:
    from rainier_ab.window import Window

    name, _, days = text.rpartition("=")
    try:
        return name or days, str(Window.parse(days))
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--period") from None


def _print_backtest(result: "Backtest") -> None:
    print_text(f"{result.summary()} Run {result.run_id}.")
    rewards = {name: value for name, value in result.rewards.items() if name != "trade_count"}
    tables = [[{"reward": name, "value": value} for name, value in rewards.items()]]
    if readings_differ(result.rewards, result.rewards_without_suspects):
        for row in tables[0]:
            row["without_suspects"] = result.rewards_without_suspects[str(row["reward"])]
    for parts in (result.regimes, result.stress_periods, result.ablation):
        tables.append([asdict(part) for part in parts])
    for table in filter(None, tables):
        print_text()
        print_rows(table, Format.TABLE)


@app.command()
def tune(
    context: typer.Context,
    file: FileArgument,
    first: FirstDay = None,
    last: LastDay = None,
    cost_bps: CostOption = Terms.cost_bps,
    ranges: Annotated[
        list[str] | None,
        typer.Option(
            "--range", metavar="KEY=LOW..HIGH", help="A number to tune. Default: the file's ranges."
        ),
    ] = None,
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
    """Tune a strategy or screener by walk-forward, stress the winner, and save it."""
    from rainier_ab.services import strategies

    tuning = strategies.tune(
        opened(context, workspace),
        file,
        first,
        last,
        cost_bps,
        save,
        ranges=dict(map(_range, ranges or [])),
        objective=objective,
        evaluations=evaluations,
        train=train,
        test=test,
        anchored=anchored,
        against_hold=against_hold,
        seed=seed,
    )
    print_result(tuning, style, lambda: _print_tuning(tuning))
    say(f"The settings are in {tuning.file}\n{tuning.summary()}")


def _range(text: str) -> tuple[str, tuple[float, float]]:
    """Ends that are written as whole numbers stay whole, as in a file."""
    name, _, ends = text.partition("=")
    try:
        low, high = (int(it) if it.lstrip("+-").isdigit() else float(it) for it in ends.split(".."))
    except ValueError:
        raise typer.BadParameter(
            f"{text!r} is not a range. Write it as basket_size=3..10.", param_hint="--range"
        ) from None
    return name, (low, high)


def _print_tuning(tuning: "Tuning") -> None:
    walked, stress = tuning.walk_forward, tuning.stress
    print_text(
        f"{tuning.strategy}: {tuning.window}, {walked.evaluations:,} evaluations of "
        f"{walked.distinct_settings:,} parameter sets, run {tuning.run_id}\n"
    )
    print_rows(tuning.rows("{:g}".format), Format.TABLE)
    unseen = ", ".join(f"{it} {cell(walked.rewards[it])}" for it in ("sharpe", "total_return"))
    if readings_differ(walked.rewards, other := walked.rewards_without_suspects):
        unseen += f" ({cell(other['sharpe'])} and {cell(other['total_return'])} without suspects)"
    winner = ", ".join(f"{name} {value:g}" for name, value in tuning.params.items())
    print_text(
        f"\nWalk-forward {'passed' if walked.passed else 'FAILED'}: log_wealth "
        f"{walked.log_wealth:.4f}{' against buy-and-hold' * walked.against_hold}. "
        f"{'IN SAMPLE' if walked.in_sample else 'Out of sample'}: "
        f"{unseen}, {sum(fold.trades for fold in walked.folds):,} trades. Buy-and-hold "
        f"over the same folds made {math.prod(it.held_growth for it in walked.folds) - 1:+.1%}."
        f"\nThe winner, chosen on the latest days: {winner or 'as written'}. Over the whole "
        f"window, which includes those days, its sharpe is {cell(stress.sharpe)}.\n"
    )
    print_rows([asdict(test) for test in stress.tests], Format.TABLE)
    print_text(
        f"\nStress test {'passed.' if stress.passed else 'FAILED:'} {' '.join(stress.flags)}"
    )
