"""A candidate's scorecard with all that an auditor wants beside it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cache

import pyarrow.compute as pc

from rainier_ab.arrays import Floats
from rainier_ab.experiments.registry import REGISTRY, Row
from rainier_ab.experiments.run_card import RunCard, read_card
from rainier_ab.scoring.scorecard import Scorecard
from rainier_ab.store.tables import Store
from rainier_ab.window import Window
from rainier_ab.workspace import Workspace


@dataclass(frozen=True)
class ScoreEntry:
    card: Scorecard
    data_revision: int
    warnings: Sequence[str]
    row: Row | None = None  # In the registry, once it is recorded.
    verdict: str | None = None
    why_untested: str | None = None
    curves: tuple[Floats, Floats] | None = None  # The champion's equity, and its own.

    @property
    def day(self) -> date:
        return Window.parse(self.card.window).last


def rows_since(store: Store, after: int, until: int) -> list[Row]:
    """The registry's rows that revisions after `after` added, up to `until`."""
    if after >= until:
        return []
    table = store.read(REGISTRY, revision=until)
    return REGISTRY.records(table.filter(pc.field("revision") > after))


def recorded_entries(workspace: Workspace, rows: Iterable[Row]) -> list[ScoreEntry]:
    """For the registry's score rows among `rows`, from their run cards. Nothing is computed."""

    @cache
    def run(run_id: str) -> tuple[RunCard, dict[str, Scorecard], dict[str, Row]]:
        card = read_card(workspace, run_id)
        verdicts = {
            each["candidate_id"]: each for each in (card.judgement or {}).get("verdicts", [])
        }
        return card, {each.candidate_key: each for each in card.scorecards}, verdicts

    entries = []
    for row in rows:
        if row["kind"] == "score":
            card, scorecards, verdicts = run(row["run_id"])
            scorecard, verdict = scorecards[row["candidate_key"]], verdicts.get(row["candidate_id"])
            entry = ScoreEntry(scorecard, card.data_revision, card.warnings, row)
            if verdict:
                said = f"{verdict['verdict']}: {verdict['reason']}"
                to_do = verdict.get("to_do", [])
                waits = "\n  ".join([verdict["reason"], *to_do])
                why_untested = None if verdict["test"] and not to_do else waits
                entry = replace(entry, verdict=said, why_untested=why_untested)
            entries.append(entry)
    return entries
