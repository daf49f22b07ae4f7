"""The value of an expression on each of a market's bars, from that bar and earlier ones."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rainier_ab.arrays import Flags, Floats
from rainier_ab.candidates.rules import outside
from rainier_ab.candidates.rules.indicators import indicator
from rainier_ab.candidates.rules.interpreter import pointwise
from rainier_ab.candidates.rules.market import Market
from rainier_ab.candidates.rules.nodes import POINTWISE, Node, Values, constant
from rainier_ab.candidates.rules.primitives import BAR_FIELDS, BOOK_PRIMITIVES, LEAST, primitives
from rainier_ab.candidates.rules.screened import Screened
from rainier_ab.errors import RainierError

KEPT_BYTES = 32 << 20
# Another symbol's value lasts over this many sessions on which that symbol has no bar.
MAX_STALE_SESSIONS = 5
_OUTSIDE: dict[str, Callable[..., Floats]] = {
    "series": outside.latest_value,
    "sentiment": outside.recent_mean,
    "event_blackout": outside.near_event,
}


@dataclass(frozen=True, eq=False)
class _Given:
    grid: Flags


def given(grid: Flags) -> Node:
    """A condition that comes from outside the language, such as a halt."""
    return Node("given", "condition", value=_Given(grid))


def undefined(node: Node) -> float:
    return 0.0 if node.kind == "condition" else np.nan


class SeriesMaker:
    def __init__(self, market: Market) -> None:
        self.market = market
        self._screened = Screened(market)
        self._others: dict[str, SeriesMaker] = {}
        self._kept: dict[tuple[object, ...], Floats] = {}
        self._capacity = min(256, max(8, KEPT_BYTES // (8 * market.size + 1)))

    def series(self, node: Node, values: Values) -> Floats:
        # Not `lru_cache`, whose cycle of references would keep each bootstrap path in memory.
        key = node, *(values[name] for name in node.params)
        self._kept[key] = series = (
            self._kept.pop(key) if key in self._kept else self._make(node, values)
        )
        if len(self._kept) > self._capacity:
            del self._kept[next(iter(self._kept))]
        return series

    def _make(self, node: Node, values: Values) -> Floats:
        market = self.market
        if node.op in ("literal", "param"):
            return np.full(market.size, constant(node, values), np.float64)
        if node.op in POINTWISE:
            left, right = (self.series(arg, values) for arg in node.args)
            return pointwise(POINTWISE.index(node.op), left, right)
        if node.op == "term":
            return self.series(node.args[0], values)
        if isinstance(node.value, _Given):
            return market.series_of(np.where(node.value.grid, 1.0, -1.0))
        if node.op in BAR_FIELDS:
            return market.field(node.op)
        if node.op == "on":
            return self._on_other(str(node.args[0].value), node.args[1], values)
        return self._primitive(node, values)

    def _primitive(self, node: Node, values: Values) -> Floats:
        market, primitive = self.market, primitives()[node.op]
        inputs, settings, words = {}, {}, []
        for parameter, arg in zip(primitive.parameters, node.args, strict=True):
            if parameter.kind in LEAST:
                number = float(constant(arg, values))
                if fault := parameter.fault(number):
                    raise RainierError(f"In {node.op}, {fault}. Narrow the parameters' ranges.")
                settings[parameter.name] = number if parameter.kind == "number" else round(number)
            elif arg.kind == "text":
                words.append(str(arg.value))
            else:
                inputs[parameter.name] = self.series(arg, values)
        if primitive.function:
            bars = {
                it: self.series(Node(it, "number"), {}) for it in {*primitive.inputs} - {*inputs}
            }
            ordered = [(inputs | bars)[name] for name in primitive.inputs]
            return indicator(market, primitive, ordered, settings)
        match node.op:
            case "lag":
                earlier = np.roll(inputs["x"], bars_back := int(settings["n"]))
                return np.where(market.bars_before >= bars_back, earlier, undefined(node))
            case "bars_since":
                bar = np.arange(market.size)
                since = bar - np.maximum.accumulate(np.where(inputs["condition"] > 0, bar, -1))
                return np.where(since <= market.bars_before, since, np.nan)
            case "sessions_a_year":
                return np.full(market.size, float(market.corpus.calendar.sessions_a_year))
            case "pattern_active":
                return self._screened.pattern(words[0])
            case "regime":
                return market.series_of(self._screened.regime())
        if node.op in BOOK_PRIMITIVES:
            grid = self._screened.from_books(node.op)
        else:
            grid = _OUTSIDE[node.op](market, *words, *settings.values())
        return market.series_of(grid if market.origin is None else grid[market.origin])

    def _on_other(self, symbol: str, node: Node, values: Values) -> Floats:
        corpus = self.market.corpus
        if symbol not in self._others:
            self._others[symbol] = SeriesMaker(
                Market(corpus, [corpus.name(symbol)], self.market.origin)
            )
        other = self._others[symbol].market
        if not other.size:
            raise RainierError(
                f"The strategy reads {symbol}, which has no prices up to {corpus.window.last}. "
                "Check the ticker, or ingest them."
            )
        grid = other.grid_of(self._others[symbol].series(node, values), undefined(node))
        age = np.arange(len(grid)) - other.cells[1][other.latest[:, 0]]
        grid[age > MAX_STALE_SESSIONS] = undefined(node)
        return self.market.series_of(grid)
