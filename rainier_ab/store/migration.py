"""Bringing a store of format 1 up to format 2, in one transaction.

This speaks of stored columns alone, so that it stays true when the records' classes change.
"""

import json
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from rainier_ab.store.manifest import FORMAT_VERSION
from rainier_ab.store.tables import Store, Table, Transaction, read_checked


def migrate(store: Store) -> None:
    """Migrate the store if it is of an earlier format, wholly or not at all. Refuse a newer one."""
    if store.manifest().format_version == FORMAT_VERSION:
        return
    with store.transaction() as transaction:
        # Another process may have done it meanwhile.
        if transaction.manifest.format_version < FORMAT_VERSION:
            _rewrite(store, transaction, "ledger", 2_000, _with_null_for_no_holdout)
            _rewrite(store, transaction, "model_calls", 1_000, _with_for_shadow)
            transaction.manifest.format_version = FORMAT_VERSION
            transaction.has_changes = True


def _rewrite(
    store: Store,
    transaction: Transaction,
    name: str,
    part_rows: int,
    change: Callable[[pa.Table], pa.Table],
) -> None:
    if parts := transaction.manifest.parts_in(store.folder / name):
        pieces = [read_checked(store.folder / name / part.name, part) for part in parts]
        rows = change(pa.concat_tables(pieces))
        transaction.rebuild(Table(name, rows.schema, part_rows=part_rows), rows)


def _with_null_for_no_holdout(ledger: pa.Table) -> pa.Table:
    rows = ledger.to_pylist()
    for row in rows:
        if row["action"] == "define":
            design = json.loads(row["detail"])
            if design["bar"].get("holdout") == "None":
                design["bar"]["holdout"] = None
                row["detail"] = json.dumps(design)
    return pa.Table.from_pylist(rows, ledger.schema)


def _with_for_shadow(calls: pa.Table) -> pa.Table:
    for_shadow = pc.starts_with(calls["purpose"], "shadow: ")
    return calls.add_column(calls.schema.get_field_index("revision"), "for_shadow", for_shadow)
