"""Specs, the paper shadow, and outcomes, scorecards and registry rows by candidate and day."""

from collections.abc import Iterator, Set
from datetime import date

import dagster as dg

from rainier_ab.daily.outcome_table import OUTCOMES as OUTCOME_TABLE
from rainier_ab.defs.market import CORPUS, SCRAPES
from rainier_ab.defs.metadata import (
    OUTCOMES,
    ROW,
    SCORECARD,
    ScorePages,
    column_schema,
    outcome_partition,
    publish,
    table_of,
)
from rainier_ab.defs.partitions import Candidates, candidate_key, experiment_id, split_partitions
from rainier_ab.defs.resources import REPLAY_POOL, Rainier, plain_failures
from rainier_ab.errors import RainierError
from rainier_ab.experiments.champion import ChampionHeader
from rainier_ab.experiments.registry import REGISTRY
from rainier_ab.experiments.spec import Spec
from rainier_ab.forward.decisions import DECISIONS
from rainier_ab.scoring.scorecard import Scorecard
from rainier_ab.services.daily import outcomes_by_day, record_baskets, scorecards_by_day
from rainier_ab.window import Window
from rainier_ab.workspace import Workspace

CHAMPIONS, SPECS = dg.AssetKey("champions"), dg.AssetKey("specs")
# The last day whose prices a run's outcomes may read.
UNTIL_TAG = "rainier/prices_until"
# The days whose outcomes another run is computing, so that a scorecard can link to them.
OUTCOMES_DUE_TAG = "rainier/outcomes_due"


def _fields(annotations: dict[str, object]) -> dict[str, object]:
    names = {name: getattr(kind, "__name__", str(kind)) for name, kind in annotations.items()}
    return {"dagster/column_schema": dg.TableSchema.from_name_type_dict(names)}


SPEC_ASSETS = [
    dg.AssetSpec(
        CHAMPIONS,
        group_name="specs",
        description="The files in experiments/champions/. Each promotion and rollback shows here.",
        metadata=_fields({k: v.annotation for k, v in ChampionHeader.model_fields.items()}),
    ),
    dg.AssetSpec(
        SPECS,
        deps=[CHAMPIONS],
        group_name="specs",
        description="The files in experiments/. The spec sensor follows the active ones. For a "
        "draft, launch the job `run_experiment`.",
        metadata=_fields({k: v.annotation for k, v in Spec.model_fields.items()}),
    ),
]


@dg.asset(
    deps=[SCRAPES, dg.AssetDep(CORPUS, partition_mapping=dg.LastPartitionMapping()), SPECS],
    group_name="forward_test",
    kinds={"parquet"},
    metadata=column_schema(DECISIONS.stored_schema, stored_in="data/shadow"),
)
def paper_shadow(rainier: Rainier) -> dg.MaterializeResult[None]:
    """The basket of the champion and of every active challenger, recorded after each scrape.

    The last one before the next open trades, and is never rewritten.
    """
    with plain_failures():
        baskets = record_baskets(rainier)
    if baskets.errors:
        raise dg.Failure("\n".join(baskets.errors))
    count, latest = baskets.new_decisions, table_of(baskets.rows())
    return dg.MaterializeResult(metadata={"new_decisions": count, "baskets": latest})


_RESULTS = [
    dg.AssetSpec(
        OUTCOMES,
        deps=[CORPUS, SPECS, paper_shadow],
        description="The basket of each evening, and its picks' returns over 5, 10 and 20 "
        "sessions, after costs. A sealed day has its basket and no returns.",
        metadata=column_schema(OUTCOME_TABLE.stored_schema, stored_in="data/outcomes"),
    ),
    dg.AssetSpec(
        SCORECARD,
        deps=[CORPUS, SPECS, paper_shadow],
        description="The rewards as of a day: of train up to it, or of the paper shadow. The "
        "champion is scored again beside each challenger, on the same corpus.",
        metadata=_fields(Scorecard.__annotations__) | {"stored_in": "data/runs"},
    ),
    dg.AssetSpec(
        ROW,
        deps=[SCORECARD],
        description="The scorecard in the append-only registry. An experiment's candidates are "
        "recorded together, and the same result is never appended twice.",
        metadata=column_schema(REGISTRY.stored_schema, stored_in="data/registry"),
    ),
]


def result_assets(partitions: dg.MultiPartitionsDefinition) -> dg.AssetsDefinition:
    """The assets `basket_outcomes`, `scorecard` and `registry_row`, by candidate and day."""

    @dg.multi_asset(
        specs=[s.replace_attributes(skippable=True, partitions_def=partitions) for s in _RESULTS],
        group_name="results",
        backfill_policy=dg.BackfillPolicy.single_run(),
        can_subset=True,
        pool=REPLAY_POOL,
    )
    def evaluate(context: dg.AssetExecutionContext, rainier: Rainier) -> Iterator[dg.Output[None]]:
        (names, days), errors = split_partitions(context.partition_keys), []
        for experiment in dict.fromkeys(map(experiment_id, names)):
            own = [name for name in names if experiment_id(name) == experiment]
            try:
                show(context.op_execution_context, rainier, context.selected_asset_keys, own, days)
            except RainierError as error:  # One broken spec spares the others.
                errors.append(str(error))
        if errors:
            raise dg.Failure("\n".join(errors))
        yield from ()

    return evaluate


def show(
    context: dg.OpExecutionContext,
    workspace: Workspace,
    assets: Set[dg.AssetKey],
    names: list[str],
    days: list[date],
    outcomes_due: Window | None = None,
) -> None:
    """Compute and materialize `assets` on `days`, for these partition names of one experiment."""
    candidates, tags = Candidates(context.instance, preferred=names), context.run.tags
    experiment, keys = experiment_id(names[0]), list(map(candidate_key, names))
    if OUTCOMES in assets:
        until = date.fromisoformat(tags[UNTIL_TAG]) if UNTIL_TAG in tags else None
        outcomes = outcomes_by_day(workspace, experiment, keys, days, until)
        publish(context, OUTCOMES, [outcome_partition(each, candidates) for each in outcomes])
        outcomes_due = Window(days[0], days[-1])
    if scored := [asset for asset in (SCORECARD, ROW) if asset in assets]:
        scores = scorecards_by_day(workspace, experiment, keys, days, record=ROW in assets)
        due = Window.parse(tags[OUTCOMES_DUE_TAG]) if OUTCOMES_DUE_TAG in tags else outcomes_due
        pages = ScorePages(context.instance, workspace.store, candidates, scores, due)
        for asset in scored:
            publish(context, asset, pages.of(asset))
