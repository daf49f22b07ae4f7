"""Deciding each shadow's basket from what is stored now, and checking the record by replay."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from functools import partial

from filelock import FileLock

from rainier_ab.candidates.protocol import Candidate
from rainier_ab.experiments.evaluator import Evaluator
from rainier_ab.experiments.experiment import Experiment
from rainier_ab.experiments.plan import Period, Plan, scoreable_days
from rainier_ab.forward import clock
from rainier_ab.forward.decisions import DECISIONS, DailyDecisions, Decision, final_decisions
from rainier_ab.forward.settlement import FalseMoves
from rainier_ab.market.changes import market_revision
from rainier_ab.market.history import Scope
from rainier_ab.market.tables import BOOKS
from rainier_ab.progress import announce
from rainier_ab.scoring.windows import Span
from rainier_ab.window import Window
from rainier_ab.workspace import Workspace

RECENT_SESSIONS = 3


def decide_all(workspace: Workspace, plans: Iterable[Plan]) -> tuple[int, list[str]]:
    """Decide each plan's baskets, and give the count of new decisions and the errors.

    An error in one experiment does not stop the others, which would miss their deadline.
    """
    count, errors = 0, []
    for plan in plans:
        try:
            count += decide_baskets(workspace, plan)
        except Exception as error:
            errors.append(f"{plan.experiment.id}: {type(error).__name__}: {error}")
    return count, errors


def decide_baskets(workspace: Workspace, plan: Plan) -> int:
    """Record the latest day's baskets, and those of days missed since. Give the count of new rows.

    Until the next open, new data makes a new decision. After it, a day is decided again only if
    the candidate keeps positions and had acted on a move that was not real.
    """
    experiment, store, calendar = plan.experiment, workspace.store, workspace.calendar
    # One at a time, so that a decision from older data cannot land after one from newer data.
    with FileLock(store.folder / f".shadow-{experiment.id}.lock"):
        revision = market_revision(store)
        # A scrape that is misdated into the future must not have its days decided in advance.
        begun = calendar.shift(clock.now().date() + timedelta(1), -1)
        today = min(latest_day(workspace, experiment.scope), begun)
        known = _known_decisions(workspace, experiment, today)
        evaluator, baskets = _baskets(workspace, plan, known, today)
        redo_from = _redo_from(evaluator, known)
        days = {day for _, by_day in baskets for day in by_day}
        deadlines = {day: clock.deadline(calendar, "shadow", day) for day in days}

        def decide(
            candidate: Candidate, day: date, symbols: list[str], now: datetime
        ) -> Decision | None:
            key, is_late = experiment.key(candidate), now >= deadlines[day]
            new = Decision(day, experiment.id, candidate.id, key, symbols, now, is_late, revision)
            if (earlier := known[key].get(day)) is None:
                # No shadow starts on an old day of train or the holdout.
                return new if known[key] or not is_late or day > plan.last_day else None
            if day >= redo_from.get(key, date.max):
                return replace(new, caught_up=earlier.caught_up, redone=True)
            return new if not is_late and earlier.data_revision != revision else None

        with store.transaction() as transaction:
            # The clock is read last, so that a slow decision is not dated before the open.
            now = clock.now()
            due = [
                decision
                for candidate, by_day in baskets
                for day, symbols in by_day.items()
                if (decision := decide(candidate, day, symbols, now))
            ]
            DECISIONS.append(transaction, due)
    if redo_from:
        announce(
            f"A move on {min(redo_from.values())} was not real, so the shadows of {experiment.id} "
            "that acted on it are redone from that day."
        )
    return len(due)


def latest_day(workspace: Workspace, scope: Scope) -> date:
    """The last session with prices or, where `scope` reads books, with a book."""
    books = workspace.store.extent(BOOKS) if scope.books else None
    last = max(scoreable_days(workspace, scope).last, books.last if books else date.min)
    return workspace.calendar.shift(last + timedelta(1), -1)


def replayed_baskets(
    evaluator: Evaluator, candidate: Candidate, days: Window, on_paper: bool = True
) -> dict[date, list[str]]:
    """The candidate's picks at each close, from a flat start. With `on_paper`, halts apply."""
    corpus = evaluator.corpus
    span = Span(corpus.session(days.first), corpus.session(days.last), on_paper=on_paper)
    picks = evaluator.picks(candidate, span)[span.first : span.last + 1]
    return {
        corpus.day(session): [corpus.symbols[symbol] for symbol in row if symbol >= 0]
        for session, row in enumerate(picks.tolist(), span.first)
    }


def _known_decisions(
    workspace: Workspace, experiment: Experiment, today: date
) -> dict[str, DailyDecisions]:
    """Only the recent ones where they suffice, so that the cost does not grow with the history."""
    if not experiment.champion.candidate.type.keeps_positions:
        since = workspace.calendar.shift(today, -RECENT_SESSIONS)
        recent = final_decisions(workspace.store, experiment.id, since)
        if all(recent[experiment.key(candidate)] for candidate in experiment.candidates):
            return recent
    return final_decisions(workspace.store, experiment.id)


def _baskets(
    workspace: Workspace, plan: Plan, known: Mapping[str, DailyDecisions], today: date
) -> tuple[Evaluator, list[tuple[Candidate, dict[date, list[str]]]]]:
    """Each candidate's baskets from its last decision, or from its first if it keeps positions."""
    experiment = plan.experiment
    # A scrape may be dated today and come before today's open, when yesterday is not yet settled.
    yesterday, firsts = workspace.calendar.shift(today, -1), []
    for candidate in experiment.candidates:
        days = known[experiment.key(candidate)].keys() or [today]
        resume = max(min(days), min(max(days), yesterday))
        firsts.append(min(days) if candidate.type.keeps_positions else resume)
    evaluator = Evaluator.open(workspace, plan, Period("shadow", Window(min(firsts), today)))
    return evaluator, [
        (candidate, replayed_baskets(evaluator, candidate, Window(first, today)))
        for candidate, first in zip(experiment.candidates, firsts, strict=True)
    ]


def _redo_from(evaluator: Evaluator, known: Mapping[str, DailyDecisions]) -> dict[str, date]:
    """By the key of each candidate that acted on a false move, the first day to decide again."""
    workspace, experiment = evaluator.workspace, evaluator.experiment
    if not experiment.champion.candidate.type.keeps_positions:
        return {}
    corpus_at = partial(workspace.corpus, evaluator.period.window, experiment.scope)
    moves = FalseMoves(workspace.store, evaluator.corpus, corpus_at)
    # The last day is always among them, as its new revision shows that the move was dealt with.
    return {
        key: min(day, max(known[key]))
        for key in map(experiment.key, experiment.candidates)
        if (day := moves.first_acted_on([known[key]]))
    }


@dataclass(frozen=True, order=True)
class Disagreement:
    """A day on which a recorded basket differs from a replay on today's data."""

    date: date
    candidate_key: str
    only_on_paper: list[str]
    only_in_replay: list[str]

    def __str__(self) -> str:
        paper, replay = " ".join(self.only_on_paper), " ".join(self.only_in_replay)
        return (
            f"{self.date}: {self.candidate_key} traded [{paper}] on paper where a replay picks "
            f"[{replay}]. The usual causes are late or corrected data, and a halt."
        )


def disagreements(workspace: Workspace, plan: Plan) -> list[Disagreement]:
    """The shadow's on-time decisions that a replay would not make, newest first.

    They come of data that arrived late or was corrected, or of look-ahead.
    """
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
