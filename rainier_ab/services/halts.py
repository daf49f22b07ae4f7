"""Halting the orders of rule strategies, and lifting halts. None of this loads the engine."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date

import pyarrow as pa

from rainier_ab.candidates.rules.halts import Halt, same_target
from rainier_ab.forward import halting
from rainier_ab.results import Result, Rows
from rainier_ab.services.requests import service
from rainier_ab.workspace import Workspace

_COLUMNS = ("reach", "target", "author", "day", "reason", "limit", "is_shadow")


@dataclass(frozen=True)
class Halted(Halt, Result):
    """A new halt, and those that were already in force on the same target."""

    earlier: list[Halt] = field(default_factory=list)

    def summary(self) -> str:
        """What the halt stops, and what it does not."""
        since = "" if self.day == date.min else f" from the close of {self.day}"
        lines = [
            f"Halted {self.target or 'everything'}{since}. "
            "Stops and targets already set still hold."
        ]
        if self.reach != "strategy" or self.is_shadow:
            lines.append("A rule strategy's shadow that it covers can no longer give a verdict.")
        return "\n".join([*lines, *(f"Halted already: {it}" for it in self.earlier)])

    def rows(self) -> pa.Table:
        """One row, for the new halt."""
        return _table([self])


class Resumed(Result, list[Halt]):
    """A list of the halts that were lifted. `remaining` has those still in force."""

    def __init__(self, lifted: Iterable[Halt], remaining: list[Halt]) -> None:
        super().__init__(lifted)
        self.remaining = remaining

    def summary(self) -> str:
        """What was lifted, and what is still halted."""
        lifted = [f"Lifted the halt of {it}" for it in self]
        remaining = [f"Still halted: {it}" for it in self.remaining]
        return "\n".join([*lifted, "Entries may be signalled again at the next close.", *remaining])

    def rows(self) -> pa.Table:
        """One row for each halt that was lifted."""
        return _table(self)


@service
def halt(
    workspace: Workspace, strategy: str | None = None, symbol: str | None = None, reason: str = ""
) -> Halted:
    """Stop orders from the last stored close until `resume`, pending ones included.

    It covers every rule strategy, or one `strategy` (a paper strategy's name, or a shadow's
    EXPERIMENT.CANDIDATE), or one `symbol`. `reason` is for the record.
    """
    new = halting.halt(workspace, strategy, symbol, reason)
    alike = [it for it in halting.halts_in_force(workspace) if same_target(new, it)]
    return Halted(**vars(new), earlier=alike[:-1])


@service
def resume(
    workspace: Workspace, strategy: str | None = None, symbol: str | None = None, reason: str = ""
) -> Resumed:
    """Lift the halts on everything, on one `strategy` or on one `symbol`, a guardrail's too."""
    lifted = halting.resume(workspace, strategy, symbol, reason)
    return Resumed(lifted, halting.halts_in_force(workspace))


@service
def halts(workspace: Workspace) -> Rows:
    """The halts in force, oldest first. `limit` names the guardrail that tripped, if one did."""
    return Rows(_table(halting.halts_in_force(workspace)))


def _table(listed: Iterable[Halt]) -> pa.Table:
    halts = list(listed)
    return pa.table({name: [getattr(it, name) for it in halts] for name in _COLUMNS})
