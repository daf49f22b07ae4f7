"""Strategy files, which are champion files of the type `rules`."""

from dataclasses import dataclass
from pathlib import Path

import yaml

from rainier_ab.candidates.rules.settings import Strategy
from rainier_ab.documents import read_document
from rainier_ab.experiments.champion import find_typed_file, parse_champion
from rainier_ab.store.journal import write_atomically
from rainier_ab.workspace import Workspace


@dataclass(frozen=True)
class StrategyFile:
    name: str
    strategy: Strategy


def read_strategy(workspace: Workspace, file: str | Path) -> StrategyFile:
    path = find_typed_file(workspace, file)
    document = read_document(path, workspace.name_of(path))
    if document.content.get("type") != "rules":
        raise document.error(("type",), "this is not a rule strategy. One says `type: rules`.")
    strategy = parse_champion(path.name, document).candidate.settings
    assert isinstance(strategy, Strategy)
    return StrategyFile(path.stem, strategy)


def write_strategy(path: Path, strategy: Strategy, note: str) -> None:
    stated = strategy.model_dump(mode="json", exclude_defaults=True)
    for name, bounds in stated.pop("ranges", {}).items():
        stated["params"][name] = {"value": stated["params"][name], "range": bounds}
    content = {"type": "rules", "note": note} | stated
    text = yaml.safe_dump(content, sort_keys=False, default_flow_style=None, width=100)
    write_atomically(path, text.encode())
