"""A skill outside an experiment: choosing it, asking it, and entering what that reveals."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rainier_ab.candidates.protocol import Candidate
from rainier_ab.candidates.skill.settings import Skill
from rainier_ab.errors import RainierError
from rainier_ab.experiments.champion import load_champion, read_champion
from rainier_ab.experiments.ledger import Design, enter_reveal
from rainier_ab.llm.settings import choose_model
from rainier_ab.market.corpus import Corpus
from rainier_ab.market.history import Scope
from rainier_ab.store.tables import Store
from rainier_ab.window import Window
from rainier_ab.workspace import Workspace


@dataclass(frozen=True)
class ChosenSkill:
    name: str
    candidate: Candidate
    settings: Skill

    def scope(self, symbols: Iterable[str]) -> Scope:
        scope = self.candidate.type.scope([self.settings])
        return replace(scope, symbols=scope.symbols | frozenset(symbols))

    def reveal(
        self, store: Store, command: str, corpus: Corpus, holds: Sequence[tuple[int, int]]
    ) -> None:
        """Enter the sessions of each hold in the ledger, and none of those between holds."""
        layer = sorted(Skill.model_fields)
        design = Design("skill", layer, self.candidate.hash, {}, {"command": command}, {})
        runs: list[list[int]] = []
        for first, last in sorted(holds):
            if runs and first <= runs[-1][1] + 1:
                runs[-1][1] = max(runs[-1][1], last)
            else:
                runs.append([first, last])
        for run in runs:
            enter_reveal(store, command, design, "train", Window(*map(corpus.day, run)))


def choose_skill(
    workspace: Workspace, skill: str | Path, model: str | None, base_url: str | None
) -> ChosenSkill:
    """A path, or a file in experiments/champions/. `model` then answers for every stage."""
    if Path(skill).is_file():
        champion = read_champion(workspace, Path(skill))
    else:
        champion = load_champion(workspace, str(skill))
    candidate = champion.candidate
    if not isinstance(settings := candidate.settings, Skill):
        raise RainierError(f"{skill} is a {candidate.type.name}. Name a file with `type: skill`.")
    if base_url and not model:
        raise RainierError("--base-url needs --model: the model's name on that server.")
    if model:
        settings = settings.served_by(choose_model(model, base_url, settings.models))
    return ChosenSkill(champion.name, Candidate(candidate.id, candidate.type, settings), settings)
