"""The sessions on which most ranked names have enough bars to be screened."""

import numpy as np
import pandas as pd

from rainier_ab.arrays import Flags, Ints
from rainier_ab.candidates.screener.money_flow import LONG_IN
from rainier_ab.market.corpus import Corpus

MONTHS_KNOWN = 6


def oldest_known(corpus: Corpus) -> Ints:
    """For each session, the first one whose bar the screener still sees."""
    cut = pd.DatetimeIndex(corpus.sessions) - pd.DateOffset(months=MONTHS_KNOWN)
    return np.searchsorted(corpus.sessions, cut.to_numpy("datetime64[D]"), "right")


def has_charts(corpus: Corpus, min_daily_bars: int) -> Flags:
    """A day that ranks no name is judged by all those in its book."""
    top = corpus.top
    is_ranked = top.has_label(LONG_IN, True)
    ranks_none = np.bincount(top.session, is_ranked, len(corpus.sessions)) == 0
    rows = is_ranked | ranks_none[top.session]
    return most_have_bars(
        corpus, top.session[rows], top.symbol_codes(corpus.symbols)[rows], min_daily_bars
    )


def most_have_bars(corpus: Corpus, session: Ints, symbol: Ints, min_daily_bars: int) -> Flags:
    """For each of the corpus's sessions, whether most of the symbols given for it have."""
    before = np.zeros((len(corpus.symbols), len(corpus.sessions) + 1), np.int32)
    np.cumsum(~np.isnan(corpus.bars.close), axis=1, out=before[:, 1:])
    bars = before[symbol, session + 1] - before[symbol, oldest_known(corpus)[session]]
    votes = np.where(bars >= min_daily_bars, 1, -1)
    return np.bincount(session, votes, len(corpus.sessions)) > 0
