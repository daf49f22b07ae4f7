"""Questions about a candidate's picks: why it made one, and whether it looks ahead."""

from datetime import date
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from rainier_ab.candidates.lookahead import find_lookahead
from rainier_ab.candidates.overrides import flatten
from rainier_ab.candidates.protocol import CHAMPION_ID, Candidate
from rainier_ab.errors import InvalidOptionError
from rainier_ab.experiments.catalog import load_experiment
from rainier_ab.experiments.champion import DEFAULT_CHAMPION, load_champion
from rainier_ab.experiments.plan import default_days, plan_experiment, scoreable_days
from rainier_ab.market.columns import distinct
from rainier_ab.market.symbols import canonical_symbol
from rainier_ab.market.tables import PRICES
from rainier_ab.results import Result
from rainier_ab.scoring.windows import Span, Terms
from rainier_ab.services.requests import Day, as_day, service
from rainier_ab.window import Window
from rainier_ab.workspace import Workspace


class Explanation(Result, dict[str, Any]):
    """What went into a pick. Its key `summary` says so in a sentence."""

    def summary(self) -> str:
        """That sentence."""
        return str(self["summary"])

    def rows(self) -> list[dict[str, object]]:
        """One for each item, with nested ones under dotted names."""
        return [{"item": name, "value": str(value)} for name, value in flatten(self).items()]


@service
def explain(
    workspace: Workspace,
    symbol: str,
    day: Day,
    spec: str | Path | None = None,
    candidate: str = CHAMPION_ID,
    champion: str = DEFAULT_CHAMPION,
) -> Explanation:
    """Why `symbol` was or was not picked on the evening of `day`, from data up to that day.

    It is about `candidate` of the experiment `spec`, or else about the `champion` file.
    """
    day = as_day(day)
    if spec is None and candidate != CHAMPION_ID:
        raise InvalidOptionError(
            f"Name the experiment that {candidate} belongs to, with --experiment."
        )
    if spec is not None and champion != DEFAULT_CHAMPION:
        raise InvalidOptionError("An experiment names its own champion. Leave out --champion.")
    experiment = load_experiment(workspace, spec) if spec else None
    chosen = (
        experiment.candidate(candidate)
        if experiment
        else load_champion(workspace, champion).candidate
    )
    scope = chosen.type.scope([chosen.settings])
    first = day
    if chosen.type.keeps_positions:
        first = scoreable_days(workspace, scope).first
        if experiment:
            plan = plan_experiment(workspace, experiment, pin=False)
            first = (
                plan.holdout if plan.holdout and day in plan.holdout else plan.train.window
            ).first
    corpus = workspace.corpus(Window(min(first, day), day), scope)
    if chosen.type.keeps_positions and not experiment:
        first = (default_days(chosen, corpus) or corpus.window).first
    span = Span(max(corpus.first, corpus.session(min(first, day))), corpus.last)
    terms = experiment.terms if experiment else Terms()
    replay = chosen.type.prepare(corpus, terms, workspace.store)(chosen.settings)
    symbol = canonical_symbol(symbol)
    about: dict[str, Any] = {"symbol": symbol, "date": day, "candidate_id": chosen.id}
    found = about | replay.explain(span, symbol, day)
    if symbol not in corpus.symbols:
        found["summary"] += _if_unpriced(workspace, symbol, corpus.window.last)
    return Explanation(found)


@service
def check_lookahead(workspace: Workspace, candidate: Candidate, cuts: int = 3) -> list[str]:
    """List each result up to `cuts` days that changes when later data does. None should."""
    scope = candidate.type.scope([candidate.settings])
    window = scoreable_days(workspace, scope)
    sessions = workspace.calendar.sessions(window).tolist()
    days = [sessions[len(sessions) * cut // (cuts + 1)] for cut in range(1, cuts + 1)]
    return find_lookahead(candidate, workspace.history(window, scope), window, days)


def _if_unpriced(workspace: Workspace, symbol: str, day: date) -> str:
    """A mistyped symbol was not picked either, and should not pass for a real one."""
    priced = distinct(workspace.store.read(PRICES, day, day, columns=["symbol"])["symbol"])
    if not len(priced) or symbol in priced:
        return ""
    nearest = "".join(f" Did you mean {it}?" for it in get_close_matches(symbol, priced, 1))
    return f" It has no price on {day}.{nearest}"
