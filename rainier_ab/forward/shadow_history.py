"""Each time that some settings were shadowed against a champion, under whatever names."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import date

import pyarrow.compute as pc

from rainier_ab.candidates.protocol import Candidate
from rainier_ab.experiments.experiment import Experiment
from rainier_ab.experiments.registry import REGISTRY, Row
from rainier_ab.store.tables import Store
from rainier_ab.window import Window

_TERMS = ("primary", "horizon", "cost_bps")


@dataclass(frozen=True)
class ShadowTrial:
    """One shadow of some settings. Another name, other terms or another first day restarts it."""

    candidate_key: str
    terms: tuple[object, ...]
    first: date

    @classmethod
    def of(cls, row: Row) -> "ShadowTrial":
        """The shadow that a verdict's row in the registry belongs to."""
        terms = tuple(row[name] for name in _TERMS)
        return cls(row["candidate_key"], terms, Window.parse(row["window"]).first)


class ShadowHistory:
    """Every shadow against an experiment's champion, found from the registry's verdicts."""

    def __init__(self, store: Store, experiment: Experiment) -> None:
        self._experiment = experiment
        self._terms = tuple(experiment.scoring_rules[name] for name in _TERMS)
        self._made: dict[str, list[ShadowTrial]] = defaultdict(list)
        self._judged_until: dict[str, date] = defaultdict(lambda: date.min)
        for row in _spans_judged(store, experiment.champion.candidate.hash):
            settings, last = row["settings_hash"], Window.parse(row["window"]).last
            self._judged_until[settings] = max(self._judged_until[settings], last)
            if row["stage"] == "shadow":
                self._made[settings].append(ShadowTrial.of(row))

    def start(self, challenger: Candidate, earliest: date) -> date:
        """The first day of a challenger's shadow. A new one takes no day that had a verdict."""
        begun = (
            each.first
            for each in self._made[challenger.hash]
            if each.first >= earliest and each == self._attempt(challenger, each.first)
        )
        return min(begun, default=max(earliest, self._judged_until[challenger.hash]))

    def before(self, challenger: Candidate, first: date) -> list[ShadowTrial]:
        """The earlier shadows of the challenger's settings, before that which starts on `first`."""
        made, ours = self._made[challenger.hash], self._attempt(challenger, first)
        return made[: made.index(ours)] if ours in made else made

    def _attempt(self, challenger: Candidate, first: date) -> ShadowTrial:
        return ShadowTrial(self._experiment.key(challenger), self._terms, first)


def _spans_judged(store: Store, champion_hash: str) -> list[Row]:
    """A shadow has a verdict for every day. This gives the longest window of each."""
    keys = ["settings_hash", "stage", "candidate_key", *_TERMS]
    rows = store.read(REGISTRY, columns=[*keys, "window", "kind", "champion_hash", "revision"])
    rows = rows.filter(
        (pc.field("kind") == "verdict") & (pc.field("champion_hash") == champion_hash)
    )
    rows = rows.append_column("first", pc.utf8_slice_codeunits(rows["window"], 0, 10))
    spans = rows.group_by([*keys, "first"]).aggregate([("window", "max"), ("revision", "min")])
    spans = spans.sort_by("revision_min").rename_columns({"window_max": "window"})
    found: list[Row] = spans.to_pylist()
    return found
