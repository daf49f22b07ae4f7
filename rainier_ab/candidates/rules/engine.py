"""The one engine: a population of parameter sets, each taken through its span of sessions."""

import math
from typing import NamedTuple

import numpy as np

from rainier_ab.arrays import Floats, Ints
from rainier_ab.candidates.rules import fills, signals
from rainier_ab.candidates.rules.account import (
    STAYING,
    Account,
    Costs,
    RecordArray,
    list_open_positions,
    new_account,
    prefetch,
    start_flat,
)
from rainier_ab.candidates.rules.interpreter import LINE_CELLS, Memory, next_true, run_steps
from rainier_ab.candidates.rules.signals import Outputs, Style
from rainier_ab.compiled import step

# Signals are worked out for about this many bars at a time, which stay in the fastest cache.
BLOCK_CELLS = 512
# With so many symbols, indicators come from slower memory, and are asked for a block ahead.
WIDE = 32


class Program(NamedTuple):
    """A strategy's expressions as steps for the interpreter. A step is (op, left, right, out)."""

    inputs: Ints  # Each is (column, bars back), the last being 0 or 1.
    constants: Ints  # The register of each constant.
    steps: Ints  # What depends on the market alone.
    state_steps: Ints  # What depends on the account too, and is done at each close.
    reads_state: bool
    entry_reads_state: bool
    registers: int


class Population(NamedTuple):
    """Sets of parameters to run together, called members. Each array has a row for each."""

    constants: Floats
    slots: Ints  # Where each column is in the indicator cache.
    spans: Ints  # The first session, the last, and the first on which no entry is signalled.
    trades: Ints  # To be filled in: how many positions it took.


class Trace(NamedTuple):
    """What one member did. A search leaves these empty."""

    trades: RecordArray
    picks: Ints  # [session, slot]: what it wants to hold after the next open.
    exposure: Floats  # At each close, the value of all positions over equity.
    orders: RecordArray  # Those of the last close come first, and the rest are left over.
    totals: RecordArray  # As it ended.


class ThreadMemory(NamedTuple):
    """The memory that one thread works in."""

    account: Account
    memory: Memory
    orders: RecordArray
    queue: Ints  # The orders, by preference.


def new_thread_memory(
    symbols: int,
    indicators: Floats,
    program: Program,
    trace: Trace,
    payouts: RecordArray,
    lots: Floats,
) -> ThreadMemory:
    """Fresh memory for one thread to run `program` in. It writes what it does to `trace`."""
    registers = _aligned(program.registers, max(BLOCK_CELLS, symbols))
    orders = trace.orders if len(trace.orders) else np.empty(symbols, signals.ORDER)
    queue = np.empty(symbols, np.int64)
    memory = Memory(registers, indicators.reshape(-1), np.empty(len(program.inputs), np.int64))
    account = new_account(symbols, trace.trades, payouts, lots)
    return ThreadMemory(
        account._replace(totals=trace.totals) if len(trace.totals) else account,
        memory,
        orders,
        queue,
    )


def _aligned(rows: int, cells: int) -> Floats:
    """Undefined values, in rows that start on cache lines, so that no vector straddles two."""
    width = -(-cells // LINE_CELLS) * LINE_CELLS
    spare = np.full(rows * width + LINE_CELLS, np.nan)
    start = -spare.ctypes.data // spare.itemsize % LINE_CELLS
    return spare[start : start + rows * width].reshape(rows, width)


@step
def simulate(
    bar_grid: RecordArray,
    breadth: Floats,
    program: Program,
    outputs: Outputs,
    style: Style,
    costs: Costs,
    population: Population,
    returns: Floats,
    trace: Trace,
    thread_memory: ThreadMemory,
) -> None:
    """Write each member's daily returns, and its count of trades.

    Each indicator's grid starts with one undefined session. A close is decided from that session's
    cells and the one before, and from nothing later.
    """
    symbols = bar_grid.shape[1]
    account, memory, orders, queue = thread_memory
    registers = memory.registers
    block = registers.shape[1] // symbols
    for member in range(len(population.spans)):
        first, last, embargoed = population.spans[member]
        _set_constants(program, population.constants[member], registers)
        _find_inputs(program, population.slots[member], memory.inputs, len(bar_grid), symbols)
        start_flat(account, costs)
        ordered, change = 0, 0.0
        for start in range(first, last + 1, block):
            end = min(start + block, last + 1)
            run_steps(program.steps, memory, start * symbols, 0, (end - start) * symbols)
            entries = registers[outputs.entry][: (end - start) * symbols]
            # The next cell that may signal an entry. Until then a flat account has nothing to do.
            signal = 0 if program.entry_reads_state else next_true(entries, 0)
            for session in range(start, end):
                bars, row = bar_grid[session], (session - start) * symbols
                if symbols >= WIDE:
                    _fetch_ahead(memory, (session + block) * symbols, symbols)
                is_exposed = account.totals[0]["held"] | account.totals[0]["claims"]
                if not (signal < row + symbols or ordered or is_exposed):
                    continue
                if ordered:
                    if not all_fit(account, costs, style, orders, ordered):
                        fills.free_cash_at_open(account, costs, bars, session)
                    for at in range(ordered):
                        fill_order(account, costs, style, bar_grid, orders[queue[at]], session)
                if session > first:
                    change = fills.trade_bar(account, costs, bars, session)
                    returns[member, session - first - 1] = change

                if program.reads_state:
                    signals.publish_state(account, style, bars, registers, row)
                    run_steps(program.state_steps, memory, start * symbols, row, symbols)
                signals.signal_exits(account, style, outputs, bars, registers, row)
                ordered = 0
                if signal < row + symbols and session < embargoed:
                    ordered = signals.signal_entries(
                        account,
                        style,
                        outputs,
                        bars,
                        registers,
                        row,
                        change,
                        breadth[session],
                        orders,
                    )
                    order_by_priority(orders, ordered, queue)
                    signal = 0 if program.entry_reads_state else next_true(entries, row + symbols)
                if len(trace.picks):
                    _trace_close(trace, account, style, session, orders, queue[:ordered])
        population.trades[member] = account.totals[0]["finished"] + account.totals[0]["held"]
        if len(trace.picks):
            list_open_positions(account, costs, bar_grid[last], last)


@step
def order_by_priority(orders: RecordArray, count: int, queue: Ints) -> None:
    """Fill `queue` with the orders' places, highest priority first and undefined last.

    Equals keep the universe's order. It is Shell's sort, which allocates nothing.
    """
    for at in range(count):
        queue[at] = at
        if math.isnan(orders[at]["priority"]):
            orders[at]["priority"] = -math.inf
    gap = count
    while gap > 1:
        gap = 1 if gap < 16 else gap * 5 // 11
        for at in range(gap, count):
            moved, place = queue[at], at
            while place >= gap and _goes_before(orders, moved, queue[place - gap]):
                queue[place] = queue[place - gap]
                place -= gap
            queue[place] = moved


@step
def _goes_before(orders: RecordArray, one: int, other: int) -> bool:
    ours, theirs = orders[one]["priority"], orders[other]["priority"]
    return bool(ours > theirs or (ours == theirs and one < other))


@step
def all_fit(account: Account, costs: Costs, style: Style, orders: RecordArray, count: int) -> bool:
    """Whether there is cash and room for every order, with nothing sold first."""
    totals, needed = account.totals[0], 0.0
    for at in range(count):
        needed += orders[at]["budget"] if totals["held"] + count <= orders[at]["room"] else math.inf
    return bool(needed * (1 + style.is_pair) * (1 + costs.rate) < totals["cash"])


@step
def fill_order(
    account: Account,
    costs: Costs,
    style: Style,
    bar_grid: RecordArray,
    order: np.void,
    session: int,
) -> None:
    """Fill one order at the session's open, as far as cash, volume and `max_positions` allow."""
    budget, first, legs = order["budget"], order["symbol"], 1 + style.is_pair
    if account.totals[0]["held"] + 1 > order["room"]:
        return
    if style.is_pair:
        budget = _matched_budget(account, costs, bar_grid, session, budget)
    for symbol in range(first, first + legs):
        price, sign = bar_grid[session, symbol]["open"], style.sign if symbol == first else -1.0
        shares = fills.affordable_shares(account, costs, bar_grid, session, symbol, price, budget)
        if len(account.trades):
            fills.count_order(
                account, costs, bar_grid[session - 1, symbol], price, order["budget"], shares
            )
        if shares > 0:
            fills.open_position(account, costs, symbol, session, sign, price, shares)
            stop = sign * price - price * order["stop"]
            target = sign * price + price * order["target"]
            fills.set_levels(account.positions[symbol], stop, target, order["trail"])


@step
def _matched_budget(
    account: Account, costs: Costs, bar_grid: RecordArray, session: int, budget: float
) -> float:
    """What both legs of a pair can take, or 0 unless both can trade."""
    budget = min(budget, account.totals[0]["cash"] / 2 / (1 + costs.rate))
    if costs.volume_share < math.inf:
        for leg in range(2):
            shares = costs.volume_share * bar_grid[session - 1, leg]["average_volume"]
            budget = min(budget, shares * bar_grid[session, leg]["open"])
    for leg in range(2):
        price = bar_grid[session, leg]["open"]
        if fills.affordable_shares(account, costs, bar_grid, session, leg, price, budget) == 0:
            return 0.0
    return budget


@step
def _fetch_ahead(memory: Memory, first: int, cells: int) -> None:
    for start in memory.inputs:
        for line in range(cells // LINE_CELLS + 1):
            prefetch(memory.indicators, start + first + line * LINE_CELLS)


@step
def _set_constants(program: Program, values: Floats, registers: Floats) -> None:
    for at in range(len(values)):
        register = registers[program.constants[at]]
        if register[0] != values[at]:
            for cell in range(len(register)):
                register[cell] = values[at]


@step
def _find_inputs(program: Program, slots: Ints, inputs: Ints, sessions: int, symbols: int) -> None:
    for at in range(len(inputs)):
        column, bars_back = program.inputs[at, 0], program.inputs[at, 1]
        inputs[at] = (slots[column] * (sessions + 1) + 1 - bars_back) * symbols


@step
def _trace_close(
    trace: Trace, account: Account, style: Style, session: int, orders: RecordArray, queue: Ints
) -> None:
    totals, picks, count = account.totals[0], trace.picks[session], 0
    trace.exposure[session] = totals["gross"] / totals["equity"] if totals["gross"] else 0.0
    for symbol in account.held[: totals["held"]]:
        if account.positions[symbol]["exit"] == STAYING:
            picks[count] = symbol
            count += 1
    for at in queue:
        for leg in range(1 + style.is_pair):
            picks[count] = orders[at]["symbol"] + leg
            count += 1
