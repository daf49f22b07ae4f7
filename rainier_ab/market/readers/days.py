"""Columns of dates and times. One source has one order of day, month and year."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime, time
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rainier_ab.arrays import Dates
from rainier_ab.market.calendar import FIRST_YEAR, LAST_YEAR, Calendar
from rainier_ab.market.columns import dates
from rainier_ab.market.readers.day_text import NOT_A_DATE, Written, read_written
from rainier_ab.market.readers.sheet import Sheet
from rainier_ab.market.readers.stamps import read_stamp
from rainier_ab.store.log import TIMESTAMP
from rainier_ab.window import Window

Moment = tuple[date, time | None]
END_OF_DAY = time(23, 59, 59)
WEEKDAYS = 5


def read_days(sheet: Sheet, calendar: Calendar, is_strict: bool = True) -> pa.Array:
    """The exchange's day that each date means. If strict, one that cannot be told is refused."""
    name, column, days = "date", sheet["date"], None
    if column.type == pa.string() or pa.types.is_date(column.type):
        with suppress(pa.ArrowInvalid):
            days = column.cast(pa.date32())
    if days is None:
        days = _exchange_midnights(column, calendar)
    if days is None:
        days = _session_days(sheet, name, calendar, is_strict)
    number = np.asarray(days.cast(pa.int32()).fill_null(-(2**31)))
    first, last = np.array([f"{FIRST_YEAR}-01-01", f"{LAST_YEAR}-12-31"], "M8[D]").view(np.int64)
    sheet.require(name, (number < first) | (number > last), NOT_A_DATE)
    return days


def require_sessions(sheet: Sheet, column: pa.ChunkedArray, calendar: Calendar) -> None:
    """Refuse days that fit the calendar only if all are moved by one, as Sunday to Thursday do."""
    days = dates(column.unique())
    if len(np.unique(days.view(np.int64) % 7)) < WEEKDAYS:
        return
    shut = _count_shut(days, calendar)
    for shift, fault in ((1, "early"), (-1, "late")):
        if shut > len(days) / 10 and 4 * _count_shut(days + shift, calendar) < shut:
            raise sheet.error(
                None,
                f"the dates look a day {fault}, as when they are taken in another time zone: "
                f"{calendar.name} was shut on {shut:,} of the {len(days):,} days. Export the "
                "exchange's own dates, or check `calendar` in rainier.yaml.",
            )


def read_instants(sheet: Sheet, name: str, calendar: Calendar) -> pa.Array:
    """Instants, or nulls. One with no offset is in the exchange's time zone.

    A bare date is its day's end, since nothing shows that it was any earlier.
    """
    column = sheet[name]
    if column.type == pa.string() or getattr(column.type, "tz", None):
        with suppress(pa.ArrowInvalid):
            return column.cast(TIMESTAMP, safe=False)
    zone = ZoneInfo(calendar.timezone)

    def instant(day: date, clock: time | None) -> datetime:
        if clock is None or (clock == time() and not clock.tzinfo):
            clock = END_OF_DAY
        return datetime.combine(day, clock, clock.tzinfo or zone)

    return _each(sheet, name, instant, TIMESTAMP)


def read_days_known(sheet: Sheet, name: str, calendar: Calendar) -> pa.Array:
    """The first day on whose evening each publication was known, or null for an empty cell."""

    def known(day: date, clock: time | None) -> date:
        if clock is None or clock == time():
            return day
        instant = datetime.combine(day, clock, clock.tzinfo or ZoneInfo(calendar.timezone))
        # Midnight is how programs write a bare date, so it never moves to the day before.
        return max(calendar.day_known(instant), day if instant.time() == time() else date.min)

    return _each(sheet, name, known, pa.date32())


def _each(
    sheet: Sheet, name: str, convert: Callable[[date, time | None], object], kind: pa.DataType
) -> pa.Array:
    moments = _moments(sheet, name)
    return sheet.mapped(
        name, lambda cell: convert(*moments[cell]) if cell in moments else None, kind
    )


def _moments(sheet: Sheet, name: str) -> dict[Any, Moment]:
    """The day and time of each distinct cell that is not empty."""
    cells: dict[Any, Written] = {}

    def read(cell: object) -> None:
        if cell is not None and str(cell).strip():
            cells[cell] = read_written(str(cell))

    sheet.mapped(name, read, pa.null())
    order = _order(sheet, name, cells)
    is_utc = bool(cells and re.search("(?i)utc|gmt", sheet.heading(name)))

    def zoned(clock: time | None) -> time | None:
        return clock.replace(tzinfo=UTC) if is_utc and clock and not clock.tzinfo else clock

    return {cell: (written.days[order], zoned(written.clock)) for cell, written in cells.items()}


def _order(sheet: Sheet, name: str, cells: dict[Any, Written]) -> str:
    def refuse(cell: object, remedy: str) -> None:
        sheet.require(name, pc.equal(sheet[name], cell).fill_null(False), remedy)

    orders = [sheet.options.date_order] if sheet.options.date_order else ["dmy", "mdy", "ymd"]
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


def _session_days(sheet: Sheet, name: str, calendar: Calendar, is_strict: bool) -> pa.Array:
    """Stamps that may mean either of two days all mean the earlier, or all the later."""
    readings = {cell: read_stamp(*each, calendar) for cell, each in _moments(sheet, name).items()}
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
            sheet.require(name, pc.equal(sheet[name], cell).fill_null(False), remedy)
    return sheet.mapped(name, days.get, pa.date32())


def _count_shut(days: Dates, calendar: Calendar) -> int:
    sessions = calendar.sessions(Window(days.min().item(), days.max().item()))
    return len(np.setdiff1d(days, sessions))
