"""Picks that have no price. They count as cash, which flatters one side or the other."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rainier_ab.candidates.protocol import Candidate
from rainier_ab.market.corpus import Corpus
from rainier_ab.scoring.stakes import MOST_ASKED
from rainier_ab.scoring.windows import Span
from rainier_ab.trials.evaluator import Evaluator
from rainier_ab.trials.verdict import Verdict

# Any history lacks a few bars. A shadow can still fetch its own, so it may lack none.
TOLERATED_IN_HISTORY = 0.05
REMEDY = (
    "Ingest the missing prices (`rainier-ab ingest yahoo`). With `fill_prices: yahoo` in "
    "rainier.yaml, daily operation does so."
)


class Unpriced(NamedTuple):
    session: int  # The one with no bar.
    symbol: int
    picked: int


def unpriced_picks(evaluator: Evaluator, candidate: Candidate) -> tuple[set[Unpriced], int]:
    """Those with no bar on the day that they are bought or, in a basket, sold. And all, counted.

    A gap that has an action or the user's answer in it is known to be real, and is left out.
    """
    corpus, span, kind = evaluator.corpus, evaluator.span, candidate.type
    hold = 1 if "basket" not in kind.supplies else evaluator.experiment.spec.horizon
    days = replace(span, last=min(span.last, corpus.last_priced)).selecting(hold)
    picks = evaluator.replay(candidate).picks(Span(days.start, days.stop - 1))[days]
    picked, slot = np.nonzero(picks >= 0)
    symbol, picked = picks[picked, slot], picked + days.start
    session = np.where(np.isnan(corpus.bars.close[symbol, picked + 1]), picked + 1, picked + hold)
    lacking = np.column_stack([session, symbol, picked])[
        np.isnan(corpus.bars.close[symbol, session])
    ]
    found = (Unpriced(*row) for row in lacking.tolist())
    return {each for each in found if not _is_explained(corpus, each)}, len(symbol)


def unless_unpriced(
    verdict: Verdict, evaluator: Evaluator, challenger: Candidate, tolerated: float = 0.0
) -> Verdict:
    """Withhold a decision if more than a share of the picks is unpriced on one side alone."""
    if verdict.test is None:
        return verdict
    sides = evaluator.experiment.champion.candidate, challenger
    (theirs, their_count), (ours, our_count) = (unpriced_picks(evaluator, it) for it in sides)
    if len(lacking := sorted(ours ^ theirs)) <= tolerated * max(our_count, their_count):
        return verdict
    corpus = evaluator.corpus
    gaps = [*{corpus.symbols[it.symbol]: corpus.day(it.session) for it in lacking[::-1]}.items()]
    named = ", ".join(f"{symbol} on {day}" for symbol, day in gaps[:MOST_ASKED])
    reason = (
        f"Nothing is decided while picks have no price: {len(lacking):,} do not, such as {named}. "
        f"{REMEDY}"
    )
    to_do = tuple(
        f"If {symbol} really did not trade:\n    `rainier-ab confirm {symbol} {day} --as real`"
        for symbol, day in gaps[:MOST_ASKED]
    )
    return replace(verdict.withheld("priced_picks", reason), to_do=to_do + verdict.to_do)


def _is_explained(corpus: Corpus, pick: Unpriced) -> bool:
    closes, name = corpus.bars.close[pick.symbol], corpus.symbols[pick.symbol]
    sessions = (corpus.session(each.date) for each in corpus.actions if each.symbol == name)
    # A delisting may be dated on the last day of trading.
    return any(
        np.isnan(closes[min(at + 1, pick.session) : max(at, pick.session) + 1]).all()
        for at in sessions
    )
