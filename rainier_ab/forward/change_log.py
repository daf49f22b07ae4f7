"""The append-only record of changes to paper strategies, and how one is made or reverted."""

from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime
from itertools import takewhile
from typing import Annotated, Any, Literal

import pyarrow as pa
from pydantic import BaseModel, Field

from rainier_ab.candidates.overrides import differences
from rainier_ab.candidates.rules.logic import SIZE
from rainier_ab.candidates.rules.settings import Strategy
from rainier_ab.candidates.rules.simulator import Simulation
from rainier_ab.documents import StrictModel
from rainier_ab.errors import (
    NotFoundError,
    RainierError,
    unknown,
)
from rainier_ab.forward.paper_log import append_action, find_paper, today
from rainier_ab.llm.questions import Fault
from rainier_ab.store.log import TIMESTAMP
from rainier_ab.store.tables import Store, Table

Severity = Literal["critical", "major", "minor"]
Confidence = Annotated[float, Field(ge=0, le=1)]
OPERATOR, LOSS_TRIGGER = "operator", "loss trigger"
Status = Literal["refused", "reported", "queued", "rejected", "applied", "undone"]
# A later row for the same change replaces an earlier one.
CHANGES = Table(
    "changes",
    pa.schema(
        {
            "recorded_at": TIMESTAMP,
            "change_id": pa.string(),
            "strategy": pa.string(),
            "status": pa.string(),
            "content": pa.string(),
        }
    ),
    part_rows=1_000,
)


class Issue(StrictModel):
    severity: Severity
    text: Annotated[str, Field(max_length=300)]


class Criticism(StrictModel):
    issues: Annotated[tuple[Issue, ...], Field(max_length=8)]
    confidence: Confidence


class Ruling(StrictModel):
    approve: bool
    confidence: Confidence


class Jury(BaseModel, frozen=True):
    """A member that was not asked, or gave no valid answer, has none."""

    proposer: dict[str, Any] | None = None  # Its `Proposal`.
    critic: Criticism | None = None
    judge: Ruling | None = None


class Change(BaseModel, frozen=True):
    id: str = ""
    strategy: str
    status: Status
    author: str
    trigger: str
    before: dict[str, Any]
    after: dict[str, Any]
    reason: str = ""
    effect: dict[str, tuple[float | None, float | None]] = {}  # Before and after, on train.
    jury: Jury = Jury()
    refusals: tuple[Fault, ...] = ()
    held_because: tuple[str, ...] = ()  # Why it needs a person.
    decided_by: str | None = None
    edits: dict[str, Any] = {}  # The operator's, on approving it.
    note: str = ""
    day: date | None = None  # The close from which it holds.
    revert_at_loss_pct: float | None = None  # Set where no person approved it.

    @property
    def diff(self) -> dict[str, tuple[Any, Any]]:
        return differences(*map(Strategy.model_validate, (self.before, self.after)))


def settings_of(strategy: Strategy) -> dict[str, Any]:
    return strategy.model_dump(mode="json", exclude_defaults=True)


def read_changes(store: Store) -> list[Change]:
    """Each as it stands now, in the order in which they were proposed."""
    rows = store.read(CHANGES, columns=["change_id", "content"]).to_pydict()
    return list(map(Change.model_validate_json, dict(zip(*rows.values(), strict=True)).values()))


def applied_changes(store: Store, name: str) -> list[Change]:
    """Those in force on one strategy, in the order in which they were made."""
    rows = store.read(CHANGES, columns=["change_id", "status"]).to_pylist()
    changes = {it.id: it for it in read_changes(store) if it.strategy == name}
    made = [changes.get(row["change_id"]) for row in rows if row["status"] == "applied"]
    return [change for change in made if change and change.status == "applied"]


def find_change(store: Store, change_id: str) -> Change:
    changes = {change.id: change for change in read_changes(store)}
    if change_id not in changes:
        raise NotFoundError(unknown("change", change_id, changes))
    return changes[change_id]


def why_not_in_place(before: Strategy, after: Strategy) -> str | None:
    """A book goes on through a change only if the change can start on a day."""
    old, new = before.logic.trees, after.logic.trees
    whole = {name for name, value in before if value != getattr(after, name)}
    whole -= {"params", "ranges", "signals", "entry", "exit", "risk"}
    whole |= {".".join(map(str, place)) for place in old.keys() ^ new.keys()}
    whole |= {"the kind of entry.size"} if old[SIZE].op != new[SIZE].op else set()
    if not whole:
        return None
    return (
        f"On paper, {', '.join(sorted(whole))} cannot be added, removed or replaced. That needs a "
        "new `rainier-ab paper start`."
    )


def store_change(store: Store, change: Change, undone: Sequence[Change] = ()) -> Change:
    """Record it. If its status is `applied`, the strategy changes in the same transaction."""
    with store.transaction() as transaction:
        update: dict[str, Any] = {"id": change.id or f"c{len(read_changes(store)) + 1}"}
        now = {"recorded_at": datetime.now(UTC)}
        if change.status == "applied":
            paper, after = find_paper(store, change.strategy), Strategy.model_validate(change.after)
            if settings_of(paper.strategy) != change.before:
                raise RainierError(
                    f"{paper.name} has changed since this was proposed. Propose anew."
                )
            if obstacle := why_not_in_place(paper.strategy, after):
                raise RainierError(obstacle)
            update["day"] = today(store)
            append_action(transaction, "change", paper.name, update["day"], after)
        change = change.model_copy(update=update)
        records = [
            now
            | {"change_id": it.id, "strategy": it.strategy, "status": it.status}
            | {"content": it.model_dump_json()}
            for it in (*(each.model_copy(update={"status": "undone"}) for each in undone), change)
        ]
        transaction.append(CHANGES, pa.Table.from_pylist(records, CHANGES.schema))
    return change


def revert_losers(store: Store, runs: Mapping[str, Simulation]) -> list[Change]:
    """Undo all such changes since a person last decided, if the book fell too far after any."""
    reverts = []
    for name, run in runs.items() if store.read(CHANGES, columns=["status"]).num_rows else ():
        made = applied_changes(store, name)
        chain = list(takewhile(lambda it: it.revert_at_loss_pct, reversed(made)))[::-1]
        for change in chain:
            assert change.day and change.revert_at_loss_pct
            curve = run.outcomes.equity.curve[run.corpus.session(change.day) - run.span.first :]
            if (
                len(curve)
                and (loss := 100 * (1 - curve.min() / curve[0])) >= change.revert_at_loss_pct
            ):
                revert = Change(
                    strategy=name,
                    status="applied",
                    author=LOSS_TRIGGER,
                    decided_by=LOSS_TRIGGER,
                    trigger=f"A loss of {loss:.2f}% since {change.id}.",
                    reason=f"Undo {', '.join(each.id for each in chain)}.",
                    before=chain[-1].after,
                    after=chain[0].before,
                )
                reverts.append(store_change(store, revert, chain))
                break
    return reverts
