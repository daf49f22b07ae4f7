"""A strategy as it is written: its rewards, where they came from, and its trades."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from rainier_ab.candidates.rules.checks import held_growth
from rainier_ab.candidates.rules.simulator import Simulation
from rainier_ab.candidates.rules.type import as_candidate
from rainier_ab.candidates.warm_up import tradable_span
from rainier_ab.experiments.ledger import enter_reveal
from rainier_ab.market.calendar import ALWAYS_OPEN
from rainier_ab.market.corpus import Regime
from rainier_ab.scoring.equity import Equity
from rainier_ab.scoring.outcomes import Outcomes, TradeRecord, benchmark_equity
from rainier_ab.scoring.scorecard import CutOrders, Rewards
from rainier_ab.scoring.standard_rewards import max_drawdown, sharpe, total_return
from rainier_ab.scoring.windows import Span, days_of
from rainier_ab.search.strategy_run import OpenPosition, Readings, all_rewards, open_positions
from rainier_ab.search.study import BACKTEST, Study, design_of
from rainier_ab.window import Window

_SHARES = {
    "dot-com bust": "2000-03-24..2002-10-09",
    "financial crisis": "2007-10-09..2009-03-09",
    "flash crash and Greece": "2010-04-23..2010-07-02",
    "US downgrade": "2011-07-22..2011-10-03",
    "taper tantrum": "2013-05-21..2013-06-24",
    "yuan devaluation": "2015-08-10..2015-08-25",
    "oil and growth scare": "2015-12-29..2016-02-11",
    "Brexit vote": "2016-06-23..2016-06-27",
    "volatility spike": "2018-01-26..2018-02-08",
    "late 2018": "2018-09-20..2018-12-24",
    "COVID crash": "2020-02-19..2020-03-23",
    "rate rises": "2022-01-03..2022-10-12",
    "bank failures": "2023-03-08..2023-03-13",
    "yen carry unwind": "2024-07-16..2024-08-05",
    "tariff shock": "2025-02-19..2025-04-08",
}
_COINS = {
    "2018 crypto winter": "2017-12-16..2018-12-15",
    "COVID crash": "2020-02-14..2020-03-12",
    "China's mining ban": "2021-05-08..2021-07-20",
    "Terra and Celsius": "2022-05-04..2022-06-18",
    "FTX": "2022-11-05..2022-11-21",
}


def stress_periods(never_shuts: bool) -> dict[str, Window]:
    return {name: Window.parse(days) for name, days in (_COINS if never_shuts else _SHARES).items()}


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


def backtest(
    study: Study, periods: Mapping[str, Window] | None = None
) -> tuple[Backtest, Simulation]:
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


def _invested(run: Simulation, first: int, last: int) -> float:
    return float(np.mean(run.exposure[first + 1 : last + 1]))


def _named_periods(run: Simulation) -> dict[str, Window]:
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


def _by_period(run: Simulation, periods: Mapping[str, Window]) -> Iterator[InPeriod]:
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


def _ablation(study: Study, run: Simulation) -> Iterator[Contribution]:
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
