"""The limits on paper trading. They are not settings, so no strategy or model can loosen them."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rainier_ab.arrays import Floats
from rainier_ab.candidates.rules.halts import Halt, Limit
from rainier_ab.forward.paper_account import PaperAccount
from rainier_ab.forward.paper_log import PaperStrategy
from rainier_ab.scoring.equity import Equity

MAX_DAILY_LOSS, MAX_DRAWDOWN, MAX_EXPOSURE = 0.02, 0.10, 2.0
MAX_LOSSES_IN_A_ROW = 5
SHARPE_SHARE, SHARPE_DAYS = 0.5, 30


class _Breach(NamedTuple):
    limit: Limit
    session: int
    reason: str


def enforce_guardrails(
    accounts: Sequence[PaperAccount], stopped: Sequence[PaperStrategy], redone: Sequence[Halt] = ()
) -> list[Halt]:
    """Make the accounts obey each halt that is due, earliest first, and give those halts.

    `stopped` strategies still count in the total. `redone` has the halts of days that are being
    traded again: one that is still due is given as it was, with any lifting of it.
    """
    known = {(halt.target, halt.day, halt.limit): halt for halt in redone}
    halts: list[Halt] = []
    while due := list(_due(accounts, stopped)):
        first = min(due, key=lambda halt: halt.day)
        halts.append(known.pop((first.target, first.day, first.limit), first))
        for account in accounts:
            account.obey(halts[-1])
    return halts


def _due(accounts: Sequence[PaperAccount], stopped: Sequence[PaperStrategy]) -> Iterator[Halt]:
    for account in accounts:
        for breach in (*_losing_streak(account), *_fallen_sharpe(account)):
            yield _halt(breach, [account], account.paper)
    for breach in _breaches_of_total(accounts, stopped):
        yield _halt(breach, accounts)


def _halt(
    breach: _Breach, accounts: Sequence[PaperAccount], paper: PaperStrategy | None = None
) -> Halt:
    """On `paper`, or else on everything."""
    corpus = accounts[0].corpus
    # Revised prices may show a breach on a day that is settled, and it cannot undo that day.
    unsettled = max(account.strategy.settled for account in accounts) + 1
    return Halt(
        action="halt",
        author="guardrail",
        reach="strategy" if paper else "everything",
        target=paper.name if paper else "",
        settings_hash=paper.versions[-1].hash if paper else "",
        reason=breach.reason,
        day=corpus.day(breach.session),
        paper_day=corpus.day(max(breach.session, unsettled)),
        limit=breach.limit,
    )


def _counted_since(account: PaperAccount, limit: Limit) -> int | None:
    """The session after which a limit counts, or None while it is tripped.

    Lifting one limit's halt restarts no other limit's count.
    """
    lifted = [halt.lifted for halt in account.halts if halt.limit == limit]
    if None in lifted:
        return None
    return max((account.corpus.session(day) for day in lifted if day), default=0)


def _losing_streak(account: PaperAccount) -> Iterator[_Breach]:
    if (since := _counted_since(account, "losing_streak")) is None:
        return
    losses = 0
    for exited, profit in account.trade_results():
        losses = losses + 1 if exited > since and profit < 0 else 0
        if losses == MAX_LOSSES_IN_A_ROW:
            yield _Breach("losing_streak", exited, f"{losses} losing trades in a row")
            return


def _fallen_sharpe(account: PaperAccount) -> Iterator[_Breach]:
    usual, first = account.usual_sharpe, account.run.span.first
    if (since := _counted_since(account, "sharpe")) is None or usual is None or usual <= 0:
        return
    since = max(since, first)
    returns = account.run.returns[since - first :]
    for days in range(SHARPE_DAYS, len(returns) + 1):
        sharpe = Equity(returns[:days]).daily_sharpe
        if sharpe is not None and sharpe < SHARPE_SHARE * usual:
            reason = f"its Sharpe ratio over {days} days is under half that of the year before"
            yield _Breach("sharpe", since + days, reason)
            return


def _breaches_of_total(
    accounts: Sequence[PaperAccount], stopped: Sequence[PaperStrategy]
) -> Iterator[_Breach]:
    """The first breach of each limit on all the accounts together."""
    returns, exposure = _total_returns_and_exposure(accounts, stopped)
    limits: list[tuple[Limit, str, float, Callable[[int], Floats]]] = [
        ("daily_loss", "a daily loss", MAX_DAILY_LOSS, lambda first: -returns[first:]),
        ("drawdown", "a drawdown", MAX_DRAWDOWN, lambda at: Equity(returns[at:]).drawdowns[1:]),
        ("exposure", "gross exposure", MAX_EXPOSURE, lambda first: exposure[first:]),
    ]
    for limit, words, most, values_from in limits:
        # A halt on everything applies to every account, so any one of them has it.
        if (since := _counted_since(accounts[0], limit)) is None:
            continue
        values = values_from(since + 1)
        for at in np.flatnonzero(values >= most - 1e-12)[:1].tolist():
            reason = f"{words} of {values[at]:.1%} (the limit is {most:.0%})"
            yield _Breach(limit, since + 1 + at, reason)


def _total_returns_and_exposure(
    accounts: Sequence[PaperAccount], stopped: Sequence[PaperStrategy]
) -> tuple[Floats, Floats]:
    """For every session. An account whose prices are late stands where it last did."""
    corpus = accounts[0].corpus
    before, after, gross = np.zeros((3, len(corpus.sessions)))
    curves = [(corpus.session(paper.started), _recorded_equity(paper)) for paper in stopped]
    for account in accounts:
        first, equity = account.run.span.first, account.equity
        exposure = np.nan_to_num(account.run.exposure[first:][: len(equity)], posinf=0)
        late = (0, len(gross) - first - len(equity))
        curves.append((first, np.pad(equity, late, "edge")))
        gross[first:] += np.pad(equity * exposure, late, "edge")
    for first, equity in curves:
        equity = equity[: len(gross) - first]
        days = slice(first + 1, first + len(equity))
        before[days] += equity[:-1]
        after[days] += equity[1:]
    returns = np.divide(after - before, before, out=np.zeros_like(before), where=before > 0)
    return returns, np.divide(gross, after, out=np.zeros_like(after), where=after > 0)


def _recorded_equity(paper: PaperStrategy) -> Floats:
    return np.array([paper.decisions[day].equity for day in sorted(paper.decisions)], float)
