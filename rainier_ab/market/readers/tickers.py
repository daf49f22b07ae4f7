"""Asking yfinance about each of many tickers, so that a failure shows its cause.

`yfinance.download` only logs failures, so a rate limit looks like a delisting. It also goes on
asking, which prolongs the limit. It makes one request for each ticker, just as this does.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

from rainier_ab.errors import RainierError, UnavailableError
from rainier_ab.extras import require_extra
from rainier_ab.market.readers.batch import Batch
from rainier_ab.market.readers.pull import Pull
from rainier_ab.market.readers.web import NoDataError, patiently
from rainier_ab.market.readers.yahoo_replies import CheckedClient

REQUESTS_AT_ONCE = 4

Ask = Callable[[str, Any], Any]  # It gets a symbol and its `yfinance.Ticker`.


def each_ticker(
    pull: Pull, symbols: Sequence[str], ask: Ask, read: Callable[[str, Any], Batch]
) -> list[Batch]:
    """`read` gets each symbol, and the answer to `ask`."""
    ahead: dict[str, Future[Any]] = {}
    waiting = list(reversed(symbols))

    def answer(symbol: str) -> Any:
        try:
            coming = ahead.pop(symbol, None) or pool.submit(_answer, symbol, ask)
            return coming.result(pull.effort.seconds_left)
        except TimeoutError:
            raise UnavailableError("no answer in time") from None

    def fetch(symbol: str) -> Batch:
        while waiting and len(ahead) < REQUESTS_AT_ONCE:
            following = waiting.pop()
            ahead[following] = pool.submit(_answer, following, ask)
        # Retries wait in this thread, so nothing more is asked meanwhile, and Ctrl-C ends them.
        found = patiently(partial(answer, symbol), pull.effort.waits)
        try:
            return read(symbol, found)
        except RainierError as error:  # One ticker's bad reply is no fault of the others.
            raise NoDataError(str(error)) from None

    pool = ThreadPoolExecutor(REQUESTS_AT_ONCE)
    with _showing_errors():
        try:
            return pull.each(symbols, fetch)
        finally:
            pool.shutdown(wait=pull.effort.seconds_left != 0, cancel_futures=True)


def one_ticker(symbol: str, ask: Ask) -> Any:
    with _showing_errors():
        return patiently(lambda: _answer(symbol, ask))


@contextmanager
def _showing_errors() -> Iterator[None]:
    require_extra("yfinance", "yahoo")
    import yfinance

    debug = yfinance.config.debug
    was_hiding, debug.hide_exceptions = debug.hide_exceptions, False
    try:
        yield
    finally:
        debug.hide_exceptions = was_hiding


def _answer(symbol: str, ask: Ask) -> Any:
    import yfinance

    try:
        ticker = yfinance.Ticker(_spelling(symbol))
        ticker._data = CheckedClient(ticker._data)
        return ask(symbol, ticker)
    except yfinance.exceptions.YFTzMissingError:
        raise NoDataError("the symbol is not known there, as for a delisted ticker") from None
    except yfinance.exceptions.YFTickerMissingError as error:
        raise NoDataError(f"{error.rationale:.200}, as for a delisted ticker") from None
    except UnavailableError:
        raise
    except Exception as error:  # The errors of its own libraries come through.
        raise UnavailableError(f"{type(error).__name__}: {error!s:.200}") from None


def _spelling(symbol: str) -> str:
    """Yahoo puts a dash before a share class, and keeps the dot for an exchange, as in VOD.L."""
    return re.sub(r"\.([ABC])$", r"-\1", symbol)
