"""Writing thousands of events at once. Dagster's private modules are imported only here."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self
from uuid import uuid4

import dagster as dg
from dagster._core.definitions.data_version import DATA_VERSION_TAG
from dagster._core.events import (
    ASSET_EVENTS,
    DagsterEventBatchMetadata,
    StepMaterializationData,
)
from dagster._core.instance.utils import RUNLESS_JOB_NAME, RUNLESS_RUN_ID
from dagster._core.storage.event_log.schema import DynamicPartitionsTable, SqlEventLogStorageTable
from dagster._core.storage.event_log.sql_event_log import SqlEventLogStorage
from dagster._core.storage.event_log.sqlite.sqlite_event_log import SqliteEventLogStorage
from dagster._core.storage.tags import GRPC_INFO_TAG
from dagster._serdes import ConfigurableClassData

VERSION_TAG, SERVER_TAG = DATA_VERSION_TAG, GRPC_INFO_TAG
RANGE_TAGS = ("dagster/asset_partition_range_start", "dagster/asset_partition_range_end")
# SQLite takes only so many values in one query.
KEYS_A_QUERY = 10_000
_MOST_SPACED = 100


class BatchingEventLog(SqliteEventLogStorage):
    """The stock SQLite event log, but a batch takes one transaction in each of its two files."""

    @classmethod
    def from_config_value(cls, inst_data: ConfigurableClassData | None, config_value: Any) -> Self:
        """Build it from its entry in dagster.yaml."""
        # Dagster hands over batches only where this is set, and dagster.yaml cannot set it.
        os.environ.setdefault("DAGSTER_EVENT_BATCH_SIZE", "1000")
        return cls(inst_data=inst_data, **config_value)

    def store_event_batch(self, events: Sequence[dg.EventLogEntry]) -> None:
        """Store the events of one run."""
        if any(event.dagster_event_type not in ASSET_EVENTS for event in events):
            super().store_event_batch(events)
            return
        rows, table = [self._event_to_row(event) for event in events], SqlEventLogStorageTable
        with self.run_connection(events[0].run_id) as connection:
            connection.execute(table.insert(), rows)
        with self.index_transaction() as connection:
            # SQLite numbers rows in order, and this transaction is the only writer.
            ids = sorted(connection.scalars(table.insert().returning(table.c.id), rows))
            self._store_asset_event_tags(connection, events, ids)
            latest = {row["asset_key"]: at for at, row in enumerate(rows)}
            for at in latest.values():
                self._store_asset_event(connection, events[at], ids[at])


def log_in_step(
    context: dg.OpExecutionContext, materializations: Sequence[dg.AssetMaterialization]
) -> None:
    """`context.log_event` for many partitions of one asset.

    The public way to give each its own metadata takes time in the square of their number.
    """
    step = context.get_step_execution_context()
    for materialization, batch in _batched(materializations):
        context._events.append(dg.DagsterEvent.asset_materialization(step, materialization, batch))


def log_without_run(
    instance: dg.DagsterInstance, materializations: Sequence[dg.AssetMaterialization]
) -> None:
    """Report many materializations from a sensor, in batches."""
    for materialization, batch in _batched(materializations):
        event = dg.DagsterEvent(
            dg.DagsterEventType.ASSET_MATERIALIZATION.value,
            RUNLESS_JOB_NAME,
            event_specific_data=StepMaterializationData(materialization),
        )
        instance.report_dagster_event(event, RUNLESS_RUN_ID, batch_metadata=batch)


def data_versions(
    instance: dg.DagsterInstance, asset: dg.AssetKey, partitions: Sequence[str]
) -> Mapping[str, str]:
    """The version of each of these partitions that is materialized."""
    return {
        partition: tags[VERSION_TAG]
        for at in range(0, len(partitions), KEYS_A_QUERY)
        for partition, tags in instance.event_log_storage.get_latest_tags_by_partition(
            asset,
            dg.DagsterEventType.ASSET_MATERIALIZATION,
            [VERSION_TAG],
            partitions[at : at + KEYS_A_QUERY],
        ).items()
    }


def delete_partitions(instance: dg.DagsterInstance, name: str, keys: Sequence[str]) -> None:
    """Delete many dynamic partitions. The public way takes a transaction for each."""
    storage, table = instance.event_log_storage, DynamicPartitionsTable
    if not isinstance(storage, SqlEventLogStorage):
        for key in keys:
            instance.delete_dynamic_partition(name, key)
        return
    for at in range(0, len(keys), KEYS_A_QUERY):
        is_among = table.c.partition.in_(keys[at : at + KEYS_A_QUERY])
        with storage.index_connection() as connection:
            connection.execute(table.delete().where(table.c.partitions_def_name == name, is_among))


def _batched(
    events: Sequence[dg.AssetMaterialization],
) -> Iterator[tuple[dg.AssetMaterialization, DagsterEventBatchMetadata]]:
    name = uuid4().hex
    for count, event in enumerate(events, 1):
        # Of the events in one millisecond, the UI lists only one.
        if len(events) <= _MOST_SPACED:
            time.sleep(0.001)
        yield event, DagsterEventBatchMetadata(name, count == len(events))
