"""Prices, news and earnings from Yahoo Finance, through yfinance."""

from collections import defaultdict
from datetime import date, time, timedelta
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rainier_ab.market.history import priced_days
from rainier_ab.market.readers.batch import Batch, Options
from rainier_ab.market.readers.frames import frame_sheet
from rainier_ab.market.readers.moved_earnings import EARNINGS_DATE
from rainier_ab.market.readers.prices import read_prices
from rainier_ab.market.readers.pull import Pull
from rainier_ab.market.readers.series import read_series
from rainier_ab.market.readers.tickers import each_ticker, one_ticker
from rainier_ab.market.readers.web import NoDataError
from rainier_ab.market.tables import BOOKS, SERIES, SOURCES, read_current
from rainier_ab.window import Window

OVERLAP = timedelta(10)  # Stored days that are fetched again, to see a split or a dividend.
WARM_UP = timedelta(2 * 365)  # Before the first book, for a symbol that is new to Yahoo.
MOST_ITEMS = 100  # Yahoo's limit on earnings dates.


def pull_prices(pull: Pull) -> list[Batch]:
    symbols = pull.symbols()
    if not pull.named:
        symbols = sorted({*symbols, pull.options.benchmark})
    starts = _starts(pull, symbols)
    end = str(pull.last + timedelta(1))  # It is exclusive.

    def ask(symbol: str, ticker: Any) -> pd.DataFrame:
        # Adjusting is left to `read_prices`, as for any other source.
        bars: pd.DataFrame = ticker.history(
            start=str(starts[symbol]), end=end, auto_adjust=False, actions=True
        )
        return bars

    return each_ticker(pull, symbols, ask, partial(_bars, pull))


def company_name(symbol: str, today: date) -> str:
    """It comes with any recent bars."""

    def ask(_: str, ticker: Any) -> str:
        ticker.history(start=str(today - OVERLAP), end=str(today + timedelta(1)))
        about = ticker.history_metadata
        return str(about.get("longName") or about.get("shortName") or "")

    return str(one_ticker(symbol, ask))


def pull_news(pull: Pull) -> list[Batch]:
    def read(symbol: str, items: list[dict[str, Any]]) -> Batch:
        articles = [
            {
                "id": item["id"],
                "published_utc": (story := item["content"])["pubDate"],
                "updated": story.get("displayTime"),
                "tickers": symbol,
                "url": (story.get("canonicalUrl") or {}).get("url"),
                "title": story.get("title"),
                "text": story.get("summary") or story.get("description"),
            }
            for item in items
        ]
        return pull.news(symbol, [article for article in articles if article["published_utc"]])

    return each_ticker(pull, pull.symbols(), lambda _, it: it.get_news(count=MOST_ITEMS), read)


def pull_earnings(pull: Pull) -> list[Batch]:
    """Yahoo does not say when a date or an estimate was announced.

    So those of a past report count from the report, and those of a coming one from this pull.
    """
    stored = read_current(pull.store, SERIES).sort_by("published")
    columns = (stored[name].to_pylist() for name in ("series", "symbol", "date", "value"))
    latest = {(*key,): value for *key, value in zip(*columns, strict=True)}
    today = pull.calendar.day_known(pull.options.now)
    listed = _dates_given(pull, stored)

    def read(symbol: str, frame: pd.DataFrame | None) -> Batch:
        if frame is None or frame.empty:
            raise NoDataError("it has no earnings dates, as for a fund or a delisted ticker")
        records: dict[tuple[str, str, date], dict[str, Any]] = {}
        for moment, row in zip(frame.index, frame.to_dict("records"), strict=True):
            # Times are given to the hour, and midnight stands for an unknown one.
            slack = timedelta(hours=23 if moment.time() == time() else 0, minutes=59)
            published = min(pull.calendar.day_known(moment.to_pydatetime() + slack), today)
            values = {EARNINGS_DATE: 1.0, "eps_estimate": row["EPS Estimate"]}
            for series, value in (values | {"eps_actual": row["Reported EPS"]}).items():
                key = series, symbol, moment.date()
                if pd.notna(value) and key not in records:
                    # A figure that has changed since it was stored is known only from now.
                    record = {"series": series, "symbol": symbol, "date": key[2], "value": value}
                    records[key] = record | {"published": today if key in latest else published}
        oldest = min(frame.index).date()
        for day in sorted(day for day in listed[symbol] if day >= min(oldest, today)):
            gone = {"series": EARNINGS_DATE, "symbol": symbol, "date": day, "published": today}
            records.setdefault((EARNINGS_DATE, symbol, day), gone | {"value": 0.0})
        news = {key: it for key, it in records.items() if latest.get(key) != it["value"]}
        if not news:
            return Batch(f"{pull.service}:{symbol}", "")
        if any(series == EARNINGS_DATE for series, _, _ in news):
            # A coming date that is still listed is said again, or it would count as moved.
            coming = [key for key in records if key[0] == EARNINGS_DATE and key[2] >= today]
            news |= {key: records[key] for key in coming if records[key]["value"]}
        return read_series(pull.sheet(symbol, list(news.values())), pull.calendar)

    return each_ticker(pull, pull.symbols(), lambda _, it: it.get_earnings_dates(MOST_ITEMS), read)


def _dates_given(pull: Pull, stored: pa.Table) -> dict[str, set[date]]:
    """Each symbol's stored earnings dates that came from Yahoo, and not from the user's files."""
    is_given = pc.field("source").isin(_sources(pull)["source"].combine_chunks())
    given = defaultdict(set)
    for row in stored.filter(is_given & (pc.field("series") == EARNINGS_DATE)).to_pylist():
        given[row["symbol"]].add(row["date"])
    return given


def _sources(pull: Pull) -> pa.Table:
    """What this service has stored before."""
    rows = pull.store.read(SOURCES, columns=["name", "source"])
    return rows.filter(pc.starts_with(rows["name"], f"{pull.service}:"))


def _starts(pull: Pull, symbols: list[str]) -> dict[str, date]:
    """A little before each symbol's first session with no bar, and before its last bar."""
    if pull.options.first:
        return dict.fromkeys(symbols, pull.options.first)
    books = pull.store.extent(BOOKS)
    earliest = min(books.first if books else pull.last, pull.last) - WARM_UP
    starts = dict.fromkeys(symbols, earliest)
    fetched = set(_sources(pull)["name"].to_pylist())
    for symbol, days in priced_days(pull.store, symbols, last=pull.last).items():
        first, last = days[0].item(), days[-1].item()
        holes = np.setdiff1d(pull.calendar.sessions(Window(first, last)), days)
        starts[symbol] = last - OVERLAP
        if len(holes):
            starts[symbol] = min(starts[symbol], max(first, holes[0].item() - OVERLAP))
        # Once Yahoo has been asked for them, the days before the first bar are before the listing.
        if f"{pull.service}:{symbol}" not in fetched and first > earliest:
            starts[symbol] = earliest
    return starts


def _bars(pull: Pull, symbol: str, frame: pd.DataFrame) -> Batch:
    if frame["Close"].isna().all():
        raise NoDataError("it has no bars in those days")
    # yfinance dates a bar at midnight by its exchange's clock, so without the zone it is its day.
    frame = frame.dropna(subset="Close").tz_localize(None).assign(symbol=symbol)
    batch = read_prices(frame_sheet(frame, f"{pull.service}:{symbol}", Options()), pull.calendar)
    asked_until = min(pull.last, pull.calendar.day_known(pull.options.now))
    if (last := frame.index.max().date()) < pull.calendar.shift(asked_until, -1):
        batch.notes.append(f"Its bars end on {last}, as after a halt or a delisting.")
    return batch
