"""Commands that search for a better candidate, or ask a model to draft or review one."""

from typing import TYPE_CHECKING, Annotated

import typer

from rainier_ab.cli.app import (
    ChampionOption,
    FirstDay,
    Format,
    FormatOption,
    WorkspaceOption,
    app,
    opened,
)
from rainier_ab.cli.output import cell, print_json, print_rows, print_text, say, warn
from rainier_ab.cli.skills import BaseUrlOption, ModelOption
from rainier_ab.cli.strategies import CostOption
from rainier_ab.errors import RainierError
from rainier_ab.scoring.windows import Terms

if TYPE_CHECKING:
    from rainier_ab.llm.settings import Model
    from rainier_ab.search.research.log import Step
    from rainier_ab.search.research.run import Research
    from rainier_ab.search.review import Review

FileArgument = Annotated[
    str, typer.Argument(help="A champion file's path, or its name in experiments/champions/.")
]
_STOPS = {
    "steps": "its last step. Give more --steps to go on",
    "time": "its time limit. Run it again to go on",
    "cost": "its --budget-usd or --unpriced-tokens. Run it again to go on",
    "interrupt": "your interrupt. Run it again to go on",
}


@app.command()
def research(
    context: typer.Context,
    file: FileArgument,
    steps: Annotated[
        int | None, typer.Option(min=0, help="In all. Default: 50, or no limit with --hours.")
    ] = None,
    hours: Annotated[float | None, typer.Option(min=0, help="Stop after so long.")] = None,
    budget_usd: Annotated[float, typer.Option(min=0, help="Stop before spending more.")] = 5.0,
    unpriced_tokens: Annotated[
        int, typer.Option(min=0, help="The budget for a model of unknown price.")
    ] = 1_000_000,
    model: ModelOption = None,
    base_url: BaseUrlOption = None,
    prompt_tokens: Annotated[int, typer.Option(min=1500, help="The size of a prompt.")] = 4_000,
    start: Annotated[
        str | None, typer.Option(help="An earlier candidate: RUN.sN, EXPERIMENT.ID or its hash.")
    ] = None,
    first: FirstDay = None,
    evaluations: Annotated[int, typer.Option(min=1, help="For each train window.")] = 640,
    seed: Annotated[int, typer.Option(min=0, help="Another seed is another run.")] = 0,
    cost_bps: CostOption = Terms.cost_bps,
    report: Annotated[bool, typer.Option(help="Write reports/research-RUN.html.")] = True,
    style: FormatOption = Format.TABLE,
    workspace: WorkspaceOption = None,
) -> None:
    """Search on train days for a better candidate. The same command again resumes it."""
    from rainier_ab.experiments.champion import read_subject

    read_subject(place := opened(context, workspace), file)  # A mistake need not wait for numba.

    from rainier_ab.search.research.run import ResearchPlan, run_research

    plan = ResearchPlan(
        model=model,
        base_url=base_url,
        start=start,
        first=first,
        seed=seed,
        evaluations=evaluations,
        cost_bps=cost_bps,
        steps=steps,
        hours=hours,
        budget_usd=budget_usd,
        unpriced_tokens=unpriced_tokens,
        prompt_tokens=prompt_tokens,
    )
    result = run_research(place, file, plan)
    if style is Format.JSON:
        print_json(result)
    elif style is Format.CSV:
        print_rows(list(map(_step_row, result.steps)), style)
    else:
        _print_research(result)
    warn(result.warnings)
    if report:
        from rainier_ab.report.research import write_research_report

        say(f"Report: {write_research_report(place, result.run_id)}")


@app.command("research-log")
def research_log(
    context: typer.Context,
    run: Annotated[str | None, typer.Argument(help="Without one, the runs are listed.")] = None,
    refusals: Annotated[bool, typer.Option(help="List every refusal, with its reason.")] = False,
    style: FormatOption = Format.TABLE,
    workspace: WorkspaceOption = None,
) -> None:
    """List research runs, or the steps of one."""
    store = opened(context, workspace).store

    from rainier_ab.search.research.log import Run, Step, find_run, read_records

    if run is None:
        names = {"id", "champion_file", "model", "start", "seed"}
        runs = read_records(store, Run)
        rows = [it.model_dump(include=names) | {"train": str(it.setting.train)} for it in runs]
    elif not refusals:
        rows = list(map(_step_row, read_records(store, Step, find_run(store, run).id)))
    else:
        rows = [
            {"step": step.number, "author": step.author, "cause": cause, "reason": reason}
            for step in read_records(store, Step, find_run(store, run).id)
            for cause, reason in step.faults
        ]
    print_rows(rows, style)


def _step_row(step: "Step") -> dict[str, object]:
    return {
        "step": step.number,
        "author": step.author,
        "outcome": step.outcome,
        "cause": step.verdict and step.verdict.kind,
        "score": step.score,
        "change": step.change,
    }


def _print_research(result: "Research") -> None:
    causes = ", ".join(f"{cause} {count}" for cause, count in result.rejections.items())
    cost = "unknown" if result.cost_usd is None else f"${result.cost_usd:,.2f}"
    print_text(
        f"{result.run_id}: {len(result.steps) - 1:,} steps on {result.train}, stopped by "
        f"{_STOPS[result.stopped_by]}.\nRejections: {causes or 'none'}. Cost of models: {cost}."
    )
    start, finalist = cell(result.start_score), result.finalist
    if finalist is None:
        print_text(f"Nothing beat the start's {start} and passed the stress test.")
        return
    print_text(f"\nThe finalist is {finalist.candidate}:")
    print_text("\n".join(f"  {name}: {value}" for name, value in finalist.override.items()))
    print_text(
        f"\nIts walk-forward Sharpe ratio is {cell(finalist.score)}, against {start} at the start. "
        f"That flatters it: the workspace has now made {result.n_trials:,} trials.\nIts spec is "
        f"{finalist.spec}\nTo test it on the holdout, once: rainier-ab judge "
        f"{finalist.experiment_id}"
    )


@app.command()
def draft(
    context: typer.Context,
    words: Annotated[str, typer.Argument(help="What you want, in plain words.")],
    model: ModelOption = None,
    base_url: BaseUrlOption = None,
    name: Annotated[str | None, typer.Option(help="For the new file.")] = None,
    champion: ChampionOption = "champion.yaml",
    style: FormatOption = Format.TABLE,
    workspace: WorkspaceOption = None,
) -> None:
    """Have a model write a rule strategy or an experiment's spec, and check it."""
    place, author = opened(context, workspace), _required(model, base_url)

    from rainier_ab.search.draft import draft as write_draft

    drafted = write_draft(place, words, author, name, champion)
    if style is Format.TABLE:
        print_text(drafted.text.rstrip())
    else:
        print_rows([vars(drafted) | {"path": str(drafted.path)}], style)
    say(f"The {drafted.kind} is in {drafted.path}. It is valid. Check that it is what you meant.")


@app.command()
def critique(
    context: typer.Context,
    file: FileArgument,
    model: ModelOption = None,
    base_url: BaseUrlOption = None,
    style: FormatOption = Format.TABLE,
    workspace: WorkspaceOption = None,
) -> None:
    """Check and stress a candidate on train days, and with --model add that model's review."""
    from rainier_ab.experiments.champion import read_subject

    read_subject(place := opened(context, workspace), file)  # A mistake need not wait for numba.
    critic = _required(model, base_url) if model or base_url else None

    from rainier_ab.search.review import critique as run_critique

    _print_review(run_critique(place, file, critic), style)


@app.command("post-mortem")
def post_mortem(
    context: typer.Context,
    run: Annotated[str, typer.Argument(help="A research run's id, or an experiment's.")],
    model: ModelOption = None,
    base_url: BaseUrlOption = None,
    style: FormatOption = Format.TABLE,
    workspace: WorkspaceOption = None,
) -> None:
    """Have a model say what worked in a run, what failed, and what to try next."""
    place, author = opened(context, workspace), _required(model, base_url)

    from rainier_ab.report.research import write_research_report
    from rainier_ab.search.research.log import Run, read_records
    from rainier_ab.search.review import post_mortem as run_post_mortem

    _print_review(run_post_mortem(place, run, author), style)
    if read_records(place.store, Run, run):
        say(f"Report: {write_research_report(place, run)}")


def _required(model: str | None, base_url: str | None) -> "Model":
    from rainier_ab.llm.settings import choose_model

    if not model:
        raise RainierError("This needs a model. Give --model NAME, with --base-url for a server.")
    return choose_model(model, base_url)


def _print_review(review: "Review", style: Format) -> None:
    rows = [{"source": "check", "topic": "", "text": check} for check in review.checks]
    rows += [{"source": "model", "topic": k, "text": text} for k, text in review.notes.items()]
    if style is Format.JSON:
        print_json(review)
    elif style is Format.CSV:
        print_rows(rows, style)
    else:
        notes = [f"The model, on {k.replace('_', ' ')}: {text}" for k, text in review.notes.items()]
        print_text("\n".join([*review.checks, *notes]) or "Nothing was found.")
    if review.dropped:
        say(f"warning: {len(review.dropped)} statements failed a check, and were dropped.")
