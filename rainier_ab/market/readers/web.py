"""Asking a web service for JSON, patiently, and without ever repeating its key."""

import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from time import sleep
from typing import Any, TypeVar

import requests

from rainier_ab.errors import (
    RainierError,
    UnavailableError,
)

WAITS = (2, 10, 30, 60)  # Seconds before each retry. Free plans count requests by the minute.
PATIENCE = 5  # A service may ask for this many times the longest of the waits.
TIMEOUT = 90
# With those from 500 on. FRED has 423 for "locked", and Polygon's own client retries 499.
PASSING_STATUSES = (423, 429, 499)

Answer = TypeVar("Answer")


class NoDataError(RainierError):
    """The service has nothing for one symbol or series. It may have for the others."""


def patiently(ask: Callable[[], Answer], waits: Sequence[int] = WAITS) -> Answer:
    for wait in waits:
        try:
            return ask()
        except UnavailableError as error:
            sleep(min(error.retry_after or wait, PATIENCE * max(waits)))
    try:
        return ask()
    except UnavailableError as error:
        tries = f"{len(waits) + 1} times, last " if waits else ""
        raise UnavailableError(f"it failed {tries}with {error}") from None


@dataclass(frozen=True)
class Service:
    name: str
    default_url: str
    key_variable: str | None = None
    pause: float = 0  # Seconds that it wants between requests.

    @property
    def key(self) -> str:
        key = os.environ.get(self.key_variable or "", "").strip()
        if self.key_variable and not key:
            raise RainierError(f"{self.name} needs a key. Set {self.key_variable}.")
        return key

    def get(self, path: str, query: Mapping[str, Any], **headers: str) -> dict[str, Any]:
        base = os.environ.get(f"RAINIER_AB_{self.name.upper()}_URL", self.default_url).rstrip("/")
        # GDELT throttles clients that do not name themselves.
        headers["User-Agent"] = "rainier-ab"
        return patiently(lambda: self._content(self._reply(base + path, query, headers)))

    def _reply(
        self, url: str, query: Mapping[str, Any], headers: Mapping[str, str]
    ) -> requests.Response:
        sleep(self.pause)
        try:
            return requests.get(url, query, headers=headers, timeout=TIMEOUT, allow_redirects=False)
        except requests.RequestException as error:
            # Its message holds the whole URL, and so the key.
            kind, is_untrusted = type(error).__name__, "CERTIFICATE_VERIFY_FAILED" in str(error)
        if is_untrusted:
            raise RainierError(
                f"{self.name}'s certificate is not trusted here. Behind a proxy, set "
                "REQUESTS_CA_BUNDLE to its certificates."
            )
        raise UnavailableError(f"no answer ({kind})")

    def _content(self, reply: requests.Response) -> dict[str, Any]:
        status, text = reply.status_code, reply.content.decode(errors="replace")
        words = " ".join((text.replace(self.key, "***") if self.key else text).split())
        problem = f"HTTP {status}: {words:.300}"
        # GDELT may tell of its rate limit in plain text, with a status of 200.
        if status in PASSING_STATUSES or status >= 500 or words.startswith("Please limit requests"):
            asked = reply.headers.get("Retry-After", "")
            raise UnavailableError(problem, int(asked) if asked.isdecimal() else None)
        if status in (401, 403) or (status == 400 and "api_key" in text):
            raise RainierError(f"{self.name} refused access. Check the key and its plan. {problem}")
        try:
            content = json.loads(_with_backslashes_escaped(text), strict=False)
        except ValueError:
            content = None
        if status != 200 or not isinstance(content, dict):
            raise NoDataError(problem)
        return content


def _with_backslashes_escaped(text: str) -> str:
    """GDELT leaves those in a headline as they are, which is not JSON."""
    return re.sub(r'(\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})|\\', lambda match: match[1] or r"\\", text)
