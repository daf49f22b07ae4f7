"""Backtesting, tuning and starting a rule strategy on paper."""

from pathlib import Path
from typing import Any

from rainier_ab.scoring.windows import Terms
from rainier_ab.search import backtest as backtests
from rainier_ab.search import tune as tuning
from rainier_ab.search.strategy_file import read_strategy
from rainier_ab.search.study import open_study
from rainier_ab.search.tuning_plan import TuningPlan
from rainier_ab.services.requests import Day, optional_day
from rainier_ab.workspace import Workspace


def backtest(
    workspace: Workspace,
    file: str | Path,
    first: Day | None = None,
    last: Day | None = None,
    cost_bps: float = Terms.cost_bps,
) -> backtests.Backtest:
    """Score a rule strategy as written. With no `last`, it stops before the sealed days."""
    strategy = read_strategy(workspace, file)
    study = open_study(workspace, strategy, optional_day(first), optional_day(last), cost_bps)
    return backtests.backtest(study)[0]


def tune(
    workspace: Workspace,
    file: str | Path,
    first: Day | None = None,
    last: Day | None = None,
    cost_bps: float = Terms.cost_bps,
    save: str | Path | None = None,
    **plan: Any,
) -> tuning.Tuning:
    """Tune by walk-forward, then stress and save the winner. `plan` has the command's options."""
    strategy, days = read_strategy(workspace, file), (optional_day(first), optional_day(last))
    study = open_study(workspace, strategy, *days, cost_bps, all_symbols=True)
    return tuning.tune(study, TuningPlan(**plan), Path(save) if save else None)
