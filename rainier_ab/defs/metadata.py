"""What the UI shows of outcomes, scorecards and registry rows."""

import os
from base64 import b64encode
from collections.abc import Callable, Mapping
from datetime import date
from functools import cache
from typing import Any
from urllib.parse import quote

import dagster as dg

from rainier_ab.daily.outcome_table import RETURN_COLUMNS
from rainier_ab.daily.roster import experiment_id_of
from rainier_ab.daily.score_entries import ScoreEntry
from rainier_ab.defs.partitions import partition_key
from rainier_ab.defs.publishing import Partition, table_of
from rainier_ab.digests import digest
from rainier_ab.experiments.registry import Row
from rainier_ab.forward.decisions import Decision
from rainier_ab.market.tables import SOURCES
from rainier_ab.report.plots import equity_sketch
from rainier_ab.report.serving import URL_VARIABLE
from rainier_ab.store.tables import Store
from rainier_ab.window import Window

Metadata = dict[str, Any]
_OF_ROW = ("row_id", "run_id", "score", "champion_version", "n_challengers", "n_trials")
SOURCES_NAMED = 3


def note_partition(key: str, day: date, note: str) -> Partition:
    return Partition(partition_key(key, day), digest(note), {"note": note})


def outcome_partition(row: Row, day_hash: str | None, paper: Decision | None) -> Partition:
    metadata: Metadata = {"basket": " ".join(row["symbols"]) or "none"}
    if row["sealed_by"]:
        metadata["note"] = f"Sealed: this day is in the holdout of {row['sealed_by']}."
    else:
        returns = {name: row[name] for name in RETURN_COLUMNS.values()}
        metadata["regime"] = row["regime"]
        metadata["picks"] = table_of(
            {"symbol": symbol} | {name: values[at] for name, values in returns.items()}
            for at, symbol in enumerate(row["symbols"])
        )
        metadata["outcome_hash"] = row["outcome_hash"]
    if paper:
        metadata["shadow_basket"] = " ".join(paper.symbols) or "none"
        metadata["decided_at"] = dg.MetadataValue.timestamp(paper.decided_at)
        metadata["caught_up"] = paper.caught_up
    if day_hash:
        metadata["day_hash"] = day_hash
    metadata["lineage"] = dg.MetadataValue.md(_link("corpus", str(row["date"])))
    version = digest(row["outcome_hash"], day_hash, paper)
    return Partition(partition_key(row["candidate_key"], row["date"]), version, metadata)


def scorecard_partition(entry: ScoreEntry, day: date) -> Partition:
    card = entry.card
    metadata: Metadata = _provenance(entry) | {"n_selection_days": card.n_selection_days}
    metadata |= _figures(card.rewards | {"deflated_sharpe": card.deflated_sharpe} | card.extension)
    if card.rests_on_suspects:
        other = card.rewards_without_suspects.items()
        metadata |= _figures({f"{name}_without_suspects": value for name, value in other})
    if entry.curves and len(entry.curves[0]) > 1:
        picture = b64encode(equity_sketch(*entry.curves, card.candidate_id, card.window)).decode()
        metadata["plot"] = dg.MetadataValue.md(f"![Equity](data:image/svg+xml;base64,{picture})")
    metadata["regimes"] = table_of(
        {"regime": name, **scores} for name, scores in card.regime_scores.items()
    )
    metadata["folds"] = table_of({"test": fold.test, **fold.rewards} for fold in card.folds)
    metadata["warnings"] = table_of({"warning": warning} for warning in entry.warnings)
    result = card.stage, card.window, card.corpus_hash, card.evaluator_sha, card.rewards
    version = digest(result) + ("-plotted" if entry.curves else "")
    return Partition(partition_key(card.candidate_key, day), version, metadata)


def row_partitions(store: Store) -> Callable[[ScoreEntry, date], Partition]:
    """Each row names the newest sources that it could see, so a correction leads to its file."""

    @cache
    def latest_sources(revision: int, day: date) -> str:
        sources = store.read(SOURCES, revision=revision).to_pylist()
        seen = [each for each in reversed(sources) if each["first"] and each["first"] <= day]
        return "; ".join(
            "{name} ({table}, {first}..{last})".format(**each) for each in seen[:SOURCES_NAMED]
        )

    def row_partition(entry: ScoreEntry, day: date) -> Partition:
        row = entry.row
        assert row
        metadata = _provenance(entry) | _figures({name: row[name] for name in _OF_ROW})
        metadata["latest_sources"] = latest_sources(entry.data_revision, entry.day)
        metadata["settings"] = dg.MetadataValue.json(row["settings"])
        return Partition(partition_key(entry.card.candidate_key, day), row["row_id"], metadata)

    return row_partition


def _provenance(entry: ScoreEntry) -> Metadata:
    card, window = entry.card, Window.parse(entry.card.window)
    key, experiment_id = card.candidate_key, experiment_id_of(card.candidate_key)
    links = [
        _link("scorecard", partition_key(key, window.last)),
        *(_link("basket_outcomes", partition_key(key, day)) for day in (window.first, window.last)),
        *(_link("corpus", str(day)) for day in (window.first, window.last)),
    ]
    served = os.environ.get(URL_VARIABLE)
    return {
        "stage": card.stage,
        "window": card.window,
        **({"verdict": entry.verdict} if entry.verdict else {}),
        "corpus_hash": card.corpus_hash,
        "data_revision": entry.data_revision,
        "evaluator_sha": card.evaluator_sha,
        "report": dg.MetadataValue.url(f"{served}/{experiment_id}")
        if served
        else f"rainier-ab report {experiment_id}",
        "lineage": dg.MetadataValue.md("  \n".join(dict.fromkeys(links))),
    }


def _figures(figures: Mapping[str, object]) -> Metadata:
    return {name: dg.MetadataValue.null() if v is None else v for name, v in figures.items()}


def _link(asset: str, partition: str) -> str:
    day = partition.rpartition("|")[2]
    return f"[{asset} {day}](/assets/{asset}?view=partitions&partition={quote(partition)})"
