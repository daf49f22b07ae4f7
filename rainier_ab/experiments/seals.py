"""The days whose returns must not be shown unasked."""

from contextlib import suppress
from datetime import date

from rainier_ab.candidates.protocol import Candidate
from rainier_ab.errors import RainierError
from rainier_ab.experiments.holdouts import sealed_holdouts
from rainier_ab.experiments.ledger import Ledger
from rainier_ab.experiments.looks import Look, look_taken
from rainier_ab.experiments.plan import Plan
from rainier_ab.window import Window
from rainier_ab.workspace import Workspace


class Seals:
    """An experiment's own holdout, and those of the other experiments on its layer."""

    def __init__(self, workspace: Workspace, plan: Plan) -> None:
        experiment, ledger = plan.experiment, Ledger(workspace.store)

        def sessions(window: Window) -> list[date]:
            days: list[date] = workspace.calendar.sessions(window).tolist()
            return days

        self._champion = experiment.champion.candidate.hash
        self._own = dict.fromkeys(sessions(plan.holdout) if plan.holdout else [], experiment.id)
        # A holdout set later over days that this experiment has shown must not stop its shadow.
        shown = [e.window for e in ledger.of("reveal") if e.experiment_id == experiment.id]
        self.days = {
            day: name
            for name, holdout in sealed_holdouts(workspace, experiment).items()
            for day in sessions(holdout)
            if day in self._own or not any(day in window for window in shown)
        }
        self.look: Look | None = None
        with suppress(RainierError):
            self.look = look_taken(ledger, plan)
        if self.look is None:
            self.days |= self._own

    def hidden_from(self, candidate: Candidate) -> dict[date, str]:
        """Each day, with the experiment that seals it. A look shows only those that it tested."""
        finalist = self.look and self.look.finalist
        if finalist is None or candidate.hash in (finalist, self._champion):
            return self.days
        return self.days | self._own

    def why_not_scored(self, window: Window) -> str | None:
        for day, name in self.days.items():
            if day in window:
                return f"Sealed: {window} has days of the holdout of {name}, not yet judged."
        return None
