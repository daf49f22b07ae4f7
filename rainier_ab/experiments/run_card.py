"""The run card: all that is needed to understand a run, and to compute it again."""

import platform
from datetime import datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from rainier_ab.errors import RainierError, unknown
from rainier_ab.scoring.scorecard import Benchmark, Scorecard, Stage
from rainier_ab.workspace import Workspace

CARD_VERSION = 1
_LIBRARIES = ("rainier-ab", "numpy", "numba", "pandas", "pyarrow", "scipy", "exchange_calendars")


class RunCard(BaseModel, frozen=True):
    card_version: int = CARD_VERSION
    run_id: str
    created_at: datetime
    experiment_id: str
    stage: Stage
    window: str
    embargo: int
    train: str
    holdout: str | None
    spec: dict[str, Any]
    champion_file: str
    champion: dict[str, Any]
    challenger_files: dict[str, dict[str, Any]] = {}
    workspace: dict[str, Any]
    design: str
    corpus_hash: str
    data_revision: int
    evaluator_sha: str
    scoring_version: int = 1  # Cards of the first version did not state it.
    versions: dict[str, str]
    seeds: dict[str, int]
    n_trials: int
    best_sharpe_by_luck: float
    warnings: list[str]
    scorecards: list[Scorecard]
    benchmark: Benchmark | None = None
    judgement: dict[str, Any] | None = None


def card_path(workspace: Workspace, run_id: str) -> Path:
    return workspace.store.folder / "runs" / f"{run_id}.json"


def read_card(workspace: Workspace, run_id: str) -> RunCard:
    """By its id, or enough of its start to tell it from the others."""
    paths = {path.stem: path for path in card_path(workspace, "").parent.glob("[!.]*.json")}
    matches = [path for name, path in paths.items() if name.startswith(run_id)]
    if len(matches) != 1:
        raise RainierError(f"{unknown('run', run_id, paths)} `rainier-ab show runs` lists them.")
    try:
        card = RunCard.model_validate_json(matches[0].read_bytes())
    except ValidationError:
        raise RainierError(
            f"{matches[0]} is damaged, or from a newer release. Restore it, or upgrade rainier-ab."
        ) from None
    if card.card_version > CARD_VERSION:
        raise RainierError(f"{matches[0]} is from a newer release. Upgrade rainier-ab.")
    return card


def market_settings(workspace: Workspace) -> dict[str, Any]:
    """The workspace's settings that bear on a result."""
    return workspace.settings.model_dump(include={"calendar", "benchmark", "synthetic"})


@cache
def library_versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}
