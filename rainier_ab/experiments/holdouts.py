"""The holdouts that are set and not yet opened. No return from them may be shown unasked."""

from contextlib import suppress

from rainier_ab.candidates.overrides import shared_settings
from rainier_ab.errors import RainierError
from rainier_ab.experiments.catalog import readable_specs, spec_layer
from rainier_ab.experiments.experiment import Experiment
from rainier_ab.experiments.ledger import Ledger
from rainier_ab.experiments.spec import WindowSpec
from rainier_ab.market.calendar import Calendar
from rainier_ab.window import Window
from rainier_ab.workspace import Workspace


def sealed_holdouts(
    workspace: Workspace, experiment: Experiment | None = None
) -> dict[str, Window]:
    """By id. Given an experiment, only its own and those of its layer, which it could spoil."""
    ledger = Ledger(workspace.store)
    pinned = {entry.experiment_id: entry.window for entry in ledger.of("pin")}
    scored = {entry.experiment_id for entry in ledger.entries}
    sealed = {}
    for document, header in readable_specs(workspace, may_lack_layer=True).values():
        is_ours = experiment is not None and header.id == experiment.id
        if header.status == "retired" or not (
            is_ours or header.status == "active" or header.id in scored
        ):
            continue
        with suppress(RainierError):
            # The window alone is read, so that a mistake elsewhere in the spec breaks no seal.
            stated = document.parse(WindowSpec, document.content.get("window") or {})
            if not (holdout := stated.holdout if stated.train else pinned.get(header.id)):
                continue
            layer = spec_layer(workspace, document, header)
            is_related = experiment is None or shared_settings(layer, experiment.whole_layers)
            if is_related and not _is_spent(ledger, workspace.calendar, holdout, layer):
                sealed[header.id] = holdout
    return sealed


def _is_spent(ledger: Ledger, calendar: Calendar, holdout: Window, layer: tuple[str, ...]) -> bool:
    """Whether the holdout was opened for this layer, as many times as its first look allowed."""
    designs = map(ledger.design_of, ledger.of("look"))
    bars = [design.bar for design in designs if shared_settings(design.layer, layer)]
    if not bars or not len(sessions := calendar.sessions(holdout)):
        return False
    budgets = [bar["looks"] for bar in bars if bar["holdout"] == f"{sessions[0]}..{sessions[-1]}"]
    return len(budgets) >= min(budgets, default=1)
