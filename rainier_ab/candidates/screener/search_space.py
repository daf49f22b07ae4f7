"""Research on the screener: switch a term or a method, and tune the weights around it."""

from random import Random
from typing import TYPE_CHECKING, Any, ClassVar, get_args

import numpy as np

from rainier_ab.candidates.overrides import covers, differences, flat_settings
from rainier_ab.candidates.protocol import Ranges
from rainier_ab.candidates.screener.settings import (
    LAYERS,
    MomentumMethod,
    PatternWeights,
    StockScreenerConfig,
)
from rainier_ab.candidates.search_space import Proposal, Risks, SearchSpace

if TYPE_CHECKING:
    from rainier_ab.scoring.outcomes import Outcomes

_WEIGHTS: Ranges = dict.fromkeys(LAYERS["layer_weights"], (0.0, 1.0))
_MOMENTUM: Ranges = {"layer_weight_momentum": (-1.0, 1.0), "momentum_lookback": (5, 120)}
_CHOICES: dict[str, tuple[Any, ...]] = {
    **dict.fromkeys(LAYERS["layer_weights"], (0.0,)),
    **dict.fromkeys(("count_bearish_patterns", "count_sector_twice"), (True, False)),
    "momentum_method": get_args(MomentumMethod),
    "basket_size": (3, 4, 5, 7, 10, 15),
    "swing_lookback": (3, 4, 5, 7, 10),
    "neckline_tolerance_pct": (0.015, 0.03, 0.05),
    "volume_breakout_multiplier": (1.0, 1.5, 2.0),
}
_PATTERNS = tuple(f"pattern_weights.{name}" for name in PatternWeights.model_fields)


class ScreenerSpace(SearchSpace[StockScreenerConfig]):
    """Every setting is open to change."""

    open_settings = tuple(StockScreenerConfig.model_fields)
    axes: ClassVar = {
        "turnover": (0.1, 0.2, 0.3, 0.4, 0.5, 0.7),
        "names_a_day": (2.5, 4.5, 6.5, 9.5, 14.5),
        "volatility": (0.1, 0.15, 0.2, 0.3),
    }

    @staticmethod
    def risks(settings: StockScreenerConfig) -> Risks:
        """Its stop buffer, and the share of the basket that each name takes."""
        return Risks({"stop_buffer_pct": settings.stop_buffer_pct}, 1 / settings.basket_size)

    def guide(self, parent: StockScreenerConfig) -> str:
        """What the screener does, and the names of its settings."""
        return (
            "The candidate ranks stocks by a weighted sum of money flow, sector, chart pattern and "
            "momentum, and holds the first few. Switch a term, a method or a detection setting, "
            "and give ranges for the numbers that should then be tuned. The settings are: "
            f"{', '.join(flat_settings(parent))}. momentum_method is one of "
            f"{', '.join(get_args(MomentumMethod))}."
        )

    def mutate(self, parent: StockScreenerConfig, random: Random, afresh: bool) -> Proposal:
        """Change one setting, or with `afresh` three, and tune the weights again."""
        own = flat_settings(parent)
        moves = [(name, it) for name in _CHOICES for it in _CHOICES[name] if it != own[name]]
        moves += [(name, 0.0) for name in random.sample(_PATTERNS, 3) if own[name]]
        edits = dict(random.sample(moves, 3 if afresh else 1))
        ranges = {**_WEIGHTS, **(_MOMENTUM if "momentum_method" in edits else {})}
        ranges = {name: ends for name, ends in ranges.items() if name not in edits}
        return Proposal.of(f"Change {', '.join(edits)}.", edits, ranges)

    def cross(
        self, parent: StockScreenerConfig, other: StockScreenerConfig, random: Random
    ) -> Proposal:
        """Take the other's settings for one layer."""
        theirs = {name: new for name, (_, new) in differences(parent, other).items()}
        groups = {
            layer: taken
            for layer, names in LAYERS.items()
            if (taken := {k: v for k, v in theirs.items() if any(covers(n, k) for n in names)})
        }
        layer = random.choice(list(groups) or ["settings"])
        return Proposal.of(f"Take the other's {layer}.", groups.get(layer, {}))

    def behaviour(self, settings: StockScreenerConfig, outcomes: "Outcomes") -> dict[str, float]:
        """Its turnover, names a day and annual volatility."""
        equity = outcomes.equity
        return {
            "turnover": float(np.nan_to_num(outcomes.basket.turnover)) if outcomes.basket else 0.0,
            "names_a_day": len(outcomes.holds().symbol) / max(1, len(outcomes.selection_days)),
            "volatility": equity.summary.deviation * equity.sessions_a_year**0.5,
        }
