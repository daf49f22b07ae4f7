"""The JSON APIs: economic series from FRED, and news from Polygon and GDELT."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from functools import partial
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from rainier_ab.errors import InvalidOptionError, RainierError, UnavailableError
from rainier_ab.market.readers.batch import Batch
from rainier_ab.market.readers.series import read_series
from rainier_ab.market.readers.web import NoDataError, ServiceRequest, WebApi
from rainier_ab.market.readers.yahoo import company_name
from rainier_ab.market.symbols import canonical_symbol, is_symbol
from rainier_ab.market.tables import STOCKS, read_current

FRED = WebApi("FRED", "https://api.stlouisfed.org", "FRED_API_KEY", pause=0.5)
# FRED refuses a request that spans over 2,000 vintages, and times out from about 600.
VINTAGES_A_REQUEST = 250
ALL_TIME = {"realtime_start": "1776-07-04", "realtime_end": "9999-12-31"}
MISSING = "."
# Polygon is now called Massive. Its keys are the same.
POLYGON = WebApi("Polygon", "https://api.massive.com", "POLYGON_API_KEY")
GDELT = WebApi("GDELT", "https://api.gdeltproject.org", pause=5)
GDELT_MOST = 250  # Articles in one reply. There are no further pages.
GDELT_START = date(2017, 1, 1)
GDELT_DAYS = 89  # It searches no more than three months at once.
_LEGAL_FORM = re.compile(r"(?i)( &| and)? (inc|incorporated|corp|corporation|co|company|ltd|plc)$")


def fetch_fred(request: ServiceRequest) -> list[Batch]:
    """A batch for each named series, with each value as it was first published."""
    if not request.named or not all(
        re.fullmatch(r"\w{1,64}", name, re.ASCII) for name in request.named
    ):
        raise InvalidOptionError("fred: name the series by their ids, as in fred:DGS10,UNRATE.")
    return request.each(
        sorted({name.upper() for name in request.named}), partial(_first_releases, request)
    )


def fetch_polygon(request: ServiceRequest) -> list[Batch]:
    """A batch of each symbol's articles from Polygon."""
    return request.each(
        request.symbols(), lambda symbol: request.news(symbol, [*_polygon(request, symbol)])
    )


def fetch_gdelt(request: ServiceRequest) -> list[Batch]:
    """A batch of the headlines that name each symbol's company, from GDELT."""
    stocks = read_current(request.store, STOCKS).to_pylist()
    companies = {row["symbol"]: row["name"] for row in stocks}
    return request.each(request.symbols(), partial(_gdelt, request, companies))


def _first_releases(request: ServiceRequest, series: str) -> Batch:
    """Go through the vintages, oldest first, and keep the first value seen for each date.

    A vintage has no time, and some come out after the close, as Treasury yields do. So a value
    counts from the day after.
    """
    vintages = list(_pages("vintagedates", "vintage_dates", 1000, series_id=series, **ALL_TIME))
    start = _date_in_force(series, vintages, request.options.first) if request.options.first else ""
    # With the vintage before, for a rate that is announced ahead of its date.
    vintages = vintages[max(bisect_left(vintages, start) - 1, 0) :]
    released: dict[str, dict[str, str]] = {}
    for at in range(0, len(vintages), VINTAGES_A_REQUEST):
        span = vintages[at : at + VINTAGES_A_REQUEST]
        query = {
            "series_id": series,
            "realtime_start": span[0],
            "realtime_end": span[-1],
            "observation_start": start or None,
            "observation_end": request.options.last,
        }
        rows = _pages("observations", "observations", 100_000, **query)
        for row in sorted(rows, key=lambda row: row["realtime_start"]):
            if row["value"] != MISSING and row["date"] >= start:
                published = date.fromisoformat(row["realtime_start"]) + timedelta(1)
                known = {"date": row["date"], "published": str(published), "value": row["value"]}
                released.setdefault(row["date"], known | {"series": series})
    if not released:
        raise NoDataError("it has no published values in those days")
    raw = request.raw_table(series, list(released.values()))
    return read_series(raw, request.calendar, are_first_releases=not request.options.first)


def _date_in_force(series: str, vintages: list[str], day: date) -> str:
    """The date of the latest value that was known on `day`. For a quarter it is months before."""
    if not vintages:
        return str(day)
    vintage = vintages[max(bisect_left(vintages, str(day)) - 1, 0)]
    query = {"realtime_start": vintage, "realtime_end": vintage, "observation_end": day}
    rows = _pages("observations", "observations", 100_000, series_id=series, **query)
    known = (row["date"] for row in rows if row["value"] != MISSING and row["date"] <= str(day))
    return str(max(known, default=day))


def _pages(endpoint: str, field: str, limit: int, **query: object) -> Iterator[Any]:
    query |= {"api_key": FRED.key, "file_type": "json", "limit": limit}
    offset, count = 0, 1
    while offset < count:
        page = FRED.get(f"/fred/series/{endpoint}", query | {"offset": offset})
        offset, count = offset + len(page[field]), page["count"]
        if not page[field] and offset < count:
            raise NoDataError(f"its reply stopped after {offset} of {count} rows")
        yield from page[field]


def _polygon(request: ServiceRequest, symbol: str) -> Iterator[dict[str, Any]]:
    query: dict[str, Any] = {
        "ticker": symbol,
        "published_utc.gte": request.news_since(symbol),
        "published_utc.lt": request.last + timedelta(1),
        "sort": "published_utc",
        "order": "asc",
        "limit": 1000,
    }
    asked = []
    while query:
        if query in asked:
            raise NoDataError("its pages repeat without end")
        asked.append(query)
        page = POLYGON.get("/v2/reference/news", query, Authorization=f"Bearer {POLYGON.key}")
        if page["status"] not in ("OK", "DELAYED"):
            raise NoDataError(f"{page.get('error') or page.get('message')!s:.300}")
        for article in page.get("results") or []:
            tickers = map(canonical_symbol, article.get("tickers") or [symbol])
            yield {
                "id": article["id"],
                "published_utc": article["published_utc"],
                "tickers": list(filter(is_symbol, tickers)),
                "url": article.get("article_url"),
                "title": article.get("title"),
                "text": article.get("description"),
            }
        # Only the cursor is taken from the link, so the key goes to no other host.
        query = dict(parse_qsl(urlsplit(page.get("next_url") or "").query))


def _gdelt(request: ServiceRequest, companies: dict[str, str | None], symbol: str) -> Batch:
    """The headlines of articles that name the company. GDELT has no tickers and no text."""
    if request.last < GDELT_START:
        raise NoDataError(f"its articles start on {GDELT_START}")
    company = _phrase(symbol, companies.get(symbol)) or _name_from_yahoo(request, symbol)
    articles, crowded = [], []
    # It refuses a short word in quotes, and punctuation outside them.
    words = f"{company} " if company.isalnum() else f'"{company}" '
    since = max(request.news_since(symbol), GDELT_START)
    starts = [since + timedelta(at) for at in range(0, (request.last - since).days + 1, GDELT_DAYS)]
    spans = [(first, min(first + timedelta(GDELT_DAYS - 1), request.last)) for first in starts]
    while spans:
        first, last = spans.pop()
        found = _gdelt_articles(f"{words}sourcelang:english", first, last, request.options.now)
        if len(found) >= GDELT_MOST and first < last:
            middle = first + (last - first) // 2
            spans += [(first, middle), (middle + timedelta(1), last)]
            continue
        crowded += [first] * (len(found) >= GDELT_MOST)
        articles += [
            {"id": each["url"], "published_utc": each["seendate"], "tickers": symbol}
            | {"url": each["url"], "title": each["title"]}
            for each in found
        ]
    batch = request.news(symbol, articles)
    if crowded:
        batch.notes.append(
            f"Only the first {GDELT_MOST} articles were taken on {len(crowded)} days, from "
            f"{min(crowded)} on."
        )
    return batch


def _phrase(symbol: str, name: str | None) -> str:
    """A name's words, unless they are only the ticker: ON or ALL would find every article."""
    words = re.findall(r"[\w&'-]+", name or "")
    is_ticker = re.sub(r"\W", "", "".join(words)).upper() == re.sub(r"\W", "", symbol).upper()
    return "" if is_ticker else " ".join(words)


def _name_from_yahoo(request: ServiceRequest, symbol: str) -> str:
    problem = "no company name is stored (ingest a file with symbol, name and sector)"
    try:
        name = _phrase(symbol, company_name(symbol, request.options.now.date()))
    except RainierError as error:
        kind = UnavailableError if isinstance(error, UnavailableError) else NoDataError
        raise kind(f"{problem}, and Yahoo gave none: {error}") from None
    if not name:
        raise NoDataError(f"{problem}, and Yahoo has none")
    # Articles leave out the legal form. But one word, such as Target, needs it to be a name.
    name = name.removeprefix("The ")
    short = _LEGAL_FORM.sub("", name)
    return short if " " in short else name


def _gdelt_articles(words: str, first: date, last: date, now: datetime) -> list[dict[str, str]]:
    """Both bounds are exclusive, and in UTC. Articles come in batches, one of them at midnight."""
    start = datetime.combine(first, time(), UTC) - timedelta(seconds=first > GDELT_START)
    end = min(datetime.combine(last, time.max, UTC), now.astimezone(UTC))
    query = {
        "query": words,
        "mode": "artlist",
        "format": "json",
        "sort": "dateasc",
        "maxrecords": GDELT_MOST,
        "startdatetime": f"{start:%Y%m%d%H%M%S}",
        "enddatetime": f"{end:%Y%m%d%H%M%S}",
    }
    return list(GDELT.get("/api/v2/doc/doc", query).get("articles", [])) if start < end else []
