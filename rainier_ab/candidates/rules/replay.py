"""One strategy's picks and their outcomes. In a shadow, they are subject to halts."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

import numpy as np

from rainier_ab.arrays import Ints
from rainier_ab.candidates.expressions.nodes import Varies
from rainier_ab.candidates.rules.halts import Halt, is_in_force
from rainier_ab.candidates.rules.simulator import Simulator
from rainier_ab.candidates.rules.supervision import SupervisedStrategy, shadow_halts
from rainier_ab.candidates.rules.trades import still_open
from rainier_ab.scoring.outcomes import Outcomes
from rainier_ab.scoring.windows import Span


@dataclass(frozen=True)
class RulesReplay:
    simulator: Simulator
    settings_hash: str
    halts: Callable[[], list[Halt]]

    def picks(self, span: Span) -> Ints:
        if span.last < span.first:
            return np.full((len(self.simulator.market.corpus.sessions), 1), -1)
        if not span.on_paper:
            return self.simulator.run(span).picks
        trader = SupervisedStrategy("this shadow", self.settings_hash, self.simulator, span)
        return trader.run(shadow_halts(trader, self.halts())).picks

    def outcomes(self, span: Span) -> Outcomes:
        return self.simulator.run(span).outcomes

    def settle(self, span: Span, picks: Ints) -> Outcomes:
        simulator = self.simulator.including(picks)
        trader = SupervisedStrategy(
            "this shadow", self.settings_hash, simulator, span, picks, span.last
        )
        halts = shadow_halts(trader, self.halts())
        in_force = "; ".join(str(halt) for halt in halts if is_in_force(halt))
        # One that began on the last evening has touched no return yet.
        last = simulator.market.corpus.day(span.last)
        felt = "; ".join(f"a halt of {halt}" for halt in halts if halt.day < last)
        return replace(
            trader.run(halts).outcomes,
            extension={"halted": in_force} if in_force else None,
            interrupted=felt or None,
        )

    def explain(self, span: Span, symbol: str, day: date) -> dict[str, Any]:
        simulator, market = self.simulator, self.simulator.market
        if (symbol := market.corpus.name(symbol, day)) not in market.symbols:
            return {"summary": f"{symbol} is not in the strategy's universe."}
        place, session = market.symbols.index(symbol), market.corpus.session(day)
        code, run = market.codes[place], simulator.run(Span(span.first, session))
        trades = run.trades[(run.trades["symbol"] == code) & (run.trades["exited"] == session)]
        is_held = len(still_open(trades)) > 0
        summary = {
            (True, True): "is held, and has no exit signal",
            (True, False): "is held, and is to be closed at the next open",
            (False, True): "is signalled for the next open, if there is cash for it",
            (False, False): "is not held, and no entry is signalled",
        }[is_held, bool(code in run.picks[session])]
        if not market.has_bar[place, session]:
            return {"summary": f"{symbol} has no bar on {day}, and {summary}."}
        maker, bar = simulator.indicators.maker, market.latest[session, place]
        conditions = {
            f"{term.where}: {term.text}": ["undefined", "true", "false"][
                int(maker.series(node, simulator.strategy.params)[bar])
            ]
            for term, node in simulator.logic.terms.items()
            if node.varies is not Varies.WITH_ACCOUNT
        }
        return {"summary": f"{symbol} {summary}.", "conditions": conditions}
