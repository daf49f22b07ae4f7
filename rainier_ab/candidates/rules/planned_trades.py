"""Trades that were planned elsewhere, such as by a model, put through the engine's fills."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from typing import Literal

import numpy as np

from rainier_ab.arrays import Floats
from rainier_ab.candidates.rules import fills
from rainier_ab.candidates.rules.account import (
    TRADE,
    Account,
    Costs,
    RecordArray,
    cut_orders_of,
    list_open_positions,
    new_account,
    outcomes_of,
    record_type,
    start_flat,
)
from rainier_ab.candidates.rules.settings import AccountSettings
from rainier_ab.candidates.rules.universe import (
    bar_grid_of,
    costs_of,
    last_traded,
    lots_of,
    payouts_of,
)
from rainier_ab.compiled import kernel, step
from rainier_ab.errors import NotFoundError, unknown
from rainier_ab.market.corpus import Corpus
from rainier_ab.scoring.outcomes import Outcomes
from rainier_ab.scoring.windows import Span, Terms

_PLAN = record_type("sign size limit stop target", "symbol session hold")


@dataclass(frozen=True)
class PlannedTrade:
    """Decided on the evening of `day`, and good for the next session only."""

    symbol: str
    day: date
    direction: Literal["long", "short"] = "long"
    entry: float | None = None  # A limit price. With none, it fills at the open.
    stop: float | None = None
    target: float | None = None
    hold: int | None = None  # It leaves at the close this many sessions after `day`.
    size: float = 0.1  # A share of that evening's equity.


def trade_plans(
    corpus: Corpus, terms: Terms, span: Span, plans: Iterable[PlannedTrade]
) -> Outcomes:
    """What followed from the plans dated in `span`, before its embargo, from a flat start.

    A day's plans get cash in the order given. One is dropped if its symbol is held that evening,
    has no bar the next day, never reaches `entry`, or would fill at or beyond its stop or target.
    """
    last = last_traded(corpus, span)
    place = {symbol: at for at, symbol in enumerate(corpus.symbols)}
    rows = np.array([_row(corpus, place, plan) for plan in plans], _PLAN)
    end = min(last, span.last + 1 - span.embargo)
    rows = rows[(rows["session"] >= span.first) & (rows["session"] < end)]
    rows = rows[np.argsort(rows["session"], kind="stable")]
    symbols, rows["symbol"] = np.unique(rows["symbol"], return_inverse=True)

    returns, trades = np.zeros(last - span.first), np.empty(len(rows), TRADE)
    costs = costs_of(AccountSettings(), terms, corpus.calendar)
    account = new_account(
        len(symbols), trades, payouts_of(corpus, symbols), lots_of(corpus, symbols)
    )
    trades = trades[
        : _trade(bar_grid_of(corpus, symbols), costs, rows, span.first, returns, account)
    ]
    trades["symbol"] = symbols[trades["symbol"]]
    return outcomes_of(
        corpus, span, returns, trades, np.unique(rows["session"]), cut_orders_of(account.totals)
    )


def _row(corpus: Corpus, place: dict[str, int], plan: PlannedTrade) -> tuple[float, ...]:
    if (symbol := corpus.name(plan.symbol, plan.day)) not in place:
        raise NotFoundError(unknown("symbol", plan.symbol, place))
    sign = 1.0 if plan.direction == "long" else -1.0
    limit, stop, target = (
        absent if level is None else sign * level
        for level, absent in [
            (plan.entry, math.inf),
            (plan.stop, -math.inf),
            (plan.target, math.inf),
        ]
    )
    hold = len(corpus.sessions) if plan.hold is None else plan.hold
    return sign, plan.size, limit, stop, target, place[symbol], corpus.session(plan.day), hold


@kernel
def _trade(
    bar_grid: RecordArray,
    costs: Costs,
    plans: RecordArray,
    first: int,
    returns: Floats,
    account: Account,
) -> int:
    start_flat(account, costs)
    is_free, upcoming = np.ones(len(plans), np.bool_), 0
    for session in range(first + 1, first + 1 + len(returns)):
        start = upcoming
        while upcoming < len(plans) and plans[upcoming]["session"] < session:
            is_free[upcoming] = account.positions[plans[upcoming]["symbol"]]["shares"] == 0
            upcoming += 1
        fills.free_cash_at_open(account, costs, bar_grid[session], session)
        for at in range(start, upcoming):
            if is_free[at]:
                _fill(account, costs, bar_grid, plans[at], session)
        returns[session - first - 1] = fills.trade_bar(account, costs, bar_grid[session], session)
    last = first + len(returns)
    return list_open_positions(account, costs, bar_grid[last], last)


@step
def _fill(
    account: Account, costs: Costs, bar_grid: RecordArray, plan: np.void, session: int
) -> None:
    symbol, sign = plan["symbol"], plan["sign"]
    bar, position = bar_grid[session, symbol], account.positions[symbol]
    if position["shares"] or not min(sign * bar["low"], sign * bar["high"]) <= plan["limit"]:
        return
    signed = min(sign * bar["open"], plan["limit"])
    price, budget = sign * signed, plan["size"] * account.totals[0]["equity"]
    shares = fills.affordable_shares(account, costs, bar_grid, session, symbol, price, budget)
    fills.count_order(account, costs, bar_grid[session - 1, symbol], price, budget, shares)
    if shares and plan["stop"] < signed < plan["target"]:
        fills.open_position(account, costs, symbol, session, sign, price, shares)
        fills.set_levels(position, plan["stop"], plan["target"], math.inf)
        if plan["limit"] < math.inf:
            # An open just above the stop would leave next to no risk, and any gain a huge multiple.
            position["risk"] = plan["limit"] - plan["stop"]
        position["due"] = plan["session"] + plan["hold"]
