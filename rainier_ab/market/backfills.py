"""Sources of capital flow that the user vouches for, so that their rows count from their dates."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.compute as pc

from rainier_ab.errors import RainierError, unknown
from rainier_ab.market.store import Store, Transaction
from rainier_ab.market.tables import BACKFILLS, FLOW, SOURCES


def read_backfills(store: Store, revision: int | None = None) -> frozenset[str]:
    """The hashes of the sources that had been declared at `revision` (by default, now)."""
    return frozenset(store.read(BACKFILLS, revision=revision)["source"].to_pylist())


def declare_backfill(
    store: Store, transaction: Transaction, sources: Iterable[str], now: datetime
) -> None:
    """Declare the sources with these hashes, unless they are declared already."""
    new = sorted(set(sources) - read_backfills(store))
    rows = [{"source": source, "declared_at": now} for source in new]
    transaction.append(BACKFILLS, pa.Table.from_pylist(rows, BACKFILLS.schema))


def declare_stored(store: Store, wanted: Sequence[str]) -> pa.Table:
    """Declare stored sources by name or hash, and return their rows of `sources`.

    A database's reads share one name. Only those stored so far are declared.
    """
    with store.transaction() as transaction:
        stored = store.read(SOURCES)
        flows = stored.filter(pc.equal(stored["table"], FLOW.name))
        hashes = {source for each in wanted for source in _hashes(flows, each)}
        declare_backfill(store, transaction, hashes, datetime.now(UTC))
    chosen = flows.filter(pc.is_in(flows["source"], pa.array(hashes, pa.string())))
    return chosen.select(["source", "name", "first", "last", "added", "revised"])


def _hashes(flows: pa.Table, wanted: str) -> list[str]:
    if not len(flows):
        raise RainierError(
            "No capital flow is stored. Add it with `rainier-ab ingest SOURCE --backfill`."
        )
    is_named = pc.or_(pc.equal(flows["name"], wanted), pc.equal(flows["source"], wanted))
    hashes: list[str] = flows["source"].filter(is_named).to_pylist()
    if not hashes:
        names = flows["name"].unique().to_pylist()
        raise RainierError(
            f"{unknown('source of capital flow', wanted, names)} "
            "`rainier-ab show sources` lists each source's name and hash."
        )
    return hashes
