"""Which holdout days are still evidence, and which test fits what had been seen."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from itertools import groupby
from typing import Any

from pydantic import BaseModel

from rainier_ab.candidates.protocol import Candidate
from rainier_ab.experiments.experiment import Experiment
from rainier_ab.experiments.ledger import Entry, Ledger
from rainier_ab.experiments.plan import Plan
from rainier_ab.experiments.pooling import challengers_ever_tried, why_not_pooled
from rainier_ab.experiments.spec import Days
from rainier_ab.market.calendar import Calendar
from rainier_ab.window import Window


class Look(BaseModel, frozen=True):
    """One opening of a holdout. It is entered in the ledger, and never changes."""

    window: Days  # The usable holdout.
    level: float
    finalist: str | None  # The hash of its settings, or None where all are pooled.
    # When pooled: the settings of every challenger that was ever tried on this layer and days.
    family: dict[str, dict[str, Any]]
    notes: list[str]

    def tested(self, experiment: Experiment) -> list[Candidate]:
        return [each for each in experiment.challengers if self.finalist in (None, each.hash)]


@dataclass(frozen=True)
class NoLook:
    reason: str


def look_taken(ledger: Ledger, plan: Plan) -> Look | None:
    """The earlier opening of this holdout for these candidates, under whatever names.

    Deleting a challenger that lost does not make it another look.
    """
    ours = plan.design
    for entry in ledger.of("look"):
        theirs = ledger.design_of(entry)
        is_same = (theirs.champion, theirs.bar["holdout"]) == (ours.champion, ours.bar["holdout"])
        is_among = ours.challengers.keys() <= theirs.challengers.keys()
        if not (
            is_same and is_among and any(_tested(ledger, entry, it) for it in ours.challengers)
        ):
            continue
        before, now = {**theirs.terms, **theirs.bar}, {**ours.terms, **ours.bar}
        if changed := [
            f"{name} was {before[name]}" for name in before if before[name] != now[name]
        ]:
            raise plan.experiment.document.error(
                (),
                f"this holdout was opened for these candidates when {', and '.join(changed)}. "
                "Rules chosen after seeing it prove nothing. Put that back, or let the paper "
                "shadow decide.",
            )
        return Look.model_validate(entry.facts)
    return None


def plan_look(
    ledger: Ledger, calendar: Calendar, plan: Plan, holdout: Window, finalist: Candidate
) -> Look | NoLook:
    """What a first opening may test, given all that the ledger has seen."""
    experiment, needed = plan.experiment, plan.experiment.spec.gate.min_selection_days
    spoilers = _spoilers(ledger, plan, holdout, finalist)
    seen = [entry.window for entry in spoilers]
    seen_by = ", ".join(dict.fromkeys(entry.experiment_id for entry in spoilers))
    hindsight = max(experiment.champion.candidate.hindsight, finalist.hindsight)
    usable = _longest_unseen(calendar, holdout, [*seen, Window(date.min, hindsight)])
    if (selecting := max(0, len(usable) - experiment.spec.horizon)) < needed:
        cause = "The holdout is too short"
        if hindsight >= holdout.first:
            cause = "A model may remember days of the holdout, which are no evidence"
        elif seen:
            cause = f"Days of the holdout were already revealed for this layer, by {seen_by}"
        return NoLook(
            f"{cause}: {selecting} usable days could select, and {needed} are needed. No look is "
            "spent. Only the paper shadow can decide."
        )

    window, notes = Window(usable[0], usable[-1]), []
    if window != holdout:
        why = f"had been seen, in {seen_by}" if seen else "a model may remember"
        notes.append(f"Only {window} of the holdout ({holdout}) is evidence. The rest {why}.")
    is_pooled = experiment.spec.tuned is False
    obstacle = why_not_pooled(ledger, plan) if is_pooled and window == holdout else "days were seen"
    if is_pooled and obstacle:
        notes.append(f"The spec says `tuned: false`, but {obstacle}. So one finalist is tested.")
    tested = [finalist] if obstacle else experiment.challengers

    bars = [plan.design.bar, *(ledger.design_of(e).bar for e in _rounds(ledger, plan, window))]
    level = min(bar["alpha"] for bar in bars) / max(bar["looks"] for bar in bars)
    if retried := _earlier_tests(ledger, plan, tested):
        level /= 2 ** len(retried)
        notes.append(
            f"This was already tested against this champion on {', '.join(retried)}. Each further "
            f"holdout halves the level, which is now {level:g}."
        )
    if obstacle:
        return Look(window=window, level=level, finalist=finalist.hash, family={}, notes=notes)
    family = challengers_ever_tried(ledger, plan)
    return Look(window=window, level=level, finalist=None, family=family, notes=notes)


def _tested(ledger: Ledger, look: Entry, challenger: str) -> bool:
    is_entered = challenger in ledger.design_of(look).challengers
    return is_entered and look.facts["finalist"] in (None, challenger)


def _rounds(ledger: Ledger, plan: Plan, days: Window) -> list[Entry]:
    """The earlier looks at any of these days, for this layer."""
    looks = (entry for entry in ledger.of("look") if entry.window.overlaps(days))
    return [look for look in looks if plan.design.shares_layer_with(ledger.design_of(look))]


def _spoilers(ledger: Ledger, plan: Plan, holdout: Window, finalist: Candidate) -> list[Entry]:
    """The entries whose days are no evidence for this finalist."""
    rounds = _rounds(ledger, plan, holdout)
    budget = min((ledger.design_of(entry).bar["looks"] for entry in rounds), default=1)
    on_layer = [
        entry
        for entry in ledger.bearing_on(plan.design)
        if entry.window.overlaps(holdout)
        and (len(rounds) >= budget if entry in rounds else not _was_settled(ledger, plan, entry))
    ]
    return on_layer + [
        entry
        for entry in ledger.of("reveal", "look")
        if entry.window.overlaps(holdout) and _shows(ledger, entry, finalist.hash)
    ]


def _was_settled(ledger: Ledger, plan: Plan, shown: Entry) -> bool:
    """Whether this design was the layer's latest to wait for these days when they were shown.

    If any earlier design could be taken up again, a peek would choose among them.
    """
    waiting = [
        entry.design
        for entry in ledger.definitions.values()
        if entry.revision < shown.revision
        and entry.design != shown.design
        and plan.design.shares_layer_with(design := ledger.design_of(entry))
        and design.holdout
        and design.holdout.overlaps(shown.window)
    ]
    return waiting[-1:] == [plan.design.hash]


def _shows(ledger: Ledger, entry: Entry, settings: str) -> bool:
    design = ledger.design_of(entry)
    if entry.action == "look":
        return settings == design.champion or _tested(ledger, entry, settings)
    return settings == design.champion or settings in design.challengers


def _earlier_tests(ledger: Ledger, plan: Plan, challengers: Sequence[Candidate]) -> list[str]:
    """Moving the holdout until a challenger passes would otherwise cost nothing."""
    return [
        str(entry.window)
        for entry in ledger.of("look")
        if ledger.design_of(entry).champion == plan.design.champion
        and any(_tested(ledger, entry, each.hash) for each in challengers)
    ]


def _longest_unseen(calendar: Calendar, holdout: Window, seen: list[Window]) -> list[date]:
    """A book needs days in a row."""
    sessions: list[date] = calendar.sessions(holdout).tolist()
    runs = groupby(sessions, lambda day: any(day in window for window in seen))
    return max((list(run) for is_seen, run in runs if not is_seen), key=len, default=[])
