"""The spec interpreter: a spec and its champion become candidates and an objective."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

from rainier_ab.candidates.overrides import shared_settings
from rainier_ab.candidates.protocol import Candidate
from rainier_ab.documents import Document
from rainier_ab.errors import (
    NotFoundError,
    RainierError,
    unknown,
)
from rainier_ab.experiments.challengers import build_challengers, layer_settings
from rainier_ab.experiments.champion import Champion
from rainier_ab.experiments.spec import Spec
from rainier_ab.market.history import Scope
from rainier_ab.scoring.objective import Guardrail, Objective
from rainier_ab.scoring.rewards import Measure, find_reward, registered_rewards
from rainier_ab.scoring.standard_rewards import SHARES
from rainier_ab.scoring.windows import Terms


@dataclass(frozen=True)
class Experiment:
    """A checked spec: its champion, its challengers and what they are measured on."""

    document: Document
    spec: Spec
    champion: Champion
    challengers: tuple[Candidate, ...]
    layer: tuple[str, ...]
    objective: Objective
    notes: tuple[str, ...] = ()
    grid_points: tuple[str, ...] = ()  # The settings hash at each point, the last axis fastest.
    # The files that are challengers, as the spec names them.
    files: Mapping[str, Champion] = field(default_factory=dict)

    @property
    def id(self) -> str:
        return self.spec.id

    @property
    def terms(self) -> Terms:
        return Terms(self.spec.horizon, self.spec.cost_bps)

    @property
    def candidates(self) -> tuple[Candidate, ...]:
        """The champion, then the challengers."""
        return (self.champion.candidate, *self.challengers)

    @cached_property
    def scope(self) -> Scope:
        return self.champion.candidate.type.scope([each.settings for each in self.candidates])

    @property
    def whole_layers(self) -> list[str]:
        """The named layers that `layer` touches. One weight is no fresh question beside another."""
        named = self.champion.candidate.type.layers.values()
        touched = [settings for settings in named if shared_settings(settings, self.layer)]
        return sorted({*self.layer}.union(*touched))

    @property
    def scoring_rules(self) -> dict[str, Any]:
        return {"primary": self.objective.primary.name, **asdict(self.terms)}

    @property
    def bar_rules(self) -> dict[str, Any]:
        guardrails = ", ".join(sorted(map(str, self.objective.guardrails)))
        return {"guardrails": f"[{guardrails}]", **self.spec.gate.model_dump()}

    def key(self, candidate: Candidate) -> str:
        """The candidate's key in the registry. It changes whenever its settings do."""
        return f"{self.id}.{candidate.id}@{candidate.hash}"

    def candidate(self, candidate_id: str) -> Candidate:
        """The champion or the challenger with this id."""
        by_id = {candidate.id: candidate for candidate in self.candidates}
        if candidate_id not in by_id:
            raise NotFoundError(
                f"{self.document.name}: {unknown('candidate', candidate_id, by_id)}"
            )
        return by_id[candidate_id]


def interpret(
    document: Document, champion: Champion, files: Mapping[str, Champion] | None = None
) -> Experiment:
    """Make an experiment of a spec, checking all that needs no data and no other spec."""
    spec, files = document.parse(Spec), files or {}
    if spec.window.embargo_days < spec.horizon:
        raise document.error(
            ("window", "embargo_days") if "window" in document.content else ("horizon",),
            f"an embargo of {spec.window.embargo_days} sessions is shorter than the horizon of "
            f"{spec.horizon}. Set window.embargo_days to at least {spec.horizon}.",
        )
    layer = layer_settings(document, spec, champion.candidate)
    challengers, grid_points, notes = build_challengers(
        document, spec, champion.candidate, layer, files
    )
    objective = build_objective(document, spec, champion.candidate)
    if (
        spec.gate.adjust_for_market or spec.gate.stratify_by_regime
    ) and not objective.primary.daily:
        raise document.error(
            ("gate",),
            "adjust_for_market and stratify_by_regime have no effect on the test of "
            f"{objective.primary.name}. Remove them, or make the primary sharpe or total_return.",
        )
    if spec.window.train and not spec.window.holdout:
        notes.append("There is no holdout, so no embargo applies and nothing can be judged.")
    return Experiment(
        document,
        spec,
        champion,
        tuple(challengers),
        layer,
        objective,
        tuple(notes),
        tuple(grid_points),
        files,
    )


def experiment_of_one(name: str, champion: Champion, /, **spec_keys: Any) -> Experiment:
    """A candidate scored alone, as in a backtest or a search. `spec_keys` are as in a spec."""
    layer = tuple(sorted(champion.candidate.type.settings_model.model_fields))
    stated = {"id": name, "status": "draft", "champion": champion.name, "layer": layer}
    document = Document(name, stated | spec_keys)
    spec = document.parse(Spec)
    objective = build_objective(document, spec, champion.candidate)
    return Experiment(document, spec, champion, (), layer, objective)


def build_objective(document: Document, spec: Spec, champion: Candidate) -> Objective:
    """The spec's rewards. Where it is silent, each registered reward takes its own role."""
    supplied = champion.type.supplies

    def find(name: str, *place: str | int) -> Measure:
        try:
            return find_reward(name, supplied)
        except RainierError as error:
            raise document.error(place, str(error)) from None

    usable = [reward for reward in registered_rewards() if reward.input_type in supplied]
    guardrails = [Guardrail(reward) for reward in usable if reward.role == "guardrail"]
    if spec.guardrails is not None:
        guardrails = [
            Guardrail(find(it.reward, "guardrails", at), it.threshold, it.worse_by, it.each_regime)
            for at, it in enumerate(spec.guardrails)
        ]
    for at, rail in enumerate(guardrails):
        if rail.reward.name in SHARES and max(rail.threshold or 0, rail.worse_by or 0) > 1:
            message = f"{rail.reward.name} is a share from 0 to 1. Write 20% as 0.20."
            raise document.error(("guardrails", at), message)
    secondary: list[Measure] = list(usable)
    if spec.secondary is not None:
        secondary = [find(name, "secondary", at) for at, name in enumerate(spec.secondary)]
    return Objective(find(spec.primary, "primary"), tuple(guardrails), tuple(secondary))
