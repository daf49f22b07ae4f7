"""Moves that paper trading acted on, and that have since turned out to be something else."""

from collections.abc import Callable, Sequence
from datetime import date

import pyarrow.compute as pc

from rainier_ab.market.changes import changes_since
from rainier_ab.market.corpus import Corpus
from rainier_ab.market.stoppages import SESSIONS_BEFORE_PAYOUT
from rainier_ab.market.store import Store
from rainier_ab.market.suspects import Looks, Suspect, find_suspects
from rainier_ab.market.tables import Action
from rainier_ab.research.paper.records import PAPER_DAYS, OnPaper


def first_false_move(
    store: Store, papers: Sequence[OnPaper], now: Corpus, corpus_at: Callable[[int], Corpus]
) -> date | None:
    """The earliest that an action or mended prices have undone since the last recorded evening.

    Only moves of names that some strategy held or ordered count. `corpus_at` takes a revision.
    """
    recorded = pc.max(store.read(PAPER_DAYS, columns=["revision"])["revision"]).as_py()
    changes = changes_since(store, recorded) if recorded else None
    last = max(paper.last_day for paper in papers)
    if not (changes and changes.prices and changes.prices.first <= last):
        return None
    then = corpus_at(recorded)
    standing = {(each.symbol, each.since) for each in find_suspects(now)}
    undone = (
        then.day(each.since)
        for each in find_suspects(then)
        if _was_acted_on(each, papers, then)
        and (now.name(each.symbol, each.date), _same_session(each, then, now)) not in standing
        and not _is_real(each, now)
    )
    # An action may explain a move that was never suspect, and an answer may be taken back.
    restated = (day for name, day in _restated(then, now) if _was_held(name, day, papers, now))
    return min([*undone, *restated], default=None)


def _restated(then: Corpus, now: Corpus) -> set[tuple[str, date]]:
    """The symbol and day of each action that only one of them has, but for dividends."""
    before, after = (
        {
            (now.name(it.symbol, it.date), it.date, it.action, it.value)
            for it in corpus.actions
            if it.action != Action.REAL
        }
        for corpus in (then, now)
    )
    return {each[:2] for each in before ^ after}


def _was_held(name: str, day: date, papers: Sequence[OnPaper], now: Corpus) -> bool:
    """Going into a day that has been traded. A sale at that day's open counts."""
    evenings = [now.calendar.shift(day, -back) for back in (1, 2)]
    return any(
        now.name(symbol, evening) == name
        for paper in papers
        for evening in evenings
        if evening in paper.evenings and day <= paper.last_day
        for symbol in paper.evenings[evening].symbols
    )


def _was_acted_on(suspect: Suspect, papers: Sequence[OnPaper], then: Corpus) -> bool:
    if (
        suspect.looks is Looks.STOPPED
        and then.last_priced - suspect.since < SESSIONS_BEFORE_PAYOUT - 1
    ):
        return False  # Its prices were only late.
    evenings = then.day(suspect.since - 1), suspect.date
    return any(
        then.name(symbol, day) == suspect.symbol
        for paper in papers
        for day in evenings
        if day in paper.evenings
        for symbol in paper.evenings[day].symbols
    )


def _same_session(suspect: Suspect, then: Corpus, now: Corpus) -> int:
    return now.session(then.day(suspect.since))


def _is_real(suspect: Suspect, now: Corpus) -> bool:
    name = now.name(suspect.symbol, suspect.date)
    return any(each[:3] == (name, suspect.date, Action.REAL) for each in now.actions)
