"""The money-flow and sector layers: which names are ranked each day, and how strongly."""

from dataclasses import dataclass

import numpy as np

from rainier_ab.arrays import Flags, Floats, Ints
from rainier_ab.market.corpus import Corpus
from rainier_ab.market.money_flow import Book

LONG_IN, SHORT_IN = "Long in", "Short in"
TOP_RANK = 30
BULLISH_BALANCE = 0.3
SECTOR_BOOST = 0.1

# In hundredths, so that the sums are exact and need no rounding.
BASE_STRENGTH = 50
GAINS = {"latest_inflow": 20, "top_rank": 15, "rank_rose": 10, "three_inflows": 5}


@dataclass(frozen=True)
class MoneyFlow:
    """The money-flow and sector scores of each `Long in` name in each session's top 100."""

    book_row: Ints
    session: Ints
    symbol: Ints
    gains: dict[str, Flags]
    hundredths: Ints
    sector_balance: Floats

    @property
    def strength(self) -> Floats:
        """The money-flow score, from 0.5 to 1."""
        return self.hundredths / 100

    @property
    def sector_boost(self) -> Floats:
        """The sector score: 0.1 in a bullish sector, and otherwise 0."""
        return np.where(self.sector_balance > BULLISH_BALANCE, SECTOR_BOOST, 0.0)

    @property
    def boosted(self) -> Floats:
        """The sum of the two, without rounding error."""
        return (self.hundredths + np.rint(self.sector_boost * 100)) / 100


def money_flow(corpus: Corpus, ignore_case: bool) -> MoneyFlow:
    """Score every session, from the books and capital flow that were known on its evening."""
    top = corpus.top
    row = np.flatnonzero(top.has_label(LONG_IN, ignore_case))
    session, symbol = top.session[row], top.symbol_codes(corpus.symbols)[row]
    streak = corpus.flow.inflow_streak(symbol, corpus.sessions[session])
    gains = {
        "latest_inflow": streak >= 1,
        "top_rank": top.rank[row] <= TOP_RANK,
        "rank_rose": top.change[row] > 0,
        "three_inflows": streak >= 3,
    }
    hundredths = np.full(len(row), BASE_STRENGTH)
    for name, is_earned in gains.items():
        hundredths += GAINS[name] * is_earned
    balance = _sector_balance(corpus, ignore_case, row)
    return MoneyFlow(row, session, symbol, gains, hundredths, balance)


def _sector_balance(corpus: Corpus, ignore_case: bool, top_rows: Ints) -> Floats:
    """(`Long in` - `Short in`) / all rows of both books, for the sector of each given row."""
    sectors = sorted({*corpus.top.sectors, *corpus.bottom.sectors})
    size = len(corpus.sessions) * len(sectors)

    def cells(book: Book) -> Ints:
        sector = np.array([sectors.index(name) for name in book.sectors], np.int64)
        return book.session * len(sectors) + sector[book.sector]

    net, total = np.zeros(size), np.zeros(size)
    for book in (corpus.top, corpus.bottom):
        cell = cells(book)
        vote = book.has_label(LONG_IN, ignore_case) * 1.0 - book.has_label(SHORT_IN, ignore_case)
        net += np.bincount(cell, vote, size)
        total += np.bincount(cell, minlength=size)
    cell = cells(corpus.top)[top_rows]
    return net[cell] / total[cell]
