"""The append-only registry of every score, verdict and change of champion."""

import json
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pydantic_core import to_json

from rainier_ab.digests import digest
from rainier_ab.errors import (
    NotFoundError,
    RainierError,
    unknown,
)
from rainier_ab.experiments.experiment import Experiment
from rainier_ab.experiments.verdict import Verdict
from rainier_ab.scoring.rewards import find_reward
from rainier_ab.scoring.scorecard import Scorecard
from rainier_ab.store.log import TIMESTAMP
from rainier_ab.store.tables import Store, Table, Transaction

Kind = Literal["score", "verdict", "promotion", "rollback", "imported", "tune", "research"]
Row = dict[str, Any]

REGISTRY = Table(
    "registry",
    pa.schema(
        {
            "row_id": pa.string(),
            "kind": pa.string(),
            "recorded_at": TIMESTAMP,
            "experiment_id": pa.string(),
            "candidate_id": pa.string(),
            "candidate_key": pa.string(),
            "candidate_type": pa.string(),
            "settings_hash": pa.string(),
            "champion_file": pa.string(),
            "champion_version": pa.int64(),
            "champion_hash": pa.string(),
            "stage": pa.string(),
            "window": pa.string(),
            "horizon": pa.int64(),
            "cost_bps": pa.float64(),
            "corpus_hash": pa.string(),
            "evaluator_sha": pa.string(),
            "run_id": pa.string(),
            "n_selection_days": pa.int64(),
            "n_challengers": pa.int64(),
            "n_trials": pa.int64(),
            "primary": pa.string(),
            "score": pa.float64(),
            "daily_sharpe": pa.float64(),
            "deflated_sharpe": pa.float64(),
            "verdict": pa.string(),
            "rewards": pa.string(),
            "regime_scores": pa.string(),
            "folds": pa.string(),
            "settings": pa.string(),
            "detail": pa.string(),
        }
    ),
    part_rows=5_000,
)
JSON_COLUMNS = ("rewards", "regime_scores", "folds", "settings", "detail")
_MUST_AGREE = ("corpus_hash", "window", "horizon", "cost_bps", "evaluator_sha", "primary")
COLUMNS = ("version", "window", "metrics_json", "recorded_at")


def experiment_columns(experiment: Experiment) -> Row:
    champion = experiment.champion
    return {
        "experiment_id": experiment.id,
        "candidate_type": champion.candidate.type.name,
        "champion_file": champion.name,
        "champion_version": champion.header.version,
        "champion_hash": champion.candidate.hash,
        "horizon": experiment.spec.horizon,
        "cost_bps": experiment.spec.cost_bps,
        "n_challengers": len(experiment.challengers),
        "primary": experiment.objective.primary.name,
    }


def score_rows(experiment: Experiment, cards: Iterable[Scorecard], **columns: object) -> list[Row]:
    shared = experiment_columns(experiment) | columns
    candidates = {candidate.id: candidate for candidate in experiment.candidates}
    terms = [shared[name] for name in ("champion_hash", "horizon", "cost_bps", "primary")]
    rows = []
    for card in cards:
        candidate, rewards = candidates[card.candidate_id], as_json(card.rewards)
        result = card.candidate_key, card.stage, card.window, card.corpus_hash, card.evaluator_sha
        row = {
            "row_id": digest(result, terms, rewards),
            "kind": "score",
            "candidate_id": card.candidate_id,
            "candidate_key": card.candidate_key,
            "settings_hash": candidate.hash,
            "stage": card.stage,
            "window": card.window,
            "corpus_hash": card.corpus_hash,
            "evaluator_sha": card.evaluator_sha,
            "n_selection_days": card.n_selection_days,
            "score": card.rewards[experiment.objective.primary.name],
            "daily_sharpe": card.moments and card.moments.sharpe,
            "deflated_sharpe": card.deflated_sharpe,
            "rewards": rewards,
            "regime_scores": as_json(card.regime_scores),
            "folds": as_json(card.folds),
            "settings": as_json(candidate.settings),
            "detail": as_json(card.extension | _other_reading(card)),
        }
        rows.append(shared | row)
    return rows


def _other_reading(card: Scorecard) -> Row:
    return (
        {"rewards_without_suspects": card.rewards_without_suspects}
        if card.rests_on_suspects
        else {}
    )


def verdict_rows(
    experiment: Experiment,
    champion: Scorecard,
    verdicts: Iterable[Verdict],
    corpora: Mapping[str, str],
    run_id: str,
) -> list[Row]:
    """`corpora` has the corpus hash of each window that the verdicts rest on."""
    names = ("stage", "window", "corpus_hash", "evaluator_sha")
    shared = experiment_columns(experiment) | {name: getattr(champion, name) for name in names}
    candidates = {candidate.id: candidate for candidate in experiment.challengers}
    rows, rules = [], experiment.scoring_rules | experiment.bar_rules
    for verdict in verdicts:
        candidate = candidates[verdict.candidate_id]
        row = shared | {
            "kind": "verdict",
            "run_id": run_id,
            "candidate_id": candidate.id,
            "candidate_key": experiment.key(candidate),
            "settings_hash": candidate.hash,
            "verdict": verdict.verdict,
            "detail": as_json({"verdict": verdict, "corpora": corpora, "rules": rules}),
        }
        identity = [row[name] for name in (*names, "champion_hash", "candidate_key", "detail")]
        rows.append(row | {"row_id": digest(identity)})
    return rows


def append_rows(store: Store, transaction: Transaction, rows: Sequence[Row]) -> int:
    """Append the rows whose `row_id` is new, and count them."""
    table = pa.Table.from_pylist(list(rows), REGISTRY.schema)
    stored = store.read(REGISTRY, columns=["row_id"])["row_id"].combine_chunks()
    table = table.filter(pc.invert(pc.is_in(table["row_id"], stored)))
    now = pa.repeat(pa.scalar(datetime.now(UTC), TIMESTAMP), len(table))
    at = REGISTRY.schema.get_field_index("recorded_at")
    transaction.append(REGISTRY, table.set_column(at, "recorded_at", now))
    return len(table)


def find_rows(store: Store, columns: Sequence[str] | None = None, **equal: object) -> list[Row]:
    """Rows with the given values, oldest first, with their JSON columns parsed."""
    table = store.read(REGISTRY, columns=columns and list(dict.fromkeys([*columns, *equal])))
    for name, value in equal.items():
        table = table.filter(pc.equal(table[name], value))
    return [parsed_row(row) for row in table.to_pylist()]


def compare_rows(store: Store, row_ids: Sequence[str]) -> list[Row]:
    """Score rows, best first. Rows that were not measured alike are refused."""
    table = store.read(REGISTRY)
    table = table.filter(pc.equal(table["kind"], "score"))
    wanted = pc.is_in(table["row_id"], pa.array(row_ids, pa.string()))
    rows = [parsed_row(row) for row in table.filter(wanted).to_pylist()]
    for missing in set(row_ids) - {row["row_id"] for row in rows}:
        raise NotFoundError(unknown("score row", missing, table["row_id"].to_pylist()))
    for name in _MUST_AGREE:
        if len(values := sorted({str(row[name]) for row in rows})) > 1:
            raise RainierError(
                f"These rows cannot be compared: they differ in {name} ({' and '.join(values)}). "
                "Put the candidates in one experiment, and run it."
            )
    sign = -1 if rows and find_reward(rows[0]["primary"]).direction == "higher" else 1
    return sorted(rows, key=lambda row: (row["score"] is None, sign * (row["score"] or 0)))


def as_json(value: object) -> str:
    return to_json(value, inf_nan_mode="null").decode()


def parsed_row(row: Mapping[str, Any]) -> Row:
    return {
        name: json.loads(value) if name in JSON_COLUMNS and value else value
        for name, value in row.items()
    }


def import_registry(store: Store, path: Path) -> int:
    """Append the rows that are not there yet, and count them."""
    try:
        table = pq.ParquetFile(path).read()
    except pa.ArrowException:
        raise RainierError(f"{path} is not a Parquet file.") from None
    if missing := [name for name in COLUMNS if name not in table.column_names]:
        raise RainierError(f"{path} lacks {', '.join(missing)}. It needs {', '.join(COLUMNS)}.")
    rows = {}
    for number, old in enumerate(table.to_pylist(), 1):
        try:
            row = _imported(old)
        except (ValueError, TypeError) as error:
            raise RainierError(
                f"{path}, row {number}: needs a whole version and JSON metrics_json: {error}"
            ) from None
        rows[row["row_id"]] = row
    with store.transaction() as transaction:
        return append_rows(store, transaction, list(rows.values()))


def _imported(old: Row) -> Row:
    return {
        "row_id": digest("imported", old),
        "kind": "imported",
        "champion_version": int(old["version"]),
        "window": None if old["window"] is None else str(old["window"]),
        "rewards": as_json(json.loads(old["metrics_json"] or "null")),
        "detail": as_json(old),
    }
