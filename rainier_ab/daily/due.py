"""Which of an experiment's days need computing, when it is new or when the data changes."""

from dataclasses import dataclass
from datetime import date
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc

from rainier_ab.daily.outcome_table import LONGEST_HOLD, OUTCOMES
from rainier_ab.daily.outcomes import outcome_days
from rainier_ab.digests import digest
from rainier_ab.experiments.holdout import HiddenDays
from rainier_ab.experiments.plan import Plan
from rainier_ab.experiments.run_card import evaluator_sha
from rainier_ab.forward.decisions import final_decisions
from rainier_ab.market.changes import Changes
from rainier_ab.market.tables import ACTIONS, PRICES
from rainier_ab.store.tables import Table
from rainier_ab.window import Window
from rainier_ab.workspace import Workspace

# An experiment that is due more outcomes than this (days x candidates) gets one day's only.
MOST_OUTCOMES = 20_000


@dataclass(frozen=True)
class Due:
    """The days whose outcomes, and the days whose scorecards, are to be computed."""

    outcomes: Window | None
    scorecards: list[date]


def fingerprint(workspace: Workspace, plan: Plan) -> str:
    """Changes when the experiment's results would, on the same data."""
    experiment, seals = plan.experiment, HiddenDays(workspace, plan)
    keys, rewards = map(experiment.key, experiment.candidates), experiment.objective.rewards
    shown = sorted(seals.days), seals.look
    return digest(sorted(keys), plan.design.hash, list(rewards), evaluator_sha(experiment), shown)


def due_when_new(workspace: Workspace, plan: Plan, is_watch: bool) -> Due:
    """Outcomes for every day, and scorecards for the last day of train and of the shadow."""
    days, trained = outcome_days(workspace, plan), plan.train.window.last
    shadow = _shadow_days(workspace, plan, days.first)
    if is_watch:
        return Due(Window(shadow[0], shadow[-1]) if shadow else None, shadow[-1:])
    if _is_large(workspace, plan, days):
        days = Window(trained, trained)
    return Due(days, [trained, *shadow[-1:]])


def due_after(workspace: Workspace, plan: Plan, is_watch: bool, changes: Changes) -> Due:
    """All that may depend on the changed days: later days, and holds that reach into them."""
    available, trained = outcome_days(workspace, plan), plan.train.window.last
    first = changes.days.first
    if changes.prices:
        first = min(first, workspace.calendar.shift(changes.prices.first, -LONGEST_HOLD))
    first = max(first, available.first)
    if is_watch:
        first = min(_shadow_days(workspace, plan, first), default=date.max)
    if first > available.last:
        return Due(None, [])
    days = Window(
        workspace.calendar.sessions(Window(first, available.last))[0].item(), available.last
    )
    shadow = _shadow_days(workspace, plan, changes.days.first)
    if _is_large(workspace, plan, days):
        days, shadow = Window(days.last, days.last), shadow[-1:]
    elif changes.prices:
        days = Window(min([days.first, *_halted_picks(workspace, plan, changes.prices)]), days.last)
    is_train_changed = changes.days.first <= trained and not is_watch
    return Due(days, [trained] * is_train_changed + shadow)


def _halted_picks(workspace: Workspace, plan: Plan, changed: Window) -> list[date]:
    """The days of stored picks whose holds a halt kept open until the changed prices."""
    store, calendar = workspace.store, workspace.calendar
    eve = calendar.shift(changed.first, -1)
    first_held = cache(lambda day: calendar.shift(day, -LONGEST_HOLD))
    is_traded = pc.field("volume").is_null(nan_is_null=True) | (pc.field("volume") > 0)

    def symbols(table: Table) -> set[str]:
        rows = store.read(table, changed.first, changed.last, columns=["symbol"])
        return set(rows["symbol"].unique().to_pylist())

    traded = store.read(PRICES, eve, eve, columns=["symbol", "volume"]).filter(is_traded)
    if not (resumed := symbols(PRICES).union(symbols(ACTIONS)) - {*traded["symbol"].to_pylist()}):
        return []
    bars = store.read(PRICES, last=eve, columns=["symbol", "date", "volume"], symbols=[*resumed])
    last_trades = bars.filter(is_traded).group_by("symbol").aggregate([("date", "max")])
    rows = store.read(OUTCOMES, last=eve, columns=["date", "experiment_id", "symbols"])
    rows = rows.filter(pc.field("experiment_id") == plan.experiment.id)
    days = rows["date"].take(pc.list_parent_indices(rows["symbols"]))
    picks = pa.table({"symbol": pc.list_flatten(rows["symbols"]), "date": days})
    picks = picks.group_by(["symbol", "date"]).aggregate([])
    return [
        pick["date"]
        for pick in picks.join(last_trades, "symbol", join_type="inner").to_pylist()
        if first_held(pick["date_max"]) < pick["date"] < pick["date_max"]
    ]


def _shadow_days(workspace: Workspace, plan: Plan, since: date) -> list[date]:
    experiment, last = plan.experiment, outcome_days(workspace, plan).last
    decisions = final_decisions(workspace.store, experiment.id)
    start = min(decisions[experiment.key(experiment.champion.candidate)], default=last)
    days: list[date] = workspace.calendar.sessions(Window(max(start, since), last)).tolist()
    return [day for day in days if day > plan.last_day]


def _is_large(workspace: Workspace, plan: Plan, days: Window) -> bool:
    return len(workspace.calendar.sessions(days)) * len(plan.experiment.candidates) > MOST_OUTCOMES
