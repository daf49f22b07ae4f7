"""Documents and series whose day is corrected. A copy left under too early a day would leak.

The day is part of their keys, so the new row replaces nothing. The old copy is withdrawn by a row
with its key and no content. A row's `not_before` is its source's word on when it first came out.
"""

from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rainier_ab.market.columns import dates, matches
from rainier_ab.market.readers.batch import Batch
from rainier_ab.market.readers.moved_earnings import moved_earnings
from rainier_ab.market.tables import DOCUMENTS, KEYS, NULL_IF_WITHDRAWN, read_current
from rainier_ab.store.tables import Store, Table

# With no URL, an id or a file's name may only have been used again, for another day's text.
LEAST_SHARE_OF_WORDS = 0.9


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
    return pa.concat_tables([redated, moved_earnings(store, new, batches)])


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
