"""The paper shadow's baskets."""

import dagster as dg

from rainier_ab.daily.roster import read_roster
from rainier_ab.defs.experiments import SPECS
from rainier_ab.defs.market import CORPUS
from rainier_ab.defs.publishing import column_schema, table_of
from rainier_ab.defs.resources import Rainier, plain_failures
from rainier_ab.forward.deciding import decide_all
from rainier_ab.forward.decisions import SHADOW, shadow_rows
from rainier_ab.forward.paper_trading import trade_paper
from rainier_ab.progress import announce


@dg.asset(
    deps=[dg.AssetDep(CORPUS, partition_mapping=dg.LastPartitionMapping()), SPECS],
    kinds={"parquet"},
    description="The basket of the champion and of every active challenger, recorded after each "
    "scrape. The last one before the next open trades, and is never rewritten.",
    metadata=column_schema(SHADOW.stored_schema, stored_in="data/shadow"),
    op_tags={"dagster/priority": "1"},
)
def paper_shadow(rainier: Rainier) -> dg.MaterializeResult[None]:
    count, errors = decide_all(rainier, read_roster(rainier).plans)
    with plain_failures():
        trade_paper(rainier)
    if errors:
        raise dg.Failure("\n".join(errors))
    days = rainier.store.extent(SHADOW)
    latest = shadow_rows(rainier.store, days.last, days.last) if days else None
    rows = latest.filter(latest["final"]).drop_columns("final").to_pylist() if latest else []
    if count and days:
        announce(f"Recorded {count:,} paper baskets, up to {days.last}.")
    return dg.MaterializeResult(metadata={"new_decisions": count, "baskets": table_of(rows)})
