"""The stored rows that a window of days may draw on."""

from dataclasses import dataclass, field, replace
from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

from rainier_ab.market.actions import CorporateAction, read_actions
from rainier_ab.market.backfills import read_backfills
from rainier_ab.market.calendar import Calendar
from rainier_ab.market.flow import FLOW_ROWS_KNOWN, is_known
from rainier_ab.market.store import Store
from rainier_ab.market.tables import BOOKS, DOCUMENTS, FLOW, PRICES, RANKING_TYPES, SERIES
from rainier_ab.market.window import Window

# Enough for six months of bars, and for a 200-bar mean of a benchmark that misses some days.
WARM_UP_SESSIONS = 260

_PRICE_COLUMNS = ["symbol", "date", "open", "high", "low", "close", "volume"]
_BOOK_COLUMNS = [n for n in BOOKS.stored_schema.names if n not in ("capture_session", "source")]
_FLOW_COLUMNS = [name for name in FLOW.schema.names if name != "source"]


@dataclass(frozen=True)
class Scope:
    """What a run reads, and so what its corpus hash covers."""

    books: bool = True  # The books, and the bars and capital flow of the names in `top100`.
    symbols: frozenset[str] = frozenset()  # The bars of these too.
    all_symbols: bool = False
    warm_up: int | None = WARM_UP_SESSIONS  # Sessions before the window, or None for all.
    books_in_warm_up: bool = False
    series: frozenset[str] | None = frozenset()  # Outside series by name, or None for all.
    documents: bool = False


@dataclass(frozen=True)
class History:
    """Rows of the market's tables, oldest revision first, and how to read them."""

    calendar: Calendar
    benchmark: str
    revision: int
    prices: pa.Table
    books: pa.Table = field(default_factory=BOOKS.stored_schema.empty_table)
    flow: pa.Table = field(default_factory=FLOW.stored_schema.empty_table)
    series: pa.Table = field(default_factory=SERIES.stored_schema.empty_table)
    documents: pa.Table = field(default_factory=DOCUMENTS.stored_schema.empty_table)
    actions: tuple[CorporateAction, ...] = ()  # Oldest first.
    backfills: frozenset[str] = frozenset()  # The sources whose flow counts from its dates.


def read_history(
    store: Store,
    calendar: Calendar,
    benchmark: str,
    window: Window,
    scope: Scope,
    revision: int | None = None,
) -> History:
    """Rows dated up to the window's last day, as they stood at `revision` (by default, now)."""
    since = None if scope.warm_up is None else calendar.shift(window.first, -scope.warm_up)
    revision = store.revision if revision is None else revision
    prices = store.read(PRICES, since, window.last, revision, _PRICE_COLUMNS)
    actions = read_actions(store, since, window.last, revision)
    history = History(calendar, benchmark, revision, prices, actions=actions)
    if scope.series is None or scope.series:
        history = replace(history, series=store.read(SERIES, None, window.last, revision))
    if scope.documents:
        history = replace(history, documents=store.read(DOCUMENTS, since, window.last, revision))
    if not scope.books:
        return history

    # The latest book and flow count however old they are, but are nearly always recent.
    first = (since or window.first) if scope.books_in_warm_up else window.first
    books = store.read(BOOKS, since, window.last, revision, _BOOK_COLUMNS)
    if _starts_before(store.extent(BOOKS), since) and not _has_both_books(books, first):
        books = store.read(BOOKS, None, window.last, revision, _BOOK_COLUMNS)
    backfills = read_backfills(store, revision)
    columns = FLOW.schema.names if backfills else _FLOW_COLUMNS
    flow = store.read(FLOW, since, window.last, revision, columns)
    if _starts_before(store.extent(FLOW), since):
        known = flow.filter(is_known(flow, backfills, calendar, first))
        if not _has_flow(known, books):
            flow = store.read(FLOW, None, window.last, revision, columns)
    return replace(history, books=books, flow=flow, backfills=backfills)


def _starts_before(extent: Window | None, day: date | None) -> bool:
    return extent is not None and day is not None and extent.first < day


def _has_both_books(books: pa.Table, day: date) -> bool:
    known = pc.and_(pc.less_equal(books["data_date"], day), pc.equal(books["view_type"], "daily"))
    return set(RANKING_TYPES) <= set(books["ranking_type"].filter(known).unique().to_pylist())


def _has_flow(known: pa.Table, books: pa.Table) -> bool:
    """Whether every listed name has as many rows as can count."""
    daily = known.filter(pc.equal(known["period_type"], "daily"))
    counts = daily.group_by("symbol").aggregate([("flow_date", "count_distinct")])
    enough = pc.greater_equal(counts["flow_date_count_distinct"], FLOW_ROWS_KNOWN)
    listed = books["symbol"].filter(pc.equal(books["ranking_type"], "top100")).unique()
    return set(listed.to_pylist()) <= set(counts["symbol"].filter(enough).to_pylist())
