"""Seeded mutation and crossover of a rule strategy's conditions, from a list of parts."""

import ast
from functools import cache
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import yaml

from rainier_ab.candidates.expressions.parser import read
from rainier_ab.candidates.rules.settings import Strategy
from rainier_ab.candidates.search_space import Proposal


class Join(NamedTuple):
    """How a block's conditions are put together."""

    op: type[ast.boolop]
    word: str
    function: str
    parts: str  # Their list in rule_parts.yaml.


_JOINS = {
    "entry": Join(ast.And, " and ", "all", "entries"),
    "exit": Join(ast.Or, " or ", "any", "exits"),
}


def afresh(parent: Strategy, random: Random) -> Proposal:
    """A new entry and exit. Only its exits on a loss stay."""
    parts = _parts()
    entry, exit = random.choice(parts["entries"]), random.choice(parts["exits"])
    exits = [exit, *(it for it in _conditions(parent, "exit") if _is_stop(it))]
    edits = {"entry.when": entry, "exit.when": " or ".join(exits)}
    return _proposal("Start afresh.", parent, edits)


def mutate(parent: Strategy, random: Random) -> Proposal:
    """Add, drop or replace one condition, or move a level or the priority."""
    parts = _parts()
    block = random.choices(["entry", "exit", "risk", "priority"], [10, 7, 2, 1])[0]
    if block == "priority":
        edits = {"entry.priority": random.choice(parts["priorities"])}
        return _proposal("Rank the signals in another way.", parent, edits)
    if block == "risk":
        name = random.choice(["stop_loss_pct", "trailing_stop_pct", "take_profit_pct"])
        level = getattr(parent.risk, name)
        is_plain = isinstance(level, int | float)
        level = level * random.choice([0.75, 1.2]) if is_plain else random.choice([5, 8, 12])
        return _proposal(f"Move risk.{name}.", parent, {f"risk.{name}": round(level, 2)})
    join, kept = _JOINS[block], _conditions(parent, block)
    loose = [condition for condition in kept if not _is_stop(condition)]
    moves = ["Add"] * (len(loose) < 3) + ["Replace"] * 2 * bool(loose)
    move = random.choice(moves + ["Drop"] * (len(loose) > 1))
    if move != "Add":
        kept.remove(random.choice(loose))
    if move != "Drop":
        kept.append(random.choice([it for it in parts[join.parts] if it not in kept]))
    edits = {f"{block}.when": join.word.join(sorted(kept))}
    return _proposal(f"{move} an {block} condition.", parent, edits)


def cross(parent: Strategy, other: Strategy, random: Random) -> Proposal:
    """Take the other's entry or exit, or one condition of it."""
    block = random.choice(list(_JOINS))
    taken, reason = _conditions(other, block), f"Take the other's {block}."
    if taken and random.random() < 0.5:
        taken = [*_conditions(parent, block), random.choice(taken)]
        reason = f"Add one of the other's {block} conditions."
    edits: dict[str, Any] = {f"{block}.when": _JOINS[block].word.join(sorted({*taken})) or None}
    edits |= {f"signals.{k}": v for k, v in other.signals.items() if k not in parent.signals}
    new = [name for name in other.params if name not in parent.params]
    edits |= {f"params.{name}": other.params[name] for name in new}
    edits |= {f"ranges.{name}": other.ranges[name] for name in new if name in other.ranges}
    return Proposal.of(reason, edits)


@cache
def _parts() -> dict[str, Any]:
    parts: dict[str, Any] = yaml.safe_load(Path(__file__).with_name("rule_parts.yaml").read_bytes())
    return parts


def _proposal(reason: str, parent: Strategy, edits: dict[str, Any]) -> Proposal:
    trees = (read(text) for text in edits.values() if isinstance(text, str))
    names = {node.id for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Name)}
    new = sorted(names & _parts()["ranges"].keys() - parent.params.keys())
    return Proposal.of(reason, edits, {f"params.{it}": _parts()["ranges"][it] for it in new})


def _conditions(strategy: Strategy, block: str) -> list[str]:
    """What an entry joins with `and`, or an exit with `or`, with lists of signals spelled out."""
    join = _JOINS[block]

    def split(tree: ast.expr) -> list[str]:
        match tree:
            case ast.BoolOp(joined, values) if isinstance(joined, join.op):
                return [text for value in values for text in split(value)]
            case ast.BoolOp():
                return [f"({ast.unparse(tree)})"]
            case ast.Call(ast.Name(call), [ast.Name(group)]) if call == join.function:
                items = strategy.signals.get(group, [group])
                return [text for item in items for text in split(read(str(item)))]
        return [ast.unparse(tree)]

    when = getattr(strategy, block).when
    return [] if when is None else split(read(str(when)))


def _is_stop(condition: str) -> bool:
    """Whether it exits on a drawdown, or on a profit that is under some level."""
    for node in ast.walk(read(condition)):
        match node:
            case ast.Name("drawdown_from_peak" | "account_drawdown_pct"):
                return True
            case ast.Compare(left, operators, rights):
                for side, operator in zip([left, *rights], operators, strict=False):
                    names = {it.id for it in ast.walk(side) if isinstance(it, ast.Name)}
                    if "position_pnl_pct" in names and isinstance(operator, ast.Lt | ast.LtE):
                        return True
    return False
