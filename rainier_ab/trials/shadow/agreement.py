"""Whether a replay on today's data picks what the shadow picked on the day."""

from dataclasses import dataclass
from datetime import date

from rainier_ab.market.window import Window
from rainier_ab.trials.evaluator import Evaluator
from rainier_ab.trials.experiment import Experiment
from rainier_ab.trials.plan import Period
from rainier_ab.trials.shadow.decide import replayed_baskets
from rainier_ab.trials.shadow.decisions import final_decisions
from rainier_ab.workspace import Workspace


@dataclass(frozen=True, order=True)
class Disagreement:
    date: date
    candidate_key: str
    only_on_paper: list[str]
    only_in_replay: list[str]

    def __str__(self) -> str:
        paper, replay = " ".join(self.only_on_paper), " ".join(self.only_in_replay)
        return (
            f"{self.date}: {self.candidate_key} traded [{paper}] on paper where a replay picks "
            f"[{replay}]. Data that came late or was corrected does this, and so does a halt."
        )


def disagreements(workspace: Workspace, experiment: Experiment) -> list[Disagreement]:
    """Newest first. They come of data that arrived late or was corrected, or of look-ahead."""
    decisions = final_decisions(workspace.store, experiment.id)
    shadowed = [(each, decisions[experiment.key(each)]) for each in experiment.candidates]
    if not (days := [day for _, made in shadowed for day in made]):
        return []
    period = Period("shadow", Window(min(days), max(days)))
    evaluator, found = Evaluator.open(workspace, experiment, period), []
    for candidate, made in shadowed:
        if not made:
            continue
        replayed = replayed_baskets(evaluator, candidate, Window(min(made), max(made)))
        for day, decision in made.items():
            paper = {evaluator.corpus.name(symbol, day) for symbol in decision.symbols}
            replay = set(replayed[day])
            if paper != replay and not decision.caught_up:
                only = sorted(paper - replay), sorted(replay - paper)
                found.append(Disagreement(day, experiment.key(candidate), *only))
    return sorted(found, reverse=True)
