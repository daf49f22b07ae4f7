"""The stored outcomes: one row for each day and candidate, and one more for each change."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
import pyarrow as pa

from rainier_ab.scoring.windows import FORWARD_HORIZONS
from rainier_ab.store.log import Log
from rainier_ab.store.tables import Store
from rainier_ab.window import Window

RETURN_COLUMNS = {horizon: f"fwd_return_{horizon}" for horizon in FORWARD_HORIZONS}
LONGEST_HOLD = max(RETURN_COLUMNS)


@dataclass(frozen=True)
class Outcome:
    """One evening's basket, and each pick's return after costs over 5, 10 and 20 sessions."""

    date: date
    experiment_id: str
    candidate_id: str
    candidate_key: str
    regime: str | None
    symbols: list[str]
    fwd_return_5: list[float | None]
    fwd_return_10: list[float | None]
    fwd_return_20: list[float | None]
    outcome_hash: str = ""


# A day gets a new row whenever a return matures or the data is corrected. Its last row counts.
OUTCOMES = Log("outcomes", Outcome, day_column="date", part_rows=20_000)


def current_outcomes(store: Store, first: date | None, last: date | None) -> pa.Table:
    """The last row of each candidate and day from `first` to `last`."""
    rows = store.read(OUTCOMES, first, last)
    numbered = rows.select(["date", "candidate_key"]).append_column("at", [np.arange(len(rows))])
    latest = numbered.group_by(["date", "candidate_key"]).aggregate([("at", "max")])
    return rows.take(latest["at_max"]).sort_by(
        [("date", "ascending"), ("candidate_key", "ascending")]
    )


def append_changed(store: Store, outcomes: Sequence[Outcome], days: Window) -> None:
    """Store those of these outcomes, all within `days`, that differ from their last row."""
    with store.transaction() as transaction:
        stored = set(current_outcomes(store, days.first, days.last)["outcome_hash"].to_pylist())
        OUTCOMES.append(transaction, [it for it in outcomes if it.outcome_hash not in stored])
