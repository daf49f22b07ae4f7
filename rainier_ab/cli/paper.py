"""Commands that trade rule strategies on paper, and halt them."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from typing import TYPE_CHECKING, Annotated

import typer

from rainier_ab.cli.app import Format, FormatOption, WorkspaceOption, app, opened
from rainier_ab.cli.output import cell, print_json, print_rows, print_text, say, warn
from rainier_ab.cli.strategies import CostOption, FileArgument
from rainier_ab.scoring.scorecard import readings_differ
from rainier_ab.scoring.windows import Terms

if TYPE_CHECKING:
    from rainier_ab.forward.readiness import PaperStatus

StrategyOption = Annotated[
    str | None, typer.Option(help="A paper strategy's name, or a shadow's EXPERIMENT.CANDIDATE.")
]
SymbolOption = Annotated[str | None, typer.Option(help="One symbol, in every strategy.")]
ReasonOption = Annotated[str, typer.Option(help="For the record.")]

TRADES_SHOWN = 5
LEAST_SHARPE_DAYS = 30  # Over fewer, a Sharpe ratio is noise.

paper = typer.Typer(no_args_is_help=True, rich_markup_mode=None)
app.add_typer(paper, name="paper", help="Trade rule strategies on paper. No broker is connected.")


@paper.command()
def start(
    context: typer.Context,
    file: FileArgument,
    name: Annotated[str | None, typer.Option(help="Default: the file's name.")] = None,
    cost_bps: CostOption = Terms.cost_bps,
    workspace: WorkspaceOption = None,
) -> None:
    """Put a strategy on paper, as it is now, from the last stored close."""
    from rainier_ab.search.strategy_file import read_strategy

    place = opened(context, workspace)
    strategy = read_strategy(place, file)
    strategy = replace(strategy, name=name or strategy.name)

    from rainier_ab.forward.paper_trading import start_paper

    day = start_paper(place, strategy, cost_bps)
    print_text(
        f"{strategy.name} is on paper from the close of {day}. See `rainier-ab paper status`."
    )


@paper.command()
def stop(context: typer.Context, name: str, workspace: WorkspaceOption = None) -> None:
    """Take a strategy off paper for good. Its record stays."""
    from rainier_ab.forward.paper_trading import stop_paper

    stop_paper(opened(context, workspace), name)
    print_text(f"{name} is off paper.")


@paper.command()
def status(
    context: typer.Context, style: FormatOption = Format.TABLE, workspace: WorkspaceOption = None
) -> None:
    """Trade up to the last stored close, and show positions, orders and readiness for live."""
    from rainier_ab.forward.readiness import paper_status

    statuses = paper_status(opened(context, workspace))
    if style is Format.JSON:
        print_json(statuses)
    elif not statuses:
        say("Nothing is on paper. Begin with `rainier-ab paper start FILE`.")
    else:
        print_rows([_summary(status, style) for status in statuses], style)
    for each in statuses if style is Format.TABLE else ():
        _print_details(each)
    warn(f"{each.name}: {warning}" for each in statuses for warning in each.warnings)


@app.command()
def halt(
    context: typer.Context,
    strategy: StrategyOption = None,
    symbol: SymbolOption = None,
    reason: ReasonOption = "",
    workspace: WorkspaceOption = None,
) -> None:
    """Stop the orders of all rule strategies, of one, or in one symbol, until `resume`."""
    from rainier_ab.forward import halting

    place = opened(context, workspace)
    entry = halting.halt(place, strategy, symbol, reason)
    since = f" from the close of {entry.day}" * (entry.day != date.min)
    print_text(
        f"Halted {entry.target or 'everything'}{since}. Stops and targets already set still hold."
    )
    if entry.reach != "strategy" or "." in entry.target:
        print_text("A rule strategy's shadow that it covers can no longer give a verdict.")
    for earlier in filter(entry.lifts, halting.halts_in_force(place)[:-1]):
        print_text(f"Halted already: {earlier}")


@app.command()
def resume(
    context: typer.Context,
    strategy: StrategyOption = None,
    symbol: SymbolOption = None,
    reason: ReasonOption = "",
    workspace: WorkspaceOption = None,
) -> None:
    """Lift the halt on everything, on one strategy or on one symbol."""
    from rainier_ab.forward import halting

    place = opened(context, workspace)
    lifted = [f"Lifted the halt of {it}" for it in halting.resume(place, strategy, symbol, reason)]
    remaining = [f"Still halted: {it}" for it in halting.halts_in_force(place)]
    print_text(
        "\n".join([*lifted, "Entries may be signalled again at the next close.", *remaining])
    )


@app.command()
def halts(
    context: typer.Context, style: FormatOption = Format.TABLE, workspace: WorkspaceOption = None
) -> None:
    """List the halts in force."""
    from rainier_ab.forward.halting import halts_in_force

    names = ("reach", "target", "author", "day", "reason")
    in_force = halts_in_force(opened(context, workspace))
    print_rows([{name: getattr(it, name) for name in names} for it in in_force], style)


def _summary(status: "PaperStatus", style: Format) -> dict[str, object]:
    names = ("name", "as_of", "paper_days", "counted_days", "equity", "ready_for_live")
    rewards = {name: status.rewards[name] for name in ("total_return", "sharpe", "max_drawdown")}
    counts = {"trades": len(status.trades), "halted": bool(status.halts)}
    row = {name: getattr(status, name) for name in names} | rewards | counts
    if style is Format.TABLE:
        row["equity"] = f"{status.equity:,.2f}"
        row["sharpe"] = row["sharpe"] if status.paper_days >= LEAST_SHARPE_DAYS else None
    return row


def _print_details(status: "PaperStatus") -> None:
    waiting = f"is not ready for live. It needs {', '.join(status.waiting_for)}"
    print_text(f"\n{status.name} {'is ready for live' if status.ready_for_live else waiting}.")
    for entry in status.halts:
        print_text(f"Halted: {entry}")
    if readings_differ(status.rewards, other := status.rewards_without_suspects):
        print_text(f"Without the suspect moves, its total_return is {cell(other['total_return'])}.")
    if not status.orders:
        print_text("There are no orders for the next open.")
    latest = sorted(status.trades, key=lambda trade: trade.exit_date)[-TRADES_SHOWN:]
    tables: dict[str, Sequence[object]] = {
        "At the next open, in this order while cash and limits allow": status.orders,
        "Held": status.positions,
        "The latest trades": latest,
    }
    for title, items in tables.items():
        if rows := list(map(vars, items)):
            print_text(f"{title}:")
            print_rows(rows, Format.TABLE)


MOST_SYMBOLS_SHOWN = 10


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
