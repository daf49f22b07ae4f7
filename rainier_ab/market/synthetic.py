"""A seeded, made-up market in the shape of the user's tables. It says nothing of real ones."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from rainier_ab.arrays import Dates, Floats
from rainier_ab.market.calendar import Calendar
from rainier_ab.market.tables import LABELS
from rainier_ab.store.log import TIMESTAMP
from rainier_ab.window import Window

SECTORS = ("Energy", "Financials", "Health Care", "Industrials", "Technology", "Utilities")
BOOK_SIZE = 100
INFLOW_ABOVE = 0.5


@dataclass(frozen=True)
class SyntheticMarket:
    """Prices are random walks, but for `edge`: a day's extra return after a capital inflow.

    The books start `warm_up` sessions after the prices. A tenth of them are title-cased.
    """

    seed: int = 0
    symbols: int = 240
    sessions: int = 760
    warm_up: int = 210
    edge: float = 0.0
    last: date = date(2025, 12, 31)

    def write(self, folder: Path) -> None:
        """Save its tables in `folder`, as Parquet files that `ingest` reads."""
        folder.mkdir(parents=True, exist_ok=True)
        for name, table in self.tables().items():
            pq.write_table(table, folder / f"{name}.parquet")

    def tables(self) -> dict[str, pa.Table]:
        """Its prices, books and capital flow, under the names of the user's database tables."""
        random, calendar = np.random.default_rng(self.seed), Calendar()
        days = calendar.sessions(Window(calendar.shift(self.last, -self.sessions), self.last))
        days = days[-self.sessions :]
        names = pa.array([f"SYN{number:04}" for number in range(self.symbols)] + ["SPY"])
        pressure = _persistent(random, (self.sessions, self.symbols), 0.9)
        return {
            "stock_prices": self._prices(random, days, names, pressure),
            "money_flow_snapshots": self._books(random, days, names, pressure),
            "stock_capital_flow": self._flow(days, names, pressure),
        }

    def _prices(
        self, random: np.random.Generator, days: Dates, names: pa.Array, pressure: Floats
    ) -> pa.Table:
        shape = self.sessions, self.symbols + 1
        market = random.normal(0.0003, 0.009, (self.sessions, 1))
        own = random.normal(0, 0.014, shape)
        is_inflow = pressure[:-1] > INFLOW_ABOVE
        own[1:, :-1] += self.edge * (is_inflow - is_inflow.mean(axis=1, keepdims=True))
        own[:, -1] = 0
        close = random.uniform(20, 200, shape[1]) * np.exp(np.cumsum(market + own, axis=0))
        opened = np.vstack([close[:1], close[:-1]]) * np.exp(random.normal(0, 0.003, shape))
        prices = {
            "open": opened,
            "high": np.maximum(opened, close) * (1 + random.exponential(0.005, shape)),
            "low": np.minimum(opened, close) * (1 - random.exponential(0.005, shape)),
            "close": close,
        }
        return pa.table(
            {
                "symbol": names.take(np.tile(np.arange(shape[1]), self.sessions)),
                "date": np.repeat(days, shape[1]),
                **{name: values.round(4).ravel() for name, values in prices.items()},
                "volume": random.lognormal(14, 0.4, shape).astype(np.int64).ravel(),
            }
        )

    def _books(
        self, random: np.random.Generator, days: Dates, names: pa.Array, pressure: Floats
    ) -> pa.Table:
        size = min(BOOK_SIZE, self.symbols // 2)
        order = np.argsort(-(0.4 * pressure + _persistent(random, pressure.shape, 0.9)), axis=1)
        place = np.argsort(order, axis=1)
        mood = _persistent(random, pressure.shape, 0.95)
        session = np.repeat(np.arange(self.warm_up, self.sessions), size)
        rank = np.tile(np.arange(size), self.sessions - self.warm_up)
        is_title_cased = (session - self.warm_up) * 10 // (self.sessions - self.warm_up) == 4
        books = []
        for ranking_type, places, lean in [("top100", rank, 0.2), ("bottom100", -1 - rank, -0.6)]:
            symbol = order[session, places]
            label = np.array([1, 3, 4, 2, 0])[
                np.digitize(mood[session, symbol] + lean, [-0.9, -0.6, 0, 0.2])
            ]
            labels = pa.array([*LABELS, *map(str.title, LABELS)])
            book = {
                "data_date": days[session],
                "captured_at": _evenings(days[session]),
                "capture_session": pa.repeat("close", len(session)),
                "view_type": pa.repeat("daily", len(session)),
                "ranking_type": pa.repeat(ranking_type, len(session)),
                "rank": rank + 1,
                "symbol": names.take(symbol),
                "daily_change": place[session - 1, symbol] - place[session, symbol],
                "sector": pa.array(SECTORS).take(symbol % len(SECTORS)),
                "long_short": labels.take(label + len(LABELS) * is_title_cased),
            }
            books.append(pa.table(book))
        return pa.concat_tables(books)

    def _flow(self, days: Dates, names: pa.Array, pressure: Floats) -> pa.Table:
        day = np.repeat(days, self.symbols)
        direction = np.digitize(pressure.ravel(), [-INFLOW_ABOVE, INFLOW_ABOVE])
        return pa.table(
            {
                "symbol": names.take(np.tile(np.arange(self.symbols), self.sessions)),
                "flow_date": day,
                "period_type": pa.repeat("daily", len(day)),
                "capital_flow_direction": pa.array(["-", "N", "+"]).take(direction),
                "captured_at": _evenings(day),
            }
        )


def _persistent(random: np.random.Generator, shape: tuple[int, ...], memory: float) -> Floats:
    """Standard normal values, each correlated by `memory` with the session before."""
    values = random.normal(size=shape)
    for session in range(1, len(values)):
        values[session] = memory * values[session - 1] + np.sqrt(1 - memory**2) * values[session]
    return values


def _evenings(days: Dates) -> pa.Array:
    return pa.array(days.astype("datetime64[us]") + np.timedelta64(23, "h"), TIMESTAMP)
