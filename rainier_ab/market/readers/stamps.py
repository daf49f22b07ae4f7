"""The exchange's day that a date with a time stands for.

Midnight is how programs write a bare date, so it stands for that date. Any other time is an
instant, and belongs to the day that it is at the exchange.
"""

from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

from rainier_ab.market.calendar import Calendar

DAY, HOUR = timedelta(1), timedelta(hours=1)
FURTHEST_EAST = 13 * HOUR  # New Zealand's summer time.


class Reading(NamedTuple):
    """A stamp's day, and another that it may mean. The calendar chooses between them."""

    day: date
    other: date
    is_ambiguous: bool = False  # Neither is to be assumed if the calendar fits both.


def read_stamp(day: date, clock: time | None, calendar: Calendar) -> Reading:
    return _read(day, clock, clock.tzinfo, calendar) if clock else Reading(day, day)


@lru_cache(maxsize=1 << 16)
def _read(day: date, clock: time, zone: tzinfo | None, calendar: Calendar) -> Reading:
    """The zone is part of the cache's key, since one instant is equal in all zones."""
    stamp = datetime.combine(day, clock)
    return _zoned(stamp, calendar) if zone else _naive(stamp, calendar)


def _zoned(stamp: datetime, calendar: Calendar) -> Reading:
    local, utc = stamp.astimezone(_zone(calendar)), stamp.astimezone(UTC)
    day = local.date()
    named = next((each.date() for each in (local, stamp, utc) if _is_bare(each)), None)
    if named == day:
        return Reading(day, day)
    if named:
        # Midnight in Moscow is also New York's close, and midnight UTC the end of its late trading.
        is_bell = _is_bell(local, calendar)
        return Reading(named, day if is_bell or not _is_bare(stamp) else named, is_bell)
    # A date that was midnight in Paris or Shanghai is the evening before once it is put in UTC.
    is_hour = utc.time() in (*map(time, range(13, 24)), time(18, 30))
    is_converted = not stamp.utcoffset() and bool(local.utcoffset()) and is_hour
    if is_converted and not any(_is_bell(local + slip * HOUR, calendar) for slip in (0, -1, 1)):
        return Reading(day, utc.date() + DAY, True)
    return Reading(day, day)


def _naive(stamp: datetime, calendar: Calendar) -> Reading:
    """By the exchange's clock, unless the hour makes sense by another."""
    day, zone = stamp.date(), _zone(calendar)
    if _is_bare(stamp):
        return Reading(day, day)
    as_utc, as_local = stamp.replace(tzinfo=UTC), stamp.replace(tzinfo=zone)
    opens, closes = _bells(day, calendar)
    since_close = as_utc - datetime.combine(day - DAY, max(closes), zone)
    if stamp.time() < min(opens) and HOUR <= since_close <= FURTHEST_EAST:
        return Reading(day, day - DAY, True)
    if _is_bare(local := as_utc.astimezone(zone)) or _is_bell(local, calendar):
        return Reading(day, local.date(), True)
    utc = as_local.astimezone(UTC)
    return Reading(day, utc.date() if _is_bare(utc) else day, True)


def _is_bare(stamp: datetime) -> bool:
    """Whether it is the first instant of a day, or its last minute."""
    return stamp.time() == time() or stamp.time() >= time(23, 59)


def _is_bell(local: datetime, calendar: Calendar) -> bool:
    return any(local.time() in times for times in _bells(local.date(), calendar))


@lru_cache(maxsize=1 << 16)
def _bells(day: date, calendar: Calendar) -> tuple[set[time], set[time]]:
    """The times of opening and of closing on three sessions up to `day`: one may be short."""
    sessions = [calendar.shift(day + DAY, -back) for back in (1, 2, 3)]
    opens, closes = (
        {bell(session).astimezone(_zone(calendar)).time() for session in sessions}
        for bell in (calendar.opens_at, calendar.closes_at)
    )
    return opens, closes


@lru_cache
def _zone(calendar: Calendar) -> ZoneInfo:
    return ZoneInfo(calendar.timezone)
