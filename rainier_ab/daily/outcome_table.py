"""The stored outcomes: one row for each day and candidate, and one more for each change."""

from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rainier_ab.experiments.registry import Row
from rainier_ab.scoring.windows import FORWARD_HORIZONS
from rainier_ab.store.tables import Store, Table
from rainier_ab.window import Window

RETURN_COLUMNS = {horizon: f"fwd_return_{horizon}" for horizon in FORWARD_HORIZONS}
LONGEST_HOLD = max(RETURN_COLUMNS)

# A day gets a new row whenever a return matures or the data is corrected. Its last row counts.
OUTCOMES = Table(
    "outcomes",
    pa.schema(
        {
            "date": pa.date32(),
            "experiment_id": pa.string(),
            "candidate_id": pa.string(),
            "candidate_key": pa.string(),
            "regime": pa.string(),
            "symbols": pa.list_(pa.string()),
            **dict.fromkeys(RETURN_COLUMNS.values(), pa.list_(pa.float64())),
            "outcome_hash": pa.string(),
        }
    ),
    day_column="date",
    part_rows=20_000,
)


def current_outcomes(store: Store, first: date | None, last: date | None) -> pa.Table:
    rows = store.read(OUTCOMES, first, last)
    numbered = rows.select(["date", "candidate_key"]).append_column("at", [np.arange(len(rows))])
    latest = numbered.group_by(["date", "candidate_key"]).aggregate([("at", "max")])
    return rows.take(latest["at_max"]).sort_by(
        [("date", "ascending"), ("candidate_key", "ascending")]
    )


def append_changed(store: Store, rows: list[Row], days: Window) -> None:
    table = pa.Table.from_pylist(rows, OUTCOMES.schema)
    with store.transaction() as transaction:
        stored = current_outcomes(store, days.first, days.last)["outcome_hash"].combine_chunks()
        transaction.append(
            OUTCOMES, table.filter(pc.invert(pc.is_in(table["outcome_hash"], stored)))
        )
