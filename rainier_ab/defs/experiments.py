"""Outcomes, scorecards and registry rows, by trading day and candidate."""

from collections.abc import Iterator

import dagster as dg

from rainier_ab.daily.outcome_table import OUTCOMES as OUTCOME_TABLE
from rainier_ab.daily.roster import plans_of_keys
from rainier_ab.defs.evaluation import OUTCOMES, ROW, SCORECARD, show_outcomes, show_scores
from rainier_ab.defs.market import CORPUS
from rainier_ab.defs.metadata import note_partition
from rainier_ab.defs.partitions import split_keys
from rainier_ab.defs.publishing import column_schema, publish
from rainier_ab.defs.resources import REPLAY_POOL, Rainier
from rainier_ab.errors import RainierError
from rainier_ab.experiments.champion import ChampionHeader
from rainier_ab.experiments.registry import REGISTRY
from rainier_ab.experiments.spec import Spec
from rainier_ab.scoring.scorecard import Scorecard

CHAMPIONS, SPECS = dg.AssetKey("champions"), dg.AssetKey("specs")
_UNSCORED = "This candidate is no longer in use, and no run is on record to rebuild it from."


def _fields(annotations: dict[str, object]) -> dict[str, object]:
    names = {name: getattr(kind, "__name__", str(kind)) for name, kind in annotations.items()}
    return {"dagster/column_schema": dg.TableSchema.from_name_type_dict(names)}


SPEC_ASSETS = [
    dg.AssetSpec(
        CHAMPIONS,
        description="The files in experiments/champions/. Each promotion and rollback shows here.",
        metadata=_fields({k: v.annotation for k, v in ChampionHeader.model_fields.items()}),
    ),
    dg.AssetSpec(
        SPECS,
        deps=[CHAMPIONS],
        description="The files in experiments/. The spec sensor follows the active ones. For a "
        "draft, launch the job `run_experiment`.",
        metadata=_fields({k: v.annotation for k, v in Spec.model_fields.items()}),
    ),
]
_SPECS = [
    dg.AssetSpec(
        OUTCOMES,
        deps=[CORPUS, SPECS],
        description="The basket of each evening, and its picks' returns over 5, 10 and 20 "
        "sessions, after costs. A sealed day has its basket and no returns.",
        metadata=column_schema(OUTCOME_TABLE.stored_schema, stored_in="data/outcomes"),
    ),
    dg.AssetSpec(
        SCORECARD,
        deps=[OUTCOMES, "paper_shadow"],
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


def experiment_assets(partitions: dg.MultiPartitionsDefinition) -> dg.AssetsDefinition:
    @dg.multi_asset(
        specs=[s.replace_attributes(skippable=True, partitions_def=partitions) for s in _SPECS],
        backfill_policy=dg.BackfillPolicy.single_run(),
        can_subset=True,
        pool=REPLAY_POOL,
    )
    def evaluate(context: dg.AssetExecutionContext, rainier: Rainier) -> Iterator[dg.Output[None]]:
        step, assets = context.op_execution_context, context.selected_asset_keys
        (by_experiment, days), errors = split_keys(context.partition_keys), []
        for experiment_id, keys in by_experiment.items():
            try:
                unscored = set(keys)
                for plan, candidates in plans_of_keys(rainier, experiment_id, keys):
                    unscored.difference_update(map(plan.experiment.key, candidates))
                    if OUTCOMES in assets:
                        show_outcomes(step, rainier, plan, candidates, days)
                    if assets - {OUTCOMES}:
                        show_scores(step, rainier, plan, candidates, days, assets)
            except RainierError as error:
                errors.append(str(error))
                continue
            for asset in assets:
                publish(
                    step, asset, [note_partition(k, d, _UNSCORED) for k in unscored for d in days]
                )
        if errors:
            raise dg.Failure("\n".join(errors))
        yield from ()

    return evaluate
