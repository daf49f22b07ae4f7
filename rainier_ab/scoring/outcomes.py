"""What happened to a candidate over a span: the inputs of the three kinds of reward."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from rainier_ab.arrays import Floats, Ints
from rainier_ab.market.corpus import Corpus, Regime
from rainier_ab.results import Result
from rainier_ab.scoring.equity import Equity
from rainier_ab.scoring.scorecard import CutOrders
from rainier_ab.scoring.windows import Span

if TYPE_CHECKING:
    from rainier_ab.scoring.baskets import BasketOutcomes


@dataclass(frozen=True)
class TradeRecord:
    """A finished trade. Prices are before costs, and `pnl` and `net_return` after them."""

    symbol: str
    entry_date: date
    entry_price: float
    exit_date: date
    exit_price: float
    reason: str
    shares: float
    pnl: float
    net_return: float
    r_multiple: float | None = None


class Holds(NamedTuple):
    """Every position taken, as corpus numbers, with its return after costs."""

    symbol: Ints
    bought: Ints
    sold: Ints
    net_return: Floats


@dataclass(frozen=True, slots=True)
class Outcomes(Result):
    """`equity.returns[i]` runs from the close of session `span.first + i` to the next close."""

    corpus: Corpus
    span: Span
    equity: Equity
    selection_days: Ints  # The sessions on which it chose anything.
    holds: Callable[[], Holds]
    basket: "BasketOutcomes | None" = None
    trades: tuple[TradeRecord, ...] | None = None
    extension: Mapping[str, str | float | None] | None = None  # A type's own scorecard figures.
    interrupted: str | None = None  # Why it was kept from trading on some day of the span.
    cut_orders: CutOrders | None = None

    def in_regime(self, regime: Regime) -> "Outcomes":
        """The returns and choices that followed a close in `regime`.

        A day's own regime would not do: a crash would be filed under the bear market it began.
        """
        corpus, returns = self.corpus, self.equity.returns
        is_in = corpus.regimes == regime.value
        returns = returns[is_in[self.span.first : self.span.first + len(returns)]]
        trades = self.trades and tuple(
            trade for trade in self.trades if is_in[corpus.session(trade.entry_date) - 1]
        )
        return Outcomes(
            corpus,
            self.span,
            Equity(returns, self.equity.sessions_a_year),
            self.selection_days[is_in[self.selection_days]],
            self.holds,
            self.basket and self.basket.on(is_in),
            trades,
            interrupted=self.interrupted,
        )

    def rows(self) -> list[dict[str, object]]:
        """One for each day: its return, and the equity after it, from a start at 1."""
        days = self.return_dates, self.equity.returns.tolist(), self.equity.curve[1:].tolist()
        return [{"date": d, "return": r, "equity": e} for d, r, e in zip(*days, strict=True)]

    def _json_value(self) -> object:
        return self.rows()

    @property
    def return_dates(self) -> list[date]:
        first = self.span.first + 1
        days: list[date] = self.corpus.sessions[first : first + len(self.equity.returns)].tolist()
        return days


def benchmark_equity(corpus: Corpus, first: int, length: int) -> Equity | None:
    """Holding the benchmark from the close of `first`, with no costs. None where it has no bars."""
    closes = corpus.latest_close[corpus.symbols.index(corpus.benchmark), first : first + length + 1]
    if np.isnan(closes).any():
        return None
    return Equity(closes[1:] / closes[:-1] - 1, corpus.calendar.sessions_a_year)
