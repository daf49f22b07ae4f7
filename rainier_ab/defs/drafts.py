"""The job that runs an experiment when the user names it, which is how a draft is run."""

import dagster as dg

from rainier_ab.daily.due import due_when_new
from rainier_ab.defs.evaluation import ROW, SCORECARD, show_outcomes, show_scores
from rainier_ab.defs.partitions import add_candidates
from rainier_ab.defs.resources import REPLAY_POOL, Rainier, plain_failures
from rainier_ab.experiments.catalog import load_experiment, require_open
from rainier_ab.experiments.plan import plan_experiment


class Named(dg.Config):
    experiment: str = "layer-weights"


@dg.op(
    description="Give an experiment its partitions, and score it on train. It may be a draft.",
    pool=REPLAY_POOL,
)
def run(context: dg.OpExecutionContext, config: Named, rainier: Rainier) -> None:
    with plain_failures():
        experiment = load_experiment(rainier, config.experiment)
        require_open(experiment)
        plan, candidates = plan_experiment(rainier, experiment), experiment.candidates
        add_candidates(context.instance, map(experiment.key, candidates))
        train, due = plan.train.window, due_when_new(rainier, plan, is_watch=False).outcomes
        days = rainier.calendar.sessions(train).tolist()
        show_outcomes(
            context, rainier, plan, candidates, [day for day in days if due and day in due]
        )
        show_scores(context, rainier, plan, candidates, [train.last], {SCORECARD, ROW})


@dg.job(name="run_experiment", description="Run one experiment by its id, as `rainier-ab run`.")
def run_experiment_job() -> None:
    run()
