"""Taking back stored rows whose day was wrong: documents, series, earnings dates and bars.

The day is part of a row's key, so the corrected row replaces nothing, and a copy left under too
early a day would leak the future. A row's `not_before` is when its source says it first came out.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from difflib import SequenceMatcher
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rainier_ab.market.calendar import Calendar
from rainier_ab.market.columns import dates, equals, matches
from rainier_ab.market.readers.batch import Batch, list_some, row_schema
from rainier_ab.market.staging import StagedStore
from rainier_ab.market.tables import (
    ACTIONS,
    DOCUMENTS,
    KEYS,
    NULL_IF_WITHDRAWN,
    PRICES,
    SERIES,
    Action,
    current_rows,
    read_current,
)
from rainier_ab.store.tables import Store, Table

# With no URL, an id or a file's name may only have been used again, for another day's text.
LEAST_SHARE_OF_WORDS = 0.9
EARNINGS_DATE = "earnings_date"
SAME_REPORT = timedelta(45)  # Half a quarter: two coming dates that are closer are one report's.
Releases = dict[tuple[date, date], float]  # The value for each day of publication and date.
_IS_EARNINGS = (pc.field("series") == EARNINGS_DATE) & (pc.field("symbol") != "")


def without_early_copies(table: Table, new: pa.Table, batches: Sequence[Batch]) -> pa.Table:
    """An article that one ingest has under several days is kept from the last that is claimed."""
    if table is not DOCUMENTS:
        return new
    claims = _claims(new)
    first_day = claims["not_before"].take(matches(new, claims, _identity(table)))
    is_early = (dates(new["date"]) < dates(first_day)) & np.asarray(pc.not_equal(new["url"], ""))
    for number in np.unique(new["batch"].filter(is_early)):
        lines = new["line"].filter(is_early & (np.asarray(new["batch"]) == number))
        is_refused = np.isin(batches[number].rows["line"], lines)
        batches[number].refuse(is_refused, "another copy of the article has a later date")
    return new.filter(~is_early)


def withdrawals(store: Store, table: Table, new: pa.Table, batches: Sequence[Batch]) -> pa.Table:
    """The rows that take back what `new` shows to be outdated."""
    redated = _redated(store, table, new, batches)
    if table is DOCUMENTS:
        return redated
    return pa.concat_tables([redated, _moved_earnings(store, new, batches)])


def misdated_bars(staged: StagedStore, calendar: Calendar, batches: Sequence[Batch]) -> list[Batch]:
    """Actions that withdraw the misdated bars that `batches` leave, and restore the corrected ones.

    `staged` has the batches' prices. A misdated bar on a day off needs none, since no run reads it.
    """
    key, found, is_session = KEYS[PRICES.name], [], cache(calendar.is_session)
    corrected = _changed_since_withdrawn(staged)
    for batch in [batch for batch in batches if batch.table is PRICES]:
        closes: dict[tuple[str, date], float | None] = {}
        if len(corrected):
            # A rebasing changes the misdated bar too, so only a bar that is sent counts.
            sent = corrected.filter(matches(corrected, batch.rows, key) >= 0)
            closes = {(bar["symbol"], bar["date"]): None for bar in sent.to_pylist()}
        left = {(bar.symbol, bar.date): bar.close for bar in batch.misdated if is_session(bar.date)}
        rows = [
            {"symbol": symbol, "date": day, "action": Action.MISDATED, "value": close, "line": 1}
            for (symbol, day), close in (closes | left).items()
        ]
        if rows:
            actions = pa.Table.from_pylist(rows, row_schema(ACTIONS))
            found.append(Batch(batch.name, batch.source, ACTIONS, actions, path=batch.path))
        if left:
            named = list_some([f"{symbol} on {day}" for symbol, day in left])
            batch.notes.append(
                f"These bars were a copy of another day's, and now count as missing: {named}. "
                "Ingest the true bars of those days, if there are any."
            )
    return found


def _redated(store: Store, table: Table, new: pa.Table, batches: Sequence[Batch]) -> pa.Table:
    """A row for each stored copy that `new` dates otherwise, and does not send again."""
    claims, day = _claims(new), str(table.day_column)

    def rivals(rows: pa.Table) -> pa.Table:
        is_claimed = matches(rows, claims, _identity(table)) >= 0
        return rows.filter(is_claimed & (matches(rows, new, KEYS[table.name]) < 0))

    if not len(claims) or not len(keys := rivals(store.read(table, columns=KEYS[table.name]))):
        return new.slice(0, 0)
    days = pc.min_max(keys[day]).as_py()
    old = rivals(read_current(store, table, days["min"], days["max"]))
    sent = claims.take(matches(old, claims, _identity(table)))
    rows = [
        claim | {day: copy[day], "line": 0} | dict.fromkeys(NULL_IF_WITHDRAWN[table.name])
        for copy, claim in zip(old.to_pylist(), sent.to_pylist(), strict=True)
        if (_redates_document if table is DOCUMENTS else _redates_value)(claim, copy)
    ]
    withdrawn = pa.Table.from_pylist(rows, new.schema)
    for each in withdrawn.group_by("batch").aggregate([(day, "min"), (day, "count")]).to_pylist():
        batches[each["batch"]].notes.append(
            f"Copies that were stored under another day are withdrawn: {each[f'{day}_count']:,}, "
            f"from {each[f'{day}_min']} on. If both days are right, ingest both together."
        )
    return withdrawn


def _identity(table: Table) -> list[str]:
    return [name for name in KEYS[table.name] if name != table.day_column]


def _claims(new: pa.Table) -> pa.Table:
    """The rows that say when they came out, the latest first."""
    return new.filter(new["not_before"].is_valid()).sort_by([("not_before", "descending")])


def _redates_value(claim: dict[str, Any], copy: dict[str, Any]) -> bool:
    return bool(claim["value"] == copy["value"])


def _redates_document(claim: dict[str, Any], copy: dict[str, Any]) -> bool:
    if copy["date"] >= claim["not_before"]:
        # It may be the version before an update, or the update of an old export's version.
        return bool(copy["date"] > claim["date"] and copy["text"] == claim["text"])
    now, then = (f"{each['title']} {each['text']}".split() for each in (claim, copy))
    return (
        bool(claim["url"]) or SequenceMatcher(a=now, b=then).quick_ratio() >= LEAST_SHARE_OF_WORDS
    )


def _moved_earnings(store: Store, new: pa.Table, batches: Sequence[Batch]) -> pa.Table:
    """A row that withdraws each earnings date which `new` shows to have moved.

    The old date gets a further release with the value 0, on the day that the new one was published.
    So a replay of the evenings before still sees the old date, as a trader then did.
    """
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
        # Of two dates published on one day, the one that is ingested later stands.
        if any(not stored.get((published, day)) for day in resent):
            coming, given = coming | given, resent
        called_off = {day for day, value in values.items() if not value}
        coming = {day for day in coming - called_off - given if day >= published}
        for old in sorted(coming):
            if near := [day for day in given if abs(day - old) < SAME_REPORT]:
                coming.remove(old)
                yield published, old, min(near)
        coming |= given


def _changed_since_withdrawn(staged: StagedStore) -> pa.Table:
    """The actions that withdraw a bar which the staged prices change."""
    if not len(changed := staged.added[PRICES]):
        return changed
    days = pc.min_max(changed["date"]).as_py()
    rows = read_current(staged, ACTIONS, days["min"], days["max"], ["value"])
    rows = rows.filter(
        equals(rows["action"], Action.MISDATED) & np.asarray(rows["value"].is_valid())
    )
    return rows.filter(matches(rows, changed, KEYS[PRICES.name]) >= 0) if len(rows) else rows
