"""What a strategy decides at a close, from bars up to and including it: exits and new orders."""

import math
from typing import NamedTuple

import numpy as np

from rainier_ab.arrays import Floats
from rainier_ab.candidates.rules.account import (
    HELD_BACK,
    LEAVING,
    STAYING,
    Account,
    RecordArray,
    record_type,
)
from rainier_ab.candidates.rules.interpreter import next_true
from rainier_ab.compiled import step

SIZINGS = ("equal_weight", "fixed_usd", "equity_pct", "risk_pct", "kelly")
EQUAL_WEIGHT, FIXED_USD, EQUITY_PCT, RISK_PCT, KELLY = range(len(SIZINGS))
# Kelly sizes by equal weight until so many trades have finished. After that it never stakes less
# than a share of its cap, or it could not learn that the edge is back.
KELLY_TRADES, KELLY_FLOOR = 20, 0.1
# The first registers, in the order of `nodes.STATE`.
PNL, AGE, FROM_PEAK, DRAWDOWN = range(4)

ORDER = record_type("priority budget stop trail target room", "symbol")


class Outputs(NamedTuple):
    """The register that holds each of a strategy's results. A limit that is absent is infinite."""

    entry: int
    exit: int
    may_exit: int
    priority: int
    amount: int  # The first argument of the size, and for Kelly the next two are its others.
    cap: int
    scale: int
    stop_loss_pct: int
    trailing_stop_pct: int
    take_profit_pct: int
    max_position_usd: int
    max_daily_loss_pct: int
    max_positions: int


class Style(NamedTuple):
    """How a strategy trades: its place in SIZINGS, and a `sign` of 1 for long or -1 for short."""

    sizing: int
    sign: float
    is_pair: bool  # The second symbol is sold short against the first, and takes its signals.


@step
def publish_state(
    account: Account, style: Style, bars: RecordArray, registers: Floats, row: int
) -> None:
    """Put what the position primitives read in their registers, for this close."""
    totals = account.totals[0]
    drawdown = 100 * (1 - totals["equity"] / totals["peak"])
    for symbol in range(len(bars)):
        registers[DRAWDOWN, row + symbol] = drawdown
    for at in range(totals["held"]):
        symbol = account.held[at]
        position = account.positions[symbol]
        close, best = position["sign"] * bars[symbol]["close"], position["best"]
        gain = close - position["sign"] * position["price"]
        registers[PNL, row + symbol] = 100 * gain / position["price"]
        registers[AGE, row + symbol] = position["age"]
        registers[FROM_PEAK, row + symbol] = 100 * (best - close) / abs(best)
    if style.is_pair and totals["held"] == 2:
        registers[PNL, row] = (registers[PNL, row] + registers[PNL, row + 1]) / 2


@step
def signal_exits(
    account: Account, style: Style, outputs: Outputs, bars: RecordArray, registers: Floats, row: int
) -> None:
    """Mark each position whose exit is signalled at this close, to be closed at its next open."""
    held, exits = account.totals[0]["held"], registers[outputs.exit][row:]
    for at in range(held):
        symbol = account.held[at]
        lead = np.uint32(0) if style.is_pair else symbol
        is_signalled = exits[lead] > 0 and not math.isnan(bars[lead]["open"])
        position = account.positions[symbol]
        if is_signalled or position["exit"] != STAYING or (style.is_pair and held == 1):
            may_exit = registers[outputs.may_exit, row + lead] > 0
            position["exit"] = LEAVING if may_exit else HELD_BACK


@step
def signal_entries(
    account: Account,
    style: Style,
    outputs: Outputs,
    bars: RecordArray,
    registers: Floats,
    row: int,
    change: float,
    breadth: float,
    orders: RecordArray,
) -> int:
    """Write this close's entries to `orders`, and count them. `change` is the day's return."""
    symbols = (1 if account.totals[0]["held"] == 0 else 0) if style.is_pair else len(bars)
    entries = registers[outputs.entry][row : row + symbols]
    count, upcoming = 0, next_true(entries, 0)
    while upcoming < symbols:
        symbol, cell, upcoming = upcoming, row + upcoming, next_true(entries, upcoming + 1)
        if account.positions[symbol]["shares"] or math.isnan(bars[symbol]["open"]):
            continue
        order = orders[count]
        order["symbol"], order["priority"] = symbol, registers[outputs.priority, cell]
        order["stop"] = registers[outputs.stop_loss_pct, cell] / 100
        order["trail"] = registers[outputs.trailing_stop_pct, cell] / 100
        order["target"] = registers[outputs.take_profit_pct, cell] / 100
        order["room"] = registers[outputs.max_positions, cell]
        budget = _budget(account, style, outputs, registers, cell, order, breadth)
        most = registers[outputs.max_position_usd, cell]
        order["budget"] = min(budget, most)
        # Whatever is undefined fails these, so no position is ever opened without its stop.
        is_sound = (order["stop"] > 0) & (order["trail"] > 0) & (order["target"] > 0)
        is_sound &= (budget > 0) & (most > 0) & (order["room"] >= 1)
        count += is_sound & (-100 * change < registers[outputs.max_daily_loss_pct, cell])
    return count


@step
def _budget(
    account: Account,
    style: Style,
    outputs: Outputs,
    registers: Floats,
    cell: int,
    order: np.void,
    breadth: float,
) -> float:
    totals = account.totals[0]
    equity: float = totals["equity"]
    amount: float = registers[outputs.amount, cell]
    slots: float = order["room"] * (1 + style.is_pair) if order["room"] < math.inf else breadth
    if style.sizing == EQUAL_WEIGHT:
        return equity / slots
    if style.sizing == FIXED_USD:
        return amount
    if style.sizing == EQUITY_PCT:
        return equity * amount / 100
    if style.sizing == RISK_PCT:
        return equity * amount / 100 / np.float64(min(order["stop"], order["trail"]))
    cap: float = registers[outputs.cap, cell] / 100
    stake = 1 / slots
    if totals["finished"] >= KELLY_TRADES:
        # p - q / b, where b is the mean gain over the mean loss.
        edge = 1 - totals["losses"] / totals["gains"] if totals["gains"] else 0.0
        stake = max(amount * totals["wins"] / totals["finished"] * edge, KELLY_FLOOR * cap)
    scale: float = registers[outputs.scale, cell]
    return equity * min(min(stake, cap) * scale, cap) if cap + amount + scale >= 0 else 0.0
