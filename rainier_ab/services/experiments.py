"""Running, judging and promoting experiments, and explaining their picks."""

from datetime import date
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import pandas as pd

from rainier_ab.candidates.lookahead import find_lookahead
from rainier_ab.candidates.protocol import CHAMPION_ID, Candidate
from rainier_ab.errors import RainierError
from rainier_ab.experiments.catalog import load_experiment
from rainier_ab.experiments.champion import DEFAULT_CHAMPION, Champion, load_champion
from rainier_ab.experiments.evaluator import Evaluator
from rainier_ab.experiments.judge import JudgeResult, judge_experiments
from rainier_ab.experiments.plan import default_days, plan_experiment, scoreable_days
from rainier_ab.experiments.registry import compare_rows
from rainier_ab.experiments.run import RunResult, run_experiment
from rainier_ab.market.columns import distinct
from rainier_ab.market.symbols import canonical_symbol
from rainier_ab.market.tables import PRICES
from rainier_ab.promotion.champion_change import carry_out, propose_promotion, propose_rollback
from rainier_ab.scoring.outcomes import Outcomes
from rainier_ab.scoring.windows import Span, Terms
from rainier_ab.services.requests import Day, as_day
from rainier_ab.window import Window
from rainier_ab.workspace import Workspace


def run(workspace: Workspace, spec: str | Path) -> RunResult:
    """Score the champion and every challenger on train, and append them to the registry."""
    return run_experiment(workspace, load_experiment(workspace, spec))


def outcomes(workspace: Workspace, spec: str | Path, candidate: str = "champion") -> Outcomes:
    """One candidate's daily returns and its baskets or trades, on train."""
    experiment = load_experiment(workspace, spec)
    chosen, plan = experiment.candidate(candidate), plan_experiment(workspace, experiment)
    return Evaluator.open(workspace, plan, plan.train).outcomes(chosen)


def judge(workspace: Workspace, spec: str | Path) -> JudgeResult:
    """Open the holdout and give verdicts. This spends the holdout for the experiment's layer."""
    return judge_experiments(workspace, [load_experiment(workspace, spec)])[0]


def promote(
    workspace: Workspace, spec: str | Path, challenger: str, forced_because: str | None = None
) -> Champion:
    """Make a challenger the champion, without asking. With no `promote` verdict it is refused."""
    succession, _ = propose_promotion(workspace, spec, challenger, forced_because)
    carry_out(workspace, succession)
    return succession.after


def rollback(
    workspace: Workspace, version: int | None = None, champion: str | None = None
) -> Champion:
    """Go back to an earlier version's settings, as a new version, without asking."""
    succession = propose_rollback(workspace, champion, version)
    carry_out(workspace, succession)
    return succession.after


def explain(
    workspace: Workspace,
    symbol: str,
    day: Day,
    spec: str | Path | None = None,
    candidate: str = "champion",
) -> dict[str, Any]:
    """Why a symbol was or was not picked on a day."""
    return explain_pick(workspace, symbol, as_day(day), spec, candidate)


def compare(workspace: Workspace, *row_ids: str) -> pd.DataFrame:
    """Registry rows, best first. Rows from different corpora are refused."""
    return pd.DataFrame(compare_rows(workspace.store, row_ids))


def check_lookahead(workspace: Workspace, candidate: Candidate, cuts: int = 3) -> list[str]:
    """How the candidate's results up to some days change when later data does. None should."""
    scope = candidate.type.scope([candidate.settings])
    window = scoreable_days(workspace, scope)
    sessions = workspace.calendar.sessions(window).tolist()
    days = [sessions[len(sessions) * cut // (cuts + 1)] for cut in range(1, cuts + 1)]
    return find_lookahead(candidate, workspace.history(window, scope), window, days)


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
