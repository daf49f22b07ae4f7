"""When a candidate of any type has enough history to work. No return is read for it."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np

from rainier_ab.arrays import Flags
from rainier_ab.candidates.protocol import Candidate
from rainier_ab.market.bars import SESSIONS_BEFORE_PAYOUT
from rainier_ab.market.corpus import Corpus
from rainier_ab.market.history import WARM_UP_SESSIONS, Scope
from rainier_ab.scoring.windows import Span, Terms
from rainier_ab.store.tables import Store

if TYPE_CHECKING:
    from rainier_ab.scoring.outcomes import Outcomes  # It loads the compiler.

_FOUND = WeakKeyDictionary[Corpus, dict[str, int | None]]()


def first_working(candidate: Candidate, corpus: Corpus) -> int | None:
    """The first session of the corpus's window that is past the candidate's warm-up, if any."""
    found = _FOUND.setdefault(corpus, {})
    if candidate.hash not in found:
        is_working = candidate.type.can_work(corpus, candidate.settings)
        first = _first(is_working)
        found[candidate.hash] = None if first is None else max(first, corpus.first)
    return found[candidate.hash]


def last_working(candidate: Candidate, corpus: Corpus) -> int:
    """The window's last session, unless all of the candidate's symbols stopped trading earlier."""
    priced = np.flatnonzero(_is_priced(corpus, candidate.type.scope([candidate.settings])))
    return (
        min(corpus.last, int(priced[-1]) + SESSIONS_BEFORE_PAYOUT) if len(priced) else corpus.last
    )


def tradable_span(candidate: Candidate, outcomes: "Outcomes") -> Span:
    """The outcomes' span without the candidate's warm-up. A benchmark is held over these days."""
    span, working = outcomes.span, first_working(candidate, outcomes.corpus)
    first = min([span.first if working is None else working, *outcomes.selection_days[:1].tolist()])
    return replace(span, first=first) if span.first < first < span.last else span


def warm_up_warnings(candidate: Candidate, corpus: Corpus, span: Span) -> list[str]:
    """A warning if the span starts before the candidate has enough history to work."""
    first = first_working(candidate, corpus)
    if first is None or first > span.last:
        return [
            f"Warm-up: {candidate.id} has too little history to work on any of these days. Ingest "
            "earlier prices, and whatever else it reads."
        ]
    if first <= span.first:
        return []
    return [
        f"Warm-up: {candidate.id} has too little history to work on the first "
        f"{first - span.first} of these sessions, which distorts every figure. Start on "
        f"{corpus.day(first)}, or ingest earlier prices."
    ]


def picked_or_warmed_up(candidate: Candidate, corpus: Corpus) -> Flags:
    """For each session, whether the candidate has yet picked, or has the history that it needs."""
    scope, session = candidate.type.scope([candidate.settings]), np.arange(len(corpus.sessions))
    if (priced := _first(_is_priced(corpus, scope))) is None:
        return session < 0
    # One that asks a model must not be asked, and paid for, just to place a window.
    if candidate.type.hindsight_until(candidate.settings):
        return session >= priced
    warm = priced + (WARM_UP_SESSIONS if scope.warm_up is None else scope.warm_up)
    if warm > corpus.first:
        with TemporaryDirectory() as folder:
            replay = candidate.type.prepare(corpus, Terms(), Store(Path(folder)))(
                candidate.settings
            )
            picks = replay.picks(Span(corpus.first, corpus.last))[corpus.first :]
        picked = _first(picks.max(axis=1, initial=-1) >= 0)
        warm = priced if picked is None else min(warm, corpus.first + picked)
    return session >= warm


def _is_priced(corpus: Corpus, scope: Scope) -> Flags:
    """The sessions with a bar of the scope's own symbols. The benchmark often starts earlier."""
    own = {*map(corpus.name, scope.symbols), *corpus.top.names}
    if scope.all_symbols:
        own |= {*corpus.symbols} - {corpus.benchmark}
    has_bar = ~np.isnan(corpus.bars.close)
    return np.asarray(has_bar[np.isin(corpus.symbols, list(own or corpus.symbols))].any(axis=0))


def _first(flags: Flags) -> int | None:
    return int(flags.argmax()) if flags.any() else None
