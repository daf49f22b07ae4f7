"""News from Polygon and GDELT."""

import re
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from functools import partial
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from rainier_ab.errors import RainierError, UnavailableError
from rainier_ab.market.readers.batch import Batch
from rainier_ab.market.readers.pull import Pull
from rainier_ab.market.readers.web import NoDataError, Service
from rainier_ab.market.readers.yahoo import company_name
from rainier_ab.market.symbols import canonical_symbol, is_symbol
from rainier_ab.market.tables import STOCKS, read_current

# Polygon is now called Massive. Its keys are the same.
POLYGON = Service("Polygon", "https://api.massive.com", "POLYGON_API_KEY")
GDELT = Service("GDELT", "https://api.gdeltproject.org", pause=5)
GDELT_MOST = 250  # Articles in one reply. There are no further pages.
GDELT_START = date(2017, 1, 1)
GDELT_DAYS = 89  # It searches no more than three months at once.
_LEGAL_FORM = re.compile(r"(?i)( &| and)? (inc|incorporated|corp|corporation|co|company|ltd|plc)$")


def pull_polygon(pull: Pull) -> list[Batch]:
    return pull.each(pull.symbols(), lambda symbol: pull.news(symbol, [*_polygon(pull, symbol)]))


def _polygon(pull: Pull, symbol: str) -> Iterator[dict[str, Any]]:
    query: dict[str, Any] = {
        "ticker": symbol,
        "published_utc.gte": pull.news_since(symbol),
        "published_utc.lt": pull.last + timedelta(1),
        "sort": "published_utc",
        "order": "asc",
        "limit": 1000,
    }
    asked = []
    while query:
        if query in asked:
            raise NoDataError("its pages go round in a circle")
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


def pull_gdelt(pull: Pull) -> list[Batch]:
    stocks = read_current(pull.store, STOCKS).to_pylist()
    companies = {row["symbol"]: row["name"] for row in stocks}
    return pull.each(pull.symbols(), partial(_gdelt, pull, companies))


def _gdelt(pull: Pull, companies: dict[str, str | None], symbol: str) -> Batch:
    """The headlines of articles that name the company. GDELT has no tickers and no text."""
    if pull.last < GDELT_START:
        raise NoDataError(f"its articles start on {GDELT_START}")
    company = _phrase(symbol, companies.get(symbol)) or _name_from_yahoo(pull, symbol)
    articles, crowded = [], []
    # It refuses a short word in quotes, and punctuation outside them.
    words = f"{company} " if company.isalnum() else f'"{company}" '
    since = max(pull.news_since(symbol), GDELT_START)
    starts = [since + timedelta(at) for at in range(0, (pull.last - since).days + 1, GDELT_DAYS)]
    spans = [(first, min(first + timedelta(GDELT_DAYS - 1), pull.last)) for first in starts]
    while spans:
        first, last = spans.pop()
        found = _gdelt_articles(f"{words}sourcelang:english", first, last, pull.options.now)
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
    batch = pull.news(symbol, articles)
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


def _name_from_yahoo(pull: Pull, symbol: str) -> str:
    problem = "no company name is stored (ingest a file with symbol, name and sector)"
    try:
        name = _phrase(symbol, company_name(symbol, pull.options.now.date()))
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
