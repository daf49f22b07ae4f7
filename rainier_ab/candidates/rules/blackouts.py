"""When nothing is entered on paper. These are no settings, so no strategy can loosen them."""

import numpy as np

from rainier_ab.arrays import Flags
from rainier_ab.candidates.rules import outside
from rainier_ab.candidates.rules.market import Market
from rainier_ab.candidates.rules.settings import BLACKOUT_SERIES

BLACKOUT_BEFORE, BLACKOUT_AFTER = 3, 1
ANOMALY_SESSIONS = 5
FALL, RISE = 0.70, 1.80  # A close this far from the one before is wild, whether real or not.


def unfit_for_entry(market: Market, first: int) -> Flags:
    """A grid of the closes from `first` on near a known event, or soon after a wild bar."""
    unfit = np.zeros(market.tape.shape, bool)
    earliest = max(0, first - ANOMALY_SESSIONS)
    unfit[earliest:] = _anomalies(market, earliest)
    for name in BLACKOUT_SERIES:
        if outside.is_stored(market, name):
            unfit |= outside.near_event(market, name, BLACKOUT_BEFORE, BLACKOUT_AFTER) > 0
    unfit[:first] = False
    return unfit


def _anomalies(market: Market, first: int) -> Flags:
    opened, high, low, close, volume = (it[market.codes, first:].T for it in market.corpus.bars)
    before = market.tape[first:-1]
    is_odd = (np.maximum(opened, close) > high) | (np.minimum(opened, close) < low)
    move = close[1:] / before["close"]
    is_odd[1:] |= (move <= FALL) | (move >= RISE)
    is_odd[1:] |= (volume[1:] == 0) & (before["average_volume"] > 0)
    so_far = np.cumsum(is_odd, axis=0, dtype=np.int64)
    so_far[ANOMALY_SESSIONS:] -= so_far[:-ANOMALY_SESSIONS].copy()
    is_recent: Flags = so_far > 0
    return is_recent
