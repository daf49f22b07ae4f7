"""The names that a candidate ranks each day, and the order that it puts them in."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rainier_ab.arrays import Floats, Ints, offsets
from rainier_ab.compiled import kernel, step
from rainier_ab.market.corpus import Corpus
from rainier_ab.scoring.book import NO_PICK, forward_returns, tape_of
from rainier_ab.scoring.windows import Terms

MIN_NAMES_TO_CORRELATE = 3


class Universe:
    """One row for each session and name, by session. Candidates that rank these rows share it."""

    def __init__(self, corpus: Corpus, terms: Terms, session: Ints, symbol: Ints) -> None:
        self.corpus = corpus
        self.terms = terms
        self.session = session
        self.symbol = symbol
        self.starts = offsets(np.bincount(session, minlength=len(corpus.sessions)))
        self.tape = tape_of(corpus, terms)
        self._returns: dict[int, Floats] = {}

    def forward_returns(self, horizon: int) -> Floats:
        """Each row's return after costs over `horizon` sessions. NaN if unknown."""
        if horizon not in self._returns:
            self._returns[horizon] = forward_returns(self.tape, self.symbol, self.session, horizon)
        return self._returns[horizon]

    @cached_property
    def mean_loss(self) -> Floats:
        """For each session, over the names that have a forward return."""
        returns = self.forward_returns(self.terms.horizon)
        known, length = ~np.isnan(returns), len(self.corpus.sessions)
        losses = np.bincount(self.session[known], np.maximum(0, -returns[known]), length)
        with np.errstate(invalid="ignore"):
            return losses / np.bincount(self.session[known], minlength=length)

    @cached_property
    def return_ranks(self) -> Floats:
        return centred_ranks(self.starts, self.forward_returns(self.terms.horizon))


@dataclass(frozen=True)
class Ranking:
    """For each row of a universe: its score, and a key that is highest for the first name."""

    universe: Universe
    composite: Floats
    key: Ints

    def top_rows(self, size: int) -> Ints:
        """[session, position]: the first rows of each session, padded with NO_PICK."""
        return _top_rows(self.universe.starts, self.key, size)

    @cached_property
    def ordered_rows(self) -> Ints:
        """Every row, by session and then position."""
        rows = self.top_rows(max(1, int(np.diff(self.universe.starts).max()))).ravel()
        ordered: Ints = rows[rows != NO_PICK]
        return ordered

    def rank_correlations(self) -> Floats:
        """For each session, Spearman's correlation of composite with forward return."""
        return _rank_correlations(self.universe.starts, self.composite, self.universe.return_ranks)


@kernel
def _top_rows(starts: Ints, key: Ints, size: int) -> Ints:
    top = np.full((len(starts) - 1, size), NO_PICK)
    best = np.empty(size, np.int64)
    for session in range(len(starts) - 1):
        filled = 0
        for row in range(starts[session], starts[session + 1]):
            if filled == size and key[row] <= best[size - 1]:
                continue
            filled = min(filled + 1, size)
            at = filled - 1
            while at > 0 and best[at - 1] < key[row]:
                best[at], top[session, at] = best[at - 1], top[session, at - 1]
                at -= 1
            best[at], top[session, at] = key[row], row
    return top


@step
def _centre_ranks(values: Floats, ranks: Floats) -> None:
    """Each value's count of lower values less its count of higher ones. NaN is neither."""
    # Counting has no branch to mispredict, so it beats sorting at the size of a day's list.
    for at in range(len(values)):
        value, balance = values[at], 0
        for other in range(len(values)):
            balance += int(values[other] < value) - int(values[other] > value)
        ranks[at] = math.nan if math.isnan(value) else balance


@kernel
def centred_ranks(starts: Ints, values: Floats) -> Floats:
    """Ranks within each session, from 1 - n to n - 1. Ties share a rank, and NaN has none."""
    ranks = np.empty(len(values))
    for session in range(len(starts) - 1):
        first, end = starts[session], starts[session + 1]
        _centre_ranks(values[first:end], ranks[first:end])
    return ranks


@kernel
def _rank_correlations(starts: Ints, scores: Floats, return_ranks: Floats) -> Floats:
    comparable = np.empty(len(scores))
    for row in range(len(scores)):
        comparable[row] = math.nan if math.isnan(return_ranks[row]) else scores[row]
    score_ranks = centred_ranks(starts, comparable)
    correlations = np.full(len(starts) - 1, np.nan)
    for session in range(len(starts) - 1):
        names, product, score_spread, return_spread = 0, 0.0, 0.0, 0.0
        for row in range(starts[session], starts[session + 1]):
            if not math.isnan(score_ranks[row]):
                names += 1
                product += score_ranks[row] * return_ranks[row]
                score_spread += score_ranks[row] ** 2
                return_spread += return_ranks[row] ** 2
        if names >= MIN_NAMES_TO_CORRELATE:
            correlations[session] = product / math.sqrt(score_spread * return_spread)
    return correlations
