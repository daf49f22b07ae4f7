"""From a strategy's trees to the interpreter's steps and registers."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from rainier_ab.arrays import Floats, Ints
from rainier_ab.candidates.expressions import nodes
from rainier_ab.candidates.expressions.nodes import POINTWISE, STATE, Node, Varies
from rainier_ab.candidates.rules.decisions import Dials
from rainier_ab.candidates.rules.engine import Program
from rainier_ab.candidates.rules.logic import MAY_EXIT, PRIORITY, SIZE, Logic
from rainier_ab.candidates.rules.settings import Risk
from rainier_ab.market.corpus import Regime

_NO_LIMIT = nodes.literal(math.inf)


class Assembly:
    """A program, with the columns and constants that it reads. Equal subtrees share a register."""

    def __init__(self, logic: Logic) -> None:
        self.logic = logic
        self.columns: list[Node] = []
        self._constants: list[Node] = []
        self._registers = {Node(name, "number"): at for at, name in enumerate(STATE)}
        self._inputs: list[tuple[int, ...]] = []
        self._steps: dict[bool, list[tuple[int, ...]]] = {False: [], True: []}
        self.dials = Dials(**{name: self._register(it) for name, it in _dial_trees(logic).items()})
        self.program = Program(
            _table(self._inputs, 2),
            np.array([self._registers[node] for node in self._constants], np.int64),
            _table(self._steps[False], 4),
            _table(self._steps[True], 4),
            logic.uses(*STATE),
            logic.entry.varies is Varies.WITH_ACCOUNT,
            len(self._registers),
        )

    def constants(self, values: Mapping[str, Floats], members: int) -> Floats:
        table = np.empty((members, len(self._constants)))
        for at, node in enumerate(self._constants):
            table[:, at] = values[node.params[0]] if node.params else nodes.constant(node, {})
        return table

    def _register(self, node: Node) -> int:
        operand = self._operand(node)
        if operand < 0:  # A grid is copied to a register.
            operand = self._new_register(node, "max", [operand, operand])
        return operand

    def _operand(self, node: Node) -> int:
        if node.op == "term":
            return self._operand(node.args[0])
        if node in self._registers:
            return self._registers[node]
        # What no parameter changes is worked out once, and not for each member.
        if node.varies is Varies.BY_BAR and (node.op not in POINTWISE or not node.params):
            # A grid carries each value over its symbol's gaps, so the bar before is the row before.
            is_previous = node.op == "lag" and node.args[1] == nodes.ONE
            column = _place(self.columns, node.args[0] if is_previous else node)
            return -1 - _place(self._inputs, (column, is_previous))
        return self._new_register(node, node.op, [self._operand(arg) for arg in node.args])

    def _new_register(self, node: Node, op: str, operands: list[int]) -> int:
        register = self._registers[node] = len(self._registers)
        if operands:
            steps = self._steps[node.varies is Varies.WITH_ACCOUNT]
            steps.append((POINTWISE.index(op), *operands, register))
        else:
            self._constants.append(node)
        return register


def _place(items: list[Any], item: object) -> int:
    if item not in items:
        items.append(item)
    return items.index(item)


def _dial_trees(logic: Logic) -> dict[str, Node]:
    amount, cap, scale = (*logic.trees[SIZE].args, nodes.ONE, nodes.ONE, nodes.ONE)[:3]
    return {
        "entry": logic.entry,
        "exit": logic.exit,
        "may_exit": logic.trees.get(MAY_EXIT, nodes.TRUE),
        "priority": logic.trees.get(PRIORITY, nodes.ZERO),
        "amount": amount,
        "cap": cap,
        "scale": scale if scale == nodes.ONE else _in_bear_regime(scale),
        **{name: logic.trees.get(("risk", name), _NO_LIMIT) for name in Risk.model_fields},
    }


def _in_bear_regime(scale: Node) -> Node:
    """1 in a bull regime, and `scale` in a bear or unknown one."""

    def of(op: str, left: Node, right: Node) -> Node:
        return Node(op, "number", (left, right))

    is_bull = of("max", of("==", Node("regime", "regime"), nodes.literal(Regime.BULL)), nodes.ZERO)
    return of("+", is_bull, of("*", scale, of("-", nodes.ONE, is_bull)))


def _table(rows: list[tuple[int, ...]], width: int) -> Ints:
    return np.array(rows, np.int64).reshape(len(rows), width)
