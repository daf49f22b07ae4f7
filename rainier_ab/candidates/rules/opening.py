"""How the orders of a close get cash, and become positions at the next open."""

import math

import numpy as np

from rainier_ab.arrays import Ints
from rainier_ab.candidates.rules import fills
from rainier_ab.candidates.rules.book import Book, Costs, Records
from rainier_ab.candidates.rules.decisions import Style
from rainier_ab.compiled import step


@step
def order_by_priority(orders: Records, count: int, queue: Ints) -> None:
    """Highest first and undefined last. Equals keep the universe's order. It is Shell's sort."""
    for at in range(count):
        queue[at] = at
        if math.isnan(orders[at]["priority"]):
            orders[at]["priority"] = -math.inf
    gap = count
    while gap > 1:
        gap = 1 if gap < 16 else gap * 5 // 11
        for at in range(gap, count):
            moved, place = queue[at], at
            while place >= gap and _goes_before(orders, moved, queue[place - gap]):
                queue[place] = queue[place - gap]
                place -= gap
            queue[place] = moved


@step
def _goes_before(orders: Records, one: int, other: int) -> bool:
    ours, theirs = orders[one]["priority"], orders[other]["priority"]
    return bool(ours > theirs or (ours == theirs and one < other))


@step
def all_fit(book: Book, costs: Costs, style: Style, orders: Records, count: int) -> bool:
    """Whether there is cash and room for every order, with nothing sold first."""
    account, needed = book.account[0], 0.0
    for at in range(count):
        needed += (
            orders[at]["budget"] if account["held"] + count <= orders[at]["room"] else math.inf
        )
    return bool(needed * (1 + style.is_pair) * (1 + costs.rate) < account["cash"])


@step
def fill_order(
    book: Book, costs: Costs, style: Style, tape: Records, order: np.void, session: int
) -> None:
    budget, first, legs = order["budget"], order["symbol"], 1 + style.is_pair
    if book.account[0]["held"] + 1 > order["room"]:
        return
    if style.is_pair:
        budget = _matched_budget(book, costs, tape, session, budget)
    for symbol in range(first, first + legs):
        price, sign = tape[session, symbol]["open"], style.sign if symbol == first else -1.0
        shares = fills.affordable(book, costs, tape, session, symbol, price, budget)
        if len(book.trades):
            fills.count_order(
                book, costs, tape[session - 1, symbol], price, order["budget"], shares
            )
        if shares > 0:
            fills.enter(book, costs, symbol, session, sign, price, shares)
            stop = sign * price - price * order["stop"]
            target = sign * price + price * order["target"]
            fills.protect(book.positions[symbol], stop, target, order["trail"])


@step
def _matched_budget(book: Book, costs: Costs, tape: Records, session: int, budget: float) -> float:
    """What both legs of a pair can take, or 0 unless both can trade."""
    budget = min(budget, book.account[0]["cash"] / 2 / (1 + costs.rate))
    if costs.volume_share < math.inf:
        for leg in range(2):
            shares = costs.volume_share * tape[session - 1, leg]["average_volume"]
            budget = min(budget, shares * tape[session, leg]["open"])
    for leg in range(2):
        price = tape[session, leg]["open"]
        if fills.affordable(book, costs, tape, session, leg, price, budget) == 0:
            return 0.0
    return budget
