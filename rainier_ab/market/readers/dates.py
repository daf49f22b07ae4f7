"""Dates and times as people and programs write them, and the exchange's day that each means.

One source has one order of day, month and year. Midnight is how programs write a bare date, so it
stands for that date. Any other time is an instant, and belongs to the exchange's day at the time.
"""

import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rainier_ab.arrays import Dates
from rainier_ab.market.calendar import FIRST_YEAR, LAST_YEAR, Calendar
from rainier_ab.market.columns import dates
from rainier_ab.market.readers.cells import RawTable
from rainier_ab.market.readers.headings import normalize
from rainier_ab.store.log import TIMESTAMP

Moment = tuple[date, time | None]
END_OF_DAY = time(23, 59, 59)
WEEKDAYS = 5
NOT_A_DATE = "Write a date there, such as 2026-03-31."
# How each month's name starts, in English, German, French, Spanish, Italian, Portuguese and Dutch.
_MONTHS = [
    "jan ene gen",
    "feb fev",
    "mar mrz mrt maa",
    "apr avr abr",
    "may mai mag mei",
    "jun juin giu",
    "jul juil lug",
    "aug aou ago",
    "sep set",
    "oct okt ott out",
    "nov",
    "dec dez dic",
]
_ZONES: dict[str, tzinfo] = {
    **dict.fromkeys(["Z", "UTC", "GMT"], UTC),
    **dict.fromkeys(["ET", "EST", "EDT"], ZoneInfo("America/New_York")),
    **dict.fromkeys(["PT", "PST", "PDT"], ZoneInfo("America/Los_Angeles")),
    **dict.fromkeys(["CET", "CEST"], ZoneInfo("Europe/Berlin")),
}
_CLOCK = re.compile(
    r"[T\s,]+(?:AT )?(\d\d?):(\d\d)(?::(\d\d)(?:[.,]\d+)?)?\s*([AP]M)?"
    rf"\s*({'|'.join(_ZONES)})?\s*(?:([+-]\d\d):?(\d\d)?)?$"
)
_SPREADSHEET_EPOCH = date(1899, 12, 30)
DAY, HOUR = timedelta(1), timedelta(hours=1)
FURTHEST_EAST = 13 * HOUR  # New Zealand's summer time.


class ParsedDate(NamedTuple):
    """A cell's day under each order of day, month and year that fits it."""

    days: dict[str, date]
    clock: time | None = None
    is_day_first: bool = False  # By custom, as 03.04.2025 is, unless something says otherwise.


class StampDay(NamedTuple):
    """A stamp's day, and another that it may mean. The calendar chooses between them."""

    day: date
    other: date
    is_ambiguous: bool = False  # Neither is to be assumed if the calendar fits both.


def read_days(raw: RawTable, calendar: Calendar, is_strict: bool = True) -> pa.Array:
    """The exchange's day that each date means. If strict, one that cannot be told is refused."""
    name, column, days = "date", raw["date"], None
    if column.type == pa.string() or pa.types.is_date(column.type):
        with suppress(pa.ArrowInvalid):
            days = column.cast(pa.date32())
    if days is None:
        days = _exchange_midnights(column, calendar)
    if days is None:
        days = _session_days(raw, name, calendar, is_strict)
    number = np.asarray(days.cast(pa.int32()).fill_null(-(2**31)))
    first, last = np.array([f"{FIRST_YEAR}-01-01", f"{LAST_YEAR}-12-31"], "M8[D]").view(np.int64)
    raw.require(name, (number < first) | (number > last), NOT_A_DATE)
    return days


def require_sessions(raw: RawTable, column: pa.ChunkedArray, calendar: Calendar) -> None:
    """Refuse days that fit the calendar only if all are moved by one, as Sunday to Thursday do."""
    days = dates(column.unique())
    if len(np.unique(days.view(np.int64) % 7)) < WEEKDAYS:
        return
    shut = _count_shut(days, calendar)
    for shift, fault in ((1, "early"), (-1, "late")):
        if shut > len(days) / 10 and 4 * _count_shut(days + shift, calendar) < shut:
            raise raw.error(
                None,
                f"the dates look a day {fault}, as when they are taken in another time zone: "
                f"{calendar.name} was closed on {shut:,} of the {len(days):,} days. Export the "
                "exchange's own dates, or check `calendar` in rainier.yaml.",
            )


def read_instants(raw: RawTable, name: str, calendar: Calendar) -> pa.Array:
    """Instants, or nulls. One with no offset is in the exchange's time zone.

    A bare date is its day's end, since nothing shows that it was any earlier.
    """
    column = raw[name]
    if column.type == pa.string() or getattr(column.type, "tz", None):
        with suppress(pa.ArrowInvalid):
            return column.cast(TIMESTAMP, safe=False)
    zone = ZoneInfo(calendar.timezone)

    def instant(day: date, clock: time | None) -> datetime:
        if clock is None or (clock == time() and not clock.tzinfo):
            clock = END_OF_DAY
        return datetime.combine(day, clock, clock.tzinfo or zone)

    return _each(raw, name, instant, TIMESTAMP)


def read_days_known(raw: RawTable, name: str, calendar: Calendar) -> pa.Array:
    """The first day on whose evening each publication was known, or null for an empty cell."""

    def known(day: date, clock: time | None) -> date:
        if clock is None or clock == time():
            return day
        instant = datetime.combine(day, clock, clock.tzinfo or ZoneInfo(calendar.timezone))
        # Midnight is how programs write a bare date, so it never moves to the day before.
        return max(calendar.day_known(instant), day if instant.time() == time() else date.min)

    return _each(raw, name, known, pa.date32())


@lru_cache(maxsize=1 << 16)
def parse_date(cell: str) -> ParsedDate:
    """One cell's possible days and its time. A ValueError says if it is no date."""
    text = unicodedata.normalize("NFKC", cell[:100]).strip(" \t\"'").upper()
    text = re.sub(r"^((?:19|20)\d\d[01]\d[0-3]\d)([0-2]\d[0-5]\d(?:[0-5]\d)?)$", r"\1T\2", text)
    if re.fullmatch(r"\d{5}([.,]\d+)?|\d{9,19}(\.\d+)?", text):
        return _counted(float(text.replace(",", ".")))
    with suppress(ValueError):
        if re.match(r"\d{4}-?\d\d-?\d\d[T ]\d", text):
            moment = datetime.fromisoformat(text)
            return _certain(moment.date(), moment.timetz())
    clock = None
    try:
        if match := _CLOCK.search(text):
            text, clock = text[: match.start()], _clock(*match.groups())
    except ValueError:
        raise ValueError(NOT_A_DATE) from None
    if compact := re.fullmatch(r"(\d{4})(\d\d)(\d\d)(?:\.0)?", text):
        text = "-".join(compact.groups())
    days = {}
    for order, (year, month, day) in _readings(text).items():
        with suppress(ValueError, OverflowError):
            century = 0 if year > 99 else 2000 if year < 60 else 1900
            if FIRST_YEAR <= year + century <= LAST_YEAR:
                days[order] = date(year + century, month, day)
    if not days:
        raise ValueError(NOT_A_DATE)
    is_dotted = bool(re.search(r"\. ?\d{4}", text))
    return _certain(days["any"], clock) if "any" in days else ParsedDate(days, clock, is_dotted)


def read_stamp(day: date, clock: time | None, calendar: Calendar) -> StampDay:
    """The exchange's day that a date and time stand for, and another that they may mean."""
    return _read_stamp(day, clock, clock.tzinfo, calendar) if clock else StampDay(day, day)


def _each(
    raw: RawTable, name: str, convert: Callable[[date, time | None], object], kind: pa.DataType
) -> pa.Array:
    moments = _moments(raw, name)
    return raw.parse_cells(
        name, lambda cell: convert(*moments[cell]) if cell in moments else None, kind
    )


def _moments(raw: RawTable, name: str) -> dict[Any, Moment]:
    """The day and time of each distinct cell that is not empty."""
    cells: dict[Any, ParsedDate] = {}

    def read(cell: object) -> None:
        if cell is not None and str(cell).strip():
            cells[cell] = parse_date(str(cell))

    raw.parse_cells(name, read, pa.null())
    order = _order(raw, name, cells)
    is_utc = bool(cells and re.search("(?i)utc|gmt", raw.heading(name)))

    def zoned(clock: time | None) -> time | None:
        return clock.replace(tzinfo=UTC) if is_utc and clock and not clock.tzinfo else clock

    return {cell: (written.days[order], zoned(written.clock)) for cell, written in cells.items()}


def _order(raw: RawTable, name: str, cells: dict[Any, ParsedDate]) -> str:
    def refuse(cell: object, remedy: str) -> None:
        raw.require(name, pc.equal(raw[name], cell).fill_null(False), remedy)

    orders = [raw.options.date_order] if raw.options.date_order else ["dmy", "mdy", "ymd"]
    for cell, written in cells.items():
        if not (fitting := [order for order in orders if order in written.days]):
            refuse(cell, f"The other dates are in the order {orders[0]}. Write them all one way.")
        orders = fitting
    if "dmy" in orders and any(written.is_day_first for written in cells.values()):
        return "dmy"
    if len(orders) > 1 and "ymd" in orders and cells:
        # With two-digit years, mistaking days for years spreads a few weeks over decades.
        days = {order: [written.days[order] for written in cells.values()] for order in orders}
        spans = {order: (max(each) - min(each)).days for order, each in days.items()}
        orders = [order for order in orders if spans[order] <= 100 * min(spans.values())]
    for cell, written in cells.items():
        if len(days_meant := {written.days[order] for order in orders}) > 1:
            readings = " or ".join(map(str, sorted(days_meant)))
            choices = " or ".join(f"--date-order {order}" for order in orders)
            refuse(cell, f"That is ambiguous: {readings}. Give {choices}.")
    return orders[0]


def _exchange_midnights(column: pa.ChunkedArray, calendar: Calendar) -> pa.ChunkedArray | None:
    """The days, if all stamps are the exchange's midnight, as yfinance's are. It is a fast path."""
    if column.type == pa.string() or getattr(column.type, "tz", None):
        with suppress(pa.ArrowInvalid):
            local = pc.local_timestamp(column.cast(pa.timestamp("us", calendar.timezone)))
            days = local.cast(pa.date32())
            if days.cast(local.type).equals(local):
                return days
    return None


def _session_days(raw: RawTable, name: str, calendar: Calendar, is_strict: bool) -> pa.Array:
    """Stamps that may mean either of two days all mean the earlier, or all the later."""
    readings = {cell: read_stamp(*each, calendar) for cell, each in _moments(raw, name).items()}
    days = {cell: reading.day for cell, reading in readings.items()}
    doubts = {cell: each for cell, each in readings.items() if each.day != each.other and is_strict}
    if doubts:
        early, late = (
            {cell: pick(each.day, each.other) for cell, each in doubts.items()}
            for pick in (min, max)
        )
        shut = [
            _count_shut(np.array([*each.values()], "M8[D]"), calendar) for each in (early, late)
        ]
        if 2 * min(shut) < max(shut):
            days |= early if shut[0] < shut[1] else late
        elif cell := next((cell for cell, each in doubts.items() if each.is_ambiguous), None):
            remedy = (
                f"That may mean the session of {early[cell]} or of {late[cell]}, depending on the "
                "time zone that it comes from. Write the dates without a time, or with the "
                f"exchange's own offset. `calendar` in rainier.yaml is {calendar.name}."
            )
            raw.require(name, pc.equal(raw[name], cell).fill_null(False), remedy)
    return raw.parse_cells(name, days.get, pa.date32())


def _count_shut(days: Dates, calendar: Calendar) -> int:
    return len(np.setdiff1d(days, calendar.sessions_spanning(days)))


def _certain(day: date, clock: time | None) -> ParsedDate:
    return ParsedDate(dict.fromkeys(["dmy", "mdy", "ymd"], day), clock)


def _counted(count: float) -> ParsedDate:
    """A spreadsheet's serial day, or Unix time in any unit from seconds to nanoseconds."""
    if count < 1e5:
        start = datetime.combine(_SPREADSHEET_EPOCH, time())
        moment = start + timedelta(seconds=round(count * 86400))
        return _certain(moment.date(), moment.time() if count % 1 else None)
    while count > 1e10:
        count /= 1000
    moment = datetime.fromtimestamp(round(count, 3), UTC)
    return _certain(moment.date(), moment.timetz())


def _clock(
    hour: str, minute: str, second: str, half: str, zone: str, hours: str, minutes: str
) -> time:
    place = _ZONES.get(zone)
    if hours:
        place = timezone(timedelta(hours=int(hours), minutes=int(hours[0] + (minutes or "0"))))
    on_the_day = int(hour) % 12 + 12 * (half == "PM") if half else int(hour)
    return time(on_the_day, int(minute), int(second or 0), tzinfo=place)


def _readings(text: str) -> dict[str, tuple[int, int, int]]:
    """Year, month and day under each order that the form allows."""
    digits = re.findall(r"\d+", text)
    numbers = [int(part) for part in digits]
    months = [
        number
        for word in re.findall(r"[^\W\d_]{3,}", text)
        for number, starts in enumerate(_MONTHS, 1)
        if normalize(word).startswith(tuple(starts.split()))
    ]
    if months and len(numbers) == 2:
        # The last, because "mardi" and "martes" are days of the week.
        day, year = reversed(numbers) if len(digits[0]) == 4 else numbers
        return {"any": (year, months[-1], day)}
    if len(numbers) != 3:
        return {}
    first, second, third = numbers
    if len(digits[0]) == 4:
        return {"any": (first, second, third)}
    readings = {"dmy": (third, second, first), "mdy": (third, first, second)}
    if len(digits[0]) == len(digits[2]) == 2:
        readings["ymd"] = first, second, third
    return readings if len(digits[2]) in (2, 4) else {}


@lru_cache(maxsize=1 << 16)
def _read_stamp(day: date, clock: time, zone: tzinfo | None, calendar: Calendar) -> StampDay:
    """The zone is part of the cache's key, since one instant is equal in all zones."""
    stamp = datetime.combine(day, clock)
    return _zoned(stamp, calendar) if zone else _naive(stamp, calendar)


def _zoned(stamp: datetime, calendar: Calendar) -> StampDay:
    local, utc = stamp.astimezone(_zone(calendar)), stamp.astimezone(UTC)
    day = local.date()
    named = next((each.date() for each in (local, stamp, utc) if _is_bare(each)), None)
    if named == day:
        return StampDay(day, day)
    if named:
        # Midnight in Moscow is also New York's close, and midnight UTC the end of its late trading.
        is_open_or_close = _is_open_or_close(local, calendar)
        return StampDay(
            named, day if is_open_or_close or not _is_bare(stamp) else named, is_open_or_close
        )
    # A date that was midnight in Paris or Shanghai is the evening before once it is put in UTC.
    is_hour = utc.time() in (*map(time, range(13, 24)), time(18, 30))
    is_converted = not stamp.utcoffset() and bool(local.utcoffset()) and is_hour
    if is_converted and not any(
        _is_open_or_close(local + slip * HOUR, calendar) for slip in (0, -1, 1)
    ):
        return StampDay(day, utc.date() + DAY, True)
    return StampDay(day, day)


def _naive(stamp: datetime, calendar: Calendar) -> StampDay:
    """By the exchange's clock, unless the hour makes sense by another."""
    day, zone = stamp.date(), _zone(calendar)
    if _is_bare(stamp):
        return StampDay(day, day)
    as_utc, as_local = stamp.replace(tzinfo=UTC), stamp.replace(tzinfo=zone)
    opens, closes = _trading_hours(day, calendar)
    since_close = as_utc - datetime.combine(day - DAY, max(closes), zone)
    if stamp.time() < min(opens) and HOUR <= since_close <= FURTHEST_EAST:
        return StampDay(day, day - DAY, True)
    if _is_bare(local := as_utc.astimezone(zone)) or _is_open_or_close(local, calendar):
        return StampDay(day, local.date(), True)
    utc = as_local.astimezone(UTC)
    return StampDay(day, utc.date() if _is_bare(utc) else day, True)


def _is_bare(stamp: datetime) -> bool:
    """Whether it is the first instant of a day, or its last minute."""
    return stamp.time() == time() or stamp.time() >= time(23, 59)


def _is_open_or_close(local: datetime, calendar: Calendar) -> bool:
    return any(local.time() in times for times in _trading_hours(local.date(), calendar))


@lru_cache(maxsize=1 << 16)
def _trading_hours(day: date, calendar: Calendar) -> tuple[set[time], set[time]]:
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
