"""The limits on paper trading. They are no settings, so no strategy or model can loosen them."""

from collections.abc import Callable, Iterator, Sequence
from datetime import date
from functools import partial
from typing import NamedTuple

import numpy as np

from rainier_ab.arrays import Floats
from rainier_ab.candidates.rules.halts import Halt
from rainier_ab.forward.paper_account import PaperAccount
from rainier_ab.forward.paper_log import PaperStrategy
from rainier_ab.market.corpus import Corpus
from rainier_ab.scoring.equity import Equity

MAX_DAILY_LOSS, MAX_DRAWDOWN, MAX_EXPOSURE = 0.02, 0.10, 2.0
MAX_LOSSES_IN_A_ROW = 5
SHARPE_SHARE, SHARPE_DAYS = 0.5, 30
# A stored halt is matched to its limit by these words in its reason.
DAILY_LOSS, DRAWDOWN, EXPOSURE = "a daily loss", "a drawdown", "gross exposure"
LOSSES, SHARPE = "losing trades in a row", "its Sharpe ratio"
LIMITS = DAILY_LOSS, DRAWDOWN, EXPOSURE, LOSSES, SHARPE
# For a limit's words, the session after which it counts, or None while it is tripped.
Watch = Callable[[str], int | None]


class Breach(NamedTuple):
    session: int
    reason: str


def account_breaches(returns: Floats, exposure: Floats, watch: Watch) -> Iterator[Breach]:
    """The first breach of each limit. Both arrays have a value for every session."""
    limits: list[tuple[str, float, Callable[[int], Floats]]] = [
        (DAILY_LOSS, MAX_DAILY_LOSS, lambda first: -returns[first:]),
        (DRAWDOWN, MAX_DRAWDOWN, lambda first: Equity(returns[first:]).drawdowns[1:]),
        (EXPOSURE, MAX_EXPOSURE, lambda first: exposure[first:]),
    ]
    for what, limit, values_from in limits:
        if (since := watch(what)) is None:
            continue
        values = values_from(since + 1)
        for at in np.flatnonzero(values >= limit - 1e-12)[:1].tolist():
            yield Breach(since + 1 + at, f"{what} of {values[at]:.1%} (the limit is {limit:.0%})")


def losing_streak(results: Sequence[tuple[int, float]], watch: Watch) -> Iterator[Breach]:
    """`results` has each finished trade's last session and profit, in order of exit."""
    if (since := watch(LOSSES)) is None:
        return
    losses = 0
    for exited, profit in results:
        losses = losses + 1 if exited > since and profit < 0 else 0
        if losses == MAX_LOSSES_IN_A_ROW:
            yield Breach(exited, f"{losses} {LOSSES}")
            return


def fallen_sharpe(
    returns: Floats, first: int, usual: float | None, watch: Watch
) -> Iterator[Breach]:
    """`returns` are those that follow the session `first`, and `usual` is a daily ratio."""
    if (since := watch(SHARPE)) is None or usual is None or usual <= 0:
        return
    since = max(since, first)
    returns = returns[since - first :]
    for days in range(SHARPE_DAYS, len(returns) + 1):
        sharpe = Equity(returns[:days]).daily_sharpe
        if sharpe is not None and sharpe < SHARPE_SHARE * usual:
            reason = f"{SHARPE} over {days} days is under half that of the year before"
            yield Breach(since + days, reason)
            return


def enforce_guardrails(
    books: Sequence[PaperAccount], stopped: Sequence[PaperStrategy], recorded: Sequence[Halt] = ()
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
    return halt.target, halt.day, [limit for limit in LIMITS if limit in halt.reason]


def _due(books: Sequence[PaperAccount], stopped: Sequence[PaperStrategy]) -> Iterator[Halt]:
    for book in books:
        watch, run = partial(_counted_since, book), book.run
        for breach in (
            *losing_streak(book.results(), watch),
            *fallen_sharpe(run.returns, run.span.first, book.usual_sharpe, watch),
        ):
            days = _days(breach, [book])
            who = book.paper.name, book.paper.versions[-1].hash
            yield Halt("halt", "guardrail", "strategy", *who, breach.reason, *days)
    # The account's halts reach every book.
    watch = partial(_counted_since, books[0])
    for breach in account_breaches(*_returns_and_exposure(books, stopped), watch):
        yield Halt("halt", "guardrail", "everything", "", "", breach.reason, *_days(breach, books))


def _counted_since(book: PaperAccount, limit: str) -> int | None:
    """Lifting one limit's halt forgives no other limit."""
    lifted = [it.lifted for it in book.halts if it.author == "guardrail" and limit in it.reason]
    if None in lifted:
        return None
    return max((book.corpus.session(day) for day in lifted if day), default=0)


def _days(breach: Breach, books: Sequence[PaperAccount]) -> tuple[date, date]:
    """Revised prices may show a breach on a day that is settled, and it cannot undo that day."""
    corpus, unsettled = books[0].corpus, max(book.trader.settled for book in books) + 1
    return corpus.day(breach.session), corpus.day(max(breach.session, unsettled))


def _returns_and_exposure(
    books: Sequence[PaperAccount], stopped: Sequence[PaperStrategy]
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


def _recorded_curve(corpus: Corpus, paper: PaperStrategy) -> tuple[int, Floats]:
    """What a stopped strategy gained or lost stays in the account."""
    equity = [paper.evenings[day].equity for day in sorted(paper.evenings)]
    return corpus.session(paper.started), np.array(equity)
