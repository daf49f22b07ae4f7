"""A strategy in a forward test: the engine, with its orders held back by halts and blackouts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property

import numpy as np

from rainier_ab.arrays import Flags, Ints
from rainier_ab.candidates.expressions.nodes import Node, all_of, any_of, negated
from rainier_ab.candidates.rules import external_series
from rainier_ab.candidates.rules.halts import Halt
from rainier_ab.candidates.rules.indicators import external_condition
from rainier_ab.candidates.rules.logic import MAY_EXIT, Logic, substitute
from rainier_ab.candidates.rules.settings import BLACKOUT_SERIES, Strategy
from rainier_ab.candidates.rules.simulator import Simulation, Simulator
from rainier_ab.candidates.rules.universe import UniverseBars
from rainier_ab.scoring.windows import Span

BLACKOUT_BEFORE, BLACKOUT_AFTER = 3, 1
ANOMALY_SESSIONS = 5
FALL, RISE = 0.70, 1.80  # A close this far from the one before is wild, whether real or not.


def unfit_for_entry(universe: UniverseBars, first: int) -> Flags:
    """[session, symbol]: the closes from `first` on that are near an event, or after a wild bar."""
    unfit = np.zeros(universe.bar_grid.shape, bool)
    earliest = max(0, first - ANOMALY_SESSIONS)
    unfit[earliest:] = _anomalies(universe, earliest)
    for name in BLACKOUT_SERIES:
        if external_series.is_stored(universe, name):
            unfit |= external_series.near_event(universe, name, BLACKOUT_BEFORE, BLACKOUT_AFTER) > 0
    unfit[:first] = False
    return unfit


def _anomalies(universe: UniverseBars, first: int) -> Flags:
    opened, high, low, close, volume = (it[universe.codes, first:].T for it in universe.corpus.bars)
    before = universe.bar_grid[first:-1]
    is_odd = (np.maximum(opened, close) > high) | (np.minimum(opened, close) < low)
    move = close[1:] / before["close"]
    is_odd[1:] |= (move <= FALL) | (move >= RISE)
    is_odd[1:] |= (volume[1:] == 0) & (before["average_volume"] > 0)
    so_far = np.cumsum(is_odd, axis=0, dtype=np.int64)
    so_far[ANOMALY_SESSIONS:] -= so_far[:-ANOMALY_SESSIONS].copy()
    is_recent: Flags = so_far > 0
    return is_recent


@dataclass(frozen=True)
class SupervisedStrategy:
    """Up to session `settled` it does what `recorded` says, and after that what it signals."""

    simulator: Simulator
    span: Span
    recorded: Ints | None = None
    settled: int = -1

    def run(self, halts: Sequence[Halt]) -> Simulation:
        """Simulate under `halts`. An operator's stop all orders, a guardrail's only entries."""
        universe, logic = self.simulator.universe, self.simulator.logic
        no_entry, no_exit = self._unfit.copy(), np.zeros_like(self._unfit)
        for halt in halts:
            symbols = self.symbols_under(halt)
            first = max(0, universe.corpus.session(halt.day))
            last = universe.corpus.session(halt.lifted) if halt.lifted else len(no_entry)
            # An entry that was cancelled stays so. An exit goes as soon as the halt is lifted.
            no_entry[first : last + 1, symbols] = True
            no_exit[first : max(0, last), symbols] |= halt.author == "operator"
        if self.simulator.strategy.side == "pair":
            no_entry[:, 0], no_exit[:, 0] = no_entry.any(axis=1), no_exit.any(axis=1)
        entry, exit = logic.entry, logic.exit
        if self.recorded is not None:
            # At a settled close every signal is true, and the record decides which get through.
            is_past = np.arange(len(no_entry))[:, None] <= self.settled
            wanted, past = self._wanted(self.recorded), external_condition(is_past)
            no_entry |= is_past & ~wanted
            entry, exit = (
                any_of(entry, past),
                all_of(any_of(exit, past), external_condition(~(is_past & wanted))),
            )
        gated = logic.with_signals(all_of(entry, external_condition(~no_entry)), exit)
        if no_exit.any():
            gated = Logic({**gated.trees, MAY_EXIT: external_condition(~no_exit)})
        return self.simulator.with_logic(gated).run(self.span)

    def symbols_under(self, halt: Halt) -> Flags:
        """For each of its symbols, whether a halt that applies to this strategy covers it."""
        universe = self.simulator.universe
        if halt.reach == "symbol":
            return np.isin(universe.symbols, universe.corpus.name(halt.target, halt.day))
        return np.ones(len(universe.symbols), bool)

    def with_earlier(self, earlier: Sequence[tuple[date, Strategy]]) -> "SupervisedStrategy":
        """With its former versions, oldest first, each until the close at which it was replaced.

        Stops and sizes are read at the close that signals an entry, so no past trade is rewritten.
        """
        if not earlier:
            return self
        simulator = self.simulator
        corpus, trees = simulator.universe.corpus, dict(simulator.logic.trees)
        for day, strategy in reversed(earlier):
            is_past = external_condition(
                np.arange(len(corpus.sessions))[:, None] < corpus.session(day)
            )
            former = Simulator.of(strategy, corpus, simulator.terms, simulator.indicators).logic
            for place, tree in trees.items():
                trees[place] = _either(
                    is_past, substitute(former.trees[place], strategy.params), tree
                )
        return replace(self, simulator=simulator.with_logic(Logic(trees)))

    @cached_property
    def _unfit(self) -> Flags:
        """A recorded order stands, whatever is learnt later."""
        return unfit_for_entry(self.simulator.universe, max(self.span.first, self.settled + 1))

    def _wanted(self, recorded: Ints) -> Flags:
        universe = self.simulator.universe
        wanted = np.zeros((len(recorded), len(universe.corpus.symbols) + 1), bool)
        np.put_along_axis(wanted, recorded, True, axis=1)
        return wanted[:, universe.codes]


def _either(is_past: Node, then: Node, now: Node) -> Node:
    if then == now:
        return now
    if now.kind == "size":
        args = (_either(is_past, *pair) for pair in zip(then.args, now.args, strict=True))
        return Node(now.op, now.kind, tuple(args))
    # A product would be undefined wherever the other version is.
    parts = [(is_past, then), (negated(is_past), now)]
    return Node("+", now.kind, tuple(Node("if", now.kind, part) for part in parts))
