"""The sessions on which a strategy's entry rule is defined for its symbols."""

from collections.abc import Callable

import numpy as np

from rainier_ab.arrays import Flags, Floats, Ints
from rainier_ab.candidates.rules.logic import ENTRY, SIZE
from rainier_ab.candidates.rules.nodes import POINTWISE, Node, Varies
from rainier_ab.candidates.rules.simulator import Simulator

# A few funds with long histories do not make a market of hundreds of stocks.
LEAST_SHARE_LISTED = 0.1


def is_defined(simulator: Simulator) -> Flags:
    """Whether it is, for at least half as large a share of the day's symbols as it ever is.

    That is half of them for an indicator, and fewer for what few symbols have, such as news.
    """
    market, strategy, maker = simulator.market, simulator.strategy, simulator.bank.maker
    symbol, session = market.cells

    def series(node: Node) -> Floats:
        return maker.series(node, strategy.params)

    def count(bars: Flags) -> Ints:
        return np.bincount(session[bars], minlength=len(market.corpus.sessions))

    is_member = np.ones(market.size, bool)
    if strategy.universe == "top100":
        is_member = series(Node("in_top100", "condition")) > 0
    # No position is opened without its size and its stops.
    trees = simulator.logic.trees
    needed = [trees[ENTRY], *trees[SIZE].args, *(trees[at] for at in trees if at[0] == "risk")]
    can_enter = is_member.copy()
    for tree in needed:
        can_enter &= _can_be(tree, True, series)
    listed = count(is_member)
    if strategy.side == "pair":
        return np.equal(listed, 2) & (count(can_enter & (symbol == 0)) > 0)
    is_market = listed >= max(1, LEAST_SHARE_LISTED * listed.max())
    share = is_market * count(can_enter) / listed.clip(1)
    defined: Flags = (share > 0) & (share >= share.max() / 2)
    return defined


def _can_be(node: Node, truth: bool, series: Callable[[Node], Floats]) -> Flags:
    """The bars with all that `node` needs in order to be true, or else false, or to be a number.

    Its own value does not tell: `a and b` is false, and not undefined, while only `a` warms up.
    """
    if node.op == "on":
        symbol, inner = node.args
        return _can_be(inner, truth, lambda it: series(Node("on", it.kind, (symbol, it))))
    # That an event has not yet happened is no warm-up.
    is_waiting = any(each.op == "bars_since" for each in node.walk())
    if node.varies is Varies.BY_BAR and node.op not in (*POINTWISE, "term") and not is_waiting:
        values = series(node)
        defined: Flags = values != 0 if node.kind == "condition" else ~np.isnan(values)
        return defined
    is_logic = node.kind == "condition"
    either = is_logic and node.op == ("max" if truth else "min")
    defined = np.array([not either])
    for arg in node.args:
        part = _can_be(arg, truth != (is_logic and node.op == "-"), series)
        defined = defined | part if either else defined & part
    return defined
