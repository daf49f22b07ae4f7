"""A skill's thesis on one name and day."""

from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from typing import Any

from rainier_ab.candidates.skill.answers import Thesis, View
from rainier_ab.candidates.skill.coverage import evidence_warnings, hindsight_warnings
from rainier_ab.candidates.skill.decisions import Decision, blind_decisions, first_of_each
from rainier_ab.candidates.skill.evidence import Case, desk_for
from rainier_ab.candidates.skill.panel import consult
from rainier_ab.candidates.skill.reflection import TrackRecord
from rainier_ab.candidates.skill.replay import Extension, stage_figures, summarize
from rainier_ab.candidates.skill.settings import DEFAULT_SKILL
from rainier_ab.errors import RainierError
from rainier_ab.experiments.holdout import sealed_holdouts
from rainier_ab.llm.call_log import total_cost
from rainier_ab.market.symbols import canonical_symbol
from rainier_ab.market.tables import PRICES
from rainier_ab.theses.asking import ChosenSkill, choose_skill
from rainier_ab.window import Window
from rainier_ab.workspace import Workspace

REFLECTS_OVER = timedelta(365)


@dataclass(frozen=True)
class ThesisResult:
    symbol: str
    date: date
    summary: str
    thesis: Thesis | None
    cancelled: str | None  # The kind of fault, where there is no thesis.
    calibrated_confidence: float | None
    matured_calls: int
    views: dict[str, View]
    evidence: dict[str, Any]
    sources: list[str]
    cost_usd: float | None
    stages: Extension
    skill_yaml_sha: str
    warnings: list[str]


def write_thesis(
    workspace: Workspace,
    symbol: str,
    day: date | None = None,
    skill: str | Path = DEFAULT_SKILL,
    model: str | None = None,
    base_url: str | None = None,
) -> ThesisResult:
    """From what was known on the evening of `day`, which by default is the last with prices."""
    chosen, store = choose_skill(workspace, skill, model, base_url), workspace.store
    settings, symbol = chosen.settings, canonical_symbol(symbol)
    if (priced := store.extent(PRICES)) is None:
        raise RainierError("No prices are stored. Add them with `rainier-ab ingest SOURCE`.")
    if (day := day or priced.last) not in priced:
        raise RainierError(f"The prices cover {priced}. Choose one of those days, or ingest {day}.")
    earlier = _earlier_calls(workspace, chosen, day)
    scope = chosen.scope([symbol, *(each.symbol for each in earlier)])
    corpus = workspace.corpus(Window(day, day), scope)
    case = Case(symbol, corpus.last)
    (evidence,) = desk_for(corpus, store.root).gather(settings, [case])
    if evidence.close is None:
        raise RainierError(f"{symbol} has no prices up to {day}. Check it, or ingest them.")

    (decision,) = consult(settings, corpus, store, [case])
    record = TrackRecord(corpus, earlier, settings.reflection)
    matured = record.known_by(decision)
    chosen.reveal(store, "thesis", corpus, [(each.bought, each.sold) for each in matured])
    warnings = evidence_warnings(corpus, [settings]) if decision.thesis is None else []
    return ThesisResult(
        symbol=symbol,
        date=day,
        summary=summarize(decision),
        thesis=decision.thesis,
        cancelled=decision.cancellation.kind if decision.cancellation else None,
        calibrated_confidence=record.calibrated(decision),
        matured_calls=len(matured),
        views=decision.views,
        evidence=evidence.content,
        sources=list(dict.fromkeys(each.url for each in evidence.documents if each.url)),
        cost_usd=total_cost(effort.cost_usd for effort in decision.efforts.values()),
        stages=stage_figures(settings.stages(), [decision]),
        skill_yaml_sha=settings.yaml_sha(),
        warnings=warnings
        + (hindsight_warnings(day, chosen.candidate.hindsight) if day < priced.last else []),
    )


def _earlier_calls(workspace: Workspace, chosen: ChosenSkill, day: date) -> list[Decision]:
    """The skill's stored calls of the last year, but for those held into a sealed holdout."""
    days, sealed = Window(day - REFLECTS_OVER, day), sealed_holdouts(workspace).values()
    stored = blind_decisions(
        workspace.store, chosen.settings.yaml_sha(), days, chosen.candidate.hindsight
    )
    calls = []
    for decision in first_of_each(stored).values():
        if decision.thesis and decision.sign:
            hold = decision.thesis.holding_days
            if not any(
                decision.day < holdout.last
                and workspace.calendar.shift(decision.day, hold) >= holdout.first
                for holdout in sealed
            ):
                calls.append(decision)
    return calls
