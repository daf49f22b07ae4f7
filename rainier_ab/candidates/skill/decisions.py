"""What a panel decided on one name and day, and the table that keeps it."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, date, datetime

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from rainier_ab.candidates.skill.answers import SIGNS, Thesis, View
from rainier_ab.digests import digest
from rainier_ab.llm.questions import Fault
from rainier_ab.market.calendar import Calendar
from rainier_ab.store.log import TIMESTAMP
from rainier_ab.store.tables import Store, Table
from rainier_ab.window import Window

LIVE_DAYS = 4  # A Friday's thesis may be written on the morning after a long weekend.
THESES = Table(
    "theses",
    pa.schema(
        {
            "recorded_at": TIMESTAMP,
            "skill_yaml_sha": pa.string(),
            "date": pa.date32(),
            "symbol": pa.string(),
            "is_shortlisted": pa.bool_(),
            "direction": pa.string(),
            "confidence": pa.float64(),
            "cancelled": pa.string(),
            "decision_hash": pa.string(),
            "decision": pa.string(),
        }
    ),
    day_column="date",
    part_rows=2_000,
)


class Effort(BaseModel, frozen=True):
    """What one stage took when its calls were first made."""

    calls: int
    seconds: float
    tokens: int
    cost_usd: float | None
    rejections: tuple[tuple[str, ...], ...]  # The kinds of fault of each rejected answer.


class Decision(BaseModel, frozen=True):
    """It has a `thesis`, or else a `cancellation`."""

    symbol: str
    day: date
    close: float | None
    evidence_hash: str
    evidence_seconds: float
    views: dict[str, View]
    thesis: Thesis | None
    cancellation: Fault | None
    efforts: dict[str, Effort]

    @property
    def sign(self) -> int:
        return SIGNS[self.thesis.direction] if self.thesis else 0


def record_decisions(
    store: Store, skill_sha: str, decisions: list[Decision], is_shortlisted: bool
) -> list[Decision]:
    """Store the new ones. All come back as first stored, so a replay's timings are the same."""
    if not decisions:
        return []
    days = Window(min(each.day for each in decisions), max(each.day for each in decisions))
    recorded, rows = [], []
    with store.transaction() as transaction:
        stored = _read(store, skill_sha, days).to_pydict()
        texts = dict(zip(stored["decision_hash"], stored["decision"], strict=True))
        for decision in decisions:
            key = digest(is_shortlisted, decision.model_dump_json(exclude={"evidence_seconds"}))
            if key in texts:
                recorded.append(Decision.model_validate_json(texts[key]))
                continue
            recorded.append(decision)
            thesis, cancellation = decision.thesis, decision.cancellation
            rows.append(
                {
                    "recorded_at": datetime.now(UTC),
                    "skill_yaml_sha": skill_sha,
                    "date": decision.day,
                    "symbol": decision.symbol,
                    "is_shortlisted": is_shortlisted,
                    "direction": thesis and thesis.direction,
                    "confidence": thesis and thesis.confidence,
                    "cancelled": cancellation and cancellation.kind,
                    "decision_hash": key,
                    "decision": decision.model_dump_json(),
                }
            )
        transaction.append(THESES, pa.Table.from_pylist(rows, THESES.schema))
    return recorded


def paper_decisions(
    store: Store, skill_sha: str, days: Window, calendar: Calendar
) -> list[Decision]:
    """Those on shortlisted names, with the one that counts first where evidence was revised.

    That is the last one made before the next open. A day with none has its late ones, in order.
    """
    rows = _read(store, skill_sha, days)
    rows = rows.filter(rows["is_shortlisted"])
    made: defaultdict[date, list[tuple[datetime, Decision]]] = defaultdict(list)
    for recorded_at, decision in zip(rows["recorded_at"].to_pylist(), _parse(rows), strict=True):
        made[decision.day].append((recorded_at, decision))
    decisions = []
    for day, of_day in sorted(made.items()):
        deadline = calendar.opens_at(calendar.shift(day, 1))
        on_time = [decision for recorded_at, decision in of_day if recorded_at < deadline]
        decisions += on_time[::-1] or [decision for _, decision in of_day]
    return decisions


def foresighted_decisions(
    store: Store, skill_sha: str, days: Window, hindsight_until: date
) -> list[Decision]:
    """Those whose outcome no model could remember: after its cut-off, or made at the time."""
    rows = _read(store, skill_sha, days)
    delay = pc.days_between(rows["date"], rows["recorded_at"].cast(pa.date32()))
    is_blind = pc.or_(pc.greater(rows["date"], hindsight_until), pc.less_equal(delay, LIVE_DAYS))
    return _parse(rows.filter(is_blind))


def first_of_each(decisions: Iterable[Decision]) -> dict[tuple[date, str], Decision]:
    first: dict[tuple[date, str], Decision] = {}
    for decision in decisions:
        first.setdefault((decision.day, decision.symbol), decision)
    return first


def _read(store: Store, skill_sha: str, days: Window) -> pa.Table:
    """In the order stored."""
    rows = store.read(THESES, days.first, days.last)
    return rows.filter(pc.equal(rows["skill_yaml_sha"], skill_sha))


def _parse(rows: pa.Table) -> list[Decision]:
    return [Decision.model_validate_json(text) for text in rows["decision"].to_pylist()]
