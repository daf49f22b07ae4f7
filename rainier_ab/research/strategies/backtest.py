"""A strategy as it is written: its rewards, where they came from, and its trades."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from rainier_ab.candidates.rules.checks import held_growth
from rainier_ab.candidates.rules.simulator import Run
from rainier_ab.candidates.rules.type import as_candidate
from rainier_ab.candidates.warm_up import tradable_span
from rainier_ab.market.calendar import ALWAYS_OPEN
from rainier_ab.market.corpus import Regime
from rainier_ab.market.window import Window
from rainier_ab.research.strategies.periods import stress_periods
from rainier_ab.research.strategies.runs import (
    OpenPosition,
    Readings,
    all_rewards,
    open_positions,
)
from rainier_ab.research.strategies.study import BACKTEST, Study, design_of
from rainier_ab.scoring.equity import Equity
from rainier_ab.scoring.outcomes import Outcomes, TradeRecord, benchmark_equity
from rainier_ab.scoring.scorecard import CutOrders, Rewards
from rainier_ab.scoring.standard_rewards import max_drawdown, sharpe, total_return
from rainier_ab.scoring.windows import Span, days_of
from rainier_ab.trials.ledger import enter_reveal


@dataclass(frozen=True)
class InRegime:
    regime: str
    days: int
    trades: int
    total_return: float | None
    sharpe: float | None
    max_drawdown: float | None


@dataclass(frozen=True)
class InPeriod:
    period: str
    window: str
    invested: float  # The mean share of equity.
    total_return: float | None
    max_drawdown: float | None
    benchmark_return: float | None


@dataclass(frozen=True)
class Contribution:
    """The whole strategy's rewards, less those of the same without this signal."""

    where: str
    signal: str
    positions_without: int
    total_return_added: float | None
    sharpe_added: float | None


@dataclass(frozen=True)
class Backtest:
    strategy: str
    window: str
    corpus_hash: str
    cost_bps: float
    rewards: Rewards
    buy_and_hold: float  # The universe, equally weighted and at no cost, once it could trade.
    mean_exposure: float
    regimes: list[InRegime]
    stress_periods: list[InPeriod]
    ablation: list[Contribution]
    trades: tuple[TradeRecord, ...]
    open_positions: list[OpenPosition]
    warnings: list[str]
    rewards_without_suspects: Rewards
    cut_orders: CutOrders | None


def backtest(study: Study, periods: Mapping[str, Window] | None = None) -> tuple[Backtest, Run]:
    """Score the study, and enter its days in the ledger. `periods` adds to the named ones."""
    simulator, span, corpus = study.simulator, study.span, study.corpus
    run, window, cost_bps = simulator.run(span), days_of(corpus, span), simulator.terms.cost_bps
    named = {} if study.workspace.settings.synthetic else _named_periods(run)
    tradable = tradable_span(as_candidate(simulator.strategy), run.outcomes)
    readings = Readings.of(simulator, run)
    result = Backtest(
        strategy=study.name,
        window=str(window),
        corpus_hash=corpus.hash,
        cost_bps=cost_bps,
        rewards=all_rewards(run.outcomes),
        buy_and_hold=held_growth(simulator.market, tradable) - 1,
        mean_exposure=_invested(run, span.first, span.last),
        regimes=list(_by_regime(run.outcomes)),
        stress_periods=list(_by_period(run, named | dict(periods or {}))),
        ablation=list(_ablation(study, run)),
        trades=run.outcomes.trades or (),
        open_positions=open_positions(run),
        warnings=study.notes + readings.warnings,
        rewards_without_suspects=all_rewards(readings.other.outcomes),
        cut_orders=run.cut_orders,
    )
    strategy, terms = simulator.strategy, {"cost_bps": cost_bps, "train": str(window)}
    design = design_of(strategy, strategy, terms, len(result.ablation))
    enter_reveal(study.workspace.store, f"backtest-{study.name}", design, BACKTEST, window)
    return result, run


def _invested(run: Run, first: int, last: int) -> float:
    return float(np.mean(run.exposure[first + 1 : last + 1]))


def _named_periods(run: Run) -> dict[str, Window]:
    """Indicators that were still warming up did not dodge a fall."""
    began = run.corpus.day(run.trades["entered"].min(initial=run.span.last))
    named = stress_periods(run.corpus.calendar.name == ALWAYS_OPEN)
    return {name: days for name, days in named.items() if days.last > began}


def _by_regime(outcomes: Outcomes) -> Iterator[InRegime]:
    for regime in Regime:
        part = outcomes.in_regime(regime)
        if days := len(part.equity.returns):
            figures = (reward(part.equity) for reward in (total_return, sharpe, max_drawdown))
            yield InRegime(str(regime), days, len(part.trades or ()), *figures)


def _by_period(run: Run, periods: Mapping[str, Window]) -> Iterator[InPeriod]:
    """With whatever it held going in, over the part of each period that the run covers."""
    corpus, span = run.corpus, run.span
    for name, days in periods.items():
        first = max(span.first, corpus.session(days.first))
        if first < (last := min(span.last, corpus.session(days.last))):
            equity = Equity(run.returns[first - span.first : last - span.first])
            market = benchmark_equity(corpus, first, last - first)
            yield InPeriod(
                period=name,
                window=str(days_of(corpus, Span(first, last))),
                invested=_invested(run, first, last),
                total_return=total_return(equity),
                max_drawdown=max_drawdown(equity),
                benchmark_return=None if market is None else total_return(market),
            )


def _ablation(study: Study, run: Run) -> Iterator[Contribution]:
    simulator, whole = study.simulator, run.outcomes.equity
    for term in simulator.logic.terms:
        rest = simulator.with_logic(simulator.logic.without(term))
        if rest.logic.entry == simulator.logic.entry and rest.logic.exit == simulator.logic.exit:
            continue  # It is inside another primitive, which cannot do without it.
        returns, trades = rest.run_population({}, rest.span_rows([study.span]))
        without = Equity(returns[0], whole.sessions_a_year)
        added = (_less(reward(whole), reward(without)) for reward in (total_return, sharpe))
        yield Contribution(term.where, term.text, int(trades[0]), *added)


def _less(whole: float | None, part: float | None) -> float | None:
    return None if whole is None or part is None else whole - part
