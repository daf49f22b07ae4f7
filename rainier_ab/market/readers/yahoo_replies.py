"""Telling Yahoo's outages from its answers, before yfinance reads them.

Of the HTTP statuses yfinance heeds only 429. It takes any other failure for a delisted ticker, or
for a ticker with no news.
"""

import re
from dataclasses import dataclass
from typing import Any

from rainier_ab.errors import UnavailableError

# Yahoo has 404 for an unknown ticker, and 400 for days before its listing.
_NO_SUCH_DATA = {400: "Bad Request", 404: "Not Found"}
_NO_RESULTS = re.compile(r"(?i)no results|any results|no earnings")
LONGEST_ERROR_PAGE = 20_000  # Characters. Yahoo's own pages are far longer.


@dataclass(frozen=True)
class CheckedClient:
    """Stands in for a ticker's `yfinance.data.YfData`."""

    client: Any

    def get(self, *request: Any, **options: Any) -> Any:
        return _checked(self.client.get(*request, **options))

    def post(self, *request: Any, **options: Any) -> Any:
        return _checked(self.client.post(*request, **options))

    # yfinance would remember replies, failed ones too, for as long as the process lives.
    cache_get = get


def _checked(reply: Any) -> Any:
    status = reply.status_code
    if status in (200, *_NO_SUCH_DATA) and _is_answer(reply):
        return reply
    words = " ".join(re.sub(r"<[^<>]*>", " ", reply.text[:LONGEST_ERROR_PAGE]).split())
    asked = reply.headers.get("Retry-After", "")
    raise UnavailableError(
        f"HTTP {status}: {words or 'an empty reply':.120}",
        int(asked) if asked.isdecimal() else None,
    )


def _is_answer(reply: Any) -> bool:
    try:
        content = reply.json()
    except ValueError:
        return _is_page_of_earnings(reply)
    if not isinstance(content, dict):
        return False
    if chart := content.get("chart"):
        return not chart.get("error") or chart["error"].get("code") in _NO_SUCH_DATA.values()
    # News comes by GraphQL, which tells of a failure with a status of 200.
    return bool((content.get("data") or {}).get("lightyearList"))


def _is_page_of_earnings(reply: Any) -> bool:
    text = reply.text
    if "/calendar/earnings" not in str(reply.url):
        return False
    if "Earnings Date" in text or _NO_RESULTS.search(text):
        return True
    return len(text) > LONGEST_ERROR_PAGE and "Will be right back" not in text
