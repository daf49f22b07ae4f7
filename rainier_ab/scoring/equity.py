"""A candidate's daily returns: the input of `equity` rewards and of every statistic."""

import math
from collections.abc import Iterator
from itertools import repeat
from typing import NamedTuple

import numpy as np

from rainier_ab.arrays import Floats, Ints
from rainier_ab.compiled import kernel, reduction

# A daily return smaller than this is rounding error.
NEGLIGIBLE = 1e-12


class Summary(NamedTuple):
    """The figures of daily returns that one compiled pass gives."""

    growth: float  # Final equity, from a start of 1.
    mean: float
    deviation: float  # With n - 1 degrees of freedom.
    downside: float  # The root mean square of the returns, gains counting as 0.
    skew: float
    kurtosis: float  # Raw: 3 for a normal distribution.


_FIGURES = len(Summary._fields)


class Equity:
    """Daily returns, oldest first, of a book that starts at 1."""

    __slots__ = ("returns", "sessions_a_year", "summary")

    def __init__(self, returns: Floats, sessions_a_year: int = 252) -> None:
        self.returns = np.ascontiguousarray(returns, np.float64)
        self.sessions_a_year = sessions_a_year
        self.summary = Summary(*_summarize(self.returns))

    @classmethod
    def each(cls, returns: Floats, lengths: Ints, sessions_a_year: int) -> Iterator["Equity"]:
        """One for the first `lengths` returns of each row, all summarised in one compiled call."""
        columns, width = _summarize_rows(returns, lengths).tolist(), returns.shape[1]
        summaries = map(tuple.__new__, repeat(Summary), zip(*columns, strict=True))
        for row, length, summary in zip(returns, lengths.tolist(), summaries, strict=True):
            equity = object.__new__(cls)
            equity.returns = row if length == width else row[:length]
            equity.sessions_a_year, equity.summary = sessions_a_year, summary
            yield equity

    @property
    def log_returns(self) -> Floats:
        """The loss of everything has no logarithm, so it counts as the loss of nearly all."""
        return np.log1p(np.maximum(self.returns, -0.999999))

    @property
    def curve(self) -> Floats:
        """Equity at each close, the opening 1 included."""
        return np.cumprod(np.append(1.0, 1 + self.returns), dtype=np.float64)

    @property
    def drawdowns(self) -> Floats:
        """The fall from the peak so far at each point of `curve`, as a positive share."""
        return _drawdowns(self.returns)[0]

    @property
    def max_drawdown(self) -> float:
        return _drawdowns(self.returns)[1]

    @property
    def has_losses(self) -> bool:
        return self.summary.downside > NEGLIGIBLE

    @property
    def daily_sharpe(self) -> float | None:
        summary = self.summary
        return summary.mean / summary.deviation if summary.deviation > NEGLIGIBLE else None


@kernel
def _drawdowns(returns: Floats) -> tuple[Floats, float]:
    falls, growth, peak, greatest = np.zeros(len(returns) + 1), 1.0, 1.0, 0.0
    for at, gain in enumerate(returns):
        growth *= 1 + gain
        peak = max(peak, growth)
        falls[at + 1] = 1 - growth / peak
        greatest = max(greatest, falls[at + 1])
    return falls, greatest


@kernel
def _summarize_rows(returns: Floats, lengths: Ints) -> Floats:
    columns = np.empty((_FIGURES, len(lengths)))
    for row, length in enumerate(lengths):
        for at, figure in enumerate(_summarize(returns[row][:length])):
            columns[at, row] = figure
    return columns


@reduction
def _summarize(returns: Floats) -> tuple[float, float, float, float, float, float]:
    count, growth, total, losses = len(returns), 1.0, 0.0, 0.0
    for at in range(count):
        growth *= 1 + returns[at]
        total += returns[at]
        losses += min(returns[at], 0.0) ** 2
    mean = total / count
    second = third = fourth = 0.0
    for at in range(count):
        apart = returns[at] - mean
        second += apart**2
        third += apart**3
        fourth += apart**4
    deviation = math.sqrt(second / (count - 1)) if count > 1 else math.nan
    variance = second / count
    skew, kurtosis = third / count / (variance * math.sqrt(variance)), fourth / count / variance**2
    return growth, mean, deviation, math.sqrt(losses / count), skew, kurtosis
