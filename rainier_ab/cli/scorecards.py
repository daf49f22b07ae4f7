"""Scorecards and verdicts as the terminal shows them."""

import textwrap
from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING

from rainier_ab.cli.app import Format
from rainier_ab.cli.output import print_json, print_rows, print_text, warn

if TYPE_CHECKING:
    from rainier_ab.scoring.objective import Objective
    from rainier_ab.scoring.scorecard import Scorecard
    from rainier_ab.trials.judge import JudgeResult
    from rainier_ab.trials.results import RunResult
    from rainier_ab.trials.verdict import Verdict

MOST_SHOWN = 20
MOST_VERDICTS = 5


def print_run(result: "RunResult", objective: "Objective", style: Format) -> None:
    if style is Format.JSON:
        print_json(result)
    elif style is Format.CSV:
        shared = {"experiment_id": result.experiment_id, "corpus_hash": result.corpus_hash}
        rows = [_csv_row(card) | shared | _other_reading(card) for card in result.scorecards]
        print_rows(rows, style)
    else:
        print_scorecards(result, objective)
    warn(result.warnings)


def print_scorecards(result: "RunResult", objective: "Objective") -> None:
    champion, *challengers = result.scorecards
    challengers.sort(key=lambda card: -objective.merit(card.rewards))
    shown = [champion, *challengers[:MOST_SHOWN]]
    print_text(
        f"{result.experiment_id}: {champion.stage} {champion.window}, "
        f"corpus {result.corpus_hash}, run {result.run_id}\n"
    )
    rows: list[Mapping[str, object]] = []
    for card in shown:
        other = {"candidate_id": "  without suspects", **card.rewards_without_suspects}
        rows += [_row(card), other] if card.rests_on_suspects else [_row(card)]
    if held := result.benchmark:
        rows.append({"candidate_id": f"({held.symbol}, held)", **held.rewards})
    print_rows(rows, Format.TABLE)
    if hidden := len(challengers[MOST_SHOWN:]):
        print_text(f"... and {hidden:,} with a lower {result.primary}. CSV and JSON have them all.")
    regimes = champion.regime_scores.items()
    days = ", ".join(f"{scores['n_selection_days']} {name}" for name, scores in regimes)
    print_text(f"\n{result.primary} by regime (days: {days}), and folds won:\n")
    print_rows([_slices(card, champion, objective) for card in shown], Format.TABLE)


def _row(card: "Scorecard") -> dict[str, object]:
    counts = {"candidate_id": card.candidate_id, "n_selection_days": card.n_selection_days}
    return {**counts, **card.rewards, "deflated_sharpe": card.deflated_sharpe, **card.extra_figures}


def _csv_row(card: "Scorecard") -> dict[str, object]:
    return _row(card) | {"window": card.window}


def _other_reading(card: "Scorecard") -> dict[str, object]:
    return {f"{name}_without_suspects": it for name, it in card.rewards_without_suspects.items()}


def _slices(card: "Scorecard", champion: "Scorecard", objective: "Objective") -> dict[str, object]:
    won = sum(
        objective.merit(fold.rewards) > objective.merit(rival.rewards)
        for fold, rival in zip(card.folds, champion.folds, strict=True)
    )
    return {
        "candidate_id": card.candidate_id,
        **{name: scores[objective.primary.name] for name, scores in card.regime_scores.items()},
        "folds_won": None if card is champion or not card.folds else f"{won} of {len(card.folds)}",
    }


def print_judged(result: "JudgeResult", objective: "Objective", style: Format) -> None:
    if style is Format.JSON:
        print_json(result)
    elif style is Format.CSV:
        figures = {card.candidate_id: _csv_row(card) for card in result.scorecards}
        blank = dict.fromkeys(figures["champion"])
        names = ("candidate_id", "verdict", "p_value", "test", "reason")
        rows = [
            blank | figures.get(verdict.candidate_id, {}) | {n: getattr(verdict, n) for n in names}
            for verdict in result.verdicts
        ]
        rows.insert(0, figures["champion"] | dict.fromkeys(names[1:]))
        others = {card.candidate_id: _other_reading(card) for card in result.scorecards}
        print_rows([row | others.get(str(row["candidate_id"]), {}) for row in rows], style)
    else:
        verdicts = sorted(result.verdicts, key=lambda verdict: verdict.standing)
        for verdict in verdicts[:MOST_VERDICTS]:
            print_verdict(verdict)
        if rest := Counter(verdict.verdict for verdict in verdicts[MOST_VERDICTS:]):
            print_text(f"The rest: {', '.join(f'{n:,} {name}' for name, n in rest.items())}.\n")
        print_scorecards(result, objective)
    warn(result.warnings)


def print_verdict(verdict: "Verdict") -> None:
    print_text(
        textwrap.fill(f"{verdict.candidate_id}: {verdict.verdict.upper()}. {verdict.reason}", 100)
    )
    for condition in verdict.conditions:
        print_text(f"  {'pass' if condition.passed else 'FAIL'}  {condition.text}")
    for step in verdict.to_do:
        print_text(f"  {step}")
    print_text()
