"""The append-only record of which strategies are on paper, and what they wanted each evening."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime
from functools import cached_property
from itertools import pairwise
from typing import Literal, NamedTuple

import pyarrow as pa

from rainier_ab.candidates.rules.halts import Halt
from rainier_ab.candidates.rules.settings import Strategy
from rainier_ab.candidates.rules.type import as_candidate
from rainier_ab.errors import (
    NotFoundError,
    unknown,
)
from rainier_ab.market.tables import PRICES
from rainier_ab.store.log import TIMESTAMP
from rainier_ab.store.tables import Store, Table, Transaction

PAPER_STRATEGIES = Table(
    "paper_strategies",
    pa.schema(
        {
            "recorded_at": TIMESTAMP,
            "action": pa.string(),  # start, change or stop
            "name": pa.string(),
            "day": pa.date32(),
            "settings": pa.string(),
            "cost_bps": pa.float64(),
        }
    ),
    part_rows=2_000,
)
# A later row for the same strategy and date replaces an earlier one.
PAPER_DAYS = Table(
    "paper_days",
    pa.schema(
        {
            "recorded_at": TIMESTAMP,
            "name": pa.string(),
            "date": pa.date32(),
            "symbols": pa.list_(pa.string()),  # To be held after the next open.
            "equity": pa.float64(),
        }
    ),
    day_column="date",
    part_rows=10_000,
)


class Evening(NamedTuple):
    symbols: list[str]
    equity: float


@dataclass(frozen=True)
class Version:
    """Settings that hold from the close of `day`."""

    day: date
    strategy: Strategy
    recorded_at: datetime

    @cached_property
    def hash(self) -> str:
        return as_candidate(self.strategy).hash


@dataclass
class PaperStrategy:
    """Its settings are those that it started with or was changed to, whatever its file says."""

    name: str
    cost_bps: float
    versions: list[Version] = field(default_factory=list)
    evenings: dict[date, Evening] = field(default_factory=dict)
    is_stopped: bool = False

    @property
    def strategy(self) -> Strategy:
        return self.versions[-1].strategy

    @property
    def started(self) -> date:
        return self.versions[0].day

    @property
    def last_day(self) -> date:
        return max(self.evenings, default=self.started)

    @property
    def earlier(self) -> list[tuple[date, Strategy]]:
        """Former settings, and the close at which each was replaced."""
        return [(new.day, old.strategy) for old, new in pairwise(self.versions)]

    def reached_by(self, record: Iterable[Halt]) -> Iterator[Halt]:
        """The halts on it. One that met its settings under another name outlasts a change."""
        ends = [*(version.day for version in self.versions[1:]), date.max]
        for halt in (it for it in record if it.action == "halt"):
            if halt.reach != "strategy" or halt.target == self.name:
                yield halt
                continue
            for version, end in zip(self.versions, ends, strict=True):
                was_in_force = halt.paper_day <= end and version.day <= (halt.lifted or date.max)
                if was_in_force and version.hash == halt.settings_hash:
                    yield replace(halt, paper_day=max(halt.paper_day, version.day))
                    break


def clock() -> datetime:
    return datetime.now(UTC)


def today(store: Store) -> date:
    """The last stored close, whose orders can still be decided again."""
    prices = store.extent(PRICES)
    assert prices is not None
    return prices.last


def ever_on_paper(store: Store) -> list[PaperStrategy]:
    papers: dict[str, PaperStrategy] = {}
    for row in store.read(PAPER_STRATEGIES).to_pylist():
        paper = papers.setdefault(row["name"], PaperStrategy(row["name"], row["cost_bps"]))
        if row["action"] == "stop":
            paper.is_stopped = True
        else:
            strategy = Strategy.model_validate_json(row["settings"])
            paper.versions.append(Version(row["day"], strategy, row["recorded_at"]))
    for row in store.read(PAPER_DAYS, columns=["name", "date", *Evening._fields]).to_pylist():
        papers[row["name"]].evenings[row["date"]] = Evening(row["symbols"], row["equity"])
    return list(papers.values())


def on_paper(store: Store) -> list[PaperStrategy]:
    return [paper for paper in ever_on_paper(store) if not paper.is_stopped]


def find_paper(store: Store, name: str) -> PaperStrategy:
    papers = {paper.name: paper for paper in on_paper(store)}
    if name not in papers:
        raise NotFoundError(unknown("paper strategy", name, papers))
    return papers[name]


def append_action(
    transaction: Transaction,
    action: Literal["start", "change", "stop"],
    name: str,
    day: date,
    strategy: Strategy | None = None,
    cost_bps: float | None = None,
) -> None:
    settings = strategy and strategy.model_dump_json(exclude_defaults=True)
    row = {"recorded_at": clock(), "action": action, "name": name, "day": day}
    rows = [row | {"settings": settings, "cost_bps": cost_bps}]
    transaction.append(PAPER_STRATEGIES, pa.Table.from_pylist(rows, PAPER_STRATEGIES.schema))


def append_evenings(
    transaction: Transaction, evenings: Iterable[tuple[str, date, Evening]]
) -> None:
    now = {"recorded_at": clock()}
    rows = [now | {"name": name, "date": day, **it._asdict()} for name, day, it in evenings]
    transaction.append(PAPER_DAYS, pa.Table.from_pylist(rows, PAPER_DAYS.schema))
