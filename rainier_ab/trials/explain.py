"""Why a symbol was or was not among a candidate's picks on a day."""

from datetime import date
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from rainier_ab.candidates.protocol import CHAMPION_ID
from rainier_ab.errors import RainierError
from rainier_ab.market.columns import distinct
from rainier_ab.market.symbols import canonical_symbol
from rainier_ab.market.tables import PRICES
from rainier_ab.market.window import Window
from rainier_ab.scoring.windows import Span, Terms
from rainier_ab.trials.catalog import load_experiment
from rainier_ab.trials.champion import DEFAULT_CHAMPION, load_champion
from rainier_ab.trials.plan import default_days, plan_experiment, scoreable_days
from rainier_ab.workspace import Workspace


def explain_pick(
    workspace: Workspace,
    symbol: str,
    day: date,
    spec: str | Path | None = None,
    candidate_id: str = CHAMPION_ID,
    champion: str = DEFAULT_CHAMPION,
) -> dict[str, Any]:
    """Of an experiment's candidate, or else of a champion file. It uses nothing after `day`."""
    if spec is None and candidate_id != CHAMPION_ID:
        raise RainierError(
            f"Name the experiment that {candidate_id} belongs to, with --experiment."
        )
    if spec is not None and champion != DEFAULT_CHAMPION:
        raise RainierError("An experiment names its own champion. Leave out --champion.")
    experiment = load_experiment(workspace, spec) if spec else None
    candidate = (
        experiment.candidate(candidate_id)
        if experiment
        else load_champion(workspace, champion).candidate
    )
    scope = candidate.type.scope([candidate.settings])
    first = day
    if candidate.type.keeps_positions:
        first = scoreable_days(workspace, scope).first
        if experiment:
            plan = plan_experiment(workspace, experiment, pin=False)
            first = (
                plan.holdout if plan.holdout and day in plan.holdout else plan.train.window
            ).first
    corpus = workspace.corpus(Window(min(first, day), day), scope)
    if candidate.type.keeps_positions and not experiment:
        first = (default_days(candidate, corpus) or corpus.window).first
    span = Span(max(corpus.first, corpus.session(min(first, day))), corpus.last)
    terms = experiment.terms if experiment else Terms()
    replay = candidate.type.prepare(corpus, terms, workspace.store)(candidate.settings)
    symbol = canonical_symbol(symbol)
    about: dict[str, Any] = {"symbol": symbol, "date": day, "candidate_id": candidate.id}
    found = about | replay.explain(span, symbol, day)
    if symbol not in corpus.symbols:
        found["summary"] += _if_unpriced(workspace, symbol, corpus.window.last)
    return found


def _if_unpriced(workspace: Workspace, symbol: str, day: date) -> str:
    """A mistyped symbol was not picked either, and should not pass for a real one."""
    priced = distinct(workspace.store.read(PRICES, day, day, columns=["symbol"])["symbol"])
    if not len(priced) or symbol in priced:
        return ""
    nearest = "".join(f" Did you mean {it}?" for it in get_close_matches(symbol, priced, 1))
    return f" It has no price on {day}.{nearest}"
