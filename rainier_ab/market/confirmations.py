"""The user's answer to a suspect move, which is stored as an action."""

import math
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime

import numpy as np
import pyarrow as pa

from rainier_ab.digests import digest
from rainier_ab.errors import (
    InvalidOptionError,
    NotFoundError,
    RefusedError,
    unknown,
)
from rainier_ab.market.actions import ANSWERS, CorporateAction, overnight_gap
from rainier_ab.market.columns import distinct
from rainier_ab.market.corpus import Corpus, build_corpus
from rainier_ab.market.history import History, Scope, is_merger
from rainier_ab.market.suspects import find_suspects
from rainier_ab.market.symbols import canonical_symbol
from rainier_ab.market.tables import ACTIONS, BOOKS, SOURCES, Action, SourceRecord
from rainier_ab.results import Result
from rainier_ab.store.tables import Store
from rainier_ab.window import Window

CHOICES = {action.replace("_", "-"): action for action in (*ANSWERS, Action.RENAME)}
_FORWARD = (6 / 5, 5 / 4, 4 / 3, 3 / 2, 5 / 2, *range(2, 9), 10, 12, 15, 20, 25, 30, 40, 50, 100)
USUAL_SPLITS = (*_FORWARD, *(1 / ratio for ratio in _FORWARD))
NIGHTS_MOVE = 0.05  # How far a gap may be from the split that is taken to explain it.
LEAST_PAYMENT = 0.03  # A smaller gap down is no measure of what was paid.


@dataclass(frozen=True)
class Confirmation(Result):
    """A stored answer to a suspect move. `str` gives it as a sentence."""

    symbol: str
    date: date
    ratio: float | None  # The day's close over the close before, as published.
    action: Action
    value: float | None
    new_symbol: str | None
    warnings: list[str] = field(default_factory=list, compare=False)

    def summary(self) -> str:
        """The answer as a sentence."""
        return f"Confirmed: {self}."

    def __str__(self) -> str:
        move = "" if self.ratio is None else f" ({self.ratio - 1:+.0%})"
        return f"{self.symbol} on {self.date}{move} {self._what}"

    @property
    def _what(self) -> str:
        worth = "" if self.value is None else f" at {self.value:g} a share"
        match self.action:
            case Action.SPLIT if self.value and self.value < 1:
                return f"was a 1-for-{1 / self.value:.4g} reverse split"
            case Action.SPLIT:
                return f"was a split into {self.value:.4g} shares for each one"
            case Action.SPIN_OFF:
                return f"was a spin-off or special dividend{worth or ', worth its opening gap'}"
            case Action.BAD_BAR:
                return "was a bad bar, and counts as missing"
            case Action.DELISTING:
                return f"was delisted{worth or ', at no known price'}"
            case Action.RENAME:
                return f"became {self.new_symbol}"
        return "really did not trade" if self.ratio is None else "was a real move"


def record_confirmation(
    store: Store,
    history: History,
    symbol: str,
    day: date,
    choice: str = "real",
    value: float | None = None,
    new_symbol: str | None = None,
) -> Confirmation:
    """Check an answer against `history`, which has all the stored prices, and store it.

    It replaces any earlier answer for that symbol and day.
    """
    symbol, new_symbol = canonical_symbol(symbol), new_symbol and canonical_symbol(new_symbol)
    action = _action(choice, value, new_symbol)
    known = {*distinct(history.prices["symbol"])}
    for name in filter(None, [symbol, new_symbol]):
        if name not in known and name not in distinct(
            store.read(BOOKS, columns=["symbol"])["symbol"]
        ):
            raise NotFoundError(unknown("symbol", name, known))
    if symbol == new_symbol:
        raise InvalidOptionError(f"--to is the new ticker of {symbol}, so it cannot be {symbol}.")
    if new_symbol and is_merger(history.prices, symbol, new_symbol, day):
        raise RefusedError(
            f"{new_symbol} traded beside {symbol} before {day}, so it is another security. For a "
            f"merger, give what a share of {symbol} was paid: --as delisting --value PRICE."
        )
    earlier = [it for it in history.actions if it[:2] == (symbol, day) and it.action in ANSWERS]
    unanswered = tuple(each for each in history.actions if each not in earlier)
    corpus = _corpus_around(replace(history, actions=unanswered), symbol, day)
    code, session = corpus.code(symbol, day), corpus.session(day)
    before = corpus.latest_close[code, session - 1] if session else math.nan
    opened, close = corpus.bars.open[code, session], corpus.bars.close[code, session]
    ratio = None if np.isnan(close / before) else round(float(close / before), 4)

    if action in (Action.SPLIT, Action.SPIN_OFF, Action.BAD_BAR) and ratio is None:
        raise NotFoundError(
            f"{symbol} has no move on {day}. `rainier-ab status` lists the suspects."
        )
    if action == Action.REAL:
        is_suspect = (corpus.symbols[code], day) in [
            (s.symbol, s.date) for s in find_suspects(corpus)
        ]
        if not (is_suspect or earlier or np.isnan(close)):
            raise NotFoundError(
                f"{symbol} has no suspect move on {day}. `rainier-ab status` lists them."
            )
        value = ratio
    if action == Action.SPLIT and value is None:
        value = _usual_split(overnight_gap(opened, close, before), symbol, day)
    if action == Action.SPIN_OFF and value is None:
        gap = overnight_gap(opened, close, before)
        if gap > 1 - LEAST_PAYMENT:
            raise InvalidOptionError(
                f"The gap of {symbol} on {day} ({gap - 1:+.1%}) is too small for a payment. Check "
                "the date, or give its worth a share with --value."
            )
    if action in (Action.SPLIT, Action.SPIN_OFF) and value is not None:
        tried = corpus.with_actions([CorporateAction(corpus.symbols[code], day, action, value)])
        if tried.latest_close[code, session - 1] == before:
            raise InvalidOptionError(
                f"{symbol} went from {before:g} to open at {opened:g} on {day}, which does not "
                f"fit --value {value:g}. A split's value is the new shares for each old one, and "
                "a spin-off's is its worth a share."
            )
    answer = Confirmation(symbol, day, ratio, action, value, new_symbol)
    if earlier != [CorporateAction(symbol, day, action, value, new_symbol)]:
        _append(store, answer)
    return answer


def _action(choice: str, value: float | None, new_symbol: str | None) -> Action:
    if (action := CHOICES.get(choice.strip().lower().replace("_", "-").replace(" ", "-"))) is None:
        raise InvalidOptionError(
            f"{unknown('answer', choice, CHOICES)} A special dividend is a spin-off."
        )
    if (action == Action.RENAME) != bool(new_symbol):
        raise InvalidOptionError("--as rename and --to TICKER go together.")
    if value is not None and action not in (Action.SPLIT, Action.SPIN_OFF, Action.DELISTING):
        raise InvalidOptionError("--value is for a split, a spin-off or a delisting. Give --as.")
    if value is not None and not (0 < value < math.inf or (action, value) == (Action.DELISTING, 0)):
        raise InvalidOptionError(f"--value is {value:g}. Give a number above 0.")
    return action


def _corpus_around(history: History, symbol: str, day: date) -> Corpus:
    days = history.prices["date"].unique().to_pylist()
    if not history.calendar.is_session(day) or not min(days) <= day <= max(days):
        raise InvalidOptionError(
            f"{day} is not a session within the stored prices, {min(days)}..{max(days)}. "
            "Check the date."
        )
    scope = Scope(books=False, symbols=frozenset([symbol]), warm_up=0)
    return build_corpus(history, Window(min(days), max(days)), scope)


def _usual_split(gap: float, symbol: str, day: date) -> float:
    nearest = min(USUAL_SPLITS, key=lambda ratio: abs(math.log(ratio * gap)))
    if abs(math.log(nearest * gap)) > NIGHTS_MOVE:
        raise InvalidOptionError(
            f"The gap of {symbol} on {day} ({gap - 1:+.1%}) fits no usual split. Give the new "
            "shares for each old one, as in --value 4, or --value 0.1 for 1-for-10."
        )
    return nearest


def _append(store: Store, answer: Confirmation) -> None:
    """Store it with a row of `sources`, so that whatever used that day sees the change."""
    content = {name: value for name, value in vars(answer).items() if name != "warnings"}
    source = SourceRecord(
        source=digest(content),
        name=f"confirm {answer.symbol} {answer.date}",
        table=ACTIONS.name,
        first=answer.date,
        last=answer.date,
        added=1,
        revised=0,
        ingested_at=datetime.now(UTC),
    )
    row = content | {"source": source["source"], "action": str(answer.action)}
    with store.transaction() as transaction:
        transaction.append(ACTIONS, pa.Table.from_pylist([row], ACTIONS.schema))
        SOURCES.append(transaction, [source])
