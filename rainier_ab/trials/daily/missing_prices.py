"""The bars that daily operation needs, and the store lacks."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rainier_ab.arrays import Dates
from rainier_ab.market.history import WARM_UP_SESSIONS
from rainier_ab.market.priced_days import priced_days
from rainier_ab.market.refused_rows import awaited_bars
from rainier_ab.market.store import Store, Table
from rainier_ab.market.tables import ACTIONS, BOOKS, Action, read_current
from rainier_ab.market.window import Window
from rainier_ab.trials.daily.roster import read_roster
from rainier_ab.trials.shadow.decisions import SHADOW
from rainier_ab.workspace import Workspace

LONGEST_OUTCOME = 20  # Sessions over which any pick's return is shown.
HALT_SESSIONS = 10  # For which a sale may wait after that.


def missing_sessions(
    workspace: Workspace, last: date, holdings: Sequence[Table] = ()
) -> dict[str, Dates]:
    """For each symbol that lacks any, its sessions with no bar, up to and including `last`.

    A symbol is needed from a warm-up before it was first listed or picked, until its last hold has
    ended. Old books count too: history for only today's leaders would flatter every replay.
    `holdings` are further tables with a `date` and its `symbols`, as the shadow has.
    """
    store, calendar = workspace.store, workspace.calendar
    experiments = [plan.experiment for plan in read_roster(workspace).plans]
    named = {workspace.settings.benchmark}.union(*(it.scope.symbols for it in experiments))
    used = _spans([*_uses(store, holdings), *((symbol, last) for symbol in named)])
    earliest = min(span.first for span in used.values())
    used |= dict.fromkeys(named, Window(min(earliest, last), last))
    ends = _follow_actions(store, used)

    priced = priced_days(store, list(used), last=last)
    first = calendar.shift(min(earliest, last), -WARM_UP_SESSIONS)
    first = min([first, *(days[0].item() for days in priced.values())])
    sessions = calendar.sessions(Window(first, last))
    hold = max([LONGEST_OUTCOME, *(it.spec.horizon for it in experiments)]) + HALT_SESSIONS
    missing = {}
    for symbol, span in used.items():
        days = priced.get(symbol, sessions[:0])
        start, end = sessions.searchsorted(np.array([span.first, span.last], sessions.dtype))
        needed = np.union1d(sessions[max(start - WARM_UP_SESSIONS, 0) : end + hold + 1], days)
        # Whatever is stored is joined up, so that all of it can be put on one basis.
        is_needed = (sessions >= needed[0]) & (sessions <= needed[-1]) if len(needed) else False
        is_needed &= sessions < np.datetime64(ends.get(symbol, date.max))
        if len(absent := np.setdiff1d(sessions[is_needed], days)):
            missing[symbol] = absent
    return missing


def _uses(store: Store, holdings: Sequence[Table]) -> Iterator[tuple[str, date]]:
    """Symbols, with the first and last day on which each was listed, held or awaited."""
    books = store.read(BOOKS, columns=["symbol", "data_date", "ranking_type"])
    books = books.filter(pc.field("ranking_type") == "top100")
    uses = [pa.table({"symbol": books["symbol"], "date": books["data_date"]})]
    for table in (SHADOW, *holdings):
        rows = store.read(table, columns=["date", "symbols"])
        days = rows["date"].take(pc.list_parent_indices(rows["symbols"]))
        uses.append(pa.table({"symbol": pc.list_flatten(rows["symbols"]), "date": days}))
    spans = pa.concat_tables(uses).group_by("symbol").aggregate([("date", "min"), ("date", "max")])
    for row in spans.to_pylist():
        yield from ((row["symbol"], row[end]) for end in ("date_min", "date_max"))
    yield from ((symbol, day) for day, _, symbol in awaited_bars(store))


def _spans(uses: Iterable[tuple[str, date]]) -> dict[str, Window]:
    spans: dict[str, Window] = {}
    for symbol, day in sorted(uses):
        spans[symbol] = Window(spans[symbol].first if symbol in spans else day, day)
    return spans


def _follow_actions(store: Store, used: dict[str, Window]) -> dict[str, date]:
    """Add the tickers that symbols were renamed to. Give the day on which each old one ended."""
    rows = read_current(store, ACTIONS)
    is_end = pc.field("action").isin([str(Action.RENAME), str(Action.DELISTING)])
    ends = {}
    for row in rows.filter(is_end).sort_by("date").to_pylist():
        if not (span := used.get(row["symbol"])) or row["date"] <= span.first:
            continue
        ends[row["symbol"]] = row["date"]
        if new := row["new_symbol"]:
            own = used.get(new, span)
            used[new] = Window(min(own.first, span.first), max(own.last, span.last))
    return ends
