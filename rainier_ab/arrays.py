"""Names for the array types that pass between modules."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Dates = NDArray[np.datetime64]


def ranges(starts: Ints, counts: Ints) -> Ints:
    """The runs `start, start + 1, ...` of each given length, end to end."""
    ends = np.cumsum(counts)
    runs: Ints = np.repeat(starts - (ends - counts), counts) + np.arange(counts.sum())
    return runs


def offsets(counts: Ints) -> Ints:
    """Where each group of the given size starts, and then where the last one ends."""
    return np.concatenate(([0], np.cumsum(counts)))


def row_bytes(rows: Floats) -> list[bytes]:
    """Each row's bytes, which are quicker to make and to look up than a tuple."""
    rows = np.ascontiguousarray(rows)
    keys: list[bytes] = rows.view(f"V{rows.shape[1] * rows.itemsize}")[:, 0].tolist()
    return keys
