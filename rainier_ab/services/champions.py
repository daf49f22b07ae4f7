"""Changing the champion: promotion and rollback."""

from pathlib import Path

from rainier_ab.experiments.champion import Champion
from rainier_ab.promotion import champion_change
from rainier_ab.promotion.champion_change import ChampionChange
from rainier_ab.services.requests import service
from rainier_ab.workspace import Workspace


@service
def propose_promotion(
    workspace: Workspace, spec: str | Path, challenger: str, forced_because: str | None = None
) -> ChampionChange:
    """What `promote` would change, and its evidence. Nothing changes until you `apply` it."""
    return champion_change.propose_promotion(workspace, spec, challenger, forced_because)


@service
def propose_rollback(
    workspace: Workspace, version: int | None = None, champion: str | None = None
) -> ChampionChange:
    """What `rollback` would change. Nothing changes until you `apply` it."""
    return champion_change.propose_rollback(workspace, champion, version)


@service
def promote(
    workspace: Workspace, spec: str | Path, challenger: str, forced_because: str | None = None
) -> Champion:
    """Make a challenger the champion, without asking, and give the new champion.

    With no `promote` verdict this raises `RefusedError`, unless `forced_because` gives a reason.
    """
    return propose_promotion(workspace, spec, challenger, forced_because).apply(workspace)


@service
def rollback(
    workspace: Workspace, version: int | None = None, champion: str | None = None
) -> Champion:
    """Go back to an earlier `version` (by default, the parent) as a new one, without asking."""
    return propose_rollback(workspace, version, champion).apply(workspace)
