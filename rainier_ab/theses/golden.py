"""The golden evaluation: a skill's theses at fixed cut-offs, against the next 20 sessions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

import numpy as np

from rainier_ab.candidates.screener.charts import most_have_bars
from rainier_ab.candidates.skill.coverage import evidence_warnings, hindsight_warnings
from rainier_ab.candidates.skill.decisions import Decision
from rainier_ab.candidates.skill.evidence import Case, desk_for
from rainier_ab.candidates.skill.panel import consult
from rainier_ab.candidates.skill.reflection import TrackRecord, held_return
from rainier_ab.candidates.skill.settings import DEFAULT_SKILL
from rainier_ab.errors import RainierError
from rainier_ab.experiments.holdout import sealed_holdouts
from rainier_ab.experiments.plan import default_holdout, find_default_days, scoreable_days
from rainier_ab.llm.call_log import total_cost
from rainier_ab.market.corpus import Corpus
from rainier_ab.market.history import Scope
from rainier_ab.market.suspects import find_suspects
from rainier_ab.market.symbols import canonical_symbol
from rainier_ab.scoring.book import forward_returns, tape_of
from rainier_ab.scoring.windows import Terms
from rainier_ab.theses import golden_metrics as metrics
from rainier_ab.theses.asking import ChosenSkill, choose_skill
from rainier_ab.theses.golden_metrics import Estimate, Group, Metric, Scored
from rainier_ab.window import Window
from rainier_ab.workspace import Workspace

HORIZON = 20


@dataclass(frozen=True)
class Evaluation:
    skill: str
    skill_yaml_sha: str
    models: list[str]
    corpus_hash: str
    cutoffs: list[date]
    remembered_cutoffs: int  # Those that a model may know the sequel of.
    cost_bps: float
    cost_usd: float | None
    metrics: list[Metric]
    calibration_error_after_reflection: Estimate
    calibration_curve: list[Group]
    misses_by_driver: list[Group]
    cases: list[Scored]
    warnings: list[str]


def evaluate_skill(
    workspace: Workspace,
    skill: str | Path = DEFAULT_SKILL,
    cutoffs: Sequence[date] = (),
    first: date | None = None,
    last: date | None = None,
    symbols: Sequence[str] = (),
    model: str | None = None,
    base_url: str | None = None,
    cost_bps: float = Terms.cost_bps,
) -> Evaluation:
    """On `symbols`, or else on the screener's top names. No label reaches a sealed holdout."""
    chosen, store = choose_skill(workspace, skill, model, base_url), workspace.store
    settings, names = chosen.settings, list(dict.fromkeys(map(canonical_symbol, symbols)))
    scope = chosen.scope(names)
    needed = replace(scope, books=not names)
    available = scoreable_days(workspace, needed)
    if cutoffs and (first or last):
        raise RainierError("Give the cut-offs with --date, or a range with --from and --to.")
    if cutoffs:
        days = _checked(workspace, available, sorted(set(cutoffs)))
    else:
        last = last or workspace.calendar.shift(default_holdout(workspace, needed).first, -1)
        first = first or _first_working(workspace, chosen, names, Window(available.first, last))
        days = _regular(workspace, available, first, last)
    corpus = workspace.corpus(Window(days[0], _labelled(workspace, days[-1]).last), scope)
    sessions = list(map(corpus.session, days))
    cases = [Case(name, session) for session in sessions for name in names]
    cases = cases or desk_for(corpus, store.root).top_names(settings, sessions)
    returns = _labels(corpus, cases, cost_bps)

    decisions = consult(settings, corpus, store, list(returns))
    chosen.reveal(store, "evaluate", corpus, [(at + 1, at + HORIZON) for at in sessions])
    scored = [_score(corpus, *each) for each in zip(decisions, returns.values(), strict=True)]
    record = TrackRecord(corpus, decisions, settings.reflection)
    reflected = [
        replace(case, confidence=record.calibrated(decision))
        for case, decision in zip(scored, decisions, strict=True)
    ]
    warnings = hindsight_warnings(days[0], chosen.candidate.hindsight)
    warnings += evidence_warnings(corpus, [settings]) + _label_warnings(corpus, cases, scored)
    return Evaluation(
        skill=chosen.name,
        skill_yaml_sha=settings.yaml_sha(),
        models=[each.name for each in settings.models_in_use()],
        corpus_hash=corpus.hash,
        cutoffs=days,
        remembered_cutoffs=sum(day <= chosen.candidate.hindsight for day in days),
        cost_bps=cost_bps,
        cost_usd=total_cost(it.cost_usd for each in decisions for it in each.efforts.values()),
        metrics=metrics.measure(scored),
        calibration_error_after_reflection=metrics.estimate("calibration_error", reflected),
        calibration_curve=metrics.calibration_curve(scored),
        misses_by_driver=metrics.misses_by_driver(scored),
        cases=scored,
        warnings=warnings,
    )


def _first_working(
    workspace: Workspace, chosen: ChosenSkill, names: Sequence[str], within: Window
) -> date | None:
    """Named symbols take the place of the screener's."""
    if within.last <= within.first:
        return None
    if not names:
        days = find_default_days(workspace, chosen.candidate, within)
        return days.first if days else None
    corpus = workspace.corpus(within, Scope(books=False, symbols=frozenset(names)))
    codes = np.flatnonzero(np.isin(corpus.symbols, names))
    session, symbol = np.meshgrid(np.arange(corpus.first, corpus.last + 1), codes)
    least = chosen.settings.screener.min_daily_bars
    is_working = most_have_bars(corpus, session.ravel(), symbol.ravel(), least)
    return corpus.day(int(is_working.argmax())) if is_working.any() else None


def _labelled(workspace: Workspace, day: date) -> Window:
    return Window(workspace.calendar.shift(day, 1), workspace.calendar.shift(day, HORIZON))


def _regular(workspace: Workspace, available: Window, first: date | None, last: date) -> list[date]:
    """Every 20th session, so that labels do not overlap and stay put as the data grows."""
    days = Window(max(first or date.min, available.first), min(last, available.last))
    sessions: list[date] = workspace.calendar.sessions(days).tolist()
    sealed = sealed_holdouts(workspace).values()
    cutoffs = [
        day
        for day in sessions[:-HORIZON:HORIZON]
        if not any(map(_labelled(workspace, day).overlaps, sealed))
    ]
    if not cutoffs:
        raise RainierError(
            f"No cut-off in {days} has {HORIZON} later sessions in that range and outside every "
            "sealed holdout. Widen it with --from and --to, or ingest more."
        )
    return cutoffs


def _checked(workspace: Workspace, available: Window, days: list[date]) -> list[date]:
    sealed = sealed_holdouts(workspace)
    for day in days:
        if not workspace.calendar.is_session(day):
            raise RainierError(f"The market was shut on {day}. Choose a session.")
        labelled = _labelled(workspace, day)
        if day < available.first or labelled.last > available.last:
            raise RainierError(
                f"The cut-off {day} needs data up to {labelled.last}, and {available} is stored. "
                "Choose another, or ingest more."
            )
        for experiment_id, holdout in sealed.items():
            if labelled.overlaps(holdout):
                raise RainierError(
                    f"The label of {day} would reveal the sealed holdout of {experiment_id} "
                    f"({holdout}). Choose an earlier cut-off, or judge that experiment first."
                )
    return days


def _labels(corpus: Corpus, cases: Sequence[Case], cost_bps: float) -> dict[Case, float]:
    """The return after costs of each case that could have been bought."""
    symbols = np.array([corpus.symbols.index(case.symbol) for case in cases], np.int64)
    sessions = np.array([case.session for case in cases], np.int64)
    tape = tape_of(corpus, Terms(HORIZON, cost_bps))
    returns = zip(cases, forward_returns(tape, symbols, sessions, HORIZON).tolist(), strict=True)
    if labels := {case: gain for case, gain in returns if np.isfinite(gain)}:
        return labels
    raise RainierError("No name has prices after these cut-offs. Check the symbols and the days.")


def _score(corpus: Corpus, decision: Decision, net_return: float) -> Scored:
    symbol, session, thesis = decision.symbol, corpus.session(decision.day), decision.thesis
    gross = held_return(corpus, symbol, session + 1, session + HORIZON) or 0.0
    case = Scored(symbol, decision.day, (session - corpus.first) // HORIZON, net_return, gross)
    if thesis is None:
        return replace(case, cancelled=decision.cancellation and decision.cancellation.kind)
    opened = float(corpus.bars.open[corpus.symbols.index(symbol), session + 1])
    return replace(
        case,
        direction=thesis.direction,
        size=thesis.size,
        confidence=thesis.confidence,
        target_return=thesis.target and thesis.target / opened - 1,
        drivers=tuple(sorted({driver.kind for driver in thesis.drivers})),
    )


def _label_warnings(corpus: Corpus, cases: Sequence[Case], scored: Sequence[Scored]) -> list[str]:
    warnings = [
        f"A label spans a suspected split: {suspect}."
        for suspect in find_suspects(corpus)
        if any(
            case.symbol == suspect.symbol
            and 1 < corpus.session(suspect.date) - case.session <= HORIZON
            for case in cases
        )
    ]
    if lost := len(cases) - len(scored):
        warnings.append(f"{lost} of {len(cases)} cases had no next open, and were left out.")
    return warnings
