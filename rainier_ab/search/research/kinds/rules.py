"""Research on a rule strategy: change its conditions, and let `tune` find their numbers."""

from dataclasses import replace
from functools import cached_property
from random import Random

from rainier_ab.candidates.expressions.primitives import BOOK_PRIMITIVES, primitives
from rainier_ab.candidates.overrides import overridden
from rainier_ab.candidates.rules.indicator_cache import IndicatorCache
from rainier_ab.candidates.rules.settings import Strategy
from rainier_ab.candidates.rules.simulator import Simulator, indicator_cache_for
from rainier_ab.errors import RainierError
from rainier_ab.extras import require_extra
from rainier_ab.llm.questions import Fault
from rainier_ab.scoring.outcomes import Outcomes
from rainier_ab.search.research.kinds import rule_breeding
from rainier_ab.search.research.kinds.protocol import Kind, Risks, Tuned, UntunableError
from rainier_ab.search.research.kinds.rule_risks import CAPS, risks_of
from rainier_ab.search.research.proposals import Proposal, Ranges, between
from rainier_ab.search.strategy_file import StrategyFile
from rainier_ab.search.stress import stress
from rainier_ab.search.study import require_prices
from rainier_ab.search.tuning_plan import TuningPlan
from rainier_ab.search.walk_forward import tune_walk_forward

_COMMON = ("sma", "ema", "rsi", "roc", "atr", "natr", "adx", "mfi", "rolling_max", "rolling_min")
MAX_TUNED = 8


def language(has_books: bool) -> str:
    families = {"price", "indicators", "position", *(["screener"] * has_books)}
    calls = [
        each.call
        for name, each in primitives().items()
        if (each.family in families or name in _COMMON)
        and (has_books or name not in BOOK_PRIMITIVES)
        and "symbol" not in each.signature
    ]
    return (
        "Expressions have + - * /, comparisons, and, or, not, `regime() == bull`, TA-Lib's "
        f"functions in lower case, and: {'; '.join(calls)}. There is no other code."
    )


class RulesKind(Kind[Strategy]):
    open_settings = (
        *("params", "ranges", "signals", "entry", "exit"),
        *("risk.stop_loss_pct", "risk.trailing_stop_pct", "risk.take_profit_pct"),
    )
    guardrails = (*(f"risk.{name}" for name in CAPS), "max_volume_pct")

    @staticmethod
    def risks(settings: Strategy) -> Risks:
        return risks_of(settings)

    def guide(self, parent: Strategy) -> str:
        return (
            "The candidate is a rule strategy. Set entry.when or exit.when to a condition such as "
            "`rsi(n) < 30 and close > sma(200)`, or entry.priority, risk.stop_loss_pct, "
            "risk.trailing_stop_pct or risk.take_profit_pct to a number or an expression. Make a "
            "new number such as n tunable with a range on `params.n`. "
            f"{language(self.context.evaluator.experiment.scope.books)}"
        )

    def mutate(self, parent: Strategy, random: Random, afresh: bool) -> Proposal:
        return (
            rule_breeding.afresh(parent, random) if afresh else rule_breeding.mutate(parent, random)
        )

    def cross(self, parent: Strategy, other: Strategy, random: Random) -> Proposal:
        return rule_breeding.cross(parent, other, random)

    def edited(self, parent: Strategy, proposal: Proposal) -> Strategy:
        """A range brings its parameter into being. What nothing reads any longer is dropped."""
        override = proposal.override
        for setting, ends in proposal.bounds.items():
            group, _, name = setting.partition(".")
            if group != "params" or not name:
                raise ValueError(f"a range is for params.NAME, and not for {setting!r}.")
            override.setdefault(setting, parent.params.get(name, between(*ends, 0.5)))
            override[f"ranges.{name}"] = ends
        child = overridden(parent, override)
        used = self.context.champion.candidate.type.effective(child)
        pruned = {"params": used.params, "signals": used.signals, "ranges": child.tunable}
        return Strategy.model_validate(child.model_dump() | pruned)

    def faults(self, parent: Strategy, child: Strategy) -> list[Fault]:
        most = max(MAX_TUNED, len(parent.tunable))
        too_many = Fault("too_complex", f"Tune at most {most} parameters.")
        return [too_many] if len(child.tunable) > most else []

    def ranges(self, settings: Strategy, proposed: Ranges) -> Ranges:
        return {f"params.{name}": ends for name, ends in settings.tunable.items()}

    def tune(self, settings: Strategy, ranges: Ranges, budget: int, seed: int) -> Tuned[Strategy]:
        simulator = self._simulator(_ranged(settings, ranges), self._indicators)
        plan = TuningPlan(evaluations=budget, seed=seed, against_hold=False)
        require_extra("fcmaes", "tune")
        try:
            walked = tune_walk_forward(simulator, self.context.evaluator.span, plan)
        except (RainierError, ValueError) as error:
            raise UntunableError(str(error)) from None
        return Tuned(
            walked.winner if ranges else settings,
            walked.rewards["sharpe"],
            sum(fold.trades for fold in walked.folds),
            walked.distinct_settings,
        )

    def stress(self, settings: Strategy, ranges: Ranges, seed: int) -> list[str]:
        simulator = self._simulator(_ranged(settings, ranges), self._wide_indicators)
        return stress(simulator, self.context.evaluator.span, seed).flags

    def behaviour(self, settings: Strategy, outcomes: Outcomes) -> dict[str, float]:
        """Here exposure is the mean share of equity that is invested."""
        span = outcomes.span
        exposure = self._simulator(settings, self._indicators).run(span).exposure
        invested = float(exposure[span.first + 1 : span.last + 1].mean())
        return super().behaviour(settings, outcomes) | {"exposure": invested}

    def _simulator(self, strategy: Strategy, indicators: IndicatorCache) -> Simulator:
        return Simulator.of(
            strategy, indicators.market.corpus, self.context.plan.experiment.terms, indicators
        )

    @cached_property
    def _indicators(self) -> IndicatorCache:
        context, scope, train = (
            self.context,
            self.context.plan.experiment.scope,
            self.context.plan.train.window,
        )
        history = context.workspace.history(train, scope, context.setting.revision)
        require_prices(
            StrategyFile(context.champion.name, self._champion), history, scope, train.last
        )
        return indicator_cache_for(context.evaluator.corpus, self._champion.universe)

    @cached_property
    def _wide_indicators(self) -> IndicatorCache:
        """On a corpus with every stored symbol, since one stress test trades the others."""
        context = self.context
        if (scope := context.plan.experiment.scope).all_symbols:
            return self._indicators
        scope = replace(scope, all_symbols=True)
        corpus = context.workspace.corpus(
            context.plan.train.window, scope, context.setting.revision
        )
        return indicator_cache_for(corpus, self._champion.universe)

    @property
    def _champion(self) -> Strategy:
        return Strategy.model_validate(self.context.champion.candidate.settings)


def _ranged(strategy: Strategy, ranges: Ranges) -> Strategy:
    own = {name.removeprefix("params."): tuple(ends) for name, ends in ranges.items()}
    return strategy.model_copy(update={"ranges": own})
