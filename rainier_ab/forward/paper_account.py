"""One strategy on paper: what it recorded, and then what it signals, less what a halt stops."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date

import numpy as np

from rainier_ab.candidates.expressions import nodes
from rainier_ab.candidates.expressions.nodes import Node
from rainier_ab.candidates.rules.halts import Halt
from rainier_ab.candidates.rules.indicator_cache import IndicatorCache
from rainier_ab.candidates.rules.logic import Logic, bound
from rainier_ab.candidates.rules.series import given
from rainier_ab.candidates.rules.settings import Strategy
from rainier_ab.candidates.rules.simulator import Simulation, Simulator
from rainier_ab.candidates.rules.supervision import SupervisedStrategy
from rainier_ab.candidates.rules.trades import finished, still_open
from rainier_ab.forward.paper_log import Evening, PaperStrategy
from rainier_ab.market.bars import SESSIONS_BEFORE_PAYOUT
from rainier_ab.scoring.equity import Equity
from rainier_ab.scoring.stakes import Stakes
from rainier_ab.scoring.windows import Span
from rainier_ab.search.strategy_run import Readings
from rainier_ab.search.study import terms_of


def with_earlier(simulator: Simulator, earlier: Sequence[tuple[date, Strategy]]) -> Simulator:
    """`earlier` has each former version, oldest first, and the close at which it was replaced.

    Stops and sizes are read at the close that signals an entry, so no past trade is rewritten.
    """
    corpus, trees = simulator.market.corpus, dict(simulator.logic.trees)
    for day, strategy in reversed(earlier):
        is_past = given(np.arange(len(corpus.sessions))[:, None] < corpus.session(day))
        former = Simulator.of(strategy, corpus, simulator.terms, simulator.indicators).logic.trees
        for place, tree in trees.items():
            trees[place] = _either(is_past, bound(former[place], strategy.params), tree)
    return simulator.with_logic(Logic(trees)) if earlier else simulator


def _either(is_past: Node, then: Node, now: Node) -> Node:
    if then == now:
        return now
    if now.kind == "size":
        args = (_either(is_past, *pair) for pair in zip(then.args, now.args, strict=True))
        return Node(now.op, now.kind, tuple(args))
    # A product would be undefined wherever the other version is.
    parts = [(is_past, then), (nodes.negated(is_past), now)]
    return Node("+", now.kind, tuple(Node("if", now.kind, part) for part in parts))


class PaperAccount:
    """`run` goes from its start to its last close with prices, under `halts`."""

    def __init__(
        self, paper: PaperStrategy, indicators: IndicatorCache, record: Sequence[Halt]
    ) -> None:
        self.paper, self.corpus, self.trader = (
            paper,
            indicators.market.corpus,
            _trader(paper, indicators),
        )
        self.halts = list(paper.reached_by(record))
        self._run_again()
        first, year = self.trader.span.first, self.corpus.calendar.sessions_a_year
        year_before = self.trader.simulator.equity(Span(max(0, first - year), first))
        self.usual_sharpe = year_before.daily_sharpe

    def obey(self, halt: Halt) -> None:
        if reaching := list(self.paper.reached_by([halt])):
            self.halts += reaching
            self._run_again()

    def results(self) -> list[tuple[int, float]]:
        """Each finished trade's last session and profit, in order of exit. A pair is one trade."""
        done = finished(self.run.trades)
        if self.paper.strategy.side == "pair":
            entries = np.setdiff1d(done["entered"], still_open(self.run.trades)["entered"])
            pairs = (done[done["entered"] == entered] for entered in entries)
            return [(int(legs["exited"].max()), legs["pnl"].sum()) for legs in pairs]
        results: list[tuple[int, float]] = done[["exited", "pnl"]].tolist()
        return results

    def wanted(self, session: int) -> list[str]:
        """What it would hold after the next open."""
        return [self.corpus.symbols[code] for code in self.run.picks[session] if code >= 0]

    def unrecorded(self) -> Iterator[tuple[str, date, Evening]]:
        span = self.trader.span
        for session in range(max(span.first, self.trader.settled + 1), span.last + 1):
            evening = Evening(self.wanted(session), self.equity[session - span.first])
            if self.paper.evenings.get(day := self.corpus.day(session)) != evening:
                yield self.paper.name, day, evening

    @property
    def readings(self) -> Readings:
        return Readings.of(self.trader.simulator, self.run, self._run_on)

    def _run_again(self) -> None:
        self.run = self._run_under_halts(self.trader, self.halts)
        self.equity = self.paper.strategy.capital * Equity(self.run.returns).curve

    def _run_on(self, simulator: Simulator) -> Simulation:
        """The sales and halts that followed a suspect move are no part of its other reading."""
        suspects = self.trader.simulator.suspects
        held = np.flatnonzero(Stakes(self.corpus, suspects).held(self.run.outcomes.holds()))
        if not len(held):
            return self._run_under_halts(replace(self.trader, simulator=simulator), self.halts)
        since = min(suspects[at].since for at in held)
        day, settled = self.corpus.day(since), min(self.trader.settled, since - 1)
        halts = [it for it in self.halts if it.author != "guardrail" or it.day < day]
        return self._run_under_halts(
            replace(self.trader, simulator=simulator, settled=settled), halts
        )

    def _run_under_halts(self, trader: SupervisedStrategy, halts: Sequence[Halt]) -> Simulation:
        name = self.paper.name
        halts = [replace(it, target=name) if it.reach == "strategy" else it for it in halts]
        return trader.run([replace(halt, day=halt.paper_day) for halt in halts])


def _trader(paper: PaperStrategy, indicators: IndicatorCache) -> SupervisedStrategy:
    corpus = indicators.market.corpus
    widest = max([1, *(len(evening.symbols) for evening in paper.evenings.values())])
    picks = np.full((len(corpus.sessions), widest), -1)
    for day, (symbols, _) in paper.evenings.items():
        picks[corpus.session(day), : len(symbols)] = [
            corpus.code(symbol, day) for symbol in symbols
        ]
    simulator = Simulator.of(
        paper.strategy, corpus, terms_of(paper.cost_bps), indicators
    ).including(picks)
    simulator = with_earlier(simulator, paper.earlier)
    first, recorded = corpus.session(paper.started), corpus.session(paper.last_day)
    # Other symbols' prices may be stored first, and must not close this strategy's day.
    last = int(np.flatnonzero(simulator.market.has_bar.any(axis=0)).max(initial=recorded))
    if corpus.last_priced - last >= SESSIONS_BEFORE_PAYOUT:
        last = corpus.last_priced  # They are not late: they have stopped trading.
    settled = min(recorded, last - 1) if paper.evenings else -1
    return SupervisedStrategy(
        paper.name, paper.versions[-1].hash, simulator, Span(first, last), picks, settled
    )
