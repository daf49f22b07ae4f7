"""Commands that check and backtest a rule strategy."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from rainier_ab.cli.app import FirstDay, Format, FormatOption, LastDay, WorkspaceOption, app, opened
from rainier_ab.cli.output import print_json, print_rows, print_text, say, warn
from rainier_ab.scoring.scorecard import readings_differ
from rainier_ab.scoring.windows import Terms

if TYPE_CHECKING:
    from rainier_ab.market.window import Window
    from rainier_ab.research.strategies.backtest import Backtest

FileArgument = Annotated[
    str, typer.Argument(help="A strategy's path, or its name in experiments/champions/.")
]
CostOption = Annotated[float, typer.Option(help="The cost of each side, in basis points.")]


@app.command()
def primitives(
    word: Annotated[str, typer.Argument(help="Part of a family, a name or a meaning.")] = "",
    style: FormatOption = Format.TABLE,
) -> None:
    """List what a rule strategy's expressions can use."""
    from rainier_ab.candidates.rules.primitives import primitive_rows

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
    from rainier_ab.research.strategies.strategy_file import read_strategy

    place = opened(context, workspace)
    strategy = read_strategy(place, file)

    from rainier_ab.research.strategies.study import open_study

    notes = open_study(place, strategy).notes
    if style is Format.TABLE:
        lead = f"{strategy.name} is valid, {'but:' if notes else 'and nothing in it is suspect.'}"
        print_text("\n".join([lead, *notes]))
    else:
        print_rows([{"suspicion": note} for note in notes], style)


@app.command()
def backtest(
    context: typer.Context,
    file: FileArgument,
    first: FirstDay = None,
    last: LastDay = None,
    cost_bps: CostOption = Terms.cost_bps,
    period: Annotated[
        list[str] | None, typer.Option(metavar="NAME=A..B", help="A stress period of your own.")
    ] = None,
    report: Annotated[bool, typer.Option(help="Write reports/backtest-NAME.html.")] = True,
    style: FormatOption = Format.TABLE,
    workspace: WorkspaceOption = None,
) -> None:
    """Score a rule strategy as written. Without --to, it stops before the sealed days."""
    from rainier_ab.research.strategies.strategy_file import read_strategy

    place, periods = opened(context, workspace), dict(map(_period, period or []))
    strategy = read_strategy(place, file)

    from rainier_ab.research.strategies.backtest import backtest as run_backtest
    from rainier_ab.research.strategies.study import open_study

    study = open_study(place, strategy, first, last, cost_bps)
    result, run = run_backtest(study, periods)
    if style is Format.JSON:
        print_json(result)
    elif style is Format.CSV:
        print_rows([vars(trade) for trade in result.trades], style)
    else:
        _print_backtest(result)
    warn(result.warnings)
    if report:
        from rainier_ab.report.backtest import write_backtest_report

        say(f"Report: {write_backtest_report(study, result, run)}")


def _period(text: str) -> tuple[str, "Window"]:
    from rainier_ab.market.window import Window

    name, _, days = text.rpartition("=")
    try:
        return name or days, Window.parse(days)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--period") from None


def _print_backtest(result: "Backtest") -> None:
    print_text(
        f"{result.strategy}: {result.window}, {len(result.trades):,} finished trades, "
        f"{len(result.open_positions)} still held. Holding the universe made "
        f"{result.buy_and_hold:+.1%}."
    )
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
