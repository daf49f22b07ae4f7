"""Candidates with no edge on real bars: persistent random scores over a random universe."""

from dataclasses import replace

import numpy as np
from scipy.signal import lfilter

from rainier_ab.scoring.baskets import Baskets, Ranking, Universe
from rainier_ab.scoring.outcomes import Equity
from rainier_ab.scoring.significance import Pair
from rainier_ab.scoring.windows import Span, Terms

NAMES = 46
BASKET_SIZE = 5
MEMORY = 0.9
# The share of a score's variance that all candidates have in common, as variants of one do.
SHARED = 0.5
HOLDOUT_DAYS, EMBARGO_DAYS = 63, 20


class NullMarket:
    """One draw: a stretch of `days` sessions that ends in a holdout, then `shadow_days` more."""

    def __init__(self, corpus, seed, days, horizon=5, shadow_days=0):
        self.random = np.random.default_rng(seed)
        self.length = days + shadow_days
        first = int(self.random.integers(corpus.first, corpus.last - self.length + 2))
        opens = first + days - HOLDOUT_DAYS
        self.train = Span(first, opens - 1, EMBARGO_DAYS)
        self.holdout = Span(opens, first + days - 1)
        priced = np.flatnonzero(~np.isnan(corpus.bars.close[:, first]))
        names = self.random.choice(priced, NAMES, replace=False)
        sessions = np.repeat(np.arange(first, first + self.length), NAMES)
        self.universe = Universe(corpus, Terms(horizon), sessions, np.tile(names, self.length))
        self.common = self.feature()
        self.champion = self.candidate()

    def feature(self):
        shocks = self.random.standard_normal((self.length, NAMES))
        shocks[0] /= np.sqrt(1 - MEMORY**2)
        return lfilter([1], [1, -MEMORY], shocks, axis=0).ravel()

    def baskets(self, scores):
        ranking = Ranking(self.universe, scores, (scores * 1e9).astype(np.int64))
        return Baskets(ranking, BASKET_SIZE, np.ones(len(self.universe.corpus.sessions), bool))

    def candidate(self):
        return self.baskets(np.sqrt(SHARED) * self.common + np.sqrt(1 - SHARED) * self.feature())

    def pair(self, challenger, span):
        return Pair(self.champion.outcomes(span), challenger.outcomes(span))


def with_edge(pairs, information_ratio):
    """The same challenger, with a steady gain that gives it this true information ratio."""
    d = np.concatenate([p.challenger.equity.returns - p.champion.equity.returns for p in pairs])
    drift = information_ratio * d.std() / np.sqrt(252)
    return [
        Pair(p.champion, replace(p.challenger, equity=Equity(p.challenger.equity.returns + drift)))
        for p in pairs
    ]
