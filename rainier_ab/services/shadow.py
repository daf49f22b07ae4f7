"""A day's work in one call, for a user who runs no daemon."""

from collections.abc import Sequence
from dataclasses import dataclass

from rainier_ab.daily.intake import take_database, take_files
from rainier_ab.daily.price_fill import COMMAND, fill_prices
from rainier_ab.daily.roster import read_roster
from rainier_ab.daily.scorecards import Scorer
from rainier_ab.errors import RainierError
from rainier_ab.experiments.registry import Row
from rainier_ab.forward.deciding import decide_all, disagreements, latest_day
from rainier_ab.forward.decisions import final_decisions
from rainier_ab.market.inbox import refusals
from rainier_ab.store.tables import Table
from rainier_ab.workspace import Workspace


@dataclass(frozen=True)
class ShadowUpdate:
    rows: list[Row]  # Each candidate's latest basket and standing.
    warnings: list[str]
    errors: list[str]


def update_shadows(workspace: Workspace, holdings: Sequence[Table] = ()) -> ShadowUpdate:
    """Take in new data, record every active basket, and score each shadow.

    The symbols in the `holdings` tables have their prices filled too.
    """
    take_files(workspace)
    errors = take_database(workspace) + fill_prices(workspace, COMMAND, holdings).faults
    errors = refusals(workspace.store, workspace.inbox) + errors
    roster, rows = read_roster(workspace), []
    errors += [*roster.errors.values(), *decide_all(workspace, roster.plans)[1]]
    warnings = [f"{name} has no shadow: {reason}" for name, reason in roster.attended.items()]
    for plan in roster.plans:
        experiment, day = plan.experiment, latest_day(workspace, plan.experiment.scope)
        try:
            scores = Scorer(workspace, plan, experiment.candidates, records=True).shadow_as_of(day)
            differing = disagreements(workspace, plan)
        except RainierError as error:
            errors.append(str(error))
            continue
        if differing:
            more = f" It is the latest of {len(differing):,}." if len(differing) > 1 else ""
            warnings.append(f"{differing[0]}{more}")
        if isinstance(scores, str):
            warnings.append(f"{experiment.id}: {scores}")
        decisions = final_decisions(workspace.store, experiment.id, day, day)
        for candidate in experiment.candidates:
            key = experiment.key(candidate)
            if decision := decisions[key].get(day):
                entry = None if isinstance(scores, str) else scores.get(key)
                if entry and entry.why_untested:
                    warnings.append(f"{experiment.id}.{candidate.id}: {entry.why_untested}")
                rows.append(
                    {
                        "date": day,
                        "experiment_id": experiment.id,
                        "candidate_id": candidate.id,
                        "symbols": " ".join(decision.symbols),
                        "caught_up": decision.caught_up,
                        "n_selection_days": entry and entry.card.n_selection_days,
                        "score": entry and entry.card.rewards[experiment.objective.primary.name],
                        "verdict": entry and entry.verdict and entry.verdict.partition(":")[0],
                    }
                )
    if late := sorted({str(row["date"]) for row in rows if row["caught_up"]}):
        warnings.append(
            f"The baskets of {' and '.join(late)} were recorded after the next open, so they do "
            "not count. A shadow advances only if each day's data comes before that open."
        )
    return ShadowUpdate(rows, warnings, list(dict.fromkeys(errors)))
