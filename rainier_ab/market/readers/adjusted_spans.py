"""Recording which stored bars hold their dividends already, so that none is counted twice."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rainier_ab.arrays import Flags, Ints
from rainier_ab.market.calendar import Calendar
from rainier_ab.market.columns import dates, equals, paired_keys, row_keys
from rainier_ab.market.readers.batch import Batch, Options
from rainier_ab.market.staging import StagedStore
from rainier_ab.market.tables import ACTIONS, ADJUSTED_SPANS, PRICES, Action, read_current
from rainier_ab.window import Window


def record_spans(
    staged: StagedStore, calendar: Calendar, batches: Sequence[Batch], options: Options
) -> dict[int, Window]:
    """Add the new spans. For each batch, give the days of the stored actions that they reach."""
    claimed = [
        spans.append_column("batch", pa.repeat(number, len(spans)))
        for number, batch in enumerate(batches)
        if batch.table is PRICES and len(spans := _claimed(batch, calendar, options))
    ]
    if not claimed:
        return {}
    stored, spans = staged.read(ADJUSTED_SPANS), pa.concat_tables(claimed)
    spans = spans.filter(~_is_covered(spans, stored, calendar))
    staged.add(ADJUSTED_SPANS, spans)
    if not len(spans):
        return {}
    actions = _as_spans(read_current(staged, ACTIONS, pc.min(spans["first"]).as_py()))
    actions = actions.filter(~_is_covered(actions, stored, calendar))
    pairs = spans.join(actions.select(["symbol", "date"]), "symbol", join_type="inner")
    pairs = pairs.filter(
        (pc.field("first") <= pc.field("date")) & (pc.field("date") <= pc.field("last"))
    )
    reached = pairs.group_by("batch").aggregate([("date", "min"), ("date", "max")]).to_pylist()
    return {row["batch"]: Window(row["date_min"], row["date_max"]) for row in reached}


def note_dividends_to_add(
    staged: StagedStore, calendar: Calendar, batches: Sequence[Batch]
) -> None:
    """Say once that new dividends will be added to stored bars that no span covers."""
    new = staged.added.get(ACTIONS, ACTIONS.schema.empty_table())
    if not len(dividends := new.filter(equals(new["action"], Action.DIVIDEND))):
        return
    spans = staged.after().read(ADJUSTED_SPANS)
    if len(uncovered := dividends.filter(~_is_covered(_as_spans(dividends), spans, calendar))):
        symbol, day, source = (uncovered[name][0].as_py() for name in ("symbol", "date", "source"))
        batch = next(it for it in batches if it.table is ACTIONS and it.source == source)
        batch.notes.append(
            f"Dividends will be added to the stored prices: {len(uncovered):,}, such as that of "
            f"{symbol} on {day}. If those prices are adjusted already, ingest them again with "
            "--adjusted, or the dividends count twice."
        )


def _claimed(batch: Batch, calendar: Calendar, options: Options) -> pa.Table:
    rescaled = [{"symbol": symbol, **vars(days)} for symbol, days in batch.rescaled.items()]
    spans = pa.Table.from_pylist(rescaled, ADJUSTED_SPANS.schema)
    if not len(batch.rows) or not (batch.is_adjusted or batch.is_database or options.adjusted):
        return spans
    bars = batch.rows.select(["symbol", "date"])
    stretch = symbol = row_keys(bars, ["symbol"])
    if batch.is_database:
        # Its job adjusts only the days that it writes, and so not across a gap.
        days = dates(bars["date"])
        session = np.searchsorted(calendar.sessions_spanning(days), days)
        order = np.argsort(keys := symbol << 32 | session, kind="stable")
        stretch = np.empty_like(keys)
        stretch[order] = np.cumsum(np.diff(keys[order], prepend=0) > 1)
    groups = bars.append_column("stretch", [stretch]).group_by(["symbol", "stretch"], False)
    sent = groups.aggregate([("date", "min"), ("date", "max")]).drop_columns("stretch")
    return pa.concat_tables([spans, sent.rename_columns(spans.column_names)])


def _as_spans(actions: pa.Table) -> pa.Table:
    return actions.append_column("first", actions["date"]).append_column("last", actions["date"])


def _is_covered(wanted: pa.Table, spans: pa.Table, calendar: Calendar) -> Flags:
    """Whether every session of each wanted span is within some span of its symbol."""
    if not len(wanted) or not len(spans):
        return np.zeros(len(wanted), bool)
    sessions = calendar.sessions_spanning(np.append(dates(wanted["first"]), dates(wanted["last"])))

    def bounds(rows: pa.Table, symbol: Ints) -> tuple[Ints, Ints]:
        return (
            symbol << 32 | np.searchsorted(sessions, dates(rows["first"])),
            symbol << 32 | np.searchsorted(sessions, dates(rows["last"]), "right"),
        )

    (start, end), (starts, ends) = map(
        bounds, (wanted, spans), paired_keys(wanted, spans, ["symbol"])
    )
    order = np.argsort(starts)
    starts, ends = starts[order], np.maximum.accumulate(ends[order])
    is_apart = starts[1:] > ends[:-1]
    starts, ends = starts[np.append(True, is_apart)], ends[np.append(is_apart, True)]
    at = np.searchsorted(starts, start, "right") - 1
    return np.asarray((at >= 0) & (ends[at] >= end))
