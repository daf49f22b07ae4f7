"""Choosing each candidate's shadow basket from what is stored now, and checking it by replay."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime, timedelta

import pyarrow as pa
from filelock import FileLock

from rainier_ab.candidates.protocol import Candidate
from rainier_ab.experiments.evaluator import Evaluator
from rainier_ab.experiments.experiment import Experiment
from rainier_ab.experiments.plan import Period, Plan, scoreable_days
from rainier_ab.experiments.registry import Row
from rainier_ab.forward import clock as forward_clock
from rainier_ab.forward.decisions import SHADOW, Decisions, final_decisions
from rainier_ab.market.changes import market_revision
from rainier_ab.market.history import Scope
from rainier_ab.market.tables import BOOKS
from rainier_ab.scoring.windows import Span
from rainier_ab.window import Window
from rainier_ab.workspace import Workspace

RECENT_SESSIONS = 3


def clock() -> datetime:
    return forward_clock.now()


def decide_all(workspace: Workspace, plans: Iterable[Plan]) -> tuple[int, list[str]]:
    """The count of new decisions, and the errors. One experiment's fault costs no other its day."""
    count, errors = 0, []
    for plan in plans:
        try:
            count += decide_baskets(workspace, plan)
        except Exception as error:
            errors.append(f"{plan.experiment.id}: {type(error).__name__}: {error}")
    return count, errors


def decide_baskets(workspace: Workspace, plan: Plan) -> int:
    """Record the latest day's baskets, and those of days missed since. Count the new rows.

    Until the next open, new data makes a new decision. After it, a day is never decided again.
    """
    experiment, store = plan.experiment, workspace.store
    # One at a time, so that a decision from older data cannot land after one from newer data.
    with FileLock(store.folder / f".shadow-{experiment.id}.lock"):
        revision = market_revision(store)
        # A scrape that is misdated into the future must not have its days decided in advance.
        begun = workspace.calendar.shift(clock().date() + timedelta(1), -1)
        today = min(latest_day(workspace, experiment.scope), begun)
        known = _known_decisions(workspace, experiment, today)
        rows = _baskets(workspace, plan, known, today)
        deadlines = {
            day: workspace.calendar.opens_at(workspace.calendar.shift(day, 1))
            for day in {row["date"] for row in rows}
        }

        def is_due(row: Row) -> bool:
            days = known[row["candidate_key"]]
            if earlier := days.get(row["date"]):
                return not row["caught_up"] and earlier.data_revision != revision
            # No shadow starts on an old day of train or the holdout.
            return bool(days or not row["caught_up"] or row["date"] > plan.last_day)

        with store.transaction() as transaction:
            # The clock is read last, so that a slow decision is not dated before the open.
            now = clock()
            for row in rows:
                is_late = now >= deadlines[row["date"]]
                row |= {"decided_at": now, "caught_up": is_late, "data_revision": revision}
            due = list(filter(is_due, rows))
            transaction.append(SHADOW, pa.Table.from_pylist(due, SHADOW.schema))
    return len(due)


def latest_day(workspace: Workspace, scope: Scope) -> date:
    """The last session with prices or, where they are read, a book."""
    books = workspace.store.extent(BOOKS) if scope.books else None
    last = max(scoreable_days(workspace, scope).last, books.last if books else date.min)
    return workspace.calendar.shift(last + timedelta(1), -1)


def replayed_baskets(
    evaluator: Evaluator, candidate: Candidate, days: Window, on_paper: bool = True
) -> dict[date, list[str]]:
    """What the candidate picks on each evening, starting flat on the first."""
    corpus = evaluator.corpus
    span = Span(corpus.session(days.first), corpus.session(days.last), on_paper=on_paper)
    picks = evaluator.picks(candidate, span)[span.first : span.last + 1]
    return {
        corpus.day(session): [corpus.symbols[symbol] for symbol in row if symbol >= 0]
        for session, row in enumerate(picks.tolist(), span.first)
    }


def _known_decisions(workspace: Workspace, experiment: Experiment, today: date) -> Decisions:
    """Only the recent ones where they suffice, so that the cost does not grow with the history."""
    if not experiment.champion.candidate.type.keeps_positions:
        since = workspace.calendar.shift(today, -RECENT_SESSIONS)
        recent = final_decisions(workspace.store, experiment.id, since)
        if all(recent[experiment.key(candidate)] for candidate in experiment.candidates):
            return recent
    return final_decisions(workspace.store, experiment.id)


def _baskets(workspace: Workspace, plan: Plan, known: Decisions, today: date) -> list[Row]:
    """Each candidate's baskets from its last decision, or from its first if it keeps positions."""
    experiment = plan.experiment
    # A scrape may be dated today and come before today's open, when yesterday is not yet settled.
    yesterday, firsts = workspace.calendar.shift(today, -1), []
    for candidate in experiment.candidates:
        days = known[experiment.key(candidate)].keys() or [today]
        resume = max(min(days), min(max(days), yesterday))
        firsts.append(min(days) if candidate.type.keeps_positions else resume)
    evaluator = Evaluator.open(workspace, plan, Period("shadow", Window(min(firsts), today)))
    return [
        {
            "date": day,
            "experiment_id": experiment.id,
            "candidate_id": candidate.id,
            "candidate_key": experiment.key(candidate),
            "symbols": symbols,
        }
        for candidate, first in zip(experiment.candidates, firsts, strict=True)
        for day, symbols in replayed_baskets(evaluator, candidate, Window(first, today)).items()
    ]


@dataclass(frozen=True, order=True)
class Disagreement:
    date: date
    candidate_key: str
    only_on_paper: list[str]
    only_in_replay: list[str]

    def __str__(self) -> str:
        paper, replay = " ".join(self.only_on_paper), " ".join(self.only_in_replay)
        return (
            f"{self.date}: {self.candidate_key} traded [{paper}] on paper where a replay picks "
            f"[{replay}]. Data that came late or was corrected does this, and so does a halt."
        )


def disagreements(workspace: Workspace, plan: Plan) -> list[Disagreement]:
    """Newest first. They come of data that arrived late or was corrected, or of look-ahead."""
    experiment = plan.experiment
    decisions = final_decisions(workspace.store, experiment.id)
    shadowed = [(each, decisions[experiment.key(each)]) for each in experiment.candidates]
    if not (days := [day for _, made in shadowed for day in made]):
        return []
    period = Period("shadow", Window(min(days), max(days)))
    evaluator, found = Evaluator.open(workspace, plan, period), []
    for candidate, made in shadowed:
        if not made:
            continue
        replayed = replayed_baskets(evaluator, candidate, Window(min(made), max(made)))
        for day, decision in made.items():
            paper = {evaluator.corpus.name(symbol, day) for symbol in decision.symbols}
            replay = set(replayed[day])
            if paper != replay and not decision.caught_up:
                only = sorted(paper - replay), sorted(replay - paper)
                found.append(Disagreement(day, experiment.key(candidate), *only))
    return sorted(found, reverse=True)
