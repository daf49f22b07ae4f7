"""A strategy compiled for the engine, and run with one set of parameters or with thousands."""

import math
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from rainier_ab.arrays import Floats, Ints
from rainier_ab.candidates.expressions import nodes
from rainier_ab.candidates.expressions.nodes import POINTWISE, STATE, Node, Varies
from rainier_ab.candidates.rules.account import (
    TOTALS,
    TRADE,
    RecordArray,
    cut_orders_of,
    outcomes_of,
    still_open,
)
from rainier_ab.candidates.rules.engine import (
    Population,
    Program,
    Trace,
    new_thread_memory,
    simulate,
)
from rainier_ab.candidates.rules.indicators import IndicatorCache
from rainier_ab.candidates.rules.logic import MAY_EXIT, PRIORITY, SIZE, Logic
from rainier_ab.candidates.rules.settings import Risk, Strategy
from rainier_ab.candidates.rules.signals import ORDER, SIZINGS, Outputs, Style
from rainier_ab.candidates.rules.universe import (
    UniverseBars,
    costs_of,
    last_traded,
    universe_symbols,
)
from rainier_ab.compiled import core_count
from rainier_ab.market.corpus import Corpus, Regime
from rainier_ab.market.suspects import Suspect, find_suspects, without_suspects
from rainier_ab.scoring.outcomes import Equity, Outcomes
from rainier_ab.scoring.scorecard import CutOrders
from rainier_ab.scoring.windows import Span, Terms

_NO_LIMIT = nodes.literal(math.inf)
BARS_WORTH_A_THREAD = 200_000
_NO_TRACE = Trace(
    np.empty(0, TRADE),
    np.empty((0, 0), np.int64),
    np.empty(0),
    np.empty(0, ORDER),
    np.empty(0, TOTALS),
)


class CompiledLogic:
    """A strategy's program, with the columns and constants that it reads.

    Equal subtrees share a register.
    """

    def __init__(self, logic: Logic) -> None:
        self.logic = logic
        self.columns: list[Node] = []
        self._constants: list[Node] = []
        self._registers = {Node(name, "number"): at for at, name in enumerate(STATE)}
        self._inputs: list[tuple[int, ...]] = []
        self._steps: dict[bool, list[tuple[int, ...]]] = {False: [], True: []}
        self.outputs = Outputs(
            **{name: self._register(it) for name, it in _output_trees(logic).items()}
        )
        self.program = Program(
            _table(self._inputs, 2),
            np.array([self._registers[node] for node in self._constants], np.int64),
            _table(self._steps[False], 4),
            _table(self._steps[True], 4),
            logic.uses(*STATE),
            logic.entry.varies is Varies.WITH_ACCOUNT,
            len(self._registers),
        )

    def constants(self, values: Mapping[str, Floats], members: int) -> Floats:
        """[member, constant]: the program's constants, given each member's parameter `values`."""
        table = np.empty((members, len(self._constants)))
        for at, node in enumerate(self._constants):
            table[:, at] = values[node.params[0]] if node.params else nodes.constant(node, {})
        return table

    def _register(self, node: Node) -> int:
        operand = self._operand(node)
        if operand < 0:  # A grid is copied to a register.
            operand = self._new_register(node, "max", [operand, operand])
        return operand

    def _operand(self, node: Node) -> int:
        if node.op == "term":
            return self._operand(node.args[0])
        if node in self._registers:
            return self._registers[node]
        # What no parameter changes is worked out once, and not for each member.
        if node.varies is Varies.BY_BAR and (node.op not in POINTWISE or not node.params):
            # A grid carries each value over its symbol's gaps, so the bar before is the row before.
            is_previous = node.op == "lag" and node.args[1] == nodes.ONE
            column = _place(self.columns, node.args[0] if is_previous else node)
            return -1 - _place(self._inputs, (column, is_previous))
        return self._new_register(node, node.op, [self._operand(arg) for arg in node.args])

    def _new_register(self, node: Node, op: str, operands: list[int]) -> int:
        register = self._registers[node] = len(self._registers)
        if operands:
            steps = self._steps[node.varies is Varies.WITH_ACCOUNT]
            steps.append((POINTWISE.index(op), *operands, register))
        else:
            self._constants.append(node)
        return register


def _place(items: list[Any], item: object) -> int:
    if item not in items:
        items.append(item)
    return items.index(item)


def _output_trees(logic: Logic) -> dict[str, Node]:
    amount, cap, scale = (*logic.trees[SIZE].args, nodes.ONE, nodes.ONE, nodes.ONE)[:3]
    return {
        "entry": logic.entry,
        "exit": logic.exit,
        "may_exit": logic.trees.get(MAY_EXIT, nodes.TRUE),
        "priority": logic.trees.get(PRIORITY, nodes.ZERO),
        "amount": amount,
        "cap": cap,
        "scale": scale if scale == nodes.ONE else _in_bear_regime(scale),
        **{name: logic.trees.get(("risk", name), _NO_LIMIT) for name in Risk.model_fields},
    }


def _in_bear_regime(scale: Node) -> Node:
    """1 in a bull regime, and `scale` in a bear or unknown one."""

    def of(op: str, left: Node, right: Node) -> Node:
        return Node(op, "number", (left, right))

    is_bull = of("max", of("==", Node("regime", "regime"), nodes.literal(Regime.BULL)), nodes.ZERO)
    return of("+", is_bull, of("*", scale, of("-", nodes.ONE, is_bull)))


def _table(rows: list[tuple[int, ...]], width: int) -> Ints:
    return np.array(rows, np.int64).reshape(len(rows), width)


@dataclass(frozen=True)
class Simulation:
    """One parameter set over one span. Symbols are numbered as in the corpus."""

    corpus: Corpus
    span: Span
    returns: Floats
    trades: RecordArray  # With the positions that are still open.
    picks: Ints  # As `Replay.picks` gives them.
    exposure: Floats  # For each of the corpus's sessions.
    orders: RecordArray  # The entries that the last close signalled. A pair has its long leg's.
    cut_orders: CutOrders | None

    @cached_property
    def outcomes(self) -> Outcomes:
        first = self.span.first
        days = first + np.flatnonzero(self.picks[first : first + len(self.returns), 0] >= 0)
        return outcomes_of(self.corpus, self.span, self.returns, self.trades, days, self.cut_orders)


@dataclass(frozen=True)
class Simulator:
    """Runs one strategy on one corpus. Each close is decided from bars up to and including it.

    Simulators that are made from one another share their indicators.
    """

    strategy: Strategy
    compiled: CompiledLogic
    terms: Terms
    indicators: IndicatorCache

    @classmethod
    def of(
        cls,
        strategy: Strategy,
        corpus: Corpus,
        terms: Terms,
        indicators: IndicatorCache | None = None,
    ) -> "Simulator":
        """Compile `strategy`. `indicators` may come from another with this universe and corpus."""
        logic = strategy.logic
        if strategy.universe == "top100":
            by_rank = nodes.negated(Node("money_flow_rank", "number"))
            entry = nodes.all_of(logic.entry, Node("in_top100", "condition"))
            logic = Logic({PRIORITY: by_rank, **logic.trees}).with_signals(entry, logic.exit)
        indicators = indicators or indicator_cache_for(corpus, strategy.universe)
        return cls(strategy, CompiledLogic(logic), terms, indicators)

    @property
    def universe(self) -> UniverseBars:
        """The bars that it trades on."""
        return self.indicators.universe

    @property
    def logic(self) -> Logic:
        """The expressions that it runs, with any that its universe adds."""
        return self.compiled.logic

    def with_logic(self, logic: Logic) -> "Simulator":
        """The same strategy and bars, with other expressions."""
        return replace(self, compiled=CompiledLogic(logic))

    def on(self, indicators: IndicatorCache) -> "Simulator":
        """The same program on the bars of another cache."""
        return replace(self, indicators=indicators)

    @property
    def suspects(self) -> list[Suspect]:
        """The corpus's suspect moves in the symbols that it trades or reads."""
        corpus = self.universe.corpus
        read = {*self.universe.symbols, corpus.benchmark, *map(corpus.name, self.logic.words("on"))}
        return [each for each in find_suspects(corpus) if each.symbol in read]

    def without(self, suspects: Sequence[Suspect]) -> "Simulator":
        """The same program on prices from which these suspect moves are taken out."""
        corpus = without_suspects(self.universe.corpus, suspects)
        return self.on(IndicatorCache(UniverseBars(corpus, self.universe.symbols)))

    def including(self, picks: Ints) -> "Simulator":
        """With symbols that were picked on the day, though revised books have dropped them."""
        corpus, lost = self.universe.corpus, np.setdiff1d(picks[picks >= 0], self.universe.codes)
        symbols = [*self.universe.symbols, *(corpus.symbols[code] for code in lost)]
        return self.on(indicator_cache_for(corpus, symbols)) if len(lost) else self

    def equity(self, span: Span) -> Equity:
        """The daily returns alone, which is quicker than `run`."""
        returns, _ = self.run_population({}, self.span_rows([span]))
        return Equity(returns[0], self.universe.corpus.calendar.sessions_a_year)

    def run(self, span: Span, values: Mapping[str, float] | None = None) -> Simulation:
        """Simulate the span from a flat start. `values` replaces some of the parameters."""
        corpus, codes = self.universe.corpus, self.universe.codes
        chosen = {name: np.array([value], float) for name, value in (values or {}).items()}
        trace = Trace(
            np.empty(len(span) * len(codes), TRADE),
            np.full((len(corpus.sessions), len(codes)), -1),
            np.zeros(len(corpus.sessions)),
            np.zeros(len(codes), ORDER),
            np.zeros(1, TOTALS),
        )
        spans = self.span_rows([span])
        returns = np.zeros((1, spans[0, 1] - span.first))
        (count,) = self._simulate(self._complete(chosen, 1), spans, returns, trace, None)
        trades = trace.trades[:count].copy()
        trades["symbol"] = codes[trades["symbol"]]
        slots = max(1, int((trace.picks >= 0).any(axis=0).sum()))
        picks = np.append(codes, -1)[trace.picks[:, :slots]]
        # With no prices yet for the last sessions, what it wants stays as it was.
        picks[spans[0, 1] + 1 : span.last + 1] = picks[spans[0, 1]]
        is_new = ~np.isin(picks[span.last], [-1, *still_open(trades)["symbol"]])
        orders = trace.orders[: is_new.sum() // (1 + (self.strategy.side == "pair"))]
        orders["symbol"] = codes[orders["symbol"]]
        return Simulation(
            corpus,
            span,
            returns[0],
            trades,
            picks,
            trace.exposure,
            orders,
            cut_orders_of(trace.totals),
        )

    def span_rows(self, spans: Sequence[Span]) -> Ints:
        """For each span: its first session, its last with prices, and the first of its embargo."""
        corpus = self.universe.corpus
        return np.array([(s.first, last_traded(corpus, s), s.last + 1 - s.embargo) for s in spans])

    def run_population(
        self, values: Mapping[str, Floats], spans: Ints, pool: Executor | None = None
    ) -> tuple[Floats, Ints]:
        """Each parameter set's daily returns over its row of `span_rows`, and its count of trades.

        The returns of shorter spans end in zeros.
        """
        returns = np.zeros((len(spans), (spans[:, 1] - spans[:, 0]).max()))
        values = self._complete(values, len(spans))
        return returns, self._simulate(values, spans, returns, _NO_TRACE, pool)

    def _complete(self, values: Mapping[str, Floats], count: int) -> dict[str, Floats]:
        own = self.strategy.params
        return {
            name: values[name] if name in values else np.full(count, float(own[name]))
            for name in self.logic.params
        }

    def _simulate(
        self,
        values: Mapping[str, Floats],
        spans: Ints,
        returns: Floats,
        trace: Trace,
        pool: Executor | None,
    ) -> Ints:
        compiled, count, trades = self.compiled, len(spans), np.zeros(len(spans), np.int64)
        if (slots := self.indicators.slots(compiled.columns, values, count)) is None:
            # Members that share indicators go together, so that few are worked out twice.
            keys = [values[name] for node in compiled.columns for name in node.params]
            order = np.lexsort(sorted(keys, key=lambda column: len(np.unique(column))))
            for half in np.array_split(order, 2):
                part, daily = {name: it[half] for name, it in values.items()}, returns[half]
                trades[half] = self._simulate(part, spans[half], daily, trace, pool)
                returns[half] = daily
            return trades
        constants, strategy, universe = (
            compiled.constants(values, count),
            self.strategy,
            self.universe,
        )
        sizing = SIZINGS.index(self.logic.trees[SIZE].op)
        style = Style(sizing, -1.0 if strategy.side == "short" else 1.0, strategy.side == "pair")
        costs = costs_of(strategy, self.terms, universe.corpus.calendar)
        shared = universe.bar_grid, self._breadth, compiled.program, compiled.outputs

        def run_part(part: slice) -> None:
            population = Population(constants[part], slots[part], spans[part], trades[part])
            thread_memory = new_thread_memory(
                len(universe.symbols),
                self.indicators.grids,
                compiled.program,
                trace,
                universe.payouts,
                universe.lots,
            )
            simulate(*shared, style, costs, population, returns[part], trace, thread_memory)

        parts = min(4 * core_count(), returns.size * len(universe.symbols) // BARS_WORTH_A_THREAD)
        if pool is None or parts < 2:
            run_part(slice(None))
        else:
            ends = np.linspace(0, count, parts + 1).astype(int)
            list(pool.map(run_part, [slice(*pair) for pair in pairwise(ends)]))
        return trades

    @cached_property
    def _breadth(self) -> Floats:
        """For each session, among how many symbols equal weight divides equity."""
        universe, stated = self.universe, self.strategy.universe
        if stated == "all":
            count = universe.has_bar.sum(axis=0)
        elif stated == "top100":
            count = np.diff(universe.corpus.top.starts)
            count = count if universe.origin is None else count[universe.origin]
        else:
            count = np.full(
                len(universe.corpus.sessions), len(universe_symbols(universe.corpus, stated))
            )
        breadth: Floats = np.maximum(count, 1.0)
        return breadth


def indicator_cache_for(corpus: Corpus, universe: str | Sequence[str]) -> IndicatorCache:
    """An empty cache for the symbols of `universe`: all, top100 or a list."""
    return IndicatorCache(UniverseBars(corpus, universe_symbols(corpus, universe)))
