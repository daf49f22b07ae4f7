"""The days that research may look at: those before every holdout that is still sealed."""

from datetime import date

from rainier_ab.errors import RainierError
from rainier_ab.experiments.holdouts import sealed_holdouts
from rainier_ab.experiments.plan import DEFAULT_HOLDOUT_SESSIONS, default_holdout, scoreable_days
from rainier_ab.market.history import Scope
from rainier_ab.window import Window
from rainier_ab.workspace import Workspace


def unsealed_window(
    workspace: Workspace,
    scope: Scope,
    first: date | None,
    last: date | None = None,
    other_remedy: str = "",
) -> tuple[Window, list[str]]:
    """With no `last`, it ends before the sealed days. With one, a note says what that spends."""
    available = scoreable_days(workspace, scope)
    recent = Window(default_holdout(workspace, scope).first, available.last)
    sealed = {f"the holdout of {name}": days for name, days in sealed_holdouts(workspace).items()}
    sealed[f"the last {DEFAULT_HOLDOUT_SESSIONS} sessions"] = recent
    first = max(first or available.first, available.first)
    if first > available.last or (last and last <= first):
        raise RainierError(
            f"There is nothing to score from {first} to {last or available.last}. The data covers "
            f"{available}."
        )
    if last is None:
        what, ahead = min(
            ((what, days) for what, days in sealed.items() if days.last >= first),
            key=lambda item: item[1],
        )
        if (last := workspace.calendar.shift(ahead.first, -1)) <= first:
            raise RainierError(
                f"From {first} on, the days are kept unseen, as {what} ({ahead}). Start earlier, "
                f"or ingest more history. {other_remedy}".strip()
            )
    window = Window(first, min(last, available.last))
    spent = [what for what, days in sealed.items() if days.overlaps(window)]
    note = (
        f"This reveals days of {' and '.join(spent)}. The ledger has that, so they are no "
        "evidence for rule strategies chosen from now on."
    )
    return window, [note] if spent else []
