"""The jobs that run the research loop, and that propose a change to a paper strategy."""

import dagster as dg

from rainier_ab.defs.resources import REPLAY_POOL, Rainier, plain_failures
from rainier_ab.scoring.windows import Terms


class Search(dg.Config):
    """The options of `rainier-ab research`."""

    file: str = "champion.yaml"
    steps: int | None = None
    hours: float | None = None
    budget_usd: float = 5.0
    unpriced_tokens: int = 1_000_000
    model: str | None = None
    base_url: str | None = None
    start: str | None = None
    first: str | None = None
    seed: int = 0
    evaluations: int = 640
    cost_bps: float = Terms.cost_bps


@dg.op(pool=REPLAY_POOL)
def search(context: dg.OpExecutionContext, config: Search, rainier: Rainier) -> None:
    """Search on train days. A retry, or the same config again, resumes the run."""
    # Imported here so that loading the definitions does not load the optimiser.
    from rainier_ab.services.research import run_research

    with plain_failures():
        result = run_research(
            rainier, config.file, report=True, **config.model_dump(exclude={"file"})
        )
    context.add_output_metadata(
        {
            "run": result.run_id,
            "steps": len(result.steps) - 1,
            "stopped_by": result.stopped_by,
            "finalist": result.finalist.experiment_id if result.finalist else "none",
            "trials": result.n_trials,
            "rejections": dg.MetadataValue.json(result.rejections),
            "report": dg.MetadataValue.path(str(result.report)),
        }
    )


@dg.job(name="research")
def research_job() -> None:
    """Search for a better candidate, as `rainier-ab research`."""
    search()


class Adjustment(dg.Config):
    """The options of `rainier-ab propose`."""

    strategy: str
    model: str
    base_url: str | None = None
    trigger: str = "A Dagster run asked."


@dg.op(pool=REPLAY_POOL)
def propose(context: dg.OpExecutionContext, config: Adjustment, rainier: Rainier) -> None:
    """Have a model propose a change, and the jury hear it. trust.yaml routes it."""
    from rainier_ab.services.changes import propose_change

    with plain_failures():
        change = propose_change(rainier, **config.model_dump())
    context.add_output_metadata({"change": change.id, "status": change.status})


@dg.job(name="propose_change")
def propose_job() -> None:
    """Propose one change to a paper strategy, as `rainier-ab propose`."""
    propose()
