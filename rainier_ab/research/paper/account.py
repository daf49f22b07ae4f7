"""All paper strategies as one account, and the halts that its guardrails and theirs call for."""

from collections.abc import Iterator, Sequence
from datetime import date
from functools import partial

import numpy as np

from rainier_ab.arrays import Floats
from rainier_ab.candidates.rules.halts import Halt
from rainier_ab.market.corpus import Corpus
from rainier_ab.research.paper import guardrails
from rainier_ab.research.paper.book import PaperBook
from rainier_ab.research.paper.guardrails import Breach
from rainier_ab.research.paper.records import OnPaper


def enforce_guardrails(
    books: Sequence[PaperBook], stopped: Sequence[OnPaper], recorded: Sequence[Halt] = ()
) -> list[Halt]:
    """Make the books obey each halt that is due, earliest first, and give those halts.

    `recorded` has the halts of days that are being traded again. One that is still due is given as
    it was, with any lifting of it.
    """
    trips: list[Halt] = []
    while due := list(_due(books, stopped)):
        trip = min(due, key=lambda halt: halt.day)
        trips.append(next((it for it in recorded if _breach(it) == _breach(trip)), trip))
        for book in books:
            book.obey(trips[-1])
    return trips


def _breach(halt: Halt) -> tuple[object, ...]:
    return halt.target, halt.day, [limit for limit in guardrails.LIMITS if limit in halt.reason]


def _due(books: Sequence[PaperBook], stopped: Sequence[OnPaper]) -> Iterator[Halt]:
    for book in books:
        watch, run = partial(_counted_since, book), book.run
        for breach in (
            *guardrails.losing_streak(book.results(), watch),
            *guardrails.fallen_sharpe(run.returns, run.span.first, book.usual_sharpe, watch),
        ):
            days = _days(breach, [book])
            who = book.paper.name, book.paper.versions[-1].hash
            yield Halt("halt", "guardrail", "strategy", *who, breach.reason, *days)
    # The account's halts reach every book.
    watch = partial(_counted_since, books[0])
    for breach in guardrails.account_breaches(*_returns_and_exposure(books, stopped), watch):
        yield Halt("halt", "guardrail", "everything", "", "", breach.reason, *_days(breach, books))


def _counted_since(book: PaperBook, limit: str) -> int | None:
    """Lifting one limit's halt forgives no other limit."""
    lifted = [it.lifted for it in book.halts if it.author == "guardrail" and limit in it.reason]
    if None in lifted:
        return None
    return max((book.corpus.session(day) for day in lifted if day), default=0)


def _days(breach: Breach, books: Sequence[PaperBook]) -> tuple[date, date]:
    """Revised prices may show a breach on a day that is settled, and it cannot undo that day."""
    corpus, unsettled = books[0].corpus, max(book.trader.settled for book in books) + 1
    return corpus.day(breach.session), corpus.day(max(breach.session, unsettled))


def _returns_and_exposure(
    books: Sequence[PaperBook], stopped: Sequence[OnPaper]
) -> tuple[Floats, Floats]:
    """For every session. A book whose prices are late stands where it last did."""
    corpus = books[0].corpus
    before, after, gross = np.zeros((3, len(corpus.sessions)))
    curves = [_recorded_curve(corpus, paper) for paper in stopped]
    for book in books:
        span = book.run.span
        exposure = np.nan_to_num(book.run.exposure[span.first :][: len(book.equity)], posinf=0)
        late = (0, len(gross) - span.first - len(book.equity))
        curves.append((span.first, np.pad(book.equity, late, "edge")))
        gross[span.first :] += np.pad(book.equity * exposure, late, "edge")
    for first, equity in curves:
        days = slice(first + 1, first + len(equity))
        before[days] += equity[:-1]
        after[days] += equity[1:]
    returns = np.divide(after - before, before, out=np.zeros_like(before), where=before > 0)
    return returns, np.divide(gross, after, out=np.zeros_like(after), where=after > 0)


def _recorded_curve(corpus: Corpus, paper: OnPaper) -> tuple[int, Floats]:
    """What a stopped strategy gained or lost stays in the account."""
    equity = [paper.evenings[day].equity for day in sorted(paper.evenings)]
    return corpus.session(paper.started), np.array(equity)
