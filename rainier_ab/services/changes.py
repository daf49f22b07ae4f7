"""Proposing, listing, deciding and undoing changes to strategies on paper."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from rainier_ab.errors import InvalidOptionError
from rainier_ab.forward.change_log import OPERATOR_ASKED, Change, find_change, read_changes
from rainier_ab.llm.settings import Model, choose_model
from rainier_ab.results import Rows
from rainier_ab.services.requests import service
from rainier_ab.workspace import Workspace


@service
def propose_change(
    workspace: Workspace,
    strategy: str,
    model: Model | str | None = None,
    candidate: str | None = None,
    trigger: str = OPERATOR_ASKED,
    base_url: str | None = None,
) -> Change:
    """Put one change to the paper `strategy` before the jury, and give it with its status.

    `model` proposes the change, unless `candidate` names settings from the registry, and is the
    jury. It is a `Model`, or a name, with `base_url` for a server of your own. `trigger` says what
    prompted this. trust.yaml decides whether the change is reported, queued or applied.
    """
    if base_url and not isinstance(model, str):
        raise InvalidOptionError("--base-url needs --model: the model's name on that server.")
    juror = choose_model(model, base_url) if isinstance(model, str) else model

    from rainier_ab.forward import jury

    return jury.propose_change(workspace, strategy, juror, candidate, trigger)


@service
def changes(workspace: Workspace, change: str | None = None) -> Rows | Change:
    """A row for each change that was proposed, oldest first, or the whole of one `change`."""
    if change is not None:
        return find_change(workspace.store, change)
    rows = [row for each in read_changes(workspace.store) for row in each.rows()]
    return Rows(pa.Table.from_pylist(rows))


@service
def approve(workspace: Workspace, change: str, edits: Mapping[str, Any] | None = None) -> Change:
    """Apply the queued `change`, such as "c1", with any `edits` of your own by setting's name."""
    from rainier_ab.forward import approvals

    return approvals.approve(workspace, change, edits)


@service
def reject(workspace: Workspace, change: str, reason: str = "") -> Change:
    """Turn down the queued `change`. `reason` is kept as its `note`."""
    from rainier_ab.forward import approvals

    return approvals.reject(workspace, change, reason)


@service
def undo(workspace: Workspace, change: str) -> Change:
    """Put back the settings that the applied `change` moved, and give the change that does so."""
    from rainier_ab.forward import approvals

    return approvals.undo(workspace, change)
