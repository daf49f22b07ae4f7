"""Whether the ledger bears out `tuned: false`, and whom a pooled test must count."""

import math
from typing import Any

from rainier_ab.experiments.ledger import Entry, Ledger
from rainier_ab.experiments.plan import Plan
from rainier_ab.scoring.rewards import is_daily_mean
from rainier_ab.window import Window


def why_not_pooled(ledger: Ledger, plan: Plan) -> str | None:
    design, experiment = plan.design, plan.experiment
    if not is_daily_mean(experiment.objective.primary):
        return "only sharpe and total_return can be pooled"
    if any(each.hindsight >= plan.train.window.first for each in experiment.candidates):
        return "a model may remember days of train"
    first_tried: dict[str, int] = {}
    for entry in ledger.definitions.values():
        other = ledger.design_of(entry)
        is_tuned = other.bar.get("tuned") or other.evaluations
        if is_tuned and design.challengers.keys() & other.challengers:
            return "the ledger has these challengers as tuned"
        if (other.champion, other.terms) == (design.champion, design.terms):
            first_tried = dict.fromkeys(other.challengers, entry.revision) | first_tried
    newest = max(first_tried.get(challenger, math.inf) for challenger in design.challengers)
    if any(entry.revision < newest for entry in _on_pooled_days(ledger, plan)):
        return "results for this layer on these days were seen before every challenger was chosen"
    return None


def challengers_ever_tried(ledger: Ledger, plan: Plan) -> dict[str, dict[str, Any]]:
    """On this layer and these days, by hash. Deleting one from the spec does not remove it."""
    designs = map(ledger.design_of, _on_pooled_days(ledger, plan))
    return {
        settings_hash: dict(settings)
        for design in designs
        if design.shares_layer_with(plan.design)
        for settings_hash, settings in design.challengers.items()
        if settings_hash != plan.design.champion
    }


def _on_pooled_days(ledger: Ledger, plan: Plan) -> list[Entry]:
    days = Window(plan.train.window.first, plan.last_day)
    return [entry for entry in ledger.bearing_on(plan.design) if entry.window.overlaps(days)]
