"""One ingest from a service: what it asks for, and what became of each symbol or series."""

import json
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import date, timedelta
from functools import cached_property
from typing import Any

import pyarrow as pa

from rainier_ab.digests import digest_bytes
from rainier_ab.errors import RainierError, UnavailableError
from rainier_ab.market.calendar import Calendar
from rainier_ab.market.readers.batch import Batch, Options
from rainier_ab.market.readers.records import read_records
from rainier_ab.market.readers.sheet import Sheet, read_symbol
from rainier_ab.market.readers.texts import read_texts
from rainier_ab.market.readers.web import WAITS, NoDataError
from rainier_ab.market.tables import BOOKS, DOCUMENTS, SOURCES
from rainier_ab.progress import track
from rainier_ab.store.tables import Store

NEWS_DAYS = timedelta(30)  # How far back a first pull of news reaches.
NEWS_OVERLAP = timedelta(3)
MOST_OUTAGES_IN_A_ROW = 3  # Then it is down, and retrying every name would take hours.


class NotAskedError(UnavailableError):
    def __init__(self) -> None:
        super().__init__("it was not asked for, since the service is not answering")


@dataclass(frozen=True)
class Effort:
    """How long a pull from Yahoo may go on, and what it then lacked."""

    waits: Sequence[int] = WAITS
    deadline: float | None = None  # By `time.monotonic`.
    failures: dict[str, RainierError] = field(default_factory=dict)

    @property
    def seconds_left(self) -> float | None:
        return None if self.deadline is None else max(self.deadline - time.monotonic(), 0)


_EFFORT = ContextVar[Effort | None]("effort", default=None)


@contextmanager
def in_haste(seconds: float, waits: Sequence[int]) -> Iterator[dict[str, RainierError]]:
    """Limit the ingests in this block. It gives the errors of the symbols that fail in them."""
    token = _EFFORT.set(effort := Effort(waits, time.monotonic() + seconds))
    try:
        yield effort.failures
    finally:
        _EFFORT.reset(token)


@dataclass(frozen=True)
class Pull:
    service: str
    named: Sequence[str]  # What follows the colon, as in yahoo:AAPL,MSFT.
    store: Store
    calendar: Calendar
    options: Options
    effort: Effort = field(default_factory=lambda: _EFFORT.get() or Effort())

    @property
    def last(self) -> date:
        return self.options.last or self.options.now.date()

    def symbols(self) -> list[str]:
        """Those that were named, else every name in the stored books."""
        if not self.named:
            listed = self.store.read(BOOKS, self.options.first, self.options.last, None, ["symbol"])
            if not len(listed):
                raise RainierError(
                    f"{self.service}: no books are stored to take symbols from. Ingest them first, "
                    f"or name the symbols, as in {self.service}:AAPL,MSFT."
                )
            return sorted(listed["symbol"].unique().to_pylist())
        symbols = set()
        for name in self.named:
            try:
                symbols.add(read_symbol(name))
            except ValueError as error:
                raise RainierError(f"{self.service}: {name!r:.40} is no symbol. {error}") from None
        return sorted(symbols)

    def each(self, names: Sequence[str], fetch: Callable[[str], Batch]) -> list[Batch]:
        """A batch for each name. One that fails stops the ingest, unless failures are skipped."""
        batches, errors, outages = [], self.effort.failures, 0
        for name in track(names, f"Asking {self.service}"):
            if outages >= (MOST_OUTAGES_IN_A_ROW if self.options.skip_failed else 1):
                errors[name] = NotAskedError()
                continue
            try:
                batches.append(fetch(name))
                outages = 0
            except (NoDataError, UnavailableError) as error:
                errors[name] = error
                outages = outages + 1 if isinstance(error, UnavailableError) else 0
            except (KeyError, TypeError) as error:
                errors[name] = NoDataError(f"the reply is not of the documented form ({error!r})")
        failed = {name: str(error) for name, error in errors.items()}
        if failed and not (self.options.skip_failed and batches):
            first, *others = failed
            more = f" and {len(others) - 50:,} more" if len(others) > 50 else ""
            also = f" Also not fetched: {', '.join(others[:50])}{more}." if others else ""
            raise RainierError(
                f"{self.service} failed for {first}: {failed[first].rstrip('.')}.{also} "
                "Nothing was stored. Try again later"
                + (", or give --skip-failed to store the rest." if batches else ".")
            )
        return batches + [
            Batch(f"{self.service}:{name}", "", refused=1, notes=[f"Failed: {reason.rstrip('.')}."])
            for name, reason in failed.items()
        ]

    def sheet(self, name: str, records: Sequence[Mapping[str, Any]]) -> Sheet:
        source = digest_bytes([json.dumps(records, default=str).encode()])
        options = Options(now=self.options.now)
        blank = Sheet.of(f"{self.service}:{name}", source, options, pa.table({}), "record")
        return read_records(blank, records)

    def news(self, symbol: str, articles: Sequence[Mapping[str, Any]]) -> Batch:
        if not articles:
            return Batch(f"{self.service}:{symbol}", "", notes=["There are no articles."])
        in_order = sorted(articles, key=lambda article: article["published_utc"])
        distinct = {article["id"]: {**article, "source_type": "news"} for article in in_order}
        return read_texts(self.sheet(symbol, list(distinct.values())), self.calendar)

    def news_since(self, symbol: str) -> date:
        """--from, else a little before the last article that this service gave for the symbol."""
        latest = self._latest_news.get(f"{self.service}:{symbol}")
        resumed = latest and latest - NEWS_OVERLAP
        since = resumed if resumed and resumed <= self.last else self.last - NEWS_DAYS
        return self.options.first or since

    @cached_property
    def _latest_news(self) -> dict[str, date]:
        rows = self.store.read(SOURCES, columns=["name", "table", "last"]).sort_by("last")
        return {r["name"]: r["last"] for r in rows.to_pylist() if r["table"] == DOCUMENTS.name}
