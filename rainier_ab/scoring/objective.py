"""What an experiment measures: one reward to win on, limits to stay within, and the rest."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from rainier_ab.scoring.rewards import Measure, advantage, merit

DEFAULT_SLACK = 0.10
Scores = Mapping[str, float | None]


@dataclass(frozen=True)
class Guardrail:
    """A limit on one reward, which a challenger must keep within."""

    reward: Measure
    threshold: float | None = None
    worse_by: float | None = None
    each_regime: bool = False

    def __str__(self) -> str:
        """As a spec writes it."""
        limits = {"threshold": self.threshold, "worse_by": self.worse_by}
        stated = [f"{name}: {value}" for name, value in limits.items() if value is not None]
        stated += ["each_regime: true"] * self.each_regime
        return (
            f"{{reward: {self.reward.name}, {', '.join(stated)}}}" if stated else self.reward.name
        )

    def limit(self, champion: float | None) -> float | None:
        """The worst value that passes, or None where it would rest on an undefined champion.

        With neither `threshold` nor `worse_by`, that is the looser of the reward's own threshold
        and 10% worse than the champion.
        """
        if self.threshold is not None:
            return self.threshold
        sign = 1 if self.reward.direction == "higher" else -1
        if self.worse_by is not None:
            return None if champion is None else champion - sign * self.worse_by
        limits = [] if self.reward.threshold is None else [self.reward.threshold]
        if champion is not None:
            limits.append(champion - sign * DEFAULT_SLACK * abs(champion))
        return min(limits, key=lambda limit: sign * limit, default=None)

    def passes(self, value: float | None, champion: float | None) -> bool:
        """Whether `value` is within the limit, given the champion's. None never is."""
        limit = self.limit(champion)
        return value is not None and limit is not None and advantage(self.reward, value, limit) >= 0


@dataclass(frozen=True)
class Objective:
    """An experiment's rewards: the one to win on, the guardrails, and those only reported."""

    primary: Measure
    guardrails: tuple[Guardrail, ...]
    secondary: tuple[Measure, ...]

    @cached_property
    def deciding(self) -> dict[str, Measure]:
        """The rewards that a verdict rests on. Regimes and folds are scored on these."""
        rewards = [self.primary, *(guardrail.reward for guardrail in self.guardrails)]
        return {reward.name: reward for reward in rewards}

    @cached_property
    def rewards(self) -> dict[str, Measure]:
        return self.deciding | {reward.name: reward for reward in self.secondary}

    def merit(self, scores: Scores) -> float:
        """The primary reward, signed so that more is better. An undefined one is worst."""
        return merit(self.primary, scores)
