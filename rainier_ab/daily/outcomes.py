"""Each day's basket and its forward returns, as far as they are known and may be shown."""

import math
from collections.abc import Sequence
from datetime import date

import numpy as np

from rainier_ab.candidates.protocol import Candidate
from rainier_ab.daily.outcome_table import LONGEST_HOLD, RETURN_COLUMNS, append_changed
from rainier_ab.digests import digest
from rainier_ab.experiments.evaluator import Evaluator
from rainier_ab.experiments.holdout import HiddenDays
from rainier_ab.experiments.plan import Period, Plan, scoreable_days
from rainier_ab.experiments.registry import Row
from rainier_ab.forward.deciding import latest_day, replayed_baskets
from rainier_ab.forward.decisions import final_decisions
from rainier_ab.market.corpus import Regime
from rainier_ab.progress import announce
from rainier_ab.scoring.windows import Span
from rainier_ab.window import Window
from rainier_ab.workspace import Workspace


def outcome_days(workspace: Workspace, plan: Plan) -> Window:
    scope = plan.experiment.scope
    first = workspace.calendar.sessions(scoreable_days(workspace, scope))[0].item()
    return Window(first, latest_day(workspace, scope))


def store_outcomes(
    workspace: Workspace, plan: Plan, candidates: Sequence[Candidate], days: Window
) -> list[Row]:
    """A row for each candidate and session of `days` that has data. Those that changed are stored.

    A sealed day's row has `sealed_by`, no returns, and is not stored. A return is also left out
    where its hold reaches a sealed day.
    """
    available = outcome_days(workspace, plan)
    if not days.overlaps(available):
        return []
    days = Window(max(days.first, available.first), min(days.last, available.last))
    stretches = _stretches(workspace, plan, candidates, days)
    first = min(each[0].first for each in stretches)
    last = min(workspace.calendar.shift(days.last, LONGEST_HOLD), available.last)
    evaluator = Evaluator.open(workspace, plan, Period("outcomes", Window(first, last)))
    corpus, settings = evaluator.corpus, [candidate.settings for candidate in candidates]
    span = Span(corpus.first, corpus.session(days.last))
    if forecast := candidates[0].type.forecast(corpus, span, settings, workspace.store):
        announce(forecast)
    seals, rows = HiddenDays(workspace, plan), []
    for candidate, windows in zip(candidates, stretches, strict=True):
        baskets = {
            day: symbols
            for window in windows
            for day, symbols in replayed_baskets(evaluator, candidate, window, False).items()
            if day in days
        }
        rows += _rows(evaluator, candidate, baskets, seals.hidden_from(candidate))
    append_changed(workspace.store, [row for row in rows if not row["sealed_by"]], days)
    return rows


def _stretches(
    workspace: Workspace, plan: Plan, candidates: Sequence[Candidate], days: Window
) -> list[list[Window]]:
    """For each candidate, windows that cover `days`, and on whose first day it starts flat."""
    if not candidates[0].type.keeps_positions:
        return [[days]] * len(candidates)
    decisions = final_decisions(workspace.store, plan.experiment.id)
    stages = {outcome_days(workspace, plan).first, plan.train.window.first}
    stages |= {plan.holdout.first} if plan.holdout else set()
    stretches = []
    for candidate in candidates:
        starts = sorted(stages | set(sorted(decisions[plan.experiment.key(candidate)])[:1]))
        starts = [start for start in starts if start <= days.last]
        ends = [*(workspace.calendar.shift(start, -1) for start in starts[1:]), days.last]
        stretches.append([each for each in map(Window, starts, ends) if each.overlaps(days)])
    return stretches


def _rows(
    evaluator: Evaluator,
    candidate: Candidate,
    baskets: dict[date, list[str]],
    hidden: dict[date, str],
) -> list[Row]:
    corpus, experiment = evaluator.corpus, evaluator.experiment
    sessions = np.searchsorted(corpus.sessions, np.array(list(baskets), "datetime64[D]"))
    picked = np.repeat(sessions, [len(symbols) for symbols in baskets.values()])
    symbols = np.array(
        [corpus.code(name) for names in baskets.values() for name in names], np.int64
    )
    sealed = np.flatnonzero(np.isin(corpus.sessions, np.array(list(hidden), "datetime64[D]")))
    next_sealed = np.append(sealed, len(corpus.sessions))[np.searchsorted(sealed, picked)]
    held = evaluator.hold_returns(symbols, picked, list(RETURN_COLUMNS), next_sealed)
    returns = {
        name: [None if math.isnan(value) else value for value in values.tolist()]
        for name, values in zip(RETURN_COLUMNS.values(), held, strict=True)
    }

    rows, at, key = [], 0, experiment.key(candidate)
    for session, (day, names) in zip(sessions, baskets.items(), strict=True):
        row: Row = {
            "date": day,
            "experiment_id": experiment.id,
            "candidate_id": candidate.id,
            "candidate_key": key,
            "regime": None if day in hidden else str(Regime(corpus.regimes[session])),
            "symbols": names,
            "sealed_by": hidden.get(day),
        }
        row |= {name: values[at : at + len(names)] for name, values in returns.items()}
        rows.append(row | {"outcome_hash": digest(row)})
        at += len(names)
    return rows
