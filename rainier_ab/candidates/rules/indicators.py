"""Each expression's value on each bar, from that bar and earlier ones, and a cache of them."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from inspect import unwrap

import numpy as np
import talib
from talib import abstract

from rainier_ab.arrays import Flags, Floats, Ints, row_bytes
from rainier_ab.candidates.expressions.nodes import POINTWISE, Node, Values, constant
from rainier_ab.candidates.expressions.primitives import (
    BAR_FIELDS,
    BOOK_PRIMITIVES,
    LEAST,
    Primitive,
    primitives,
)
from rainier_ab.candidates.rules import external_series
from rainier_ab.candidates.rules.external_series import ScreenerSeries
from rainier_ab.candidates.rules.interpreter import pointwise
from rainier_ab.candidates.rules.universe import UniverseBars
from rainier_ab.errors import InvalidFileError, MissingDataError

KEPT_BYTES = 32 << 20
# Another symbol's value lasts over this many sessions on which that symbol has no bar.
MAX_STALE_SESSIONS = 5
_OUTSIDE: dict[str, Callable[..., Floats]] = {
    "series": external_series.latest_value,
    "sentiment": external_series.recent_mean,
    "event_blackout": external_series.near_event,
}
MAX_BYTES = 320 << 20
MAX_GRIDS = 1 << 12
Key = bytes  # The values of a grid's parameters.


class SeriesCalculator:
    """Works out expressions on a universe's bars, and remembers the latest results."""

    def __init__(self, universe: UniverseBars) -> None:
        self.universe = universe
        self._screener = ScreenerSeries(universe)
        self._others: dict[str, SeriesCalculator] = {}
        self._kept: dict[tuple[object, ...], Floats] = {}
        self._capacity = min(256, max(8, KEPT_BYTES // (8 * universe.size + 1)))

    def series(self, node: Node, values: Values) -> Floats:
        """The value of `node` on each bar, from data up to and including that bar.

        `values` has the parameters. Do not change the array: it is shared.
        """
        # Not `lru_cache`, whose cycle of references would keep each bootstrap path in memory.
        key = node, *(values[name] for name in node.params)
        self._kept[key] = series = (
            self._kept.pop(key) if key in self._kept else self._make(node, values)
        )
        if len(self._kept) > self._capacity:
            del self._kept[next(iter(self._kept))]
        return series

    def _make(self, node: Node, values: Values) -> Floats:
        universe = self.universe
        if node.op in ("literal", "param"):
            return np.full(universe.size, constant(node, values), np.float64)
        if node.op in POINTWISE:
            left, right = (self.series(arg, values) for arg in node.args)
            return pointwise(POINTWISE.index(node.op), left, right)
        if node.op == "term":
            return self.series(node.args[0], values)
        if isinstance(node.value, _Given):
            return universe.series_of(np.where(node.value.grid, 1.0, -1.0))
        if node.op in BAR_FIELDS:
            return universe.field(node.op)
        if node.op == "on":
            return self._on_other(str(node.args[0].value), node.args[1], values)
        return self._primitive(node, values)

    def _primitive(self, node: Node, values: Values) -> Floats:
        universe, primitive = self.universe, primitives()[node.op]
        inputs, settings, words = {}, {}, []
        for parameter, arg in zip(primitive.parameters, node.args, strict=True):
            if parameter.kind in LEAST:
                number = float(constant(arg, values))
                if fault := parameter.fault(number):
                    raise InvalidFileError(f"In {node.op}, {fault}. Narrow the parameters' ranges.")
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
            return indicator(universe, primitive, ordered, settings)
        match node.op:
            case "lag":
                earlier = np.roll(inputs["x"], bars_back := int(settings["n"]))
                return np.where(universe.bars_before >= bars_back, earlier, undefined(node))
            case "bars_since":
                bar = np.arange(universe.size)
                since = bar - np.maximum.accumulate(np.where(inputs["condition"] > 0, bar, -1))
                return np.where(since <= universe.bars_before, since, np.nan)
            case "sessions_a_year":
                return np.full(universe.size, float(universe.corpus.calendar.sessions_a_year))
            case "pattern_active":
                return self._screener.pattern(words[0])
            case "regime":
                return universe.series_of(self._screener.regime())
        if node.op in BOOK_PRIMITIVES:
            grid = self._screener.from_books(node.op)
        else:
            grid = _OUTSIDE[node.op](universe, *words, *settings.values())
        return universe.series_of(grid if universe.origin is None else grid[universe.origin])

    def _on_other(self, symbol: str, node: Node, values: Values) -> Floats:
        corpus = self.universe.corpus
        if symbol not in self._others:
            self._others[symbol] = SeriesCalculator(
                UniverseBars(corpus, [corpus.name(symbol)], self.universe.origin)
            )
        other = self._others[symbol].universe
        if not other.size:
            raise MissingDataError(
                f"The strategy reads {symbol}, which has no prices up to {corpus.window.last}. "
                "Check the ticker, or ingest them."
            )
        grid = other.grid_of(self._others[symbol].series(node, values), undefined(node))
        age = np.arange(len(grid)) - other.cells[1][other.latest[:, 0]]
        grid[age > MAX_STALE_SESSIONS] = undefined(node)
        return self.universe.series_of(grid)


@dataclass(frozen=True, eq=False)
class _Given:
    grid: Flags


def external_condition(grid: Flags) -> Node:
    """A condition from outside the language, such as a halt, as a grid of [session, symbol]."""
    return Node("given", "condition", value=_Given(grid))


def undefined(node: Node) -> float:
    """The value that stands for undefined in this node's series."""
    return 0.0 if node.kind == "condition" else np.nan


def indicator(
    universe: UniverseBars,
    primitive: Primitive,
    inputs: Sequence[Floats],
    settings: dict[str, float],
) -> Floats:
    """The series of a TA-Lib function, worked out for each symbol from its own bars so far.

    Bars on which an input is undefined are left out, as one NaN would spoil all later values.
    """
    result = np.full(universe.size, np.nan)
    is_defined = np.logical_and.reduce([np.isfinite(series) for series in inputs])
    # Its wrapper, which looks for data frames, takes as long as a moving average does.
    function, is_whole = unwrap(getattr(talib, primitive.function)), bool(is_defined.all())
    for chart in universe.charts:
        bars = chart if is_whole else chart.start + np.flatnonzero(is_defined[chart])
        if not len((own := [series[bars] for series in inputs])[0]):
            continue
        try:
            outputs = function(*own, **settings)
        except Exception as error:  # TA-Lib has no error class of its own.
            shown = ", ".join(f"{name}={value:g}" for name, value in settings.items())
            raise InvalidFileError(
                f"TA-Lib refuses {primitive.name}({shown}). Change the value, or the range of its "
                f"parameter: most periods start at 2. It says: {error}"
            ) from None
        values = outputs[primitive.output] if isinstance(outputs, tuple) else outputs
        if values.dtype != np.float64:
            # Whole-number outputs read 0, and not NaN, until there are enough bars.
            values = values.astype(np.float64)
            values[: _lookback(primitive.function, **settings)] = np.nan
        result[bars] = values
    result[np.isinf(result)] = np.nan
    return result


@lru_cache(1024)
def _lookback(name: str, **settings: float) -> int:
    function = abstract.Function(name)  # type: ignore[attr-defined]
    function.set_parameters(settings)
    return int(function.lookback)


class IndicatorCache:
    """A universe's indicators as grids, shared by every set of parameters that reads them.

    Only one thread at a time may ask for slots, and they last until it next does.
    """

    def __init__(self, universe: UniverseBars, max_bytes: int = MAX_BYTES) -> None:
        self.universe = universe
        self.calculator = SeriesCalculator(universe)
        self._width = (len(universe.corpus.sessions) + 1) * len(universe.symbols)
        self._allot(min(MAX_GRIDS, max_bytes // (8 * self._width)))

    def slots(
        self, columns: Sequence[Node], values: Mapping[str, Floats], members: int
    ) -> Ints | None:
        """[member, column]: rows of `grids`. None if they do not all fit at once."""
        if len(columns) > len(self.grids):
            self._allot(len(columns))
        keys = {node: _keys(node, values) for node in columns}
        wanted = {node: set(own) for node, own in keys.items()}
        if sum(map(len, wanted.values())) > len(self.grids):
            return None
        table = np.empty((members, len(columns)), np.int64)
        for at, node in enumerate(columns):
            slots = self._slots.setdefault(node, {})
            for key in wanted[node].difference(slots):
                slots[key] = self._add(node, key, wanted)
            table[:, at] = np.fromiter(map(slots.__getitem__, keys[node]), np.int64)
        return table

    def make_room(self) -> None:
        """Forget everything if it takes much memory, before other work that does."""
        if len(self._owners) * self._width * 8 > MAX_BYTES // 4:
            self._allot(len(self.grids))

    def _allot(self, capacity: int) -> None:
        # Pages that are never written take no memory.
        self.grids = np.empty((capacity, self._width))
        self._slots: dict[Node, dict[Key, int]] = {}
        self._owners: deque[tuple[Node, Key]] = deque()

    def _add(self, node: Node, key: Key, wanted: Mapping[Node, set[Key]]) -> int:
        values = dict(zip(node.params, np.frombuffer(key).tolist(), strict=True))
        series = self.calculator.series(node, values)
        slot = len(self._owners) if len(self._owners) < len(self.grids) else self._evict(wanted)
        self._owners.append((node, key))
        grid = self.grids[slot].reshape(-1, len(self.universe.symbols))
        grid[0] = undefined(node)
        self.universe.grid_of(series, undefined(node), out=grid[1:])
        return slot

    def _evict(self, wanted: Mapping[Node, set[Key]]) -> int:
        """Free the slot that has gone longest without being wanted."""
        while self._owners[0][1] in wanted.get(self._owners[0][0], ()):
            self._owners.rotate(-1)
        node, key = self._owners.popleft()
        return self._slots[node].pop(key)


def _keys(node: Node, values: Mapping[str, Floats]) -> list[Key]:
    """One for each member, or one for all."""
    if not node.params:
        return [b""]
    return row_bytes(np.array([values[name] for name in node.params], np.float64).T)
