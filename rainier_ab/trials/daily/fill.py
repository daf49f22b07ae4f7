"""Fetching missing prices from Yahoo unattended, without asking for the same again and again."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta

import numpy as np
from pydantic import BaseModel

from rainier_ab.arrays import Dates
from rainier_ab.errors import RainierError
from rainier_ab.extras import require_extra
from rainier_ab.market.memory import remembered
from rainier_ab.market.quality import RECENT_SESSIONS
from rainier_ab.market.readers.ingest import ingest_sources
from rainier_ab.market.readers.ingested import some_of
from rainier_ab.market.readers.prices import SETTLING
from rainier_ab.market.readers.pull import NotAskedError, in_haste
from rainier_ab.market.readers.web import NoDataError, UnavailableError
from rainier_ab.market.store import Table
from rainier_ab.trials.daily.missing_prices import missing_sessions
from rainier_ab.trials.shadow import decide
from rainier_ab.workspace import Workspace

RETRY_AFTER = tuple(timedelta(minutes=each) for each in (1, 5, 30, 120, 360))
SYMBOLS_AN_INGEST = 25
OVERLAP_SESSIONS = 7  # Stored bars that are fetched again, to see a split or a dividend.
LATE_SESSIONS = 5  # A bar that Yahoo still lacks after these never traded.
_IF_OUTAGE = "It will be asked again. To ask now, run `rainier-ab ingest yahoo --skip-failed`."
_IF_GONE = "If it was delisted or renamed, ingest a file of actions that says so."


@dataclass(frozen=True)
class Pace:
    seconds: float  # After these, no further ingest is begun.
    seconds_an_ingest: float
    waits: tuple[int, ...] = ()  # Before each retry within an ingest.
    rests: bool = True  # Whether a symbol is left for RETRY_AFTER between tries.


# Dagster gives a tick 60 seconds by default.
TICK = Pace(seconds=10, seconds_an_ingest=30)
COMMAND = Pace(seconds=float("inf"), seconds_an_ingest=120, waits=(2, 10), rests=False)
NO_FETCHING = Pace(seconds=0, seconds_an_ingest=0)


@dataclass(frozen=True)
class Fill:
    faults: list[str] = field(default_factory=list)
    is_unfinished: bool = False  # Time ran out, with symbols still to ask for.


class _Attempt(BaseModel):
    """The last time that a symbol was due."""

    at: datetime
    last: date  # The latest finished session then.
    tries: int  # Since that session.
    failure: str | None = None
    is_outage: bool = False
    was_asked: bool = True
    # The latest finished session when Yahoo first answered without the bars that are missing.
    lacking_since: date | None = None
    # Yahoo gave all that it has for these days: the rest were halts, or before the listing.
    answered: tuple[date, date] | None = None


class _Attempts(BaseModel):
    of: dict[str, _Attempt] = {}


def fill_prices(workspace: Workspace, pace: Pace, holdings: Sequence[Table] = ()) -> Fill:
    """Fetch what `missing_sessions` finds, if `fill_prices` is set. A failure stops nothing."""
    if not workspace.settings.fill_prices:
        return Fill()
    deadline, now, calendar = time.monotonic() + pace.seconds, decide.clock(), workspace.calendar
    last = calendar.shift(calendar.day_known(now - SETTLING), -1)
    try:
        require_extra("yfinance", "yahoo")
        missing, attempts = _missing(workspace, last, holdings)
    except RainierError as error:
        return Fill([f"fill_prices: {error}"])
    due = [it for it in missing if _is_due(attempts.get(it), missing[it], last, now, pace)]
    # Those that failed come last, so that they cannot keep the others from being asked for.
    due.sort(key=lambda it: (_has_failed(attempts.get(it)), -missing[it][0].astype(int), it))
    groups = [due[at : at + SYMBOLS_AN_INGEST] for at in range(0, len(due), SYMBOLS_AN_INGEST)]
    is_changed, outage = False, None
    while groups and (outage or time.monotonic() < deadline):
        symbols, is_changed = groups.pop(0), True
        first = calendar.shift(min(missing[it][0] for it in symbols).item(), -OVERLAP_SESSIONS)
        if outage:
            failures: dict[str, RainierError] = dict.fromkeys(symbols, outage)
        elif (found := _ingest(workspace, symbols, first, last, now, pace)) is None:
            groups += [[symbol] for symbol in symbols]
            continue
        else:
            failures = found
        outage = next((it for it in failures.values() if isinstance(it, NotAskedError)), None)
        with remembered(workspace.store, "fill", _Attempts) as memory:
            for symbol in symbols:
                before, failure = memory.of.get(symbol), failures.get(symbol)
                attempt = _attempt(before, failure, last, now)
                # Nothing can be scored without the benchmark, so its absence is never accepted.
                if symbol != workspace.settings.benchmark:
                    attempt.lacking_since = _lacking_since(before, failure, missing[symbol], last)
                if not attempt.failure:
                    attempt.answered = _answered(workspace, attempt, first)
                memory.of[symbol] = attempt
    if is_changed:
        missing, attempts = _missing(workspace, last, holdings)
    recent = calendar.shift(last, -RECENT_SESSIONS)
    return Fill(_faults(missing, attempts, recent, last), bool(groups))


def _missing(
    workspace: Workspace, last: date, holdings: Sequence[Table]
) -> tuple[dict[str, Dates], dict[str, _Attempt]]:
    """The sessions that Yahoo may yet have, and what became of asking for them."""
    missing = missing_sessions(workspace, last, holdings)
    with remembered(workspace.store, "fill", _Attempts) as memory:
        memory.of = {symbol: it for symbol, it in memory.of.items() if symbol in missing}
    for symbol, attempt in memory.of.items():
        if attempt.answered:
            days, (since, until) = missing[symbol], map(np.datetime64, attempt.answered)
            missing[symbol] = days[(days < since) | (days > until)]
    return {symbol: days for symbol, days in missing.items() if len(days)}, memory.of


def _is_due(attempt: _Attempt | None, days: Dates, last: date, now: datetime, pace: Pace) -> bool:
    if not attempt or days[-1].item() > attempt.last or (attempt.is_outage and last > attempt.last):
        return True
    if attempt.tries > len(RETRY_AFTER):
        return False
    return not pace.rests or now >= attempt.at + RETRY_AFTER[attempt.tries - 1]


def _has_failed(attempt: _Attempt | None) -> bool:
    return bool(attempt and attempt.failure and attempt.was_asked)


def _ingest(
    workspace: Workspace, symbols: list[str], first: date, last: date, now: datetime, pace: Pace
) -> dict[str, RainierError] | None:
    """Why symbols failed. None if one of several kept them all from being stored."""
    store, source = workspace.store, f"yahoo:{','.join(symbols)}"
    with in_haste(pace.seconds_an_ingest, pace.waits) as failures:
        try:
            reports = ingest_sources(
                store,
                workspace.calendar,
                [source],
                first=first,
                last=last,
                now=now,
                skip_failed=True,
            )
        except RainierError as error:
            if len(failures) == len(symbols):
                return failures
            return {symbols[0]: error} if len(symbols) == 1 else None
    left_out = {it.name.partition(":")[2]: it.unmended for it in reports if it.unmended}
    return failures | {symbol: RainierError(why) for symbol, why in left_out.items()}


def _attempt(
    before: _Attempt | None, failure: RainierError | None, last: date, now: datetime
) -> _Attempt:
    return _Attempt(
        at=now,
        last=last,
        tries=before.tries + 1 if before and before.last == last else 1,
        failure=str(failure).rstrip(".") if failure else None,
        is_outage=isinstance(failure, UnavailableError),
        was_asked=not isinstance(failure, NotAskedError),
        answered=before.answered if before else None,
    )


def _lacking_since(
    before: _Attempt | None, failure: RainierError | None, days: Dates, last: date
) -> date | None:
    since = before.lacking_since if before and days[0].item() <= before.last else None
    if isinstance(failure, UnavailableError):
        return since
    # Any other failure is a refusal of what Yahoo gave, which somebody has to look into.
    return (since or last) if failure is None or isinstance(failure, NoDataError) else None


def _answered(workspace: Workspace, attempt: _Attempt, first: date) -> tuple[date, date]:
    until = workspace.calendar.shift(attempt.last, -LATE_SESSIONS)
    return min([first, *(attempt.answered or ())]), until


def _faults(
    missing: dict[str, Dates], attempts: dict[str, _Attempt], recent: date, last: date
) -> list[str]:
    """That Yahoo has no bars is a fault for one session, and for none if the name left long ago."""
    symbols = defaultdict(list)
    for symbol, days in missing.items():
        day, attempt = days[-1].item(), attempts.get(symbol)
        if not attempt:
            continue
        is_news = attempt.lacking_since in (None, last)
        if attempt.is_outage or (is_news and recent < day <= attempt.last):
            reason = attempt.failure or f"it has no bar for {day}"
            symbols[f"{reason}. {_IF_OUTAGE if attempt.is_outage else _IF_GONE}"].append(symbol)
    return [
        f"Yahoo did not give the missing prices of {some_of(names)}: {reason}"
        for reason, names in sorted(symbols.items())
    ]
