"""The append-only record of research runs, their steps, and what a model wrote about them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any, Literal, TypeVar

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from rainier_ab.documents import StrictModel
from rainier_ab.errors import (
    NotFoundError,
    unknown,
)
from rainier_ab.experiments.spec import Days
from rainier_ab.llm.call_log import total_cost
from rainier_ab.llm.questions import Fault
from rainier_ab.store.log import TIMESTAMP
from rainier_ab.store.tables import Store, Table, Transaction

RESEARCH = Table(
    "research",
    pa.schema(
        {
            "recorded_at": TIMESTAMP,
            "run_id": pa.string(),
            "record": pa.string(),  # The name of the class below that `content` is the JSON of.
            "content": pa.string(),
        }
    ),
    part_rows=2_000,
)
ROW_KIND = "research"  # Of its candidates, in the registry.
Record = TypeVar("Record", bound=BaseModel)


class Setting(StrictModel):
    """Where a piece of research stands. Once it is pinned, later data changes nothing."""

    train: Days
    holdout: Days
    cost_bps: float
    revision: int

    @property
    def spec_keys(self) -> dict[str, Any]:
        window = {"train": str(self.train), "holdout": str(self.holdout)}
        return {"window": window, "cost_bps": self.cost_bps, "tuned": True}


class Run(BaseModel, frozen=True):
    id: str
    champion_file: str
    champion: dict[str, Any]  # The file's content when the run began.
    start: str | None
    model: str | None
    seed: int
    evaluations: int
    setting: Setting


class Step(BaseModel, frozen=True):
    """Step 0 scores the starting candidate. Scores are Sharpe ratios on train's test folds."""

    number: int
    author: str  # A model's name, or mutation, crossover or operator.
    parents: tuple[str, ...] = ()
    explores: bool = False
    reason: str = ""
    change: str = ""
    outcome: Literal["kept", "discarded", "refused"] = "refused"
    verdict: Fault | None = None  # Why it was not kept.
    refusals: tuple[Fault, ...] = ()  # Of the attempts before it, and figures that were dropped.
    score: float | None = None
    evaluations: int = 0
    best: str = ""  # The best candidate after this step.
    best_score: float | None = None
    tokens: int = 0
    cost_usd: float | None = 0.0

    @property
    def faults(self) -> tuple[Fault, ...]:
        is_new = self.verdict not in self.refusals
        return (*self.refusals, self.verdict) if self.verdict and is_new else self.refusals


class CutShort(BaseModel, frozen=True):
    """What was paid for a step that a limit stopped."""

    cost_usd: float | None


class PostMortem(BaseModel, frozen=True):
    model: str
    steps: int
    notes: dict[str, str]
    dropped: tuple[Fault, ...]


def append_records(transaction: Transaction, run_id: str, records: Iterable[BaseModel]) -> None:
    about = {"recorded_at": datetime.now(UTC), "run_id": run_id}
    rows = [
        about | {"record": type(it).__name__, "content": it.model_dump_json()} for it in records
    ]
    transaction.append(RESEARCH, pa.Table.from_pylist(rows, RESEARCH.schema))


def read_records(store: Store, kind: type[Record], run_id: str | None = None) -> list[Record]:
    rows = store.read(RESEARCH)
    rows = rows.filter(pc.equal(rows["record"], kind.__name__))
    rows = rows if run_id is None else rows.filter(pc.equal(rows["run_id"], run_id))
    return list(map(kind.model_validate_json, rows["content"].to_pylist()))


def run_cost(store: Store, run_id: str) -> float | None:
    """None where a model's price is unknown."""
    paid = [*read_records(store, Step, run_id), *read_records(store, CutShort, run_id)]
    return total_cost(vars(each)["cost_usd"] for each in paid)


def rejections(steps: Sequence[Step]) -> dict[str, int]:
    """By cause, most common first: refused attempts, dropped figures and discarded candidates."""
    return dict(Counter(fault.kind for step in steps for fault in step.faults).most_common())


def find_run(store: Store, run_id: str) -> Run:
    runs = {run.id: run for run in read_records(store, Run)}
    if run_id not in runs:
        raise NotFoundError(unknown("research run", run_id, runs))
    return runs[run_id]
