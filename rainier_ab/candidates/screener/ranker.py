"""The one ranker, which serves both replay and today's list."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa

from rainier_ab.arrays import Flags, Floats, Ints
from rainier_ab.candidates.screener.charts import Charts, charts_of
from rainier_ab.candidates.screener.composite import (
    NO_SETUP,
    Layers,
    LayerWeights,
    choose_setups,
    momentum_scores,
    weigh,
)
from rainier_ab.candidates.screener.money_flow import MoneyFlow, money_flow
from rainier_ab.candidates.screener.patterns import detect
from rainier_ab.candidates.screener.settings import (
    MomentumMethod,
    PatternWeights,
    StockScreenerConfig,
)
from rainier_ab.candidates.screener.setups import Detection, Setups
from rainier_ab.market.corpus import Corpus
from rainier_ab.scoring.baskets import Ranking, Universe
from rainier_ab.scoring.windows import Terms

PATTERN_NAMES = tuple(PatternWeights.model_fields)
# How many results of each stage are kept for other candidates. It bounds a grid's memory.
KEPT = 32


@dataclass(frozen=True)
class Patterns:
    """The setup that counts for each ranked name on each day, and its confidence."""

    setups: Setups
    weights: Floats
    chosen: Ints
    confidence: Floats


@dataclass(frozen=True)
class Screen:
    """One candidate's ranking of every session, with what went into it."""

    settings: StockScreenerConfig
    scores: "LayerScores"
    patterns: Patterns
    layers: Layers
    weights: LayerWeights
    exact: Floats
    ranking: Ranking

    def table(self) -> pa.Table:
        """Every ranked name, by day and position."""
        settings, universe = self.settings, self.ranking.universe
        rows = self.ranking.ordered_rows
        session, exact, chosen = (
            universe.session[rows],
            self.exact[rows],
            self.patterns.chosen[rows],
        )
        thresholds = settings.strong_buy_threshold, settings.buy_threshold, settings.watch_threshold
        tier = np.select([exact >= threshold for threshold in thresholds], [0, 1, 2], 3)
        setups, setup = self.patterns.setups, pa.array(chosen, mask=chosen == NO_SETUP)
        columns = {
            "date": universe.corpus.sessions[session],
            "position": np.arange(len(rows)) - universe.starts[session] + 1,
            "symbol": pa.array(universe.corpus.symbols).take(universe.symbol[rows]),
            "composite": self.ranking.composite[rows],
            "tier": pa.array(["strong_buy", "buy", "watch", "avoid"]).take(tier),
            "money_flow": self.layers.money_flow[rows],
            "sector_boost": self.layers.sector_boost[rows],
            "pattern": pa.array(PATTERN_NAMES).take(setups["pattern"]).take(setup),
            "status": pa.array(["forming", "confirmed"])
            .take(setups["is_confirmed"] * 1)
            .take(setup),
            "confidence": self.layers.confidence[rows],
        }
        levels = {name: pa.array(setups[name]).take(setup) for name in ("entry", "stop", "target")}
        momentum = {"momentum": self.layers.momentum[rows]} if self.weights.momentum else {}
        return pa.table(columns | levels | momentum)


class LayerScores:
    """The names to rank on each day, and each layer's scores for them, shared among candidates.

    `ignore_case` says whether a label such as `Long In` counts as `Long in`.
    """

    def __init__(self, corpus: Corpus, terms: Terms, ignore_case: bool) -> None:
        self.flow: MoneyFlow = money_flow(corpus, ignore_case)
        self.universe = Universe(corpus, terms, self.flow.session, self.flow.symbol)
        self.charts: Charts = charts_of(corpus, self.flow.session, self.flow.symbol)
        self._bars = corpus.bars
        self._strength, self._boosted = self.flow.strength, self.flow.boosted
        self._sector_boost = self.flow.sector_boost
        self._no_momentum = np.zeros(len(self.flow.session))
        self._setups = lru_cache(KEPT)(self._detect)
        self._patterns = lru_cache(KEPT)(self._choose)
        self._momentum = lru_cache(KEPT)(self._measure_momentum)
        self._tie_break = lru_cache(KEPT)(self._break_ties)

    def screen(self, settings: StockScreenerConfig) -> Screen:
        """The ranking under these settings. A layer that they leave unchanged is reused."""
        detection = Detection(*(getattr(settings, name) for name in Detection._fields))
        patterns = self._patterns(detection, settings.pattern_weights)
        momentum = self._no_momentum
        if settings.layer_weight_momentum:
            momentum = self._momentum(settings.momentum_method, settings.momentum_lookback)
        layers = Layers(
            self._boosted if settings.count_sector_twice else self._strength,
            self._sector_boost,
            patterns.confidence,
            momentum,
            self._tie_break(settings.min_daily_bars),
        )
        weights = LayerWeights(
            *(getattr(settings, f"layer_weight_{n}") for n in LayerWeights._fields)
        )
        exact, composite, key = weigh(layers, weights)
        ranking = Ranking(self.universe, composite, key)
        return Screen(settings, self, patterns, layers, weights, exact, ranking)

    def is_priced(self, min_daily_bars: int) -> Flags:
        """For each ranked name on each day, whether its chart has bars enough for a pattern."""
        return self.charts.end - self.charts.first >= max(min_daily_bars, 1)

    def _detect(self, detection: Detection) -> Setups:
        return detect(self._bars, self.charts, detection)

    def _choose(self, detection: Detection, pattern_weights: PatternWeights) -> Patterns:
        setups = self._setups(detection)
        weights = np.array([getattr(pattern_weights, name) for name in PATTERN_NAMES])
        return Patterns(setups, weights, *choose_setups(setups, weights, len(self._strength)))

    def _measure_momentum(self, method: MomentumMethod, lookback: int) -> Floats:
        return momentum_scores(self.universe, self._bars, self.charts, method, lookback)

    def _break_ties(self, min_daily_bars: int) -> Ints:
        """Priced before unpriced, then by strength. Equal keys stay in the book's order."""
        return self.is_priced(min_daily_bars) * 1000 + self.flow.hundredths


class Ranker:
    """Ranks every session of a corpus's window from what was known on its evening."""

    def __init__(self, corpus: Corpus, terms: Terms) -> None:
        self._listing = lru_cache(2)(lambda ignore_case: LayerScores(corpus, terms, ignore_case))

    def screen(self, settings: StockScreenerConfig) -> Screen:
        """The ranking of every session under these settings."""
        return self._listing(settings.normalize_long_short_casing).screen(settings)
