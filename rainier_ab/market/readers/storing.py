"""The rows that an ingest appends to each table, and its report on each source."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rainier_ab.market.calendar import Calendar
from rainier_ab.market.draft import Draft
from rainier_ab.market.readers.batch import Batch, Options, with_sources
from rainier_ab.market.readers.changes import find_changes
from rainier_ab.market.readers.ingested import Ingested
from rainier_ab.market.readers.origins import record_origins
from rainier_ab.market.readers.other_security import note_replaced, note_strays
from rainier_ab.market.readers.spans import note_unheld_dividends, record_spans
from rainier_ab.market.tables import PRICES, SOURCES
from rainier_ab.progress import track
from rainier_ab.store.tables import Table


def draft_ingest(
    draft: Draft, calendar: Calendar, batches: Sequence[Batch], options: Options
) -> list[Ingested]:
    stored: dict[int, Ingested] = {}
    tables = dict.fromkeys(batch.table for batch in batches if batch.table)
    # Prices come first, since a symbol that is left out of them takes its actions with it.
    for table in track(sorted(tables, key=lambda table: table is not PRICES), "Storing"):
        stored |= _draft_table(draft, table, batches, options)
    note_replaced(batches)
    note_strays(batches, calendar)
    reached = record_spans(draft, calendar, batches, options)
    note_unheld_dividends(draft, calendar, batches)
    reports, entries = [], []
    for number, batch in enumerate(batches):
        report = replace(
            stored.get(number) or Ingested(batch.name, ""),
            source=batch.source,
            refused=batch.refused,
            notes=tuple(filter(None, [batch.unmended, *batch.notes])),
            unmended=batch.unmended,
        )
        if days := reached.get(number):
            # These days' dividends are no longer added, which changes results as new bars do.
            first, last = report.first or days.first, report.last or days.last
            report = replace(report, first=min(first, days.first), last=max(last, days.last))
        if report.has_changed:
            entries.append(vars(report) | {"ingested_at": options.now})
        reports.append(report)
    draft.add(SOURCES, pa.Table.from_pylist(entries, SOURCES.schema))
    record_origins(draft, batches, options)
    return reports


def _draft_table(
    draft: Draft, table: Table, batches: Sequence[Batch], options: Options
) -> dict[int, Ingested]:
    """Add the changes of all the batches for `table`, and report on each by its number."""
    own = {number: batch for number, batch in enumerate(batches) if batch.table is table}
    rows = pa.concat_tables(
        batch.rows.append_column("batch", [np.full(len(batch.rows), number, np.int32)])
        for number, batch in own.items()
    )
    is_added = np.zeros(0, bool)
    if len(rows):
        changes = find_changes(draft, table, rows, batches, options)
        rows, is_added = changes.rows, changes.is_added
    draft.add(table, with_sources(rows, batches))
    for batch in own.values():
        _refuse_left_out(batch)

    numbers = np.asarray(rows["batch"])
    added, revised, sent = (
        np.bincount(numbers[chosen], minlength=len(batches)).tolist()
        for chosen in (is_added, ~is_added, np.asarray(rows["line"]) > 0)
    )
    spans = {}
    if day := table.day_column:
        for span in rows.group_by("batch").aggregate([(day, "min"), (day, "max")]).to_pylist():
            spans[span["batch"]] = {"first": span[f"{day}_min"], "last": span[f"{day}_max"]}
    return {
        at: Ingested(
            batch.name,
            table.name,
            added[at],
            revised[at],
            len(batch.rows) - sent[at],
            **spans.get(at, {}),
        )
        for at, batch in own.items()
    }


def _refuse_left_out(batch: Batch) -> None:
    for each in [batch, *batch.companions] if batch.left_out else []:
        is_left_out = np.asarray(pc.is_in(each.rows["symbol"], pa.array(batch.left_out)))
        each.refuse(is_left_out, "the symbol's closes contradict the stored ones")
