"""The design and terms that paper trading enters in the ledger."""

from collections.abc import Mapping
from typing import Any

from rainier_ab.candidates.rules.settings import Strategy
from rainier_ab.candidates.rules.type import Rules, as_candidate
from rainier_ab.experiments.ledger import Design
from rainier_ab.scoring.windows import Terms
from rainier_ab.search.plans import checked_cost
from rainier_ab.search.strategy_file import require_prices

__all__ = ["TUNE", "design_of", "require_prices", "terms_of"]
TUNE = "tune"


def terms_of(cost_bps: float) -> Terms:
    return Terms(cost_bps=checked_cost(cost_bps))


def design_of(
    strategy: Strategy, shown: Strategy, terms: Mapping[str, Any], evaluations: int = 0
) -> Design:
    """Its results bear on every setting, so its layer is all of them."""
    candidate = as_candidate(shown)
    return Design(
        candidate_type=Rules.name,
        layer=sorted(Strategy.model_fields),
        champion=as_candidate(strategy).hash,
        challengers={candidate.hash: candidate.stated},
        terms=terms,
        bar={},
        evaluations=evaluations,
    )
