"""Scorecards as of a day: of train up to it, or of the shadow. None opens a holdout."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import TypeAdapter

from rainier_ab.candidates.protocol import Candidate
from rainier_ab.daily.score_entries import ScoreEntry, recorded_entries
from rainier_ab.digests import digest
from rainier_ab.errors import (
    SealedDaysError,
)
from rainier_ab.experiments.evaluator import Evaluator
from rainier_ab.experiments.plan import MIN_SELECTING_SESSIONS, Period, Plan, scoreable_days
from rainier_ab.experiments.registry import find_rows
from rainier_ab.experiments.run import Scored, record
from rainier_ab.forward.deciding import latest_day
from rainier_ab.forward.shadow import (
    Cohort,
    PaperEvaluator,
    cohorts,
    record_shadow,
    shadow_verdicts,
)
from rainier_ab.scoring.scorecard import Scorecard
from rainier_ab.store.tables import Store, Table
from rainier_ab.window import Window
from rainier_ab.workspace import Workspace

SCORECARDS = Table(
    "scorecards",
    pa.schema({"date": pa.date32(), "conditions": pa.string(), "scorecard": pa.string()}),
    day_column="date",
    part_rows=5_000,
)
_SCORECARD = TypeAdapter(Scorecard)
# A plot replays its candidate once more, which a large grid can do without.
MOST_PLOTTED = 100
Scores = dict[str, ScoreEntry] | str  # By candidate key, or else why the day has none.


def partial_scorecards(store: Store, evaluator: Evaluator) -> dict[str, Scorecard]:
    """By candidate key, the scorecards that this evaluator would compute again."""
    day = evaluator.period.window.last
    rows = store.read(SCORECARDS, day, day)
    texts = rows["scorecard"].filter(pc.equal(rows["conditions"], _conditions(evaluator)))
    return {card.candidate_key: card for card in map(_SCORECARD.validate_json, texts.to_pylist())}


def store_partial_scorecards(
    store: Store, evaluator: Evaluator, cards: Sequence[Scorecard]
) -> None:
    shared = {"date": evaluator.period.window.last, "conditions": _conditions(evaluator)}
    rows = [shared | {"scorecard": _SCORECARD.dump_json(card).decode()} for card in cards]
    with store.transaction() as transaction:
        transaction.append(SCORECARDS, pa.Table.from_pylist(rows, SCORECARDS.schema))


def _conditions(evaluator: Evaluator) -> str:
    experiment = evaluator.experiment
    spec = experiment.spec.model_dump(mode="json", exclude={"challengers", "grid", "status"})
    rewards = list(experiment.objective.rewards), list(experiment.objective.deciding)
    return digest(spec, rewards, evaluator.period, evaluator.corpus.hash, evaluator.sha)


class Scorer:
    """With `records`, the whole experiment is scored and appended to the registry, as in a run."""

    def __init__(
        self, workspace: Workspace, plan: Plan, candidates: Sequence[Candidate], records: bool
    ) -> None:
        self._workspace, self._plan, self._records = workspace, plan, records
        self._experiment = plan.experiment
        self._wanted = {plan.experiment.key(candidate): candidate for candidate in candidates}
        self._last_priced = scoreable_days(workspace, plan.experiment.scope).last
        self._latest = latest_day(workspace, plan.experiment.scope)

    def as_of(self, day: date) -> Scores:
        if day > self._latest:
            return "No data is stored for this day yet."
        if day <= self._plan.train.window.last:
            try:
                return self._train(day)
            except SealedDaysError as error:
                return f"Sealed: {error}"
        if day <= self._plan.last_day:
            return self._judged(day)
        return self.shadow_as_of(day)

    def _train(self, day: date) -> Scores:
        train, calendar = self._plan.train, self._workspace.calendar
        window = Window(train.window.first, day)
        cut = len(calendar.sessions(Window(day, train.window.last))) - 1
        embargo = max(0, train.embargo - cut)
        idle = max(embargo, self._experiment.spec.horizon)
        if day < window.first or len(calendar.sessions(window)) - idle < MIN_SELECTING_SESSIONS:
            return f"Too early: train starts on {window.first}, and holds must end within it."
        period = Period("train", window, embargo)
        evaluator = Evaluator.open(self._workspace, self._plan, period)
        challengers = self._chosen(self._experiment.challengers)
        key, cards = self._experiment.key, partial_scorecards(self._workspace.store, evaluator)
        fresh = evaluator.score([each for each in challengers if key(each) not in cards])
        new = [card for card in fresh[1:] if card.candidate_key not in cards]
        cards |= {card.candidate_key: card for card in new}
        ordered = [fresh[0], *(cards[key(each)] for each in challengers)]
        scored = Scored.of(evaluator, ordered)
        if self._records:
            record(self._workspace, self._plan, scored)
        else:
            store_partial_scorecards(self._workspace.store, evaluator, new)
        return self._entries(scored)

    def _judged(self, day: date) -> Scores:
        """What `judge` recorded for a holdout that ends on this day."""
        rows = find_rows(self._workspace.store, experiment_id=self._experiment.id, stage="holdout")
        entries = recorded_entries(self._workspace, rows)
        found = {entry.card.candidate_key: entry for entry in entries if entry.day == day}
        return found or "After train, only `rainier-ab judge` scores the holdout, on its last day."

    def shadow_as_of(self, day: date) -> Scores:
        """Up to the last day with prices, where the book has come before them."""
        entries: dict[str, ScoreEntry] = {}
        reason = "The paper shadow has no priced day after train and the holdout yet."
        for cohort in cohorts(self._workspace, self._plan, min(day, self._last_priced)):
            try:
                entries |= self._score_cohort(cohort)
            except SealedDaysError as error:
                reason = f"Sealed: {error}"
        return entries or reason

    def _score_cohort(self, cohort: Cohort) -> dict[str, ScoreEntry]:
        workspace, plan = self._workspace, self._plan
        evaluator = PaperEvaluator(workspace, plan, cohort)
        cards = evaluator.score(self._chosen(cohort.challengers))
        scored = Scored.of(evaluator, cards)
        if evaluator.lateness:
            scored = replace(scored, warnings=[evaluator.lateness, *scored.warnings])
        if self._records:
            record_shadow(workspace, plan, scored, shadow_verdicts(workspace, plan, evaluator))
        return self._entries(scored)

    def _chosen(self, challengers: Sequence[Candidate]) -> list[Candidate]:
        key = self._experiment.key
        return [each for each in challengers if self._records or key(each) in self._wanted]

    def _entries(self, scored: Scored) -> dict[str, ScoreEntry]:
        evaluator = scored.evaluator
        entries = {
            card.candidate_key: ScoreEntry(card, evaluator.corpus.revision, scored.warnings)
            for card in scored.scorecards
            if card.candidate_key in self._wanted
        }
        if self._records:
            first = scored.scorecards[0]
            same = {name: getattr(first, name) for name in ("stage", "window", "corpus_hash")}
            rows = find_rows(self._workspace.store, experiment_id=self._experiment.id, **same)
            for entry in recorded_entries(self._workspace, rows):
                ours = entries.get(entry.card.candidate_key)
                if ours and entry.card.rewards == ours.card.rewards:
                    entries[entry.card.candidate_key] = entry
        if len(self._experiment.challengers) > MOST_PLOTTED:
            return entries
        champion = evaluator.champion.equity.curve
        return {
            key: replace(
                entry, curves=(champion, evaluator.outcomes(self._wanted[key]).equity.curve)
            )
            for key, entry in entries.items()
        }
