"""An exchange's calendar: which days are sessions, and when they open and close."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import cache
from importlib.metadata import version
from io import BytesIO
from typing import Literal, NamedTuple
from zipfile import BadZipFile
from zoneinfo import ZoneInfo

import numpy as np
from platformdirs import user_cache_path

from rainier_ab.arrays import Dates, Ints
from rainier_ab.digests import digest
from rainier_ab.errors import (
    InvalidFileError,
    InvalidOptionError,
    MissingDataError,
    RainierError,
    unknown,
)
from rainier_ab.store.journal import write_atomically
from rainier_ab.window import Window

ALWAYS_OPEN = "24/7"
FIRST_YEAR, LAST_YEAR = 1900, 2199
USUAL_FIRST_YEAR = 2000  # So that nearly every request shares one timetable.


class Timetable(NamedTuple):
    """An exchange's sessions over some years, with their opening and closing times."""

    sessions: Dates
    # By the exchange's clock, so that a change in the law on time zones outdates nothing.
    opens: Dates
    closes: Dates
    span: Dates  # The first and last day covered. Some exchanges' holidays are known for few years.
    timezone: str


@cache
def timetable(name: str, first_year: int, last_year: int) -> Timetable:
    """The timetable of the exchange `name`. It is cached on disk, since it is slow to work out."""
    key = digest(name, first_year, last_year, version("exchange_calendars"), Timetable._fields)
    path = user_cache_path("rainier-ab") / "calendars" / f"{key}.npz"
    with suppress(OSError, EOFError, ValueError, BadZipFile):
        saved = dict(np.load(BytesIO(path.read_bytes())))
        return Timetable(timezone=str(saved.pop("timezone")), **saved)
    table = _work_out(name, first_year, last_year)
    np.savez(content := BytesIO(), **table._asdict())
    with suppress(OSError, RainierError):  # Where nothing can be written, it is only slower.
        write_atomically(path, content.getvalue())
    return table


def _work_out(name: str, first_year: int, last_year: int) -> Timetable:
    import exchange_calendars

    if name not in (names := exchange_calendars.get_calendar_names()):
        raise InvalidFileError(f"rainier.yaml: {unknown('calendar', name, names)}", "rainier.yaml")
    span = np.array([f"{first_year}-01-01", f"{last_year}-12-31"], "datetime64[D]")
    try:
        exchange = exchange_calendars.get_calendar(name, *map(str, span))
    except ValueError:
        usual = exchange_calendars.get_calendar(name)
        bounds = [usual.bound_min() or span[0], usual.bound_max() or span[1]]
        span = span.clip(*np.array(bounds, span.dtype))
        exchange = exchange_calendars.get_calendar(name, *map(str, span))
    opens, closes = (
        times.dt.tz_convert(exchange.tz).dt.tz_localize(None).to_numpy("datetime64[s]")
        for times in (exchange.opens, exchange.closes)
    )
    sessions = exchange.sessions.to_numpy().astype(span.dtype)
    return Timetable(sessions, opens, closes, span, str(exchange.tz))


@dataclass(frozen=True)
class Calendar:
    """An exchange's sessions, by its name in `exchange_calendars`."""

    name: str = "XNYS"

    @property
    def sessions_a_year(self) -> int:
        """The count by which returns are annualised."""
        return 365 if self.name == ALWAYS_OPEN else 252

    @property
    def timezone(self) -> str:
        """The name of the exchange's time zone."""
        return timetable(self.name, USUAL_FIRST_YEAR, _usual_last_year()).timezone

    def sessions(self, window: Window) -> Dates:
        """The window's sessions, in order."""
        days = self._timetable(window).sessions
        start = days.searchsorted(np.datetime64(window.first))
        return days[start : days.searchsorted(np.datetime64(window.last), "right")].copy()

    def sessions_spanning(self, days: Dates) -> Dates:
        """The sessions from the earliest of `days` to the latest."""
        return self.sessions(Window(days.min().item(), days.max().item()))

    def is_session(self, day: date) -> bool:
        """Whether the exchange trades on `day`."""
        return len(self.sessions(Window(day, day))) == 1

    def shift(self, day: date, count: int) -> date:
        """The `count`-th session after `day`, or before it when negative. `day` is not counted."""
        one, reach = timedelta(1), timedelta(abs(count) * 3 // 2 + 30)
        shifted: date = day
        if count > 0:
            shifted = self.sessions(Window(day + one, day + reach))[count - 1].item()
        elif count < 0:
            shifted = self.sessions(Window(day - reach, day - one))[count].item()
        return shifted

    def opens_at(self, session: date) -> datetime:
        """When a session opens, in UTC."""
        return self._instant(session, "opens")

    def closes_at(self, session: date) -> datetime:
        """When a session closes, in UTC."""
        return self._instant(session, "closes")

    def next_opens(self, window: Window) -> Ints:
        """For each of the window's sessions, when the next one opens, in microseconds of UTC."""
        table = self._timetable(Window(window.first, self.shift(window.last, 1)))
        start = table.sessions.searchsorted(np.datetime64(window.first)) + 1
        local = table.opens[start : start + len(self.sessions(window))].tolist()
        zone = ZoneInfo(table.timezone)
        return np.array([at.replace(tzinfo=zone).timestamp() for at in local], np.int64) * 10**6

    def day_known(self, instant: datetime) -> date:
        """The first day whose evening may use something that came out at `instant`.

        From a session's close on, that is the next day: the evening's choice may be made by then.
        """
        day = instant.astimezone(ZoneInfo(self.timezone)).date()
        return day + timedelta(self.is_session(day) and instant >= self.closes_at(day))

    def _instant(self, session: date, times: Literal["opens", "closes"]) -> datetime:
        if not self.is_session(session):
            raise ValueError(f"{session} is not a session of {self.name}.")
        table = self._timetable(Window(session, session))
        at = table.sessions.searchsorted(np.datetime64(session))
        local: datetime = getattr(table, times)[at].item()
        return local.replace(tzinfo=ZoneInfo(table.timezone)).astimezone(UTC)

    def _timetable(self, window: Window) -> Timetable:
        if window.first.year < FIRST_YEAR or window.last.year > LAST_YEAR:
            raise InvalidOptionError(
                f"{window} is outside the years {FIRST_YEAR} to {LAST_YEAR}. Check the dates."
            )
        first_year = min(window.first.year // 10 * 10, USUAL_FIRST_YEAR)
        table = timetable(self.name, first_year, max(window.last.year, _usual_last_year()))
        known = Window(*table.span.tolist())
        if window.first not in known or window.last not in known:
            raise MissingDataError(
                f"The {self.name} calendar covers {known}, and {window} is needed. Check the "
                "dates, or upgrade exchange_calendars."
            )
        return table


def _usual_last_year() -> int:
    return datetime.now(UTC).year + 2
