"""Where each paper strategy stands: its result, its next orders, and whether it is ready."""

from dataclasses import dataclass
from datetime import date

from rainier_ab.candidates.rules.halts import Halt, is_in_force
from rainier_ab.research.paper.book import PaperBook
from rainier_ab.research.paper.evidence import readiness
from rainier_ab.research.paper.trading import trade_paper
from rainier_ab.research.strategies.runs import (
    OpenPosition,
    all_rewards,
    if_set,
    open_positions,
)
from rainier_ab.scoring.outcomes import TradeRecord
from rainier_ab.scoring.scorecard import Rewards
from rainier_ab.trials.warnings import SYNTHETIC
from rainier_ab.workspace import Workspace


@dataclass(frozen=True)
class Order:
    """For the next open. An entry is filled only as far as cash and volume allow."""

    symbol: str
    action: str
    budget: float | None = None  # The most that an entry spends, or each leg of a pair.
    stop_loss_pct: float | None = None
    trailing_stop_pct: float | None = None
    take_profit_pct: float | None = None


@dataclass(frozen=True)
class PaperStatus:
    name: str
    started: date
    as_of: date
    paper_days: int
    counted_days: int  # Those that are evidence for the settings that it has now.
    equity: float
    ready_for_live: bool
    waiting_for: list[str]
    halts: list[str]
    rewards: Rewards
    positions: list[OpenPosition]
    orders: list[Order]
    trades: tuple[TradeRecord, ...]
    warnings: list[str]
    rewards_without_suspects: Rewards


def paper_status(workspace: Workspace) -> list[PaperStatus]:
    """Bring paper trading up to date, and describe each strategy."""
    return [_status(workspace, book) for book in trade_paper(workspace)]


def _status(workspace: Workspace, book: PaperBook) -> PaperStatus:
    paper, run, halts = book.paper, book.run, list(filter(is_in_force, book.halts))
    counted_days, waiting_for = readiness(workspace, book)
    if (readings := book.readings).mattering:
        waiting_for.append("its suspect moves to be settled")
    positions, notes = open_positions(run), [SYNTHETIC] * workspace.settings.synthetic
    return PaperStatus(
        name=paper.name,
        started=paper.started,
        as_of=book.corpus.day(run.span.last),
        paper_days=len(run.returns),
        counted_days=counted_days,
        equity=float(book.equity[-1]),
        ready_for_live=not waiting_for,
        waiting_for=waiting_for,
        halts=list(map(str, halts)),
        rewards=all_rewards(run.outcomes),
        positions=positions,
        orders=_orders(book, [position.symbol for position in positions], halts),
        trades=run.outcomes.trades or (),
        warnings=notes + readings.warnings,
        rewards_without_suspects=all_rewards(readings.other.outcomes),
    )


def _orders(book: PaperBook, held: list[str], halts: list[Halt]) -> list[Order]:
    strategy, wanted = book.paper.strategy, book.wanted(book.run.span.last)
    pair = book.trader.simulator.market.symbols

    def may_exit(symbol: str) -> bool:
        legs = pair if strategy.side == "pair" else [symbol]
        return not any(
            halt.author == "operator" and (halt.reach != "symbol" or halt.target in legs)
            for halt in halts
        )

    exits = [Order(symbol, "exit") for symbol in held if symbol not in wanted and may_exit(symbol)]
    signalled = {book.corpus.symbols[order["symbol"]]: order for order in book.run.orders}

    def entry(symbol: str) -> Order:
        order = signalled[pair[0] if strategy.side == "pair" else symbol]
        levels = (if_set(round(100 * order[name], 10)) for name in ("stop", "trail", "target"))
        return Order(symbol, "enter", float(order["budget"]), *levels)

    return exits + [entry(symbol) for symbol in wanted if symbol not in held]
