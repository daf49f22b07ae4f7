"""The append-only record of the baskets that were chosen on paper."""

from collections import defaultdict
from dataclasses import replace
from datetime import date, datetime
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from rainier_ab.experiments.experiment import Experiment
from rainier_ab.forward.paper_log import PAPER_DAYS
from rainier_ab.market.columns import distinct
from rainier_ab.market.history import Scope
from rainier_ab.store.log import TIMESTAMP
from rainier_ab.store.tables import Store, Table
from rainier_ab.window import Window

SHADOW = Table(
    "shadow",
    pa.schema(
        {
            "date": pa.date32(),
            "experiment_id": pa.string(),
            "candidate_id": pa.string(),
            "candidate_key": pa.string(),
            "symbols": pa.list_(pa.string()),
            "decided_at": TIMESTAMP,
            "caught_up": pa.bool_(),
            "data_revision": pa.int64(),
        }
    ),
    day_column="date",
    part_rows=10_000,
)


class Decision(NamedTuple):
    symbols: list[str]
    decided_at: datetime
    caught_up: bool  # Made after the next open, so nobody could have traded it.
    data_revision: int  # That of the last change to the market data before it.


Decisions = dict[str, dict[date, Decision]]


def final_decisions(
    store: Store,
    experiment_id: str,
    first: date | None = None,
    last: date | None = None,
    revision: int | None = None,
) -> Decisions:
    """By candidate key and day, the last decision, which is the one that trades."""
    rows = store.read(SHADOW, first, last, revision)
    rows = rows.filter(pc.equal(rows["experiment_id"], experiment_id))
    columns = (rows[name].to_pylist() for name in ("candidate_key", "date", *Decision._fields))
    decisions: Decisions = defaultdict(dict)
    for key, day, *decision in zip(*columns, strict=True):
        decisions[key][day] = Decision(*decision)
    return decisions


def paper_scope(
    store: Store, experiment: Experiment, window: Window, revision: int | None = None
) -> Scope:
    """With the bars of all that was bought, which a corrected book may no longer list."""
    rows = store.read(SHADOW, window.first, window.last, revision, ["experiment_id", "symbols"])
    bought = pc.list_flatten(rows["symbols"].filter(pc.equal(rows["experiment_id"], experiment.id)))
    return replace(experiment.scope, symbols=experiment.scope.symbols.union(distinct(bought)))


def shadow_rows(store: Store, first: date | None, last: date | None) -> pa.Table:
    """Every decision, with its symbols as text. `final` marks each day's last one."""
    rows = store.read(SHADOW, first, last)
    is_final = ~rows.select(["date", "candidate_key"]).to_pandas().duplicated(keep="last")
    at = rows.schema.get_field_index("symbols")
    rows = rows.set_column(at, "symbols", pc.binary_join(rows["symbols"], " "))
    rows = rows.append_column("final", pa.array(is_final, pa.bool_())).drop_columns("revision")
    return rows.sort_by("date")


def paper_rows(store: Store, first: date | None, last: date | None) -> pa.Table:
    """Every decision of a paper account dated `first` to `last`, as `show paper` lists them."""
    return store.read(PAPER_DAYS, first, last)
