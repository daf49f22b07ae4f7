"""The one engine: a population of parameter sets, each taken through its span of sessions."""

from typing import NamedTuple

import numpy as np

from rainier_ab.arrays import Floats, Ints
from rainier_ab.candidates.rules import decisions, fills, opening
from rainier_ab.candidates.rules.book import (
    STAYING,
    Book,
    Costs,
    Records,
    list_open_positions,
    new_book,
    start_flat,
)
from rainier_ab.candidates.rules.decisions import Dials, Style
from rainier_ab.candidates.rules.interpreter import LINE_CELLS, Memory, next_true, run_steps
from rainier_ab.candidates.rules.prefetch import prefetch
from rainier_ab.compiled import step

# Signals are worked out for about this many bars at a time, which stay in the fastest cache.
BLOCK_CELLS = 512
# With so many symbols, indicators come from slower memory, and are asked for a block ahead.
WIDE = 32


class Program(NamedTuple):
    inputs: Ints  # Each is (column, bars back), the last being 0 or 1.
    constants: Ints  # The register of each constant.
    steps: Ints  # What depends on the market alone.
    state_steps: Ints  # What depends on the account too, and is done at each close.
    reads_state: bool
    entry_reads_state: bool
    registers: int


class Population(NamedTuple):
    """Each array has a row for each member."""

    constants: Floats
    slots: Ints  # Where each column is in the bank.
    spans: Ints  # The first session, the last, and the first on which no entry is signalled.
    trades: Ints  # To be filled in: how many positions it took.


class Trace(NamedTuple):
    """What one member did. A search leaves these empty."""

    trades: Records
    picks: Ints  # [session, slot]: what it wants to hold after the next open.
    exposure: Floats  # At each close, the value of all positions over equity.
    orders: Records  # Those of the last close come first, and the rest are left over.
    account: Records  # As it ended.


class Desk(NamedTuple):
    """The memory that one thread works in."""

    book: Book
    memory: Memory
    orders: Records
    queue: Ints  # The orders, by preference.


def new_desk(
    symbols: int, bank: Floats, program: Program, trace: Trace, payouts: Records, lots: Floats
) -> Desk:
    registers = _aligned(program.registers, max(BLOCK_CELLS, symbols))
    orders = trace.orders if len(trace.orders) else np.empty(symbols, decisions.ORDER)
    queue = np.empty(symbols, np.int64)
    memory = Memory(registers, bank.reshape(-1), np.empty(len(program.inputs), np.int64))
    book = new_book(symbols, trace.trades, payouts, lots)
    return Desk(
        book._replace(account=trace.account) if len(trace.account) else book, memory, orders, queue
    )


def _aligned(rows: int, cells: int) -> Floats:
    """Undefined values, in rows that start on cache lines, so that no vector straddles two."""
    width = -(-cells // LINE_CELLS) * LINE_CELLS
    spare = np.full(rows * width + LINE_CELLS, np.nan)
    start = -spare.ctypes.data // spare.itemsize % LINE_CELLS
    return spare[start : start + rows * width].reshape(rows, width)


@step
def simulate(
    tape: Records,
    breadth: Floats,
    program: Program,
    dials: Dials,
    style: Style,
    costs: Costs,
    population: Population,
    returns: Floats,
    trace: Trace,
    desk: Desk,
) -> None:
    """Write each member's daily returns, and its count of trades.

    Each grid of the bank starts with one undefined session. A close is decided from
    that session's cells and the one before, and from nothing later.
    """
    symbols = tape.shape[1]
    book, memory, orders, queue = desk
    registers = memory.registers
    block = registers.shape[1] // symbols
    for member in range(len(population.spans)):
        first, last, embargoed = population.spans[member]
        _set_constants(program, population.constants[member], registers)
        _find_inputs(program, population.slots[member], memory.inputs, len(tape), symbols)
        start_flat(book, costs)
        ordered, change = 0, 0.0
        for start in range(first, last + 1, block):
            end = min(start + block, last + 1)
            run_steps(program.steps, memory, start * symbols, 0, (end - start) * symbols)
            entries = registers[dials.entry][: (end - start) * symbols]
            # The next cell that may signal an entry. Until then a flat account has nothing to do.
            signal = 0 if program.entry_reads_state else next_true(entries, 0)
            for session in range(start, end):
                bars, row = tape[session], (session - start) * symbols
                if symbols >= WIDE:
                    _fetch_ahead(memory, (session + block) * symbols, symbols)
                is_exposed = book.account[0]["held"] | book.account[0]["claims"]
                if not (signal < row + symbols or ordered or is_exposed):
                    continue
                if ordered:
                    if not opening.all_fit(book, costs, style, orders, ordered):
                        fills.free_cash_at_open(book, costs, bars, session)
                    for at in range(ordered):
                        opening.fill_order(book, costs, style, tape, orders[queue[at]], session)
                if session > first:
                    change = fills.trade_bar(book, costs, bars, session)
                    returns[member, session - first - 1] = change

                if program.reads_state:
                    decisions.publish_state(book, style, bars, registers, row)
                    run_steps(program.state_steps, memory, start * symbols, row, symbols)
                decisions.signal_exits(book, style, dials, bars, registers, row)
                ordered = 0
                if signal < row + symbols and session < embargoed:
                    ordered = decisions.signal_entries(
                        book, style, dials, bars, registers, row, change, breadth[session], orders
                    )
                    opening.order_by_priority(orders, ordered, queue)
                    signal = 0 if program.entry_reads_state else next_true(entries, row + symbols)
                if len(trace.picks):
                    _note(trace, book, style, session, orders, queue[:ordered])
        population.trades[member] = book.account[0]["finished"] + book.account[0]["held"]
        if len(trace.picks):
            list_open_positions(book, costs, tape[last], last)


@step
def _fetch_ahead(memory: Memory, first: int, cells: int) -> None:
    for start in memory.inputs:
        for line in range(cells // LINE_CELLS + 1):
            prefetch(memory.bank, start + first + line * LINE_CELLS)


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
def _note(
    trace: Trace, book: Book, style: Style, session: int, orders: Records, queue: Ints
) -> None:
    account, picks, count = book.account[0], trace.picks[session], 0
    trace.exposure[session] = account["gross"] / account["equity"] if account["gross"] else 0.0
    for symbol in book.held[: account["held"]]:
        if book.positions[symbol]["exit"] == STAYING:
            picks[count] = symbol
            count += 1
    for at in queue:
        for leg in range(1 + style.is_pair):
            picks[count] = orders[at]["symbol"] + leg
            count += 1
