"""One screener's baskets and ranked lists, and why a symbol was or was not picked."""

from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa

from rainier_ab.candidates.basket_replay import BasketReplay
from rainier_ab.candidates.screener.composite import NO_SETUP, confidence_terms
from rainier_ab.candidates.screener.coverage import coverage_warnings
from rainier_ab.candidates.screener.money_flow import BASE_STRENGTH, GAINS, LONG_IN
from rainier_ab.candidates.screener.ranker import PATTERN_NAMES, Ranker, Screen
from rainier_ab.candidates.screener.settings import StockScreenerConfig
from rainier_ab.market.corpus import Corpus
from rainier_ab.market.money_flow import MAX_BOOK_AGE
from rainier_ab.scoring.baskets import Baskets
from rainier_ab.scoring.windows import Span, Terms


class ScreenerReplay(BasketReplay):
    """A screener's baskets. It picks nothing on a day whose latest scrape is too old."""

    def __init__(self, screen: Screen) -> None:
        may_select = screen.ranking.universe.corpus.top.is_fresh
        super().__init__(Baskets(screen.ranking, screen.settings.basket_size, may_select))
        self._screen = screen

    def explain(self, span: Span, symbol: str, day: date) -> dict[str, Any]:
        """Each term of the symbol's score on `day`, or why it was not ranked."""
        return explain_symbol(self._screen, symbol, day)


def ranked_list(corpus: Corpus, settings: StockScreenerConfig) -> tuple[pa.Table, list[str]]:
    """Each session of the corpus's window, ranked as of its evening, and any warnings."""
    warnings = coverage_warnings(corpus, Span(corpus.first, corpus.last), settings.min_daily_bars)
    if corpus.last_priced < corpus.last:
        warnings.append(
            f"{corpus.window.last} has no prices yet, so its chart patterns use earlier prices."
        )
    return Ranker(corpus, Terms()).screen(settings).table(), warnings


def explain_symbol(screen: Screen, symbol: str, day: date) -> dict[str, Any]:
    """Why `symbol` was or was not picked, term by term, from data up to and including `day`."""
    universe = screen.ranking.universe
    corpus = universe.corpus
    top, session = corpus.top, corpus.session(day)
    if top.age[session] < 0:
        return _explanation(False, f"No top100 book was known on {day}.", {})

    captured_at = top.captured_at[session].item()
    snapshot: dict[str, Any] = {
        "data_date": top.data_date[session].item(),
        "captured_at": f"{captured_at:%Y-%m-%dT%H:%M:%SZ}"
        if isinstance(captured_at, date)
        else None,
        "sessions_old": int(top.age[session]),
    }
    rows = range(top.starts[session], top.starts[session + 1])
    listed = next((row for row in rows if top.names[top.name[row]] == symbol), None)
    if listed is None:
        why = f"{symbol} was not in the top100 book of {snapshot['data_date']}."
        return _explanation(False, why, {"snapshot": snapshot})

    snapshot |= {
        "rank": int(top.rank[listed]),
        "daily_change": int(top.change[listed]),
        "sector": top.sectors[top.sector[listed]],
        "long_short": top.labels[top.label[listed]],
    }
    ranked = np.flatnonzero(screen.scores.flow.book_row == listed)
    if not len(ranked):
        exactly = "" if screen.settings.normalize_long_short_casing else ", by exact case"
        why = (
            f"{symbol} was labelled {snapshot['long_short']!r}, and only {LONG_IN!r} is "
            f"ranked{exactly}."
        )
        return _explanation(False, why, {"snapshot": snapshot})

    row, size = int(ranked[0]), screen.settings.basket_size
    order = screen.ranking.ordered_rows[universe.starts[session] : universe.starts[session + 1]]
    position = order.tolist().index(row) + 1
    composite = screen.ranking.composite
    why = f"{symbol} came {position} of {len(order)}, with a composite of {composite[row]:.4f}"
    if not top.is_fresh[session]:
        why += f", but the book was over {MAX_BOOK_AGE} sessions old, so nothing was selected."
    elif position <= size:
        why += f", and so was in the basket of {size}."
    else:
        why += f". The last place in the basket of {size} took {composite[order[size - 1]]:.4f}."
    detail = {
        "position": position,
        "snapshot": snapshot,
        "money_flow": _money_flow(screen, row),
        "pattern": _pattern(screen, row),
        "composite": _composite(screen, row),
    }
    return _explanation(bool(top.is_fresh[session]) and position <= size, why, detail)


def _explanation(is_picked: bool, summary: str, detail: dict[str, Any]) -> dict[str, Any]:
    return {"summary": summary, "picked": is_picked} | detail


def _money_flow(screen: Screen, row: int) -> dict[str, Any]:
    flow = screen.scores.flow
    gains = {name: GAINS[name] / 100 * bool(earned[row]) for name, earned in flow.gains.items()}
    return {
        "terms": {"base": BASE_STRENGTH / 100} | gains,
        "strength": float(flow.strength[row]),
        "sector_balance": float(flow.sector_balance[row]),
        "sector_boost": float(flow.sector_boost[row]),
    }


def _pattern(screen: Screen, row: int) -> dict[str, Any]:
    patterns, charts = screen.patterns, screen.scores.charts
    chart = {
        "bars": int(charts.end[row] - charts.first[row]),
        "priced": bool(screen.scores.is_priced(screen.settings.min_daily_bars)[row]),
    }
    if patterns.chosen[row] == NO_SETUP:
        return chart | {"name": None, "confidence": 0.0}
    setup = patterns.setups[patterns.chosen[row]]
    return chart | {
        "name": PATTERN_NAMES[setup["pattern"]],
        "status": "confirmed" if setup["is_confirmed"] else "forming",
        **{name: float(setup[name]) for name in ("entry", "stop", "target", "priority")},
        "terms": confidence_terms(setup, patterns.weights)._asdict(),
        "confidence": float(patterns.confidence[row]),
    }


def _composite(screen: Screen, row: int) -> dict[str, Any]:
    terms = {
        name: {"weight": weight, "score": float(scores[row]), "adds": weight * float(scores[row])}
        for (name, weight), scores in zip(
            screen.weights._asdict().items(), screen.layers, strict=False
        )
        if weight
    }
    return {"terms": terms, "total": float(screen.ranking.composite[row])}
