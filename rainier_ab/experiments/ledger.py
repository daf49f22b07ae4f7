"""The ledger of which settings were tried and which days were revealed. Nothing is ever removed."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import cached_property
from typing import Any, Literal

import pyarrow as pa

from rainier_ab.candidates.overrides import flatten, shared_settings
from rainier_ab.digests import digest
from rainier_ab.store.log import TIMESTAMP
from rainier_ab.store.tables import Store, Table, Transaction
from rainier_ab.window import Window

Action = Literal["pin", "define", "reveal", "look", "freeze"]

LEDGER = Table(
    "ledger",
    pa.schema(
        {
            "recorded_at": TIMESTAMP,
            "action": pa.string(),
            "experiment_id": pa.string(),
            "design": pa.string(),
            "stage": pa.string(),
            "first": pa.date32(),
            "last": pa.date32(),
            "detail": pa.string(),
        }
    ),
    part_rows=2_000,
)


@dataclass(frozen=True)
class Design:
    """All that was decided before results were seen. It has no names, so renaming buys nothing."""

    candidate_type: str
    layer: list[str]
    champion: str  # The hash of its settings.
    challengers: Mapping[str, Mapping[str, Any]]  # Each one's hash, and its stated settings.
    terms: Mapping[str, Any]  # Whatever decides the score on train.
    bar: Mapping[str, Any]  # Whatever else decides the verdict.
    evaluations: int = 0  # Further settings that an optimiser tried on the way to these.
    champion_settings: Mapping[str, Any] | None = None

    @cached_property
    def hash(self) -> str:
        challengers = sorted(self.challengers)
        return digest(
            self.layer, self.champion, challengers, self.terms, self.bar, self.evaluations
        )

    @property
    def holdout(self) -> Window | None:
        days = self.bar.get("holdout", "None")
        return None if days == "None" else Window.parse(days)

    def shares_layer_with(self, other: "Design") -> bool:
        is_alike = self.candidate_type == other.candidate_type
        return is_alike and bool(shared_settings(self.layer, other.layer))

    def champion_differs_in_layer(self, other: "Design") -> bool:
        """As when someone tries new weights by editing a champion file."""
        if self.candidate_type != other.candidate_type or other.champion_settings is None:
            return False
        ours, theirs = flatten(self.champion_settings or {}), flatten(other.champion_settings)
        differing = [name for name in ours | theirs if ours.get(name) != theirs.get(name)]
        return bool(shared_settings(self.layer, differing))


@dataclass(frozen=True)
class Entry:
    revision: int
    recorded_at: datetime
    action: Action
    experiment_id: str
    design: str | None
    stage: str | None
    first: date | None
    last: date | None
    detail: str

    @property
    def window(self) -> Window:
        return Window(self.first or date.min, self.last or date.min)

    @cached_property
    def facts(self) -> dict[str, Any]:
        facts: dict[str, Any] = json.loads(self.detail)
        return facts


class Ledger:
    """The entries as they stood when it was made, oldest first."""

    def __init__(self, store: Store) -> None:
        self.entries = [Entry(**row) for row in store.read(LEDGER).to_pylist()]
        self.definitions = {str(entry.design): entry for entry in self.of("define")}
        self._designs: dict[str | None, Design] = {}

    def of(self, *actions: Action) -> list[Entry]:
        return [entry for entry in self.entries if entry.action in actions]

    def design_of(self, entry: Entry) -> Design:
        if entry.design not in self._designs:
            self._designs[entry.design] = Design(**self.definitions[str(entry.design)].facts)
        return self._designs[entry.design]

    def bearing_on(self, design: Design) -> list[Entry]:
        """The reveals and looks that showed a result for some setting of the design's layer."""
        return [
            entry
            for entry in self.of("reveal", "look")
            if design.shares_layer_with(other := self.design_of(entry))
            or design.champion_differs_in_layer(other)
        ]

    def trial_count(self) -> int:
        """How many distinct settings have ever been scored in this workspace."""
        designs = [self.design_of(entry) for entry in self.definitions.values()]
        settings = {each for design in designs for each in (design.champion, *design.challengers)}
        return len(settings) + sum(design.evaluations for design in designs)

    def enter(
        self,
        transaction: Transaction,
        action: Action,
        experiment_id: str,
        design: Design,
        stage: str,
        window: Window,
        facts: Mapping[str, Any] | None = None,
    ) -> None:
        """Record a reveal or a look, unless an entry already covers it, and the design if new."""
        detail = json.dumps(facts or {}, sort_keys=True)
        is_covered = any(
            (entry.design, entry.stage, entry.detail) == (design.hash, stage, detail)
            and window.first in entry.window
            and window.last in entry.window
            for entry in self.of(action)
        )
        rows = []
        if design.hash not in self.definitions:
            content = {name: getattr(design, name) for name in Design.__dataclass_fields__}
            rows.append(entry_row("define", experiment_id, json.dumps(content), design.hash))
        if not is_covered:
            rows.append(entry_row(action, experiment_id, detail, design.hash, stage, window))
        append_entries(transaction, *rows)


def enter_reveal(
    store: Store, experiment_id: str, design: Design, stage: str, window: Window
) -> None:
    """Call this before any result on `window` is shown or stored."""
    with store.transaction() as transaction:
        Ledger(store).enter(transaction, "reveal", experiment_id, design, stage, window)


def append_entries(transaction: Transaction, *rows: Mapping[str, object]) -> None:
    transaction.append(LEDGER, pa.Table.from_pylist(list(rows), LEDGER.schema))


def entry_row(
    action: Action,
    experiment_id: str,
    detail: str,
    design: str | None = None,
    stage: str | None = None,
    window: Window | None = None,
) -> dict[str, object]:
    return {
        "recorded_at": datetime.now(UTC),
        "action": action,
        "experiment_id": experiment_id,
        "design": design,
        "stage": stage,
        "first": window and window.first,
        "last": window and window.last,
        "detail": detail,
    }
