"""Every fill: entries, stops, targets and their costs, for strategies and planned trades alike.

Levels are kept multiplied by the position's sign, so that a short is a long upside down.
"""

import math

import numpy as np

from rainier_ab.candidates.rules.account import (
    LEAVING,
    NEVER,
    STAYING,
    Account,
    Costs,
    Reason,
    RecordArray,
    close_position,
    pay_out,
    prefetch,
    worth_at,
)
from rainier_ab.compiled import step

# A short sets aside its whole value, and is bought in while that still covers the loss and costs.
BUY_IN = 1.9


@step
def affordable_shares(
    account: Account,
    costs: Costs,
    bar_grid: RecordArray,
    session: int,
    symbol: int,
    price: float,
    budget: float,
) -> float:
    """The shares that the budget, the cash and the volume known at the signal's bar allow."""
    shares: float = min(budget / price, account.totals[0]["cash"] / (price * (1 + costs.rate)))
    if costs.volume_share < math.inf:
        shares = min(shares, costs.volume_share * bar_grid[session - 1, symbol]["average_volume"])
    if not costs.is_fractional:
        lot = account.lots[session, symbol] if len(account.lots) else 1.0
        shares = np.floor(shares / lot + 1e-9) * lot
    # An order for less than a cent is what rounding left of the cash.
    return shares if price > 0 and shares * price >= 0.01 else 0.0


@step
def count_order(
    account: Account, costs: Costs, signalled: np.void, price: float, budget: float, shares: float
) -> None:
    """Count an order that had cash and a price, and what its size or the volume cap left idle."""
    totals = account.totals[0]
    wanted = min(budget, totals["cash"] / (1 + costs.rate))
    is_capped = costs.volume_share * signalled["average_volume"] * price < wanted
    is_too_dear = not (is_capped or shares) and budget < price
    if price > 0 and wanted > 0 and (shares or is_capped or is_too_dear):
        totals["orders"] += 1
        totals["capped"] += is_capped
        totals["too_dear"] += is_too_dear
        totals["ordered"] += wanted
        totals["idle"] += (wanted - shares * price) * (is_capped or is_too_dear)


@step
def open_position(
    account: Account,
    costs: Costs,
    symbol: int,
    session: int,
    sign: float,
    price: float,
    shares: float,
) -> None:
    """Pay for `shares` at `price`, and hold them. `sign` is 1 for a long and -1 for a short."""
    totals, position = account.totals[0], account.positions[symbol]
    totals["cash"] = max(totals["cash"] - shares * price * (1 + costs.rate), 0.0)
    account.held[totals["held"]] = symbol
    totals["held"] += 1
    position["sign"], position["shares"], position["price"] = sign, shares, price
    position["best"], position["borrowed"] = sign * price, 0.0
    position["entered"], position["due"] = session, NEVER
    position["age"], position["exit"] = 0, STAYING


@step
def set_levels(position: np.void, stop: float, target: float, trail: float) -> None:
    """Set a new position's signed levels, and its trailing share. An absent one is infinite."""
    position["stop"], position["stop_reason"] = _decimal(stop), Reason.STOP_LOSS.value
    position["target"], position["trail"] = _decimal(target), trail
    if trail < math.inf:
        _trail(position)
    position["risk"] = position["best"] - position["stop"]
    if position["sign"] < 0 and position["stop"] < -BUY_IN * position["price"]:
        position["stop"], position["stop_reason"] = -BUY_IN * position["price"], Reason.BUY_IN.value


@step
def free_cash_at_open(account: Account, costs: Costs, bars: RecordArray, session: int) -> None:
    """Make the exits that fall at the open. Later ones cannot pay for that open's entries."""
    totals, kept = account.totals[0], 0
    for at in range(totals["held"]):
        symbol = account.held[at]
        if not _exits_at_open(account, costs, symbol, bars[symbol], session):
            account.held[np.uint32(kept)] = symbol
            kept += 1
    totals["held"] = kept


@step
def trade_bar(account: Account, costs: Costs, bars: RecordArray, session: int) -> float:
    """Take every position through the session, and give the account's return over it."""
    totals, kept, worth, gross = account.totals[0], 0, 0.0, 0.0
    if session >= totals["next_payout"]:
        pay_out(account, costs, session)
    for at in range(totals["held"]):
        symbol = account.held[at]
        position, bar = account.positions[symbol], bars[symbol]
        prefetch(bars, symbol + len(bars))  # Its next bar.
        if not math.isnan(bar["open"]) and _exits(account, costs, symbol, bar, session):
            continue
        value = position["shares"] * bar["close"]
        gross += value
        if position["sign"] < 0:
            position["borrowed"] += value * costs.borrow
            value = worth_at(position, bar["close"])
        worth += value
        account.held[np.uint32(kept)] = symbol
        kept += 1
    before, equity = totals["equity"], max(totals["cash"] + worth, 0.0)
    totals["held"], totals["gross"] = kept, gross
    if before == 0:  # A short has taken everything, and there is no way back.
        return 0.0
    totals["equity"], totals["peak"] = equity, max(totals["peak"], equity)
    change: float = equity / before - 1
    return change


@step
def _exits(account: Account, costs: Costs, symbol: int, bar: np.void, session: int) -> bool:
    """In order: at the open, at the stop, at the target, and at the close when time is up."""
    position = account.positions[symbol]
    sign = position["sign"]
    worst, best = (bar["low"], bar["high"]) if sign > 0 else (-bar["high"], -bar["low"])
    is_stopped, is_due = worst <= position["stop"], session >= position["due"]
    if not (position["exit"] == LEAVING or is_stopped or is_due or best >= position["target"]):
        position["age"] += 1
        earlier, position["best"] = position["best"], max(position["best"], best)
        if position["trail"] < math.inf and best > earlier:
            _trail(position)
        return False
    # A limit order that filled after the open may have missed the bar's best price.
    is_late = position["entered"] == session and position["price"] != bar["open"]
    if not is_late and _exits_at_open(account, costs, symbol, bar, session):
        return True
    if is_stopped:
        price, reason = sign * position["stop"], position["stop_reason"]
    elif (sign * bar["close"] if is_late else best) >= position["target"]:
        price, reason = sign * position["target"], Reason.TAKE_PROFIT.value
    elif is_due:
        price, reason = bar["close"], Reason.TIME.value
    else:
        return False
    close_position(account, costs, symbol, session, price, reason)
    return True


@step
def _exits_at_open(account: Account, costs: Costs, symbol: int, bar: np.void, session: int) -> bool:
    position = account.positions[symbol]
    opened = position["sign"] * bar["open"]
    if position["exit"] == LEAVING and not math.isnan(opened):
        reason = Reason.SIGNAL.value
    elif session > position["due"] and not math.isnan(opened):
        reason = Reason.TIME.value
    elif opened <= position["stop"]:
        reason = position["stop_reason"]
    elif opened >= position["target"]:
        reason = Reason.TAKE_PROFIT.value
    else:
        return False
    close_position(account, costs, symbol, session, bar["open"], reason)
    return True


@step
def _trail(position: np.void) -> None:
    level = _decimal(position["best"] - abs(position["best"]) * position["trail"])
    if level > position["stop"]:
        position["stop"], position["stop_reason"] = level, Reason.TRAILING_STOP.value


@step
def _decimal(level: float) -> float:
    """Rounded. In binary 3.3 less 10% is under 2.97, and a low of 2.97 would miss it."""
    scale = 1e11
    if abs(level) >= 1e3:
        scale = 1e8
    elif abs(level) < 1e-2:
        scale = 1e16
    rounded: float = np.rint(level * scale) / scale
    return rounded
