"""The bars and costs that fills are made from."""

import math

import numpy as np

from rainier_ab.arrays import Floats, Ints
from rainier_ab.candidates.rules.book import BAR, Costs, Records
from rainier_ab.candidates.rules.settings import Account
from rainier_ab.compiled import kernel
from rainier_ab.market.calendar import ALWAYS_OPEN, Calendar
from rainier_ab.market.corpus import Corpus
from rainier_ab.market.tables import Action
from rainier_ab.scoring.windows import Span, Terms

VOLUME_BARS = 20


def costs_of(account: Account, terms: Terms, calendar: Calendar) -> Costs:
    is_fractional = account.fractional
    return Costs(
        capital=account.capital,
        rate=float(terms.cost),
        borrow=account.borrow_pct / 100 / calendar.sessions_a_year,
        volume_share=(account.max_volume_pct or math.inf) / 100,
        is_fractional=calendar.name == ALWAYS_OPEN if is_fractional is None else is_fractional,
    )


def tape_of(corpus: Corpus, symbols: Ints) -> Records:
    """[session, place in `symbols`]: each bar, and the mean volume of the bars up to it."""
    tape = np.empty((len(corpus.sessions), len(symbols)), BAR)
    _lay_out(tape, symbols, corpus.traded_open, *corpus.bars[1:])
    return tape


def payouts_of(corpus: Corpus, symbols: Ints) -> Records:
    """The corpus's payouts on these symbols, numbered by their place among them."""
    place = np.full(len(corpus.symbols), -1)
    place[symbols] = np.arange(len(symbols))
    payouts: Records = corpus.payouts[place[corpus.payouts["symbol"]] >= 0]
    payouts["symbol"] = place[payouts["symbol"]]
    return payouts


def lots_of(corpus: Corpus, symbols: Ints) -> Floats:
    """[session, place in `symbols`]: what a later reverse split leaves of a share, if any does."""
    place = {corpus.symbols[code]: at for at, code in enumerate(symbols.tolist())}
    splits = [
        (it.symbol, it.date, it.value)
        for it in corpus.actions
        if it.action == Action.SPLIT and it.value and it.value < 1 and it.symbol in place
    ]
    lots = np.ones((len(corpus.sessions) if splits else 0, len(symbols)))
    for symbol, day, left in splits:
        lots[corpus.sessions < np.datetime64(day), place[symbol]] *= left
    return lots


def last_traded(corpus: Corpus, span: Span) -> int:
    """Sessions past the end of the data have no return, which is not a return of 0."""
    return max(span.first, min(span.last, corpus.last_priced))


@kernel
def _lay_out(
    tape: Records,
    symbols: Ints,
    opens: Floats,
    highs: Floats,
    lows: Floats,
    closes: Floats,
    volumes: Floats,
) -> None:
    recent = np.zeros(len(tape))
    for place, symbol in enumerate(symbols):
        close, total, count = math.nan, 0.0, 0
        for session in range(len(tape)):
            bar, opened = tape[session, place], opens[symbol, session]
            bar["open"] = bar["high"] = bar["low"] = opened
            if not math.isnan(closes[symbol, session]):
                close = closes[symbol, session]
            if not math.isnan(opened):
                # Some published bars have an open or a close outside their range.
                bar["high"] = max(highs[symbol, session], opened, close)
                bar["low"] = min(lows[symbol, session], opened, close)
                recent[count] = volumes[symbol, session]
                total += recent[count] - (
                    recent[count - VOLUME_BARS] if count >= VOLUME_BARS else 0
                )
                count += 1
            bar["close"], bar["average_volume"] = close, total / max(min(count, VOLUME_BARS), 1)
