"""Markets of a few bars and rows, written out in the tests that use them."""

from datetime import UTC, date, datetime, time

import numpy as np
import pyarrow as pa

from rainier_ab.market.calendar import Calendar
from rainier_ab.market.corpus import build_corpus
from rainier_ab.market.history import History, Scope
from rainier_ab.market.tables import BOOKS, FLOW, PRICES
from rainier_ab.scoring.baskets import Baskets
from rainier_ab.scoring.windows import Span, Terms
from rainier_ab.window import Window

DAYS = Calendar().sessions(Window(date(2023, 1, 3), date(2024, 12, 31))).tolist()


def stored(table, rows):
    return pa.Table.from_pylist([{"revision": 1} | row for row in rows], table.stored_schema)


def bars(symbol, prices):
    """A close, or an (open, close), for each session from the first. None is no bar."""
    pairs = [price if isinstance(price, tuple) else (price, price) for price in prices]
    return [
        {"symbol": symbol, "date": day, "open": first, "close": close, "volume": 100}
        for day, (first, close) in zip(DAYS, pairs, strict=False)
        if close is not None
    ]


def listed(symbol, day=0, rank=1, hour=22, **columns):
    return {
        "data_date": DAYS[day],
        "captured_at": datetime(2025, 1, 1, hour, tzinfo=UTC),
        "view_type": "daily",
        "ranking_type": "top100",
        "rank": rank,
        "symbol": symbol,
        "long_short": "Long in",
    } | columns


def flowed(symbol, day, direction, hour=22, **columns):
    return {
        "symbol": symbol,
        "flow_date": DAYS[day],
        "period_type": "daily",
        "capital_flow_direction": direction,
        "captured_at": datetime.combine(DAYS[day], time(hour), UTC),
    } | columns


def corpus_of(prices=(), books=(), flow=(), sessions=None):
    last = DAYS[sessions - 1] if sessions else max(row["date"] for row in prices)
    history = History(
        Calendar(), "SPY", 1, stored(PRICES, prices), stored(BOOKS, books), stored(FLOW, flow)
    )
    return build_corpus(history, Window(DAYS[0], last), Scope(all_symbols=True, warm_up=0))


def outcomes_of(corpus, baskets, horizon=5, cost_bps=0, size=1, embargo=0):
    """The book of the given baskets, one for each session from the first."""
    picks = np.full((len(corpus.sessions), size), -1)
    for session, basket in enumerate(baskets):
        picks[session, : len(basket)] = [corpus.symbols.index(symbol) for symbol in basket]
    recorded = Baskets.recorded(corpus, Terms(horizon, cost_bps), picks)
    return recorded.outcomes(Span(0, corpus.last, embargo))
