"""The screener as a type of candidate."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from rainier_ab.candidates.protocol import Candidate, CandidateType, Replay, register_candidate_type
from rainier_ab.candidates.screener.settings import LAYERS, StockScreenerConfig
from rainier_ab.scoring.windows import Span, Terms
from rainier_ab.store.tables import Store

if TYPE_CHECKING:
    from rainier_ab.arrays import Flags
    from rainier_ab.candidates.search_space import SearchSpace
    from rainier_ab.market.corpus import Corpus

_DEFAULTS = StockScreenerConfig()
# What a weight of 0 switches off. `min_daily_bars` still breaks ties.
_DEPENDENTS = {
    "layer_weight_momentum": {"momentum_method", "momentum_lookback"},
    "layer_weight_pattern": {*LAYERS["detection"], "pattern_weights", "count_bearish_patterns"}
    - {"min_daily_bars"},
}


@register_candidate_type
class Screener(CandidateType[StockScreenerConfig]):
    """Ranks the day's top 100 by money flow, sector and chart, and holds the first few."""

    name = "screener"
    settings_model = StockScreenerConfig
    supplies = frozenset({"basket", "equity"})
    layers = LAYERS

    def prepare(
        self, corpus: "Corpus", terms: Terms, store: Store
    ) -> Callable[[StockScreenerConfig], Replay]:
        """Screeners on one corpus share their charts and patterns."""
        # Imported here so that checking a spec does not load the compiler.
        from rainier_ab.candidates.screener.ranker import Ranker
        from rainier_ab.candidates.screener.replay import ScreenerReplay

        ranker = Ranker(corpus, terms)
        return lambda settings: ScreenerReplay(ranker.screen(settings))

    def effective(self, settings: StockScreenerConfig) -> StockScreenerConfig:
        """With the settings of any layer whose weight is 0 back at their defaults."""
        idle = [
            name
            for weight in _DEPENDENTS
            if not getattr(settings, weight)
            for name in _DEPENDENTS[weight]
        ]
        return settings.model_copy(update={name: getattr(_DEFAULTS, name) for name in idle})

    def can_work(self, corpus: "Corpus", settings: StockScreenerConfig) -> "Flags":
        """The sessions on which its names have bars enough for a chart."""
        from rainier_ab.candidates.screener.charts import has_charts

        return has_charts(corpus, settings.min_daily_bars)

    def warnings(self, corpus: "Corpus", span: Span, candidates: Sequence[Candidate]) -> list[str]:
        """Of the champion's warm-up, and of gaps in the books, prices and capital flow."""
        from rainier_ab.candidates.screener.coverage import coverage_warnings

        gaps = coverage_warnings(corpus, span, self.settings_of(candidates[0]).min_daily_bars)
        return super().warnings(corpus, span, candidates) + gaps

    def search_space(self) -> "type[SearchSpace[StockScreenerConfig]]":
        """Research may change any of its settings."""
        from rainier_ab.candidates.screener.search_space import ScreenerSpace

        return ScreenerSpace
