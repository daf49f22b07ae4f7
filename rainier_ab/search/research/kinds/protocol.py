"""The interface between the loop and a kind of candidate."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from random import Random
from typing import ClassVar, Generic

import numpy as np

from rainier_ab.candidates.overrides import overridden
from rainier_ab.candidates.protocol import Replay, Settings
from rainier_ab.errors import RainierError
from rainier_ab.llm.questions import Fault
from rainier_ab.scoring.outcomes import Outcomes
from rainier_ab.search.research.context import SearchContext
from rainier_ab.search.research.proposals import Proposal, Ranges


class UntunableError(RainierError):
    """The fault is the candidate's own, so the search can go on without it."""


@dataclass(frozen=True)
class Risks:
    """What a candidate puts at stake, for `limits` to compare."""

    stops: Mapping[str, float] = field(default_factory=dict)  # How far each one is.
    size: float = 1.0  # In proportion to a position's size.
    # By cause of refusal and name: what cannot be measured, and so must stay as it is.
    fixed: Mapping[tuple[str, str], Hashable] = field(default_factory=dict)


@dataclass(frozen=True)
class Tuned(Generic[Settings]):
    """The score and the positions are those of the walk-forward's test windows."""

    winner: Settings
    score: float | None
    positions: int
    evaluations: int


class Kind(ABC, Generic[Settings]):
    open_settings: ClassVar[tuple[str, ...]]  # All that a proposal may change.
    guardrails: ClassVar[tuple[str, ...]] = ()
    axes: ClassVar[Mapping[str, tuple[float, ...]]] = {  # The edges of the archive's niches.
        "trades_a_year": (25, 50, 100, 200, 400, 800),
        "holding_days": (2, 4, 8, 16, 32, 64),
        "exposure": (0.25, 0.5, 0.75),
    }

    def __init__(self, context: SearchContext) -> None:
        self.context = context

    @staticmethod
    @abstractmethod
    def risks(settings: Settings) -> Risks: ...

    @abstractmethod
    def guide(self, parent: Settings) -> str:
        """What a model is told that it may write."""

    @abstractmethod
    def mutate(self, parent: Settings, random: Random, afresh: bool) -> Proposal:
        """One small change, or with `afresh` a large one."""

    @abstractmethod
    def cross(self, parent: Settings, other: Settings, random: Random) -> Proposal: ...

    def edited(self, parent: Settings, proposal: Proposal) -> Settings:
        """It raises ValueError where the result is no valid candidate."""
        return overridden(parent, proposal.override)

    def faults(self, parent: Settings, child: Settings) -> list[Fault]:
        """Why a valid child is still no use."""
        return []

    def ranges(self, settings: Settings, proposed: Ranges) -> Ranges:
        """The numbers to tune."""
        return proposed

    def funded(self, settings: Settings, usd: float, tokens: int) -> Settings:
        """The same candidate, allowed to spend only so much on being scored."""
        return settings

    @abstractmethod
    def tune(self, settings: Settings, ranges: Ranges, budget: int, seed: int) -> Tuned[Settings]:
        """By walk-forward within train, with about `budget` evaluations for each train window."""

    @abstractmethod
    def stress(self, settings: Settings, ranges: Ranges, seed: int) -> list[str]:
        """The flags that it raises on train. No flag is a pass."""

    def behaviour(self, settings: Settings, outcomes: Outcomes) -> dict[str, float]:
        """A value for each of `axes`. Exposure is the share of days with a position."""
        holds, days = outcomes.holds(), max(1, len(outcomes.equity.returns))
        held = np.zeros(len(outcomes.corpus.sessions) + 1)
        np.add.at(held, holds.bought, 1)
        np.add.at(held, holds.sold + 1, -1)
        return {
            "trades_a_year": len(holds.symbol) * outcomes.equity.sessions_a_year / days,
            "holding_days": float((holds.sold - holds.bought).sum()) / max(1, len(holds.symbol)),
            "exposure": int(np.count_nonzero(held.cumsum())) / days,
        }

    def replay(self, settings: Settings) -> Replay:
        return self.context.evaluator.replay(self.context.candidate(settings))
