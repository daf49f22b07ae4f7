"""The jobs that the sensors launch."""

import dagster as dg

from rainier_ab.defs.checks import data_checks, replay_agrees, verdicts_can_decide
from rainier_ab.defs.evaluation import OUTCOMES, ROW, SCORECARD
from rainier_ab.defs.market import CORPUS
from rainier_ab.defs.shadow import paper_shadow

corpus_job = dg.define_asset_job("corpus_days", [CORPUS])
shadow_job = dg.define_asset_job(
    "shadow_and_checks",
    dg.AssetSelection.assets(paper_shadow) | dg.AssetSelection.checks(replay_agrees),
    # The baskets have a deadline, so they pass any backfill in the queue.
    run_tags={"dagster/priority": "5"},
)
# These read all the history, so they are no part of a run that others wait for.
checks_job = dg.define_asset_job(
    "check_data", dg.AssetSelection.checks(data_checks, verdicts_can_decide)
)
experiment_job = dg.define_asset_job("experiment_days", [OUTCOMES, SCORECARD, ROW])
SENSOR_JOBS = [corpus_job, shadow_job, checks_job, experiment_job]
