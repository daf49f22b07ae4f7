import sys
from datetime import UTC, date, datetime

import exchange_calendars
import pytest

from rainier_ab.errors import MissingDataError
from rainier_ab.market import calendar as timetable
from rainier_ab.market.calendar import Calendar
from rainier_ab.window import Window

THANKSGIVING_WEEK = Window(date(2024, 11, 25), date(2024, 12, 1))


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache folder, and no memory of timetables between calls."""
    monkeypatch.setattr(timetable, "user_cache_path", lambda name: tmp_path / "cache")
    monkeypatch.setattr("rainier_ab.market.calendar.timetable", timetable.timetable.__wrapped__)
    return tmp_path / "cache"


def days_of_the_week():
    return [day.day for day in Calendar().sessions(THANKSGIVING_WEEK).tolist()]


def test_a_saved_calendar_needs_no_library(cache, monkeypatch):
    assert days_of_the_week() == [25, 26, 27, 29]
    monkeypatch.setitem(sys.modules, "exchange_calendars", None)
    assert days_of_the_week() == [25, 26, 27, 29]
    assert Calendar().closes_at(date(2024, 11, 29)) == datetime(2024, 11, 29, 18, tzinfo=UTC)
    assert Calendar().opens_at(date(2024, 7, 1)) == datetime(2024, 7, 1, 13, 30, tzinfo=UTC)
    monkeypatch.setattr(timetable, "version", lambda name: "another")
    with pytest.raises(ImportError):
        days_of_the_week()


@pytest.mark.parametrize(
    "spoil", [lambda b: b"", lambda b: b[:999], lambda b: b[:999] + bytes(99) + b[1098:]]
)
def test_a_damaged_cache_is_made_again(cache, spoil):
    days_of_the_week()
    (path,) = cache.glob("calendars/*")
    path.write_bytes(spoil(path.read_bytes()))
    assert days_of_the_week() == [25, 26, 27, 29]


def test_a_cache_that_cannot_be_written_stops_nothing(cache):
    cache.write_text("not a folder")
    assert days_of_the_week() == [25, 26, 27, 29]


@pytest.mark.parametrize("name", ["XNYS", "24/7", "XSHG"])
def test_sessions_and_their_times_are_the_librarys(name):
    exchange, calendar = exchange_calendars.get_calendar(name, "2024", "2024-12-31"), Calendar(name)
    days = calendar.sessions(Window(date(2024, 1, 1), date(2024, 12, 31))).tolist()
    assert days == list(exchange.sessions.date)
    assert list(map(calendar.opens_at, days)) == list(exchange.opens)
    assert list(map(calendar.closes_at, days)) == list(exchange.closes)


def test_days_beyond_an_exchanges_known_holidays_are_refused():
    with pytest.raises(MissingDataError, match="XSHG"):
        Calendar("XSHG").is_session(date(2090, 1, 3))
