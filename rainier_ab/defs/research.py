"""The jobs that run the research loop, and that propose a change to a paper strategy."""

from datetime import date

import dagster as dg

from rainier_ab.defs.resources import REPLAY_POOL, Rainier, plain_failures
from rainier_ab.scoring.windows import Terms


class Search(dg.Config):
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


@dg.op(
    description="Search on train days. A retry, or the same config again, resumes the run.",
    pool=REPLAY_POOL,
)
def search(context: dg.OpExecutionContext, config: Search, rainier: Rainier) -> None:
    # Imported here so that loading the definitions does not load the optimiser.
    from rainier_ab.report.research import write_research_report
    from rainier_ab.search.research.run import ResearchPlan, run_research

    first = date.fromisoformat(config.first) if config.first else None
    plan = ResearchPlan(**config.model_dump(exclude={"file", "first"}), first=first)
    with plain_failures():
        result = run_research(rainier, config.file, plan)
    context.add_output_metadata(
        {
            "run": result.run_id,
            "steps": len(result.steps) - 1,
            "stopped_by": result.stopped_by,
            "finalist": result.finalist.experiment_id if result.finalist else "none",
            "trials": result.n_trials,
            "rejections": dg.MetadataValue.json(result.rejections),
            "report": dg.MetadataValue.path(write_research_report(rainier, result.run_id)),
        }
    )


@dg.job(name="research", description="Search for a better candidate, as `rainier-ab research`.")
def research_job() -> None:
    search()


class Adjustment(dg.Config):
    strategy: str
    model: str
    base_url: str | None = None
    trigger: str = "A Dagster run asked."


@dg.op(
    description="Have a model propose a change, and the jury hear it. trust.yaml routes it.",
    pool=REPLAY_POOL,
)
def propose(context: dg.OpExecutionContext, config: Adjustment, rainier: Rainier) -> None:
    from rainier_ab.forward.jury import propose_change
    from rainier_ab.llm.settings import choose_model

    with plain_failures():
        model = choose_model(config.model, config.base_url)
        change = propose_change(rainier, config.strategy, model, trigger=config.trigger)
    context.add_output_metadata({"change": change.id, "status": change.status})


@dg.job(name="propose_change", description="One change to a paper strategy, as `propose`.")
def propose_job() -> None:
    propose()
