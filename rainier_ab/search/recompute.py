"""Computing a backtest or a tuning again, from its run card."""

from typing import Any

from rainier_ab.experiments.run_card import RunCard
from rainier_ab.scoring.scorecard import Scorecard
from rainier_ab.search.backtest import backtest_again
from rainier_ab.search.solo import SoloExperiment
from rainier_ab.search.tune import tune_again
from rainier_ab.workspace import Workspace


def recompute(workspace: Workspace, card: RunCard) -> tuple[list[Scorecard], dict[str, Any]]:
    """The card's scorecards and findings, on the data as it stood then. It writes nothing."""
    again = backtest_again if card.stage == "backtest" else tune_again
    scorecard, findings = again(SoloExperiment.of_card(workspace, card), card.judgement or {})
    return [scorecard], findings
