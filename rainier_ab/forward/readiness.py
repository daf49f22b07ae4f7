"""Where each paper strategy stands: its result, its next orders, and whether it is ready."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

import numpy as np

from rainier_ab.arrays import Flags
from rainier_ab.candidates.rules.halts import Halt, is_in_force
from rainier_ab.candidates.rules.trades import finished
from rainier_ab.experiments.registry import find_rows
from rainier_ab.experiments.warnings import SYNTHETIC
from rainier_ab.forward.paper_account import PaperAccount
from rainier_ab.forward.paper_trading import trade_paper
from rainier_ab.scoring.outcomes import TradeRecord
from rainier_ab.scoring.scorecard import Rewards
from rainier_ab.scoring.windows import FOLD_TEST
from rainier_ab.search.strategy_run import OpenPosition, all_rewards, if_set, open_positions
from rainier_ab.search.study import TUNE
from rainier_ab.window import Window
from rainier_ab.workspace import Workspace

MIN_PAPER_DAYS = 30


class Readiness(NamedTuple):
    counted_days: int
    waiting_for: list[str]


class Tuned(NamedTuple):
    """A `tune` whose winner had the settings in question."""

    walk_forward: bool
    stress: bool
    cost_bps: float
    sessions: int


def readiness(workspace: Workspace, book: PaperAccount) -> Readiness:
    counts, excused = np.ones(len(book.run.returns), bool), []
    for cause, is_left_out in _left_out(book).items():
        if days := np.count_nonzero(counts & is_left_out):
            excused.append(f"{days} {cause}")
        counts &= ~is_left_out
    counted, why = int(counts.sum()), f" (not counted: {', '.join(excused)})" * bool(excused)
    entries = finished(book.run.trades)["entered"] - book.run.span.first - 1
    tunings, cost_bps = _tunings(workspace, book.paper.versions[-1].hash), book.paper.cost_bps
    untuned = " (no `tune` in this workspace has had these settings as its winner)" * (not tunings)
    is_met = {
        f"{MIN_PAPER_DAYS - counted} more paper days{why}": counted >= MIN_PAPER_DAYS,
        "a finished trade on days that count": counts[entries].any(),
        "a passed walk-forward": has_passed(tunings, cost_bps, lambda it: it.walk_forward),
        f"a passed stress test{untuned}": has_passed(tunings, cost_bps, lambda it: it.stress),
        "its halt to be lifted": all(
            it.reach == "symbol" for it in filter(is_in_force, book.halts)
        ),
    }
    return Readiness(counted, [need for need, holds in is_met.items() if not holds])


def has_passed(tunings: Sequence[Tuned], cost_bps: float, passed: Callable[[Tuned], bool]) -> bool:
    """A pass at lower costs is no pass, and only a further test window outweighs a failure."""
    failed = [it.sessions for it in tunings if not passed(it) and it.cost_bps <= cost_bps]
    needed = max(failed) + FOLD_TEST if failed else 0
    return any(passed(it) and it.cost_bps >= cost_bps and it.sessions >= needed for it in tunings)


def _left_out(book: PaperAccount) -> dict[str, Flags]:
    """By cause, which of its days are no evidence for the settings that it has now."""
    corpus, first, versions = book.corpus, book.run.span.first, book.paper.versions
    evenings = np.arange(first, first + len(book.run.returns))  # The one before each day.
    is_other, is_history, is_halted = np.zeros((3, len(evenings)), bool)
    for version in versions:
        holds = evenings >= corpus.session(version.day)
        is_other[holds] = version.hash != versions[-1].hash
        unknown_from = np.datetime64(corpus.calendar.day_known(version.recorded_at))
        is_history[holds] = corpus.sessions[evenings[holds] + 1] < unknown_from
    for halt in book.halts:
        if halt.reach != "symbol":
            last = corpus.session(halt.lifted) if halt.lifted else corpus.last
            is_halted |= (evenings >= corpus.session(halt.paper_day)) & (evenings <= last)
    return {
        "under other settings": is_other,
        "that were history when it began": is_history,
        "under a halt": is_halted,
    }


def _tunings(workspace: Workspace, settings_hash: str) -> list[Tuned]:
    columns = ["detail", "cost_bps", "window"]
    return [
        Tuned(
            row["detail"]["walk_forward_passed"],
            row["detail"]["stress_passed"],
            row["cost_bps"],
            len(workspace.calendar.sessions(Window.parse(row["window"]))),
        )
        for row in find_rows(workspace.store, columns, kind=TUNE, settings_hash=settings_hash)
        if not row["detail"].get("in_sample")
    ]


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


def _status(workspace: Workspace, book: PaperAccount) -> PaperStatus:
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


def _orders(book: PaperAccount, held: list[str], halts: list[Halt]) -> list[Order]:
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
