"""Which experiments run unattended, and the plan behind each candidate's key."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from rainier_ab.candidates.protocol import Candidate
from rainier_ab.errors import RainierError
from rainier_ab.experiments.catalog import load_experiment, readable_specs, spec_paths
from rainier_ab.experiments.plan import Plan, plan_experiment
from rainier_ab.experiments.registry import find_rows
from rainier_ab.experiments.run_card import plan_of_card, read_card
from rainier_ab.experiments.watches import regression_watches
from rainier_ab.workspace import Workspace


@dataclass(frozen=True)
class Roster:
    """The experiments that run unattended, and why any other active one does not."""

    plans: list[Plan] = field(default_factory=list)
    watches: set[str] = field(default_factory=set)  # The ids of plans that are only shadowed.
    # By file: why it cannot run at all, and why it runs only when the user asks.
    errors: dict[str, str] = field(default_factory=dict)
    attended: dict[str, str] = field(default_factory=dict)


def read_roster(workspace: Workspace) -> Roster:
    """The active experiments and the watches on promoted champions. One fault stops no other."""
    roster, headers = Roster(), readable_specs(workspace)
    experiments = regression_watches(workspace)
    roster.watches.update(each.id for each in experiments)
    for path in spec_paths(workspace):
        if path not in headers or headers[path][1].status == "active":
            try:
                experiments.append(load_experiment(workspace, path))
            except RainierError as error:
                roster.errors[workspace.name_of(path)] = str(error)
    for experiment in experiments:
        reasons = (each.type.why_no_shadow(each.settings) for each in experiment.candidates)
        if reason := next(filter(None, reasons), None):
            roster.attended[experiment.document.name] = reason
            continue
        try:
            roster.plans.append(plan_experiment(workspace, experiment))
        except RainierError as error:
            roster.errors[experiment.document.name] = str(error)
    return roster


def followed_ids(workspace: Workspace) -> set[str]:
    """The ids of the active specs and the watches, without the cost of loading each spec."""
    headers = (header for _, header in readable_specs(workspace).values())
    active = {header.id for header in headers if header.status == "active"}
    return active | {watch.id for watch in regression_watches(workspace)}


def plans_of_keys(
    workspace: Workspace, experiment_id: str, keys: Iterable[str]
) -> list[tuple[Plan, list[Candidate]]]:
    """The spec as it stands for its current keys, and as it last ran for those it has outgrown.

    A key that was replaced before it was ever scored is left out, as is that of an ended watch.
    """
    wanted, found = set(keys), []

    def take(plan: Plan) -> None:
        key = plan.experiment.key
        if candidates := [each for each in plan.experiment.candidates if key(each) in wanted]:
            wanted.difference_update(map(key, candidates))
            found.append((plan, candidates))

    current = [each for each in regression_watches(workspace) if each.id == experiment_id]
    if any(header.id == experiment_id for _, header in readable_specs(workspace).values()):
        current.append(load_experiment(workspace, experiment_id))
    for experiment in current:
        # A retired spec on a new champion would be a new trial.
        if experiment.spec.status != "retired":
            take(plan_experiment(workspace, experiment))
    if wanted:
        columns = ["candidate_key", "run_id"]
        scores = find_rows(workspace.store, columns, kind="score", experiment_id=experiment_id)
        last_runs = {row["candidate_key"]: row["run_id"] for row in scores}
        for run_id in dict.fromkeys(last_runs[key] for key in sorted(wanted & last_runs.keys())):
            card = read_card(workspace, run_id)
            # A watch lists no challengers, and is not scored again once it has ended.
            if card.spec["challengers"] or card.spec["grid"]:
                take(plan_of_card(workspace, card))
    return found
