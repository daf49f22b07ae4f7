"""Economic series from FRED, each value as it was first published."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from datetime import date, timedelta
from functools import partial
from typing import Any

from rainier_ab.errors import RainierError
from rainier_ab.market.readers.batch import Batch
from rainier_ab.market.readers.pull import Pull
from rainier_ab.market.readers.series import read_series
from rainier_ab.market.readers.web import NoDataError, Service

FRED = Service("FRED", "https://api.stlouisfed.org", "FRED_API_KEY", pause=0.5)
# FRED refuses a request that spans over 2,000 vintages, and times out from about 600.
VINTAGES_A_REQUEST = 250
ALL_TIME = {"realtime_start": "1776-07-04", "realtime_end": "9999-12-31"}
MISSING = "."


def pull_fred(pull: Pull) -> list[Batch]:
    if not pull.named or not all(re.fullmatch(r"\w{1,64}", name, re.ASCII) for name in pull.named):
        raise RainierError("fred: name the series by their ids, as in fred:DGS10,UNRATE.")
    return pull.each(sorted({name.upper() for name in pull.named}), partial(_first_releases, pull))


def _first_releases(pull: Pull, series: str) -> Batch:
    """Go through the vintages, oldest first, and keep the first value seen for each date.

    A vintage has no time, and some come out after the close, as Treasury yields do. So a value
    counts from the day after.
    """
    vintages = list(_pages("vintagedates", "vintage_dates", 1000, series_id=series, **ALL_TIME))
    start = _date_in_force(series, vintages, pull.options.first) if pull.options.first else ""
    # With the vintage before, for a rate that is announced ahead of its date.
    vintages = vintages[max(bisect_left(vintages, start) - 1, 0) :]
    released: dict[str, dict[str, str]] = {}
    for at in range(0, len(vintages), VINTAGES_A_REQUEST):
        span = vintages[at : at + VINTAGES_A_REQUEST]
        query = {
            "series_id": series,
            "realtime_start": span[0],
            "realtime_end": span[-1],
            "observation_start": start or None,
            "observation_end": pull.options.last,
        }
        rows = _pages("observations", "observations", 100_000, **query)
        for row in sorted(rows, key=lambda row: row["realtime_start"]):
            if row["value"] != MISSING and row["date"] >= start:
                published = date.fromisoformat(row["realtime_start"]) + timedelta(1)
                known = {"date": row["date"], "published": str(published), "value": row["value"]}
                released.setdefault(row["date"], known | {"series": series})
    if not released:
        raise NoDataError("it has no published values in those days")
    sheet = pull.sheet(series, list(released.values()))
    return read_series(sheet, pull.calendar, are_first_releases=not pull.options.first)


def _date_in_force(series: str, vintages: list[str], day: date) -> str:
    """The date of the latest value that was known on `day`. For a quarter it is months before."""
    if not vintages:
        return str(day)
    vintage = vintages[max(bisect_left(vintages, str(day)) - 1, 0)]
    query = {"realtime_start": vintage, "realtime_end": vintage, "observation_end": day}
    rows = _pages("observations", "observations", 100_000, series_id=series, **query)
    known = (row["date"] for row in rows if row["value"] != MISSING and row["date"] <= str(day))
    return str(max(known, default=day))


def _pages(endpoint: str, field: str, limit: int, **query: object) -> Iterator[Any]:
    query |= {"api_key": FRED.key, "file_type": "json", "limit": limit}
    offset, count = 0, 1
    while offset < count:
        page = FRED.get(f"/fred/series/{endpoint}", query | {"offset": offset})
        offset, count = offset + len(page[field]), page["count"]
        if not page[field] and offset < count:
            raise NoDataError(f"its reply stopped after {offset} of {count} rows")
        yield from page[field]
