"""What a workspace holds, what is wrong with it, and what to do next."""

from collections.abc import Iterator
from contextlib import suppress

from rainier_ab.errors import RainierError
from rainier_ab.market.window import Window
from rainier_ab.report.data_status import TOPICS, Finding, data_findings
from rainier_ab.research.paper.halting import halts_in_force
from rainier_ab.research.paper.records import on_paper
from rainier_ab.trials.catalog import load_experiment, readable_specs, spec_paths
from rainier_ab.trials.champion import champion_names, load_champion
from rainier_ab.trials.experiment import Experiment
from rainier_ab.trials.plan import plan_experiment, scoreable_days
from rainier_ab.trials.registry import find_rows
from rainier_ab.trials.standing import standing_of, waiting_verdicts
from rainier_ab.workspace import Workspace


def workspace_status(workspace: Workspace) -> list[Finding]:
    """Findings in the order of TOPICS. This checks every stored file, and changes nothing."""
    with workspace.store.locked() as manifest:
        faults = manifest.faults(workspace.store.folder)
    if faults:
        return [Finding("damaged", "store", fault) for fault in faults]
    findings = [*data_findings(workspace), *_changed_champions(workspace), *_experiments(workspace)]
    findings += _paper(workspace)
    return sorted(findings, key=lambda finding: TOPICS.index(finding.topic))


def _changed_champions(workspace: Workspace) -> Iterator[Finding]:
    for name in champion_names(workspace):
        # `validate` names a broken file, and so does each experiment that needs it.
        with suppress(RainierError):
            if (header := load_champion(workspace, name).header).version > 1:
                about = [f"version {header.version}", header.created, header.note]
                detail = ", ".join(filter(None, about))
                yield Finding("experiments", name, detail, header.version)


def _experiments(workspace: Workspace) -> Iterator[Finding]:
    specs = readable_specs(workspace)
    drafts = [header.id for _, header in specs.values() if header.status == "draft"]
    active = [p for p in spec_paths(workspace) if p not in specs or specs[p][1].status == "active"]
    for path in active:
        try:
            experiment = load_experiment(workspace, path)
            plan = plan_experiment(workspace, experiment, pin=False)
        except RainierError as error:
            yield Finding("experiments", path.stem, f"cannot run. {error}")
            continue
        count = len(experiment.challengers)
        detail = f"active on {experiment.champion.name}, with {count:,} challengers; train "
        detail += f"{plan.train.window}, holdout {plan.holdout or 'none'}"
        yield Finding("experiments", experiment.id, detail, count)
        yield Finding("next", experiment.id, _next_step(workspace, experiment, plan.holdout))
    if drafts:
        yield Finding("experiments", "drafts", ", ".join(drafts), len(drafts))
    if not active:
        step = "None is active. Try a draft with `rainier-ab run ID`, then set `status: active`."
        yield Finding("next", "experiments", step)


def _paper(workspace: Workspace) -> Iterator[Finding]:
    for paper in on_paper(workspace.store):
        yield Finding("experiments", paper.name, f"on paper, traded to {paper.last_day}")
    for halt in halts_in_force(workspace):
        yield Finding("next", "halts", f"Halted: {halt}")


def _next_step(workspace: Workspace, experiment: Experiment, holdout: Window | None) -> str:
    columns = ["kind", "candidate_key", "verdict"]
    champion = experiment.champion.candidate.hash
    rows = find_rows(workspace.store, columns, experiment_id=experiment.id, champion_hash=champion)
    challengers = {experiment.key(each): each for each in experiment.challengers}
    rows = [row for row in rows if row["candidate_key"] in challengers]
    for key in dict.fromkeys(row["candidate_key"] for row in rows if row["verdict"] == "promote"):
        obstacle = standing_of(workspace, experiment, challengers[key]).obstacle
        return obstacle or f"It won: rainier-ab promote {experiment.id} {challengers[key].id}"
    if not rows:
        return f"Score it on train: rainier-ab run {experiment.id}"
    if any(row["kind"] == "verdict" for row in rows):
        waiting = "\n".join(waiting_verdicts(workspace.store, experiment))
        return (
            waiting
            or "No challenger has won. Retire it, or watch its shadow: rainier-ab show verdicts"
        )
    if holdout is None:
        return "It has no holdout, so nothing can be judged. Add one to its `window`."
    if scoreable_days(workspace, experiment.scope).last < holdout.last:
        return f"It can be judged once the prices reach {holdout.last}."
    return f"When its design is final, open the holdout: rainier-ab judge {experiment.id}"
