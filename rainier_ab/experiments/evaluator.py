"""The one evaluator: every candidate of an experiment, on one corpus, over one period."""

from collections.abc import Callable, Collection, Iterable, Mapping
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from rainier_ab.candidates.protocol import Candidate, CostlyReplay, Replay
from rainier_ab.candidates.warm_up import tradable_span
from rainier_ab.digests import digest_bytes
from rainier_ab.experiments.experiment import Experiment
from rainier_ab.experiments.plan import Period
from rainier_ab.experiments.scoring_version import evaluator_sha
from rainier_ab.market.corpus import Corpus, Regime
from rainier_ab.market.suspects import Suspect, find_suspects, without_suspects
from rainier_ab.progress import announce, track
from rainier_ab.scoring.outcomes import Outcomes, benchmark_equity
from rainier_ab.scoring.pairs import Pair
from rainier_ab.scoring.rewards import Measure, rests_on_holds
from rainier_ab.scoring.scorecard import Benchmark, FoldScore, Moments, Rewards, Scorecard
from rainier_ab.scoring.stakes import Stake, Stakes
from rainier_ab.scoring.windows import Span, days_of, walk_forward
from rainier_ab.store.tables import Store
from rainier_ab.workspace import Workspace


class Evaluator:
    """Its corpus ends with the period, so no result can depend on a later price."""

    def __init__(
        self, experiment: Experiment, corpus: Corpus, period: Period, store: Store
    ) -> None:
        self.experiment = experiment
        self.corpus = corpus
        self.period = period
        self.span = Span(corpus.first, corpus.last, period.embargo)
        self.sha = evaluator_sha(experiment)
        folds = walk_forward(self.span, experiment.spec.window.embargo_days)
        is_scored = period.stage == "train"
        self.folds = [f for f in folds if is_scored and f.test.selecting(experiment.spec.horizon)]
        self._fold_windows = [
            (str(days_of(corpus, fold.train)), str(days_of(corpus, fold.test)))
            for fold in self.folds
        ]
        self._regimes = [Regime(each) for each in np.unique(corpus.regimes[corpus.first :])]
        self._store = store
        self._replay_of = self._prepare(corpus)

    @classmethod
    def open(
        cls,
        workspace: Workspace,
        experiment: Experiment,
        period: Period,
        revision: int | None = None,
    ) -> "Evaluator":
        corpus = workspace.corpus(period.window, experiment.scope, revision)
        return cls(experiment, corpus, period, workspace.store)

    def replay(self, candidate: Candidate) -> Replay:
        is_champion = candidate is self.experiment.champion.candidate
        return self._champion_replay if is_champion else self._replay_of(candidate.settings)

    @cached_property
    def _champion_replay(self) -> Replay:
        return self._replay_of(self.experiment.champion.candidate.settings)

    def outcomes(self, candidate: Candidate) -> Outcomes:
        return self.replay(candidate).outcomes(self.span)

    def pair(self, challenger: Candidate) -> Pair:
        return Pair(self.champion, self.outcomes(challenger))

    @cached_property
    def champion(self) -> Outcomes:
        return self.outcomes(self.experiment.champion.candidate)

    @cached_property
    def suspects(self) -> list[Suspect]:
        return find_suspects(self.corpus)

    @cached_property
    def other_reading(self) -> "Evaluator":
        """As if none of the suspect moves had happened."""
        return self._reread(self.suspects) if self.suspects else self

    def reading(self, suspects: Collection[Suspect]) -> "Evaluator":
        """With those of its suspect moves that are among `suspects` read the other way."""
        own = [each for each in self.suspects if each in suspects]
        if len(own) == len(self.suspects):
            return self.other_reading
        return self._reread(own) if own else self

    def stake(self, candidate: Candidate) -> Stake:
        """How much of its result rests on each of `suspects`."""
        return self._stakes.weigh(self.outcomes(candidate), self.other_reading.outcomes(candidate))

    @cached_property
    def _stakes(self) -> Stakes:
        return Stakes(self.corpus, self.suspects)

    def _reread(self, suspects: list[Suspect]) -> "Evaluator":
        other = copy(self)
        for name in list(vars(other)):
            if isinstance(getattr(type(other), name, None), cached_property):
                delattr(other, name)
        corpus = other.corpus = without_suspects(self.corpus, suspects)
        if isinstance(self._champion_replay, CostlyReplay):
            other._replay_of = lambda settings: cast(
                CostlyReplay, self._replay_of(settings)
            ).at_prices_of(corpus)
        else:
            other._replay_of = self._prepare(corpus)
        return other

    def _prepare(self, corpus: Corpus) -> Callable[[Any], Replay]:
        experiment = self.experiment
        return experiment.champion.candidate.type.prepare(corpus, experiment.terms, self._store)

    @property
    def first_tradable(self) -> int:
        return tradable_span(self.experiment.champion.candidate, self.champion).first

    @cached_property
    def benchmark(self) -> Benchmark | None:
        """Holding the benchmark on the days that the champion could trade. None with no bars."""
        days = len(self.champion.equity.returns) - (self.first_tradable - self.span.first)
        if (equity := benchmark_equity(self.corpus, self.first_tradable, max(days, 0))) is None:
            return None
        rewards = self.experiment.objective.rewards
        of_equity = {name: each for name, each in rewards.items() if not rests_on_holds(each)}
        held = replace(self.champion, equity=equity)
        return Benchmark(self.corpus.benchmark, _rewards(of_equity, held))

    def score(self, challengers: Iterable[Candidate]) -> list[Scorecard]:
        """The champion's scorecard, freshly computed, and then each challenger's."""
        candidates = [self.experiment.champion.candidate, *challengers]
        settings = [candidate.settings for candidate in candidates]
        if forecast := candidates[0].type.forecast(self.corpus, self.span, settings, self._store):
            announce(forecast)
        return [
            self.scorecard(candidate, self.replay(candidate).outcomes)
            for candidate in track(candidates, "Scoring")
        ]

    def scorecard(self, candidate: Candidate, outcomes_of: Callable[[Span], Outcomes]) -> Scorecard:
        objective, whole = self.experiment.objective, outcomes_of(self.span)
        regimes = {str(regime): whole.in_regime(regime) for regime in self._regimes}
        folds = (outcomes_of(fold.test) for fold in self.folds)
        equity, sharpe = whole.equity, whole.equity.daily_sharpe
        summary, holds = equity.summary, whole.holds()
        rewards = without = _rewards(objective.rewards, whole)
        if self.suspects:
            without = _rewards(objective.rewards, self.other_reading.outcomes(candidate))
        held = np.flatnonzero(self._stakes.held(holds))
        return Scorecard(
            candidate_id=candidate.id,
            candidate_type=candidate.type.name,
            candidate_key=self.experiment.key(candidate),
            stage=self.period.stage,
            window=str(self.period.window),
            n_selection_days=len(whole.selection_days),
            n_positions=len(holds.symbol),
            corpus_hash=self.corpus.hash,
            evaluator_sha=self.sha,
            rewards=rewards,
            regime_scores={
                name: {"n_selection_days": len(part.selection_days)}
                | _rewards(objective.deciding, part)
                for name, part in regimes.items()
                if len(part.equity.returns)
            },
            folds=tuple(
                FoldScore(*days, len(part.selection_days), _rewards(objective.deciding, part))
                for days, part in zip(self._fold_windows, folds, strict=True)
            ),
            moments=None
            if sharpe is None
            else Moments(len(equity.returns), sharpe, summary.skew, summary.kurtosis),
            returns_hash=digest_bytes([equity.returns.data]),
            suspects_held=tuple(str(self.suspects[at]) for at in held),
            extension=dict(whole.extension or {}),
            rewards_without_suspects=without,
            cut_orders=whole.cut_orders,
        )


def _rewards(rewards: Mapping[str, Measure], outcomes: Outcomes) -> Rewards:
    return {name: reward(outcomes) for name, reward in rewards.items()}
