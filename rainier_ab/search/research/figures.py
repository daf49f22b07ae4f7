"""Dropping the sentences of a model's answer that have unverified numbers."""

import re
from collections.abc import Mapping
from typing import Any

from rainier_ab.candidates.skill.guardrails import is_among, numbers_in
from rainier_ab.llm.gateway import Gateway
from rainier_ab.llm.questions import Answer, Fault
from rainier_ab.scoring.scorecard import Scorecard
from rainier_ab.scoring.standard_rewards import SHARES

Figures = Mapping[str, float | None]
# A sentence about one of these may quote only figures of that name, and not any that is near.
_TOPICS = {
    "sharpe": r"sharpe|scor",
    "return": r"return|gain|profit(?!.factor|_pct)|\bmade\b|\blost\b|earn",
    "drawdown": r"drawdown(?![_(])",
    "win_rate": r"win.rate|\bwins?\b|\bwon\b",
    "hit_rate": r"hit.rate",
    "sortino": r"sortino",
    "calmar": r"calmar",
    "profit_factor": r"profit.factor",
    "trade": r"\btrades\b",
}
# A step or an indicator, such as `step 12` or `rsi(14)`, is a name if the context has it.
_NAMES = re.compile(r"\b[Ss]tep (\d+)\b(?!\.\d)|\b[a-z_]+\([^()]*\)")
_PERCENTAGES = SHARES | {"total_return", "expectancy", "dodged_loss"}


def card_figures(card: Scorecard, prefix: str = "") -> dict[str, float | None]:
    """A scorecard as a model is shown it."""
    figures: dict[str, float | None] = {"positions": card.n_positions}
    for name, value in card.rewards.items():
        is_share = name in _PERCENTAGES
        figures[name + "_pct" * is_share] = value and round(value * (100 if is_share else 1), 2)
    for regime, scores in card.regime_scores.items():
        value = scores.get("sharpe")
        figures[f"sharpe_in_{regime}"] = value and round(value, 2)
    if by_fold := [it for fold in card.folds if (it := fold.rewards.get("sharpe")) is not None]:
        figures["sharpe_of_worst_fold"] = round(min(by_fold), 2)
    return {prefix + name: value for name, value in figures.items() if value is not None}


def verified(text: str, figures: Figures, context: str = "") -> tuple[str, list[Fault]]:
    """The text without sentences that have an unverified number, and a fault for each of those.

    A number must round from one of `figures`, or be in `context`, which has the settings.
    """
    kept, faults = [], []
    for sentence in re.split(r"(?<=[.!?])\s+", text.strip()):
        topics = [name for name, words in _TOPICS.items() if re.search(words, sentence.lower())]
        known = [
            ("%" if name.endswith("_pct") else "", value)
            for name, value in figures.items()
            if value is not None and (not topics or any(topic in name for topic in topics))
        ]
        known += [] if topics else [(unit, it.value) for it in numbers_in(context) for unit in "%$"]
        claims = _NAMES.sub(
            lambda name: "" if (name[1] or name[0]) in context else name[0], sentence
        )
        if not all(is_among(number, known) for number in numbers_in(claims)):
            faults.append(
                Fault("figure", f"Dropped, as a number in it is not in the data: {sentence}")
            )
        else:
            kept.append(sentence)
    return " ".join(kept), faults


def log_faults(gateway: Gateway, answer: Answer[Any], faults: list[Fault]) -> None:
    """Enter faults of an accepted answer beside those that the gateway found."""
    for fault in faults:
        gateway.call_log.reject(answer.calls[-1], *fault)
    gateway.call_log.save()
