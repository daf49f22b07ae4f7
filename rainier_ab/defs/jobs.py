"""The jobs that the sensors launch, and the one that runs an experiment by its id."""

from typing import Any

import dagster as dg

from rainier_ab.defs.checks import (
    data_checks,
    replay_agrees,
    settings_are_valid,
    verdicts_can_decide,
)
from rainier_ab.defs.experiments import paper_shadow, show
from rainier_ab.defs.market import CORPUS, READABLE, ingest
from rainier_ab.defs.metadata import OUTCOMES, ROW, SCORECARD
from rainier_ab.defs.partitions import Candidates
from rainier_ab.defs.resources import REPLAY_POOL, Rainier, plain_failures
from rainier_ab.services.daily import evaluate_share, train_days
from rainier_ab.window import Window

corpus_job = dg.define_asset_job("corpus_days", [CORPUS])
# Ingest and the baskets share a run, which saves the baskets a tick and a process's start.
shadow_job = dg.define_asset_job(
    "shadow_and_checks",
    dg.AssetSelection.assets(ingest, paper_shadow).without_checks()
    | dg.AssetSelection.checks(READABLE.key, settings_are_valid, replay_agrees),
    description="Ingest new data, and record the paper baskets.",
    # The baskets have a deadline, so they pass any backfill in the queue.
    run_tags={"dagster/priority": "5", "rainier/shadow": "true"},
)
# These read all the history, so they are no part of a run that others wait for.
checks_job = dg.define_asset_job(
    "check_data",
    dg.AssetSelection.checks(data_checks, verdicts_can_decide),
    run_tags={"dagster/priority": "-1"},
)
experiment_job = dg.define_asset_job("experiment_days", [OUTCOMES, SCORECARD, ROW])


class Share(dg.Config):
    """One of `shares` equal parts of a grid, counted from 0. `outcome_days` is `FIRST..LAST`."""

    experiment: str
    share: int
    shares: int
    outcome_days: str | None = None
    score: bool = False


@dg.op(pool=REPLAY_POOL)
def share(config: Share, rainier: Rainier) -> None:
    """Store the outcomes of a part of a large grid, and score it on train."""
    days = Window.parse(config.outcome_days) if config.outcome_days else None
    with plain_failures():
        evaluate_share(rainier, config.experiment, config.share, config.shares, days, config.score)


@dg.job(name="grid_share")
def share_job() -> None:
    """A part of a grid whose challengers are too many to have partitions."""
    share()


class Named(dg.Config):
    """The id of a spec in experiments/."""

    experiment: str = "layer-weights"


@dg.op(pool=REPLAY_POOL)
def run(context: dg.OpExecutionContext, config: Named, rainier: Rainier) -> None:
    """Give an experiment its partitions, and score it on train. It may be a draft."""
    with plain_failures():
        train, candidates = train_days(rainier, config.experiment), Candidates(context.instance)
        candidates.add(train.keys)
        names, days = list(map(candidates.name, train.keys)), train.outcome_days
        show(context, rainier, {OUTCOMES}, names, days)
        show(context, rainier, {SCORECARD, ROW}, names, [train.last], Window(days[0], days[-1]))


@dg.job(name="run_experiment")
def run_experiment_job() -> None:
    """Run one experiment by its id, as `rainier-ab run`."""
    run()


SENSOR_JOBS: list[Any] = [corpus_job, shadow_job, checks_job, experiment_job, share_job]
