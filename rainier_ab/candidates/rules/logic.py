"""A strategy's expressions as trees, and what they read."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

from pydantic import ValidationError

from rainier_ab.candidates.expressions import nodes
from rainier_ab.candidates.expressions.nodes import POSITION_STATE, Node, Values, ValueType, Varies
from rainier_ab.candidates.expressions.parser import ExpressionError, Parser, read
from rainier_ab.candidates.expressions.primitives import LEAST, primitives
from rainier_ab.documents import Place

Written = tuple[Place, str]
ENTRY, EXIT, SIZE = ("entry", "when"), ("exit", "when"), ("entry", "size")
PRIORITY = ("entry", "priority")
MAY_EXIT = ("exit", "allowed")  # No file can set this. It is how a halt holds an exit back.
STOPS = (("risk", "stop_loss_pct"), ("risk", "trailing_stop_pct"))
_KINDS: dict[Place, ValueType] = {ENTRY: "condition", EXIT: "condition", SIZE: "size"}


class Term(NamedTuple):
    """A signal, or a part of a `when` that is joined to the rest by `and` or `or`."""

    where: str
    text: str
    signal: str | None = None  # The name of the signal that it belongs to.


@dataclass(frozen=True)
class Logic:
    """A strategy's expressions, parsed. Parameters are still names, so tuning parses nothing."""

    trees: Mapping[Place, Node]  # By their place in the file, such as ("risk", "stop_loss_pct").

    @property
    def entry(self) -> Node:
        """The condition that opens a position."""
        return self.trees[ENTRY]

    @property
    def exit(self) -> Node:
        """The condition that closes one, which is false if the strategy has none."""
        return self.trees.get(EXIT, nodes.FALSE)

    @cached_property
    def nodes(self) -> list[Node]:
        return list(dict.fromkeys(node for tree in self.trees.values() for node in tree.walk()))

    @cached_property
    def params(self) -> tuple[str, ...]:
        return tuple(sorted({name for tree in self.trees.values() for name in tree.params}))

    @property
    def terms(self) -> dict[Term, Node]:
        """Each term's condition."""
        return {node.value: node for node in self.nodes if isinstance(node.value, Term)}

    @property
    def signals(self) -> frozenset[str]:
        """The names of the signals that some expression reads."""
        return frozenset(term.signal for term in self.terms if term.signal)

    def uses(self, *ops: str) -> bool:
        """Whether any expression calls one of these primitives."""
        return any(node.op in ops for node in self.nodes)

    def words(self, *ops: str) -> frozenset[str]:
        """The symbols or series that the given primitives name."""
        return frozenset(str(node.args[0].value) for node in self.nodes if node.op in ops)

    def with_signals(self, entry: Node, exit: Node) -> "Logic":
        """A copy with these entry and exit conditions."""
        return replace(self, trees={**self.trees, ENTRY: entry, EXIT: exit})

    def without(self, term: Term) -> "Logic":
        """A copy in which `term` was never written, to measure what that term adds."""
        entry, exit = nodes.without(self.entry, term), nodes.without(self.exit, term)
        return self.with_signals(entry or nodes.TRUE, exit or nodes.FALSE)

    def delayed(self) -> "Logic":
        """With every signal that is read from the market coming one bar late."""
        return self.with_signals(*(nodes.lagged(it, nodes.ONE) for it in (self.entry, self.exit)))

    def check_values(self, values: Values) -> None:
        """Refuse parameter values that make a period, a size or a limit senseless."""
        for node in self.nodes:
            if node.params and node.op in primitives() and node.op not in nodes.POINTWISE:
                for parameter, arg in zip(primitives()[node.op].parameters, node.args, strict=True):
                    is_tuned = arg.params and parameter.kind in LEAST
                    if is_tuned and (fault := parameter.fault(nodes.constant(arg, values))):
                        raise fault_at(("params", arg.params[0]), f"in {node.op}, {fault}.")
        for place, tree in self.trees.items():
            for amount in tree.args if place == SIZE else [tree] * (place[0] == "risk"):
                least = 1 if place[1] == "max_positions" else 0 if tree.op == "kelly" else 1e-9
                if amount.varies is Varies.NEVER and not nodes.constant(amount, values) >= least:
                    raise fault_at(place, "must be above 0, over all of a parameter's range too.")


def fault_at(place: Place, message: str) -> ValidationError:
    """An error about the setting at `place`, which a document can trace to its line."""
    context = {"error": ValueError(message)}
    return ValidationError.from_exception_data(
        "Strategy", [{"type": "value_error", "loc": place, "input": None, "ctx": context}]
    )


@lru_cache(256)
def logic_of(params: tuple[str, ...], written: tuple[Written, ...]) -> Logic:
    """Parse each expression of `written`, in which the signals come first.

    `params` are the parameters' names. A fault raises a `ValidationError` that has its place.
    """
    names = {name: Node("param", "number", value=name) for name in params}
    groups: dict[str, list[Node]] = {}
    trees: dict[Place, Node] = {}
    for place, text in written:
        try:
            if place[0] == "signals":
                signal = Parser(text, names).whole("condition")
                term = _term(Term(f"signals.{place[1]}", text, str(place[1])), signal)
                groups.setdefault(str(place[1]), []).append(term)
            else:
                parser, kind = Parser(text, names, groups), _KINDS.get(place, "number")
                trees[place] = parser.whole(kind)
                if kind == "condition":
                    trees[place] = _in_terms(parser, f"{place[0]}.when")
        except ExpressionError as error:
            raise fault_at(place, str(error)) from None
    for place, tree in trees.items():
        if place != EXIT and (state := {it.op for it in tree.walk()} & {*POSITION_STATE}):
            raise fault_at(place, f"there is no position before entry, so no {min(state)}().")
    if trees[SIZE].op == "risk_pct" and not trees.keys() & STOPS:
        raise fault_at(SIZE, "risk_pct needs risk.stop_loss_pct or risk.trailing_stop_pct.")
    return Logic(trees)


def _in_terms(parser: Parser, where: str) -> Node:
    tree = read(parser.text)
    terms = [
        _term(Term(where, ast.unparse(part)), parser.typed(part))
        for part in (tree.values if isinstance(tree, ast.BoolOp) else [tree])
    ]
    is_either = isinstance(tree, ast.BoolOp) and isinstance(tree.op, ast.Or)
    return nodes.any_of(*terms) if is_either else nodes.all_of(*terms)


def _term(term: Term, condition: Node) -> Node:
    if any(node.op == "term" for node in condition.walk()):
        return condition
    return Node("term", "condition", (condition,), term)


def substitute(node: Node, values: Values) -> Node:
    """The tree with each parameter replaced by its value."""
    if node.op == "param":
        return nodes.literal(values[str(node.value)])
    if not node.params:
        return node
    return Node(node.op, node.kind, tuple(substitute(arg, values) for arg in node.args), node.value)
