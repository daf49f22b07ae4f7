"""From the engine's arrays to the outcomes that every reward reads."""

import math
from dataclasses import fields

import numpy as np

from rainier_ab.arrays import Floats, Ints
from rainier_ab.candidates.rules.account import Reason, Records
from rainier_ab.market.corpus import Corpus
from rainier_ab.scoring.equity import Equity
from rainier_ab.scoring.outcomes import Holds, Outcomes, TradeRecord
from rainier_ab.scoring.scorecard import CutOrders
from rainier_ab.scoring.windows import Span

_REASONS = [reason.name.lower() for reason in Reason]


def finished(trades: Records) -> Records:
    """The trades that have been closed."""
    done: Records = trades[trades["reason"] != Reason.STILL_OPEN.value]
    return done


def still_open(trades: Records) -> Records:
    """The positions that were still held at the end, valued at the last close."""
    held: Records = trades[trades["reason"] == Reason.STILL_OPEN.value]
    return held


def trade_records(corpus: Corpus, trades: Records) -> tuple[TradeRecord, ...]:
    """The trades as records, by day of entry and then symbol. A short has negative `shares`."""
    trades = trades[np.lexsort((trades["symbol"], trades["entered"]))]
    r_multiples = [
        pnl / risk if 0 < risk < math.inf else None
        for pnl, risk in trades[["pnl", "risk"]].tolist()
    ]
    columns = [
        [corpus.symbols[symbol] for symbol in trades["symbol"].tolist()],
        corpus.sessions[trades["entered"]].tolist(),
        trades["entry_price"].tolist(),
        corpus.sessions[trades["exited"]].tolist(),
        trades["exit_price"].tolist(),
        [_REASONS[reason] for reason in trades["reason"].tolist()],
        *(trades[name].tolist() for name in ("shares", "pnl", "net_return")),
        r_multiples,
    ]
    return tuple(map(TradeRecord, *columns))


def cut_orders_of(totals: Records) -> CutOrders | None:
    """The orders that their size or the volume cap cut, from an account's totals. None if none."""
    cuts = CutOrders(*(totals[0][field.name].item() for field in fields(CutOrders)))
    return cuts if cuts.too_dear or cuts.capped else None


def outcomes_of(
    corpus: Corpus,
    span: Span,
    returns: Floats,
    trades: Records,
    selection_days: Ints,
    cut_orders: CutOrders | None = None,
) -> Outcomes:
    """What rewards read, from a run's daily returns and trades.

    `trades` has the positions still open too, and numbers its symbols as the corpus does.
    """
    return Outcomes(
        corpus,
        span,
        Equity(returns, corpus.calendar.sessions_a_year),
        selection_days,
        lambda: Holds(trades["symbol"], trades["entered"], trades["exited"], trades["net_return"]),
        trades=trade_records(corpus, finished(trades)),
        cut_orders=cut_orders,
    )
