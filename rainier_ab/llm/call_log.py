"""Every call to a model, with its cost, and every rejected answer. An unknown cost is None."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime
from threading import Lock
from typing import Any, NamedTuple

import pyarrow as pa

from rainier_ab.extras import require_extra
from rainier_ab.llm.settings import Model
from rainier_ab.store.log import TIMESTAMP
from rainier_ab.store.manifest import Manifest
from rainier_ab.store.tables import Store, Table

BYTES_A_TOKEN = 3
SHADOW_PURPOSE = "shadow: "  # It starts the purpose of each call made for a paper basket.
_ABOUT = {
    "recorded_at": TIMESTAMP,
    "prompt_hash": pa.string(),
    "model": pa.string(),
    "purpose": pa.string(),
}
CALLS = Table(
    "model_calls",
    pa.schema(
        _ABOUT
        | {
            "input_tokens": pa.int64(),
            "output_tokens": pa.int64(),
            "seconds": pa.float64(),
            "cost_usd": pa.float64(),
            "budgeted_usd": pa.float64(),
            "answer": pa.string(),
            "failure": pa.string(),
        }
    ),
    part_rows=1_000,
)
REJECTIONS = Table(
    "model_rejections",
    pa.schema(_ABOUT | {"kind": pa.string(), "reason": pa.string()}),
    part_rows=5_000,
)


class Tokens(NamedTuple):
    """`input` includes those read from and written to a cache, and `output` any reasoning."""

    input: int
    output: int
    cache_read: int = 0
    cache_write: int = 0


def estimate_tokens(text: str) -> int:
    """About right for JSON with figures in it, and high for English prose."""
    return -(-len(text.encode()) // BYTES_A_TOKEN)


def cost_usd(model: Model, tokens: Tokens) -> float | None:
    """At the stated prices, or else at a hosted model's list prices, those of its cache too."""
    if model.input_price is not None and model.output_price is not None:
        return (tokens.input * model.input_price + tokens.output * model.output_price) / 1e6
    if model.provider is None:
        return None
    require_extra("genai_prices", "llm")
    from genai_prices import Usage, calc_price

    usage = Usage(
        input_tokens=tokens.input,
        output_tokens=tokens.output,
        cache_read_tokens=tokens.cache_read,
        cache_write_tokens=tokens.cache_write,
    )
    try:
        return float(calc_price(usage, model.served_name, provider_id=model.provider).total_price)
    except (LookupError, ValueError):  # An unlisted model, or counts that contradict each other.
        return None


def total_cost(costs: Iterable[float | None]) -> float | None:
    """Unknown if any part is."""
    total = 0.0
    for cost in costs:
        if cost is None:
            return None
        total += cost
    return round(total, 10)


@dataclass(frozen=True)
class Call:
    """It has an `answer`, a `failure`, or for a refusal both. What is unknown is None."""

    recorded_at: datetime
    prompt_hash: str
    model: str
    purpose: str
    input_tokens: int | None
    output_tokens: int | None
    seconds: float
    cost_usd: float | None
    budgeted_usd: float | None  # The cost, or for a call that reported none, the most it can be.
    answer: str | None
    failure: str | None

    @property
    def tokens(self) -> int:
        return (self.input_tokens or 0) + (self.output_tokens or 0)


class Records:
    """The first stored answer to a prompt is its answer for good, in every process."""

    def __init__(self, store: Store) -> None:
        self.answers: dict[str, Call] = {}
        self._store = store
        self._seen: Counter[str] = Counter()  # The rows of each table that are accounted for.
        self._spent: defaultdict[tuple[date, bool], float] = defaultdict(float)
        self._rejected: set[tuple[str, str]] = set()
        self._unsaved_calls: list[Call] = []
        self._unsaved_rejections: list[dict[str, Any]] = []
        self._saving = Lock()
        with store.locked() as manifest:
            self._catch_up(manifest)

    def spent_today(self, for_shadow: bool) -> float:
        return self._spent.get((datetime.now(UTC).date(), for_shadow), 0.0)

    def add(self, call: Call) -> None:
        self._unsaved_calls.append(call)

    def reject(self, call: Call, kind: str, reason: str) -> None:
        """A replay meets the same faults again, and they are logged once."""
        if (call.prompt_hash, reason) not in self._rejected:
            self._rejected.add((call.prompt_hash, reason))
            about = {name: getattr(call, name) for name in _ABOUT}
            self._unsaved_rejections.append(about | {"kind": kind, "reason": reason})

    def save(self) -> None:
        """Store all that was added, in one change. Another thread may go on adding."""
        with self._saving:
            calls, rejections = self._unsaved_calls[:], self._unsaved_rejections[:]
            if not calls and not rejections:
                return
            with self._store.locked() as manifest, self._store.transaction() as transaction:
                self._catch_up(manifest)
                rows = list(map(vars, calls))
                transaction.append(CALLS, pa.Table.from_pylist(rows, CALLS.schema))
                transaction.append(REJECTIONS, pa.Table.from_pylist(rejections, REJECTIONS.schema))
            self._seen.update({CALLS.name: len(calls), REJECTIONS.name: len(rejections)})
            self._note(calls)
            del self._unsaved_calls[: len(calls)], self._unsaved_rejections[: len(rejections)]

    def _catch_up(self, manifest: Manifest) -> None:
        """Take in what other runs have stored."""
        self._note(Call(**row) for row in self._unseen(CALLS, manifest, CALLS.schema.names))
        rejections = self._unseen(REJECTIONS, manifest, ["prompt_hash", "reason"])
        self._rejected.update((row["prompt_hash"], row["reason"]) for row in rejections)

    def _unseen(self, table: Table, manifest: Manifest, columns: list[str]) -> list[dict[str, Any]]:
        seen = self._seen[table.name]
        if seen == sum(part.rows for part in manifest.tables.get(table.name, [])):
            return []
        rows = self._store.read_after(table, seen)
        self._seen[table.name] += len(rows)
        return list(rows.select(columns).to_pylist())

    def _note(self, calls: Iterable[Call]) -> None:
        for call in calls:
            for_shadow = call.purpose.startswith(SHADOW_PURPOSE)
            self._spent[call.recorded_at.date(), for_shadow] += call.budgeted_usd or 0.0
            if call.answer is not None:
                self.answers.setdefault(call.prompt_hash, call)


def read_calls(store: Store) -> list[Call]:
    return [Call(**row) for row in store.read(CALLS, columns=CALLS.schema.names).to_pylist()]


def summarize_models(store: Store) -> list[dict[str, Any]]:
    """For each model: its answers, their cost, and how many were rejected for each cause."""
    calls: defaultdict[str, list[Call]] = defaultdict(list)
    for call in read_calls(store):
        calls[call.model].append(call)
    causes: defaultdict[str, set[str]] = defaultdict(set)
    for row in store.read(REJECTIONS, columns=["prompt_hash", "kind"]).to_pylist():
        causes[row["prompt_hash"]].add(row["kind"])
    summaries = []
    for model, made in sorted(calls.items()):
        answered = [call for call in made if call.answer is not None]
        rejected = [causes[call.prompt_hash] for call in answered if causes[call.prompt_hash]]
        counts = Counter(kind for kinds in rejected for kind in sorted(kinds))
        summaries.append(
            {
                "model": model,
                "answers": len(answered),
                "failed_calls": len(made) - len(answered),
                "tokens": sum(call.tokens for call in answered),
                "seconds": sum(call.seconds for call in answered),
                "cost_usd": total_cost(call.cost_usd for call in answered),
                "rejected": len(rejected),
                "rejected_rate": len(rejected) / len(answered) if answered else None,
                "causes": ", ".join(f"{kind} {count}" for kind, count in counts.most_common()),
            }
        )
    return summaries
