"""Comparing rows of the registry, and importing the live screener's."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from rainier_ab.experiments.registry import Row, compare_rows, import_rows
from rainier_ab.results import Result
from rainier_ab.services.requests import as_frame, service
from rainier_ab.workspace import Workspace

_BRIEF = ("row_id", "experiment_id", "candidate_id", "primary", "score", "corpus_hash")


@dataclass(frozen=True)
class Comparison(Result):
    """Registry rows that were measured alike, best first."""

    scores: list[Row]

    def rows(self) -> list[dict[str, object]]:
        """The few columns that tell them apart."""
        return [{name: row[name] for name in _BRIEF} for row in self.scores]

    def to_frame(self) -> pd.DataFrame:
        """Every column."""
        return pd.DataFrame(self.scores)

    def _json_value(self) -> object:
        return self.rows()


@service
def compare_scores(workspace: Workspace, *row_ids: str) -> Comparison:
    """Order registry rows, best first. Rows from different corpora raise `RefusedError`."""
    return Comparison(compare_rows(workspace.store, row_ids))


compare = as_frame(compare_scores)


@service
def import_registry(workspace: Workspace, file: Path) -> int:
    """Keep the live screener's registry, a Parquet file, as provenance. Count the new rows."""
    return import_rows(workspace.store, file)
