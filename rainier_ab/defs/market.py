"""Ingest, the tables that it fills, and the as-of corpus that is made of them."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import date

import dagster as dg
import pyarrow as pa

from rainier_ab.defs.checks import announce_errors, check_result, shown_faults
from rainier_ab.defs.metadata import (
    Metadata,
    Partition,
    column_schema,
    publish,
    shows_only_changes,
    table_of,
)
from rainier_ab.defs.resources import Rainier, plain_failures
from rainier_ab.market.changes import DATED_TABLES, MarketDay, market_days
from rainier_ab.market.intake import INBOX
from rainier_ab.market.tables import SourceRecord
from rainier_ab.services.daily import NO_DATA, take_in
from rainier_ab.window import Window

SCRAPES, CORPUS = dg.AssetKey("scrapes"), dg.AssetKey("corpus")
_GROUP = "market_data"
_DESCRIPTIONS = {
    "prices": "Daily bars. A correction is a new revision, and the old one is kept.",
    "books": "Every scrape of the top100 and bottom100 money-flow books.",
    "flow": "Each symbol's capital-flow directions.",
    "series": "Outside series, such as VIX, with the day on which each value was published.",
    "documents": "News and notes, with the day on which each became known.",
    "actions": "Splits, dividends, spin-offs, renames and delistings.",
}
_OF_SOURCE = ("name", "table", "first", "last", "added", "revised")
_DAY = pa.schema({"day_hash": pa.string(), "rows": pa.int64(), "sources": pa.string()})
READABLE = dg.AssetCheckSpec(
    "scrapes_are_readable",
    asset=SCRAPES,
    description="No rows of the inbox or the database are refused, and Yahoo gave any missing "
    "prices.",
)
_SOURCES = [
    dg.AssetSpec(
        SCRAPES,
        description="Ingests the inbox folder, the database in RAINIER_AB_DATABASE_URL, and any "
        "missing prices. It also lists what was ingested by hand.",
        metadata=column_schema(INBOX.schema, stored_in="data/inbox"),
    ),
    *(
        dg.AssetSpec(
            table.name,
            deps=[SCRAPES],
            description=_DESCRIPTIONS[table.name],
            kinds={"parquet"},
            metadata=column_schema(table.stored_schema, stored_in=f"data/{table.name}"),
            skippable=True,
        )
        for table in DATED_TABLES
    ),
]


@dg.multi_asset(specs=_SOURCES, check_specs=[READABLE], group_name=_GROUP, can_subset=True)
def ingest(
    context: dg.AssetExecutionContext, rainier: Rainier
) -> Iterator[dg.MaterializeResult[None] | dg.AssetCheckResult]:
    """Take in whatever is new. On a sensor's run, a table that did not change is left as it is."""
    since = ingested_revision(context.instance)
    with plain_failures():
        intake = take_in(rainier, since)
    sources = intake.changes.sources if intake.changes else []
    revision = intake.changes.revision if intake.changes else since
    for key in (spec.key for spec in _SOURCES if spec.key in context.selected_asset_keys):
        own = [it for it in sources if key in (SCRAPES, dg.AssetKey(it["table"]))]
        if own or key == SCRAPES or not shows_only_changes(context.run):
            metadata, version = _ingested(own, revision), dg.DataVersion(str(revision))
            yield dg.MaterializeResult(asset_key=key, metadata=metadata, data_version=version)
    if READABLE.key in context.selected_asset_check_keys:
        announce_errors(intake.faults, shown_faults(context.instance, READABLE.key))
        yield check_result(READABLE.key, intake.faults)


def ingested_revision(instance: dg.DagsterInstance) -> int:
    """The store's revision up to which `scrapes` has listed the changes to the market data."""
    event = instance.get_latest_materialization_event(SCRAPES)
    latest = event and event.asset_materialization
    shown = latest.metadata.get("data_revision") if latest else None
    return shown.value or 0 if isinstance(shown, dg.IntMetadataValue) else 0


def _ingested(sources: list[SourceRecord], revision: int) -> Metadata:
    return {
        "rows_added": sum(source["added"] for source in sources),
        "rows_revised": sum(source["revised"] for source in sources),
        "data_revision": revision,
        **_sources(
            {"hash": it["source"]} | {k: v for k, v in it.items() if k in _OF_SOURCE}
            for it in sources
        ),
    }


def _sources(rows: Iterable[Mapping[str, object]]) -> Metadata:
    """Newest first."""
    how = "A file's hash is the first 16 digits that `sha256sum FILE` prints."
    return {"sources": table_of(reversed(list(rows))), "hashes": dg.MetadataValue.md(how)}


def corpus_asset(days: dg.TimeWindowPartitionsDefinition) -> dg.AssetsDefinition:
    """The asset `corpus`, with a partition for each of `days`."""

    @dg.asset(
        key=CORPUS,
        deps=[table.name for table in DATED_TABLES],
        group_name=_GROUP,
        partitions_def=days,
        backfill_policy=dg.BackfillPolicy.single_run(),
        output_required=False,
        description="What became known on each trading day: its hash, rows and source files. "
        "A run reads the days of its window and a warm-up, and nothing later.",
        metadata=column_schema(_DAY),
    )
    def corpus(context: dg.AssetExecutionContext, rainier: Rainier) -> Iterator[dg.Output[None]]:
        wanted = sorted(map(date.fromisoformat, context.partition_keys))
        with plain_failures():
            stored = market_days(rainier.store, Window(wanted[0], wanted[-1]))
        partitions = [_partition(day, stored.get(day)) for day in wanted]
        publish(context.op_execution_context, CORPUS, partitions)
        yield from ()

    return corpus


def _partition(day: date, held: MarketDay | None) -> Partition:
    if held is None:
        return Partition(str(day), "none", {"note": NO_DATA})
    metadata = {"day_hash": held.hash, **_sources(held.sources)}
    return Partition(str(day), held.hash, metadata | {f"{n}_rows": c for n, c in held.rows.items()})
