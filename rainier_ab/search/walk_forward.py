"""Walk-forward tuning: parameters are chosen inside each train window, and frozen for its test."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from rainier_ab.candidates.rules.account import Records
from rainier_ab.candidates.rules.checks import held_growth, open_losses
from rainier_ab.candidates.rules.market import Market
from rainier_ab.candidates.rules.settings import Strategy
from rainier_ab.candidates.rules.simulator import Simulation, Simulator
from rainier_ab.candidates.rules.trades import finished, outcomes_of
from rainier_ab.errors import RainierError
from rainier_ab.market.calendar import ALWAYS_OPEN
from rainier_ab.scoring.rewards import Reward, find_reward
from rainier_ab.scoring.scorecard import Rewards
from rainier_ab.scoring.windows import (
    Fold,
    Span,
    days_of,
    shrinkage_warning,
    walk_forward,
)
from rainier_ab.search.optimiser import search
from rainier_ab.search.strategy_run import all_rewards
from rainier_ab.search.tuning_plan import TuningPlan
from rainier_ab.window import Window

MIN_TRADES = 10
MIN_TEST_SESSIONS = 5
MAX_EVALUATIONS = 1_000_000


@dataclass(frozen=True)
class TunedFold:
    train: str
    test: str
    params: dict[str, float]
    train_score: float | None
    growth: float
    held_growth: float
    trades: int


@dataclass(frozen=True)
class WalkForward:
    """Every figure but `train_score` is out of sample. The winner is chosen on the last days."""

    winner: Strategy
    log_wealth: float
    against_hold: bool
    representative: bool
    passed: bool
    rewards: Rewards
    folds: list[TunedFold]
    evaluations: int
    distinct_settings: int
    bars_simulated: int
    warnings: list[str]
    in_sample: bool = False  # An earlier search had the test windows, so they flatter it.
    rewards_without_suspects: Rewards = field(default_factory=dict)


class _OutOfSample(NamedTuple):
    log_wealth: float
    trades: Records
    rewards: Rewards

    @property
    def is_representative(self) -> bool:
        return len(finished(self.trades)) >= MIN_TRADES

    @property
    def passed(self) -> bool:
        return self.is_representative and math.isfinite(self.log_wealth) and self.log_wealth > 0


def log_wealth(growths: list[float]) -> float:
    """The mean log growth of a fold, less half its standard deviation (over n)."""
    logs = np.log(np.maximum(growths, 1e-9))
    return float(logs.mean() - 0.5 * logs.std())


def train_spans(span: Span, folds: Sequence[Fold], anchored: bool = False) -> list[Span]:
    """Each fold's, and last the latest days, on which the winner is chosen."""
    first = span.first if anchored else span.last + 1 - len(folds[0].train)
    return [*(fold.train for fold in folds), Span(first, span.last, span.embargo)]


def tune_walk_forward(simulator: Simulator, span: Span, plan: TuningPlan) -> WalkForward:
    """It reads nothing after `span`, and stores nothing."""
    corpus, market = simulator.market.corpus, simulator.market
    folds = walk_forward(span, plan.embargo, plan.train, plan.test, plan.anchored)
    if not folds or min(len(folds[0].test), len(folds[0].train) - plan.embargo) < MIN_TEST_SESSIONS:
        raise RainierError(
            f"{len(span)} sessions are too few for folds of {plan.train} + {plan.test} with an "
            f"embargo of {plan.embargo}, even shrunk. Ingest more history, or change the folds."
        )
    trains = train_spans(span, folds, plan.anchored)
    found = search(simulator, trains, _objective(plan), plan.evaluations, plan.seed)
    runs = [simulator.run(it.test, values) for it, values in zip(folds, found.values, strict=False)]
    tuned = [
        TunedFold(
            str(days_of(corpus, fold.train)),
            str(days_of(corpus, fold.test)),
            values,
            score,
            float(np.prod(1 + run.returns)),
            held_growth(market, fold.test),
            len(finished(run.trades)),
        )
        for fold, run, values, score in zip(folds, runs, found.values, found.scores, strict=False)
    ]
    against_hold = plan.against_hold
    against_hold = corpus.calendar.name == ALWAYS_OPEN if against_hold is None else against_hold
    unseen = _out_of_sample(market, span, runs, against_hold)
    warnings = [
        shrinkage_warning(folds, plan.train, plan.test),
        *open_losses(unseen.trades, "held at the ends of test windows"),
    ]
    if not unseen.is_representative:
        warnings.append(f"Unrepresentative: fewer than {MIN_TRADES} trades finished out of sample.")
    if not found.evaluations:
        warnings.append("No parameter has a range, so the strategy was tested as it is.")
    elif kept := found.scores.count(None):
        warnings.append(
            f"On {kept} train windows no parameters made enough trades, so the strategy's own "
            "were kept."
        )
    return WalkForward(
        winner=simulator.strategy.with_values(found.values[-1]),
        log_wealth=unseen.log_wealth,
        against_hold=against_hold,
        representative=unseen.is_representative,
        passed=unseen.passed,
        rewards=unseen.rewards,
        folds=tuned,
        evaluations=found.evaluations,
        distinct_settings=found.distinct,
        bars_simulated=found.bars_simulated,
        warnings=[warning for warning in warnings if warning],
    )


def tested_both_ways(walked: WalkForward, simulator: Simulator, span: Span) -> WalkForward:
    """With each fold's parameters tested on the other reading too. It must pass on both."""
    if not (suspects := simulator.suspects):
        return replace(walked, rewards_without_suspects=walked.rewards)
    other, session = simulator.without(suspects), simulator.market.corpus.session
    tests = ((Window.parse(fold.test), fold.params) for fold in walked.folds)
    runs = [other.run(Span(session(it.first), session(it.last)), values) for it, values in tests]
    unseen = _out_of_sample(other.market, span, runs, walked.against_hold)
    warnings = list(walked.warnings)
    if unseen.passed != walked.passed:
        warnings.append(
            f"The walk-forward passes only {'with' if walked.passed else 'without'} the suspect "
            f"moves: without them its log_wealth is {unseen.log_wealth:.4f}. Settle them, and tune "
            "again."
        )
    passed = walked.passed and unseen.passed
    return replace(
        walked, passed=passed, rewards_without_suspects=unseen.rewards, warnings=warnings
    )


def _out_of_sample(
    market: Market, span: Span, runs: Sequence[Simulation], against_hold: bool
) -> _OutOfSample:
    growths = [
        float(np.prod(1 + run.returns)) / (held_growth(market, run.span) if against_hold else 1)
        for run in runs
    ]
    returns, trades = (
        np.concatenate([getattr(run, it) for run in runs]) for it in ("returns", "trades")
    )
    together = outcomes_of(market.corpus, span, returns, trades, np.empty(0, np.int64))
    return _OutOfSample(log_wealth(growths), trades, all_rewards(together))


def _objective(plan: TuningPlan) -> Reward:
    if not 1 <= plan.evaluations <= MAX_EVALUATIONS:
        raise RainierError(f"The evaluations of a fold must be from 1 to {MAX_EVALUATIONS:,}.")
    objective = find_reward(plan.objective)
    if not isinstance(objective, Reward) or objective.input_type != "equity":
        raise RainierError(
            f"The objective must be one reward of daily returns, such as sharpe, sortino, calmar "
            f"or total_return, and {plan.objective!r} is not."
        )
    return objective
