"""A strategy file placed on the days that may be looked at, and the ledger's record of that."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date
from difflib import get_close_matches
from typing import Any

import numpy as np
import pyarrow as pa

from rainier_ab.candidates.rules.checks import suspicions
from rainier_ab.candidates.rules.settings import Strategy
from rainier_ab.candidates.rules.simulator import Simulator
from rainier_ab.candidates.rules.type import Rules, as_candidate
from rainier_ab.errors import RainierError
from rainier_ab.experiments.ledger import Design
from rainier_ab.experiments.plan import default_days, unsealed_window
from rainier_ab.experiments.warnings import SYNTHETIC
from rainier_ab.market.calendar import ALWAYS_OPEN, Calendar
from rainier_ab.market.columns import dates, distinct, equals
from rainier_ab.market.corpus import Corpus, build_corpus
from rainier_ab.market.history import History, Scope
from rainier_ab.market.quality import survivorship_warnings
from rainier_ab.scoring.windows import Span, Terms
from rainier_ab.search.strategy_file import StrategyFile
from rainier_ab.window import Window
from rainier_ab.workspace import Workspace

BACKTEST, TUNE = "backtest", "tune"  # Stages in the ledger. The last is a kind of registry row too.
MOST_SHUT_SHARE = 0.2


@dataclass(frozen=True)
class Study:
    """Its corpus ends with its span, so nothing that it shows can depend on a later price."""

    workspace: Workspace
    name: str
    simulator: Simulator
    span: Span
    notes: list[str]

    @property
    def corpus(self) -> Corpus:
        return self.simulator.market.corpus


def open_study(
    workspace: Workspace,
    file: StrategyFile,
    first: date | None = None,
    last: date | None = None,
    cost_bps: float = Terms.cost_bps,
    all_symbols: bool = False,
) -> Study:
    """By default, from when its entry rule is defined until before the sealed days."""
    strategy, terms = file.strategy, terms_of(cost_bps)
    scope = Rules().scope([strategy])
    scope = replace(scope, all_symbols=scope.all_symbols or all_symbols)
    remedy = "To spend them, give --to."
    window, notes = unsealed_window(workspace, scope, first, last, remedy)
    history = workspace.history(window, scope)
    if not isinstance(strategy.universe, str) and _never_shut(history) >= {*strategy.universe}:
        history = replace(history, calendar=Calendar(ALWAYS_OPEN))
        notes.append(
            "Its symbols trade on days when the exchange is shut, so every day is a session here. "
            f"For experiments and paper trading, put `calendar: {ALWAYS_OPEN}` in rainier.yaml."
        )
    require_prices(file, history, scope, window.last)
    corpus = build_corpus(history, window, scope)
    # Arrow would keep the rows' memory, which the indicators need.
    del history
    pa.default_memory_pool().release_unused()
    simulator = Simulator.of(strategy, corpus, terms)
    if simulator.market.has_bar[:, corpus.first :].any(axis=0).sum() < 2:
        raise RainierError(f"{file.name}: its symbols have fewer than two bars in {window}.")
    candidate = as_candidate(strategy, file.name)
    days = default_days(candidate, corpus)
    if days is None or days.first == days.last:
        days = corpus.window
    span = Span(corpus.first if first else corpus.session(days.first), corpus.session(days.last))
    if workspace.settings.synthetic:
        notes.insert(0, SYNTHETIC)
    has_bar = simulator.market.has_bar[:, span.first : span.last + 1]
    notes += Rules().data_warnings(corpus, span, [candidate]) + suspicions(simulator, span)
    notes += survivorship_warnings(has_bar, corpus.calendar.sessions_a_year)
    return Study(workspace, file.name, simulator, span, notes)


def terms_of(cost_bps: float) -> Terms:
    if not 0 <= cost_bps <= 1000:
        raise RainierError(f"A cost of {cost_bps:g} bps is not from 0 to 1,000.")
    return Terms(cost_bps=cost_bps)


def require_prices(file: StrategyFile, history: History, scope: Scope, last: date) -> None:
    stored = distinct(history.prices["symbol"])
    if missing := sorted(scope.symbols.difference(stored)):
        nearest = "".join(f" Did you mean {it}?" for it in get_close_matches(missing[0], stored, 1))
        raise RainierError(
            f"{file.name}: no prices are stored for {', '.join(missing[:5])} up to {last}. Ingest "
            f"them, or check the ticker.{nearest}"
        )
    universe = file.strategy.universe
    for symbol in sorted(_never_shut(history)):
        if universe == "all" or (universe != "top100" and symbol in universe):
            raise RainierError(
                f"{file.name}: many bars of {symbol} are on days when {history.calendar.name} was "
                "shut, and would be skipped. If it trades every day, put `calendar: 24/7` in "
                "rainier.yaml."
            )


def _never_shut(history: History) -> set[str]:
    """The symbols that keep another calendar. A coin's ticker need not say so, but weekends do."""
    prices = history.prices
    if not len(days := dates(prices["date"])):
        return set()
    sessions = history.calendar.sessions(Window(days.min().item(), days.max().item()))
    is_shut = ~np.isin(days.view(np.int64), sessions.view(np.int64))
    return {
        symbol
        for symbol in distinct(prices["symbol"].filter(is_shut))
        if is_shut[equals(prices["symbol"], symbol)].mean() > MOST_SHUT_SHARE
    }


def design_of(
    strategy: Strategy, shown: Strategy, terms: Mapping[str, Any], evaluations: int = 0
) -> Design:
    """Its results bear on every setting, so its layer is all of them."""
    candidate = as_candidate(shown)
    return Design(
        candidate_type=Rules.name,
        layer=sorted(Strategy.model_fields),
        champion=as_candidate(strategy).hash,
        challengers={candidate.hash: candidate.stated},
        terms=terms,
        bar={},
        evaluations=evaluations,
    )
