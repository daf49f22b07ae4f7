"""Earnings dates that were moved.

The old date gets a further release with the value 0, on the day that the new one was published.
So a replay of the evenings before still sees the old date, as a trader then did.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from rainier_ab.market.readers.batch import Batch
from rainier_ab.market.tables import SERIES, current_rows
from rainier_ab.store.tables import Store

EARNINGS_DATE = "earnings_date"
SAME_REPORT = timedelta(45)  # Half a quarter: two coming dates that are closer are one report's.

Releases = dict[tuple[date, date], float]  # The value for each day of publication and date.
_IS_EARNINGS = (pc.field("series") == EARNINGS_DATE) & (pc.field("symbol") != "")


def moved_earnings(store: Store, new: pa.Table, batches: Sequence[Batch]) -> pa.Table:
    """A row that withdraws each date which `new`, beside what is stored, shows to be moved."""
    rows = new.filter(_IS_EARNINGS).to_pylist()
    if not (like := {row["symbol"]: row for row in rows}):
        return new.slice(0, 0)
    held = current_rows(SERIES, store.read(SERIES, symbols=list(like))).filter(_IS_EARNINGS)
    stored, sent, withdrawn = _by_symbol(held.to_pylist()), _by_symbol(rows), []
    for symbol, row in like.items():
        for published, old, moved_to in _moves(stored[symbol], sent[symbol]):
            withdrawn.append(row | {"date": old, "published": published, "value": 0, "line": 0})
            batches[row["batch"]].notes.append(
                f"{symbol}'s earnings moved from {old} to {moved_to}, as known from {published}."
            )
    return pa.Table.from_pylist(withdrawn, new.schema)


def _by_symbol(rows: list[dict[str, Any]]) -> dict[str, Releases]:
    releases: dict[str, Releases] = defaultdict(dict)
    for row in rows:
        releases[row["symbol"]][row["published"], row["date"]] = row["value"]
    return releases


def _moves(stored: Releases, sent: Releases) -> Iterator[tuple[date, date, date]]:
    """The day on which each move was known, the old date and the new."""
    days: dict[date, dict[date, float]] = defaultdict(dict)
    for (published, day), value in sorted((stored | sent).items()):
        days[published][day] = value
    coming: set[date] = set()
    for published, values in days.items():
        given = {day for day, value in values.items() if value}
        resent = {day for day in given if (published, day) in sent}
        # Of two words on one day, the one that is ingested later stands.
        if any(not stored.get((published, day)) for day in resent):
            coming, given = coming | given, resent
        called_off = {day for day, value in values.items() if not value}
        coming = {day for day in coming - called_off - given if day >= published}
        for old in sorted(coming):
            if near := [day for day in given if abs(day - old) < SAME_REPORT]:
                coming.remove(old)
                yield published, old, min(near)
        coming |= given
