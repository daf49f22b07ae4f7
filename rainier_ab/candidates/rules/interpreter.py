"""The compiled interpreter. A rule is data to it, so a new rule needs no compilation."""

import math
from typing import NamedTuple

import numpy as np

from rainier_ab.arrays import Floats, Ints
from rainier_ab.compiled import kernel, step

# In the order of `nodes.POINTWISE`.
ADD, SUBTRACT, MULTIPLY, DIVIDE, LEAST, GREATEST, ABOVE, AT_LEAST, EQUAL, IF = range(10)
LINE_CELLS = 8


class Memory(NamedTuple):
    """What steps read. Register r is operand r, and input i is operand -1 - i."""

    registers: Floats  # [register, cell of the block]
    indicators: Floats  # Every grid, end to end.
    inputs: Ints  # Where each input's first cell is in `indicators`.


@step
def run_steps(steps: Ints, memory: Memory, block: int, start: int, count: int) -> None:
    """Each step is (op, left, right, register), on `count` cells from `start` within the block."""
    registers, indicators, inputs = memory
    for at in range(len(steps)):
        a, b = steps[at, 1], steps[at, 2]
        left = registers[a][start:] if a >= 0 else indicators[inputs[-1 - a] + block + start :]
        right = registers[b][start:] if b >= 0 else indicators[inputs[-1 - b] + block + start :]
        _sweep(steps[at, 0], left, right, registers[steps[at, 3]][start:], count)


@kernel
def pointwise(op: int, left: Floats, right: Floats) -> Floats:
    """The operation `op` on each pair of cells of two series."""
    out = np.empty(len(left))
    _sweep(op, left, right, out, len(out))
    return out


@step
def next_true(conditions: Floats, cell: int) -> int:
    """The first true condition from `cell` on, or the length if there is none."""
    # An unsigned index needs no test for being negative, so a line is one vector instruction.
    at, end = np.uint64(cell), np.uint64(len(conditions))
    while at + np.uint64(LINE_CELLS) <= end:
        found = False
        for lane in range(LINE_CELLS):
            found |= conditions[at + np.uint64(lane)] > 0
        if found:
            break
        at += np.uint64(LINE_CELLS)
    while at < end:
        if conditions[at] > 0:
            return int(np.int64(at))
        at += np.uint64(1)
    return len(conditions)


@step
def _sweep(op: int, left: Floats, right: Floats, out: Floats, count: int) -> None:
    # A loop for each operation, with no branch inside it, becomes vector code.
    if op == ABOVE:
        for at in range(count):
            out[at] = _truth(left[at] > right[at], left[at] <= right[at])
    elif op == AT_LEAST:
        for at in range(count):
            out[at] = _truth(left[at] >= right[at], left[at] < right[at])
    elif op == LEAST:
        for at in range(count):
            a, b = left[at], right[at]
            out[at] = a if (a < b) | math.isnan(a) else b
    elif op == GREATEST:
        for at in range(count):
            a, b = left[at], right[at]
            out[at] = a if (a > b) | math.isnan(a) else b
    elif op == ADD:
        for at in range(count):
            out[at] = left[at] + right[at]
    elif op == SUBTRACT:
        for at in range(count):
            out[at] = left[at] - right[at]
    elif op == MULTIPLY:
        for at in range(count):
            out[at] = left[at] * right[at]
    elif op == DIVIDE:
        for at in range(count):
            a, b = left[at], right[at]
            out[at] = a / (b if b != 0 else math.nan)
    elif op == IF:
        for at in range(count):
            out[at] = right[at] if left[at] > 0 else 0.0
    else:
        for at in range(count):
            a, b = left[at], right[at]
            out[at] = _truth(a == b, (a < b) | (a > b))


@step
def _truth(is_true: bool, is_false: bool) -> float:
    return 1.0 if is_true else (-1.0 if is_false else 0.0)
