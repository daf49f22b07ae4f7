"""What the screener wanted from the data and did not find."""

import numpy as np

from rainier_ab.candidates.screener.charts import charts_of
from rainier_ab.candidates.screener.money_flow import LONG_IN
from rainier_ab.market.books import MAX_BOOK_AGE
from rainier_ab.market.corpus import Corpus
from rainier_ab.scoring.windows import Span, days_of

# A few new listings without history are normal.
TOLERATED_SHARE = 0.05


def coverage_warnings(corpus: Corpus, span: Span, min_daily_bars: int) -> list[str]:
    top, days = corpus.top, slice(span.first, span.last + 1)
    warnings = []
    if stale := int((~top.is_fresh[days]).sum()):
        first = corpus.day(span.first + int(np.argmin(top.is_fresh[days])))
        warnings.append(
            f"Stale books: {stale} sessions, from {first} on, have no top100 scrape within "
            f"{MAX_BOOK_AGE} sessions, and select nothing."
        )
    if reused := int((top.is_fresh & (top.age > 0))[days].sum()):
        warnings.append(f"Stale books: the scrape before stands in on {reused} of the sessions.")
    if lacking := int((top.is_fresh & ~corpus.bottom.is_fresh)[days].sum()):
        warnings.append(
            f"{lacking} sessions have no recent bottom100 book, so sector sentiment rests on "
            "top100 and whatever older bottom100 book there is."
        )

    rows = top.has_label(LONG_IN, True) & (top.session >= span.first) & (top.session <= span.last)
    if not rows.any():
        return [*warnings, f"No row of the top100 book is labelled {LONG_IN!r}: nothing is ranked."]
    session, symbol = top.session[rows], top.symbol_codes(corpus.symbols)[rows]
    charts = charts_of(corpus, session, symbol)
    if (unpriced := np.mean(charts.end - charts.first < min_daily_bars)) > TOLERATED_SHARE:
        warnings.append(
            f"Too little price history: {unpriced:.0%} of ranked names have fewer than "
            f"{min_daily_bars} bars, and are ranked with no pattern. Ingest six months of prices "
            "before the window."
        )
    warnings += (late := late_flow_warnings(corpus, span))
    age = corpus.flow.age(symbol, corpus.sessions[session])
    if (flowless := np.mean(np.isnan(age))) > TOLERATED_SHARE:
        remedy = "" if late else " Ingest it to score what the live screener does."
        warnings.append(
            f"No capital flow for {flowless:.0%} of ranked names, so they miss the two "
            f"capital-flow gains.{remedy}"
        )
    if (outdated := np.mean(age > 2 * MAX_BOOK_AGE)) > TOLERATED_SHARE:
        warnings.append(
            f"The capital flow of {outdated:.0%} of ranked names is over {2 * MAX_BOOK_AGE} days "
            "old. It is used as it stands."
        )
    return warnings


def late_flow_warnings(corpus: Corpus, span: Span) -> list[str]:
    if not (share := corpus.flow.late_share(days_of(corpus, span))):
        return []
    return [
        f"Late capital flow: {f'{share:.0%}' if share >= 0.01 else 'under 1%'} of it was captured "
        "after the next session's open, and counts only from its capture. If a source is a "
        "backfill of the whole list, and not just of names that came to lead it, declare that "
        "with `rainier-ab backfill SOURCE`. `rainier-ab show sources` lists them."
    ]
