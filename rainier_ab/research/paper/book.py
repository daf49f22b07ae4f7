"""One strategy on paper: what it recorded, and then what it signals, less what a halt stops."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date

import numpy as np

from rainier_ab.candidates.rules.bank import Bank
from rainier_ab.candidates.rules.halts import Halt
from rainier_ab.candidates.rules.records import finished, still_open
from rainier_ab.candidates.rules.simulator import Run, Simulator
from rainier_ab.candidates.rules.supervision import Trader
from rainier_ab.market.stoppages import SESSIONS_BEFORE_PAYOUT
from rainier_ab.research.paper.records import Evening, OnPaper
from rainier_ab.research.paper.versions import with_earlier
from rainier_ab.research.strategies.runs import Readings
from rainier_ab.research.strategies.study import terms_of
from rainier_ab.scoring.equity import Equity
from rainier_ab.scoring.stakes import Stakes
from rainier_ab.scoring.windows import Span


class PaperBook:
    """`run` goes from its start to its last close with prices, under `halts`."""

    def __init__(self, paper: OnPaper, bank: Bank, record: Sequence[Halt]) -> None:
        self.paper, self.corpus, self.trader = paper, bank.market.corpus, _trader(paper, bank)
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

    def _run_on(self, simulator: Simulator) -> Run:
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

    def _run_under_halts(self, trader: Trader, halts: Sequence[Halt]) -> Run:
        name = self.paper.name
        halts = [replace(it, target=name) if it.reach == "strategy" else it for it in halts]
        return trader.run([replace(halt, day=halt.paper_day) for halt in halts])


def _trader(paper: OnPaper, bank: Bank) -> Trader:
    corpus = bank.market.corpus
    widest = max([1, *(len(evening.symbols) for evening in paper.evenings.values())])
    picks = np.full((len(corpus.sessions), widest), -1)
    for day, (symbols, _) in paper.evenings.items():
        picks[corpus.session(day), : len(symbols)] = [
            corpus.code(symbol, day) for symbol in symbols
        ]
    simulator = Simulator.of(paper.strategy, corpus, terms_of(paper.cost_bps), bank).including(
        picks
    )
    simulator = with_earlier(simulator, paper.earlier)
    first, recorded = corpus.session(paper.started), corpus.session(paper.last_day)
    # Other symbols' prices may be stored first, and must not close this strategy's day.
    last = int(np.flatnonzero(simulator.market.has_bar.any(axis=0)).max(initial=recorded))
    if corpus.last_priced - last >= SESSIONS_BEFORE_PAYOUT:
        last = corpus.last_priced  # They are not late: they have stopped trading.
    settled = min(recorded, last - 1) if paper.evenings else -1
    return Trader(paper.name, paper.versions[-1].hash, simulator, Span(first, last), picks, settled)
