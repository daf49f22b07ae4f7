"""The append-only record of halts, and of the operator lifting them."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from datetime import UTC, date, datetime
from typing import Literal

import pyarrow as pa

from rainier_ab.store.log import TIMESTAMP
from rainier_ab.store.tables import Store, Table, Transaction

Reach = Literal["everything", "strategy", "symbol"]

HALTS = Table(
    "halts",
    pa.schema(
        {
            "recorded_at": TIMESTAMP,
            "action": pa.string(),
            "author": pa.string(),
            "reach": pa.string(),
            "target": pa.string(),
            "settings_hash": pa.string(),
            "reason": pa.string(),
            "day": pa.date32(),
            "paper_day": pa.date32(),
        }
    ),
    part_rows=10_000,
)


@dataclass(frozen=True)
class Halt:
    """It stops the orders signalled from the close of `day` to that of `lifted`."""

    action: Literal["halt", "lift", "withdraw"]  # A guardrail withdraws a halt on a false move.
    author: Literal["operator", "guardrail"]
    reach: Reach
    target: str  # A strategy's name, a symbol, or nothing.
    settings_hash: str  # A strategy's, so that renaming it lifts nothing.
    reason: str
    day: date  # The last day with prices at the time.
    paper_day: date  # The last day that paper trading had dealt with, which may be earlier.
    lifted: date | None = None

    def names(self, name: str, settings_hash: str) -> bool:
        is_same = self.settings_hash == settings_hash or self.target == name
        return self.reach == "strategy" and is_same

    def lifts(self, halt: "Halt") -> bool:
        is_same = (self.reach, self.target) == (halt.reach, halt.target)
        return is_same or (self.reach == "strategy" and halt.names("", self.settings_hash))

    def __str__(self) -> str:
        return f"{self.target or 'everything'}, by the {self.author} on {self.day}: {self.reason}"


def read_halts(store: Store, revision: int | None = None) -> list[Halt]:
    """Halts and lifts, oldest first. A halt that was lifted says when, and none was withdrawn."""
    names = HALTS.schema.names[1:]
    record: list[Halt] = []
    for row in store.read(HALTS, revision=revision, columns=names).to_pylist():
        new = Halt(**row)
        if new.action == "withdraw":
            withdrawn = replace(new, action="halt")
            record = [old for old in record if replace(old, lifted=None) != withdrawn]
            continue
        if new.action == "lift":
            record = [
                replace(old, lifted=new.day) if is_in_force(old) and new.lifts(old) else old
                for old in record
            ]
        record.append(new)
    return record


def is_in_force(halt: Halt) -> bool:
    return halt.action == "halt" and halt.lifted is None


def append_halts(transaction: Transaction, halts: Sequence[Halt]) -> None:
    rows = [asdict(halt) | {"recorded_at": datetime.now(UTC)} for halt in halts]
    transaction.append(HALTS, pa.Table.from_pylist(rows, HALTS.schema))
