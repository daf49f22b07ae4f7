"""Lost rows of the `sources` table, worked out from the rows that the sources stored."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime

import numpy as np
import pyarrow as pa

from rainier_ab.market.columns import positions, row_keys
from rainier_ab.market.repair.damage import Damage, Entry
from rainier_ab.market.tables import KEYS, SOURCES
from rainier_ab.store.tables import Store, Table


def list_sources(
    store: Store,
    tables: Sequence[Table],
    damage: Damage,
    name_of: Callable[[str], str],
    now: datetime,
) -> None:
    """A stored row has its source's hash and its revision, but not its name or its time."""
    ingests = defaultdict[int, list[Entry]](list)
    for table in tables:
        for entry in _entries(table, store.read(table)):
            if damage.may_lack(entry["revision"]):
                entry |= {"name": name_of(entry["source"]), "ingested_at": now}
                ingests[entry["revision"]].append(entry)
    for revision, entries in ingests.items():
        damage.restore(pa.Table.from_pylist(entries, SOURCES.schema), revision, ["source", "table"])


def _entries(table: Table, rows: pa.Table) -> Iterator[Entry]:
    if not len(rows):
        return
    keys, revisions = row_keys(rows, KEYS[table.name]), np.asarray(rows["revision"])
    facts = pa.table(
        {
            "source": rows["source"],
            "revision": revisions,
            "new": revisions[positions(keys, keys)] == revisions,
            "day": rows[table.day_column] if table.day_column else pa.nulls(len(rows), pa.date32()),
        }
    )
    totals = [("new", "sum"), ("new", "count"), ("day", "min"), ("day", "max")]
    for each in facts.group_by(["source", "revision"], False).aggregate(totals).to_pylist():
        counts = {"added": each["new_sum"], "revised": each["new_count"] - each["new_sum"]}
        yield (
            each | counts | {"table": table.name, "first": each["day_min"], "last": each["day_max"]}
        )
