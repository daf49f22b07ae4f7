"""One cell's date and time, in the forms that people and programs write."""

import re
import unicodedata
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

from rainier_ab.market.calendar import FIRST_YEAR, LAST_YEAR
from rainier_ab.market.readers.headings import plain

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


class Written(NamedTuple):
    """A cell's day under each order of day, month and year that fits it."""

    days: dict[str, date]
    clock: time | None = None
    is_day_first: bool = False  # By custom, as 03.04.2025 is, unless something says otherwise.


@lru_cache(maxsize=1 << 16)
def read_written(cell: str) -> Written:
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
    return _certain(days["any"], clock) if "any" in days else Written(days, clock, is_dotted)


def _certain(day: date, clock: time | None) -> Written:
    return Written(dict.fromkeys(["dmy", "mdy", "ymd"], day), clock)


def _counted(count: float) -> Written:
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
        if plain(word).startswith(tuple(starts.split()))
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
