"""Whether the names that were delisted seem to have been left out of the data."""

import numpy as np

from rainier_ab.arrays import Flags

# Among this many names over a year, some are all but sure to be delisted.
SURVIVORS_THAT_SURPRISE = 100
# A low guess at the share of names that merge or fail in a year. A quarter of it is far too few.
DELISTED_A_YEAR, FAR_TOO_FEW = 0.04, 0.25
LAST_SESSIONS = 5


def survivorship_warnings(has_bar: Flags, sessions_a_year: int) -> list[str]:
    """`has_bar` is [symbol, session], over the window."""
    traded, years = has_bar[has_bar.any(axis=1)], has_bar.shape[1] / sessions_a_year
    if len(traded) * min(years, 1) < SURVIVORS_THAT_SURPRISE:
        return []
    # Last days that only a few names have yet are late data, and not the end of all the others.
    priced = traded.sum(axis=0)
    end = int(np.flatnonzero(priced * 2 >= np.median(priced[priced > 0]))[-1])
    stopped = int((~traded[:, max(0, end + 1 - LAST_SESSIONS) :].any(axis=1)).sum())
    expected = DELISTED_A_YEAR * priced.sum() / sessions_a_year
    if stopped > max(1, FAR_TOO_FEW * expected):
        return []
    return [
        f"Survivorship: {stopped or 'none'} of {len(traded)} priced names stopped trading in this "
        f"window, where a real market would lose about {expected:.0f}. If delisted names were left "
        "out of the data, every return here is too high."
    ]
