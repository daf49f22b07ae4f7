"""The sources, and the as-of corpus that is made of them."""

from collections.abc import Iterator
from datetime import date

import dagster as dg
import pyarrow as pa

from rainier_ab.defs.publishing import Partition, column_schema, publish, table_of
from rainier_ab.defs.resources import Rainier, plain_failures
from rainier_ab.market.changes import DATED_TABLES, Changes, MarketDay, market_days
from rainier_ab.market.inbox import INBOX
from rainier_ab.window import Window

SCRAPES, CORPUS = dg.AssetKey("scrapes"), dg.AssetKey("corpus")
NO_DATA = "No data is stored for this day."
_DESCRIPTIONS = {
    "prices": "Daily bars. A correction is a new revision, and the old one is kept.",
    "books": "Every scrape of the top100 and bottom100 money-flow books.",
    "flow": "Each symbol's capital-flow directions.",
    "series": "Outside series, such as VIX, with the day on which each value was published.",
    "documents": "News and notes, with the day on which each became known.",
    "actions": "Splits, dividends, spin-offs, renames and delistings.",
}
_DAY = pa.schema({"day_hash": pa.string(), "rows": pa.int64(), "sources": pa.string()})

SOURCE_ASSETS = [
    dg.AssetSpec(
        SCRAPES,
        description="The inbox folder, and the database in RAINIER_AB_DATABASE_URL.",
        metadata=column_schema(INBOX.schema, stored_in="data/inbox"),
    ),
    *(
        dg.AssetSpec(
            table.name,
            deps=[SCRAPES],
            description=_DESCRIPTIONS[table.name],
            kinds={"parquet"},
            metadata=column_schema(table.stored_schema, stored_in=f"data/{table.name}"),
        )
        for table in DATED_TABLES
    ),
]


def source_events(changes: Changes) -> list[dg.AssetMaterialization]:
    by_asset = {SCRAPES.path[0]: changes.sources} | {
        table.name: [source for source in changes.sources if source["table"] == table.name]
        for table in DATED_TABLES
    }
    return [
        dg.AssetMaterialization(
            name,
            metadata={
                "rows_added": sum(source["added"] for source in sources),
                "rows_revised": sum(source["revised"] for source in sources),
                "data_revision": sources[-1]["revision"],
                "sources": table_of(reversed(sources)),
            },
        )
        for name, sources in by_asset.items()
        if sources
    ]


def corpus_asset(days: dg.TimeWindowPartitionsDefinition) -> dg.AssetsDefinition:
    @dg.asset(
        key=CORPUS,
        deps=[table.name for table in DATED_TABLES],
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
    metadata = {"day_hash": held.hash, "sources": table_of(reversed(held.sources))}
    return Partition(str(day), held.hash, metadata | {f"{n}_rows": c for n, c in held.rows.items()})
