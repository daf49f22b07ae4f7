"""An account's cash, positions and trades, and the outcomes that rewards read from them."""

import math
from dataclasses import fields
from enum import IntEnum
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.core.cgutils import int32_t, voidptr_t
from numba.extending import intrinsic
from numpy.typing import NDArray

from rainier_ab.arrays import Floats, Ints
from rainier_ab.compiled import step
from rainier_ab.market.corpus import Corpus
from rainier_ab.scoring.outcomes import Equity, Holds, Outcomes, TradeRecord
from rainier_ab.scoring.scorecard import CutOrders
from rainier_ab.scoring.windows import Span

_READ, _NEAREST_CACHE, _DATA = 0, 3, 1
RecordArray = NDArray[np.void]
NEVER = 1 << 62
# What has become of a position's exit signal. A halt holds one back until it is lifted.
STAYING, LEAVING, HELD_BACK = range(3)

if TYPE_CHECKING:

    def prefetch(array: Any, item: int) -> None:
        """Ask the processor to load an item of `array` before it is needed."""

else:

    @intrinsic
    def prefetch(typing, array, item):
        """For an item of a contiguous array. One that is past the end does no harm."""

        def generate(context, builder, signature, args):
            start = context.make_array(array)(context, builder, args[0]).data
            address = builder.bitcast(builder.gep(start, [args[1]]), voidptr_t)
            function_type = ir.FunctionType(ir.VoidType(), [voidptr_t, *[int32_t] * 3])
            hint = builder.module.declare_intrinsic("llvm.prefetch", [voidptr_t], function_type)
            builder.call(hint, [address, *map(int32_t, (_READ, _NEAREST_CACHE, _DATA))])

        return types.void(array, types.int64), generate


def record_type(floats: str, whole: str = "") -> np.dtype[np.void]:
    """A record with a float field for each word of `floats`, and an integer for each of `whole`."""
    fields = [(name, "f8") for name in floats.split()] + [(name, "i8") for name in whole.split()]
    return np.dtype(fields, align=True)


# With no trade, `open`, `high` and `low` are NaN, and the other two are those of the latest bar.
BAR = record_type("open high low close average_volume")
POSITION = record_type(
    "sign shares price stop target trail best risk borrowed",
    "stop_reason entered age due exit",
)
# Shares, negative for a short, that were paid out at `price`, and the trade that this finished.
CLAIM = record_type("shares price", "trade")
TOTALS = record_type(
    "cash equity peak gross gains losses ordered idle",
    "held finished wins claims payouts_done next_payout orders too_dear capped",
)
TRADE = record_type(
    "shares entry_price exit_price pnl net_return risk stop target", "symbol entered exited reason"
)


class Reason(IntEnum):
    """Why a trade ended."""

    SIGNAL = 0
    STOP_LOSS = 1
    TRAILING_STOP = 2
    TAKE_PROFIT = 3
    TIME = 4
    BUY_IN = 5
    STILL_OPEN = 6
    STOPPED_TRADING = 7


class Costs(NamedTuple):
    """The starting capital, what trading costs, and what limits an order's shares."""

    capital: float
    rate: float  # Of each side's value.
    borrow: float  # Of a short's value, for each close that it is held over.
    volume_share: float
    is_fractional: bool


class Account(NamedTuple):
    """One account's cash, positions and trades, in arrays that compiled code changes in place."""

    totals: RecordArray  # One record.
    positions: RecordArray  # For each symbol.
    # The symbols with a position, oldest first. An unsigned index needs no test for being negative.
    held: NDArray[np.uint32]
    trades: RecordArray  # Empty where no one will read them.
    payouts: RecordArray  # As `Corpus.payouts`, of these symbols.
    claims: RecordArray  # For each symbol.
    lots: Floats  # [session, symbol]: the least that can be bought. Empty if that is always 1.


def new_account(symbols: int, trades: RecordArray, payouts: RecordArray, lots: Floats) -> Account:
    """An empty account for so many symbols. It writes its finished trades to `trades`."""
    positions, held = np.zeros(symbols, POSITION), np.zeros(symbols, np.uint32)
    claims = np.zeros(symbols, CLAIM)
    return Account(np.zeros(1, TOTALS), positions, held, trades, payouts, claims, lots)


@step
def start_flat(account: Account, costs: Costs) -> None:
    """Reset the account to its starting capital, with nothing held."""
    totals = account.totals[0]
    for at in range(totals["held"]):
        account.positions[account.held[at]]["shares"] = 0.0
    for symbol in range(len(account.claims) if totals["claims"] else 0):
        account.claims[symbol]["shares"] = 0.0
    totals["cash"] = totals["equity"] = totals["peak"] = costs.capital
    totals["gross"] = totals["gains"] = totals["losses"] = 0.0
    totals["held"] = totals["finished"] = totals["wins"] = 0
    totals["claims"] = totals["payouts_done"] = totals["next_payout"] = 0


@step
def worth_at(position: np.void, price: float) -> float:
    """What closing the position at `price` would bring in, before the cost of that sale."""
    entry = position["price"]
    each = price if position["sign"] > 0 else 2 * entry - price
    worth: float = position["shares"] * each - position["borrowed"]
    return worth


@step
def close_position(
    account: Account, costs: Costs, symbol: int, session: int, price: float, reason: int
) -> None:
    """Close the symbol's position at `price`, and record the trade. The caller updates `held`."""
    totals, position = account.totals[0], account.positions[symbol]
    proceeds = worth_at(position, price) - position["shares"] * price * costs.rate
    if len(account.trades):
        trade = account.trades[totals["finished"]]
        _write(trade, position, costs, proceeds, price)
        trade["symbol"], trade["exited"], trade["reason"] = symbol, session, reason
    gain = proceeds / _paid(position, costs) - 1
    totals["cash"] += proceeds
    totals["finished"] += 1
    totals["wins"] += gain > 0
    totals["gains"] += max(gain, 0.0)
    totals["losses"] -= min(gain, 0.0)
    position["shares"] = 0.0


@step
def pay_out(account: Account, costs: Costs, session: int) -> None:
    """Make the session's payouts on symbols that have stopped trading."""
    totals = account.totals[0]
    totals["next_payout"] = NEVER
    for payout in account.payouts[totals["payouts_done"] :]:
        if payout["session"] > session:
            totals["next_payout"] = payout["session"]
            break
        totals["payouts_done"] += 1
        symbol, price = payout["symbol"], payout["price"]
        position, claim = account.positions[symbol], account.claims[symbol]
        if claim["shares"]:
            _pay_difference(account, costs, claim, price)
        if position["shares"] and payout["pays_holders"] and payout["session"] == session:
            if not payout["is_final"]:
                claim["shares"], claim["price"] = position["sign"] * position["shares"], price
                claim["trade"] = totals["finished"]
                totals["claims"] += 1
            close_position(account, costs, symbol, session, price, Reason.STOPPED_TRADING.value)
            _forget(account, symbol)


@step
def _pay_difference(account: Account, costs: Costs, claim: np.void, price: float) -> None:
    """It may leave the cash in debit."""
    totals, shares = account.totals[0], claim["shares"]
    difference = (shares - abs(shares) * costs.rate) * (price - claim["price"])
    totals["cash"] += difference
    totals["claims"] -= 1
    claim["shares"] = 0.0
    if len(account.trades):
        trade = account.trades[claim["trade"]]
        trade["exit_price"], trade["pnl"] = price, trade["pnl"] + difference
        trade["net_return"] = trade["pnl"] / (abs(shares) * trade["entry_price"] * (1 + costs.rate))


@step
def _forget(account: Account, symbol: int) -> None:
    totals, kept = account.totals[0], 0
    for at in range(totals["held"]):
        account.held[kept] = account.held[at]
        kept += account.held[at] != symbol
    totals["held"] = kept


@step
def list_open_positions(account: Account, costs: Costs, bars: RecordArray, session: int) -> int:
    """Add what is still held to the trades, at the last close, and count them all."""
    totals = account.totals[0]
    for at in range(totals["held"]):
        symbol = account.held[at]
        position, price = account.positions[symbol], bars[symbol]["close"]
        trade = account.trades[totals["finished"] + at]
        _write(trade, position, costs, worth_at(position, price), price)
        trade["symbol"], trade["exited"], trade["reason"] = symbol, session, Reason.STILL_OPEN.value
    count: int = totals["finished"] + totals["held"]
    return count


@step
def _paid(position: np.void, costs: Costs) -> float:
    paid: float = position["shares"] * position["price"] * (1 + costs.rate)
    return paid


@step
def _write(trade: np.void, position: np.void, costs: Costs, proceeds: float, price: float) -> None:
    paid = _paid(position, costs)
    trade["shares"] = position["sign"] * position["shares"]
    trade["entered"], trade["entry_price"] = position["entered"], position["price"]
    trade["exit_price"], trade["risk"] = price, position["risk"] * position["shares"]
    trade["stop"] = position["sign"] * position["stop"]
    trade["target"] = position["sign"] * position["target"]
    trade["pnl"], trade["net_return"] = proceeds - paid, proceeds / paid - 1


_REASONS = [reason.name.lower() for reason in Reason]


def finished(trades: RecordArray) -> RecordArray:
    """The trades that have been closed."""
    done: RecordArray = trades[trades["reason"] != Reason.STILL_OPEN.value]
    return done


def still_open(trades: RecordArray) -> RecordArray:
    """The positions that were still held at the end, valued at the last close."""
    held: RecordArray = trades[trades["reason"] == Reason.STILL_OPEN.value]
    return held


def trade_records(corpus: Corpus, trades: RecordArray) -> tuple[TradeRecord, ...]:
    """The trades as records, by day of entry and then symbol. A short has negative `shares`."""
    trades = trades[np.lexsort((trades["symbol"], trades["entered"]))]
    r_multiples = [
        pnl / risk if 0 < risk < math.inf else None
        for pnl, risk in trades[["pnl", "risk"]].tolist()
    ]
    columns = [
        [corpus.symbols[symbol] for symbol in trades["symbol"].tolist()],
        corpus.sessions[trades["entered"]].tolist(),
        trades["entry_price"].tolist(),
        corpus.sessions[trades["exited"]].tolist(),
        trades["exit_price"].tolist(),
        [_REASONS[reason] for reason in trades["reason"].tolist()],
        *(trades[name].tolist() for name in ("shares", "pnl", "net_return")),
        r_multiples,
    ]
    return tuple(map(TradeRecord, *columns))


def cut_orders_of(totals: RecordArray) -> CutOrders | None:
    """The orders that their size or the volume cap cut, from an account's totals. None if none."""
    cuts = CutOrders(*(totals[0][field.name].item() for field in fields(CutOrders)))
    return cuts if cuts.too_dear or cuts.capped else None


def outcomes_of(
    corpus: Corpus,
    span: Span,
    returns: Floats,
    trades: RecordArray,
    selection_days: Ints,
    cut_orders: CutOrders | None = None,
) -> Outcomes:
    """What rewards read, from a run's daily returns and trades.

    `trades` has the positions still open too, and numbers its symbols as the corpus does.
    """
    return Outcomes(
        corpus,
        span,
        Equity(returns, corpus.calendar.sessions_a_year),
        selection_days,
        lambda: Holds(trades["symbol"], trades["entered"], trades["exited"], trades["net_return"]),
        trades=trade_records(corpus, finished(trades)),
        cut_orders=cut_orders,
    )
