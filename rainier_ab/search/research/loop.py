"""One step after another: propose, tune, refuse or stress, and keep or discard."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache, cached_property
from random import Random
from typing import Any, NamedTuple

import pyarrow.compute as pc

from rainier_ab.candidates.overrides import differences, flatten
from rainier_ab.candidates.protocol import Candidate
from rainier_ab.candidates.search_space import Proposal, describe
from rainier_ab.digests import digest
from rainier_ab.llm.call_log import CALLS, Call, total_cost
from rainier_ab.llm.questions import Fault
from rainier_ab.llm.settings import Limits
from rainier_ab.progress import announce
from rainier_ab.scoring.scorecard import Rewards
from rainier_ab.search.optimiser import require_optimiser
from rainier_ab.search.plans import TuningPlan
from rainier_ab.search.research.archive import ArchiveEntry, read_archive
from rainier_ab.search.research.context import ScoredCandidate, SearchContext
from rainier_ab.search.research.limits import Variant, admit, breaches
from rainier_ab.search.research.log import CutShort, ResearchRun, Step, append_records, read_records
from rainier_ab.search.research.proposers import ProposalRequest, ProposalResult
from rainier_ab.search.walk_forward import MIN_TRADES, tune_walk_forward
from rainier_ab.store.tables import Store

EXPLORE_EVERY, PLATEAU = 6, 12


class ModelSpending:
    """What is left to spend on models.

    It counts every call that the workspace stores meanwhile, so it errs towards stopping.
    """

    def __init__(self, store: Store, usd: float, unpriced_tokens: int) -> None:
        self.usd, self.unpriced_tokens = usd, unpriced_tokens
        self._store = store
        self._revision = store.revision

    @property
    def limits(self) -> Limits:
        """What is left."""
        return Limits(budget_usd=max(0, self.usd), unpriced_tokens=max(0, self.unpriced_tokens))

    def settle(self, recalled: Iterable[Call] = ()) -> tuple[int, float | None]:
        """The tokens and cost of the calls since it last settled, and of any that were replayed."""
        if (revision := self._store.revision) == self._revision:
            made = []
        else:
            rows = self._store.read(CALLS, revision=revision)
            rows = rows.filter(pc.greater(rows["revision"], self._revision))
            made = CALLS.records(rows)
        self._revision = revision
        self.usd -= sum(call.budgeted_usd or 0 for call in made)
        self.unpriced_tokens -= sum(call.tokens for call in made if call.budgeted_usd is None)
        answered = {it.prompt_hash: it for it in (*recalled, *made) if it.answer is not None}
        calls = answered.values()
        return sum(call.tokens for call in calls), total_cost(call.cost_usd for call in calls)


class _StepResult(NamedTuple):
    step: Step
    entry: ArchiveEntry | None = None  # These two are there if a candidate was scored.
    scored: ScoredCandidate | None = None


class ResearchLoop:
    """Each step is seeded by its number, so a run that was killed goes on just as it would have."""

    def __init__(self, context: SearchContext, run: ResearchRun, spending: ModelSpending) -> None:
        store = context.workspace.store
        self.context, self.run, self.spending = context, run, spending
        self.space = context.space
        self.steps = read_records(store, Step, run.id)
        self.archive = read_archive(store, run, self.space.axes)
        self._saved = len(self.steps)
        self._unsaved: list[ScoredCandidate] = []
        self._last_kept = max((it.number for it in self.steps if it.outcome == "kept"), default=0)

    @property
    def best(self) -> ArchiveEntry:
        """The best candidate that has been kept."""
        assert self.archive.best is not None
        return self.archive.best

    def begin(self, start: Candidate) -> None:
        """Score the starting candidate as it is written, and take in what earlier runs found."""
        evaluator, store = self.context.evaluator, self.context.workspace.store
        funded = [self._funded(start.settings)]
        if forecast := start.type.forecast(evaluator.corpus, evaluator.span, funded, store):
            announce(f"To score the start: {forecast}")
        step = Step(number=0, author="operator")
        self._finish(self._try(step, Variant(start, {}), start, 0), (0, 0.0))
        self.save()
        self.archive = read_archive(store, self.run, self.space.axes)

    def step(self, propose: Callable[[ProposalRequest], ProposalResult]) -> None:
        """Draw a parent, get one change to it from `propose`, and try that. Nothing is saved."""
        number = len(self.steps)
        random, waited = Random(f"{self.run.seed} {number}"), number - self._last_kept
        # On a plateau, or while the best loses, every other step explores. The rest build on that.
        is_stuck = waited > PLATEAU or self.best.merit <= 0
        explores = number % EXPLORE_EVERY == 0 or (is_stuck and number % 2 == 0)
        entry = self.archive.draw(random, explores)
        parent = self.context.candidate(entry.settings)

        def examine(proposal: Proposal) -> Variant | list[Fault]:
            found = admit(self.space, parent, proposal, [self.context.champion.candidate])
            if isinstance(found, Variant) and _structure(found) in self.archive.structures:
                return [Fault("repeat", "That has been tried. Propose something else.")]
            return found

        archive, steps, settings = self.archive, self.steps, parent.settings
        proposed = propose(
            ProposalRequest(
                self.context, archive, steps, entry, settings, explores, random, examine
            )
        )
        step = Step(
            number=number,
            author=proposed.author,
            parents=proposed.parents,
            explores=explores,
            reason=proposed.reason,
            refusals=proposed.refusals,
        )
        spent = self.spending.settle(proposed.calls)
        if proposed.variant is None:
            result = _StepResult(step.model_copy(update={"verdict": proposed.refusals[-1]}))
        else:
            result = self._try(step, proposed.variant, parent, random.getrandbits(31))
        self._finish(result, spent)

    def save(self) -> list[Step]:
        """Enter the new steps in the ledger, the registry and the record, all or none."""
        if new := self.steps[self._saved :]:
            with self.context.workspace.store.transaction() as transaction:
                batch = {"research": self.run.id, "first_step": self._saved}
                self.context.enter(transaction, self._unsaved, batch)
                append_records(transaction, self.run.id, new if self._saved else [self.run, *new])
            self._saved, self._unsaved = len(self.steps), []
        return new

    def recover(self) -> None:
        """Forget what is saved already, since an interrupt may come just as a save commits."""
        if (
            stored := len(read_records(self.context.workspace.store, Step, self.run.id))
        ) > self._saved:
            self._saved, self._unsaved = stored, []

    def close(self) -> None:
        """Record what was paid for a step that was cut short."""
        tokens, cost = self.spending.settle()
        if tokens:
            with self.context.workspace.store.transaction() as transaction:
                append_records(transaction, self.run.id, [CutShort(cost_usd=cost)])

    def _finish(self, result: _StepResult, spent: tuple[int, float | None]) -> None:
        """All that a step changes is changed here at once, so an interrupt leaves no half."""
        (before, paid), (tokens, cost), step = spent, self.spending.settle(), result.step
        if result.entry and result.scored:
            self.archive.add(result.entry)
            self._unsaved.append(result.scored)
        totals = {
            "best": self.best.name,
            "best_score": self.best.score,
            "tokens": before + tokens,
            "cost_usd": None if paid is None or cost is None else paid + cost,
        }
        self.steps.append(step.model_copy(update=totals))
        self._last_kept = step.number if step.outcome == "kept" else self._last_kept

    def _try(self, step: Step, variant: Variant, parent: Candidate, seed: int) -> _StepResult:
        """Tune the variant, score its winner on train, and keep, discard or refuse that."""
        context, ranges, name = self.context, variant.ranges, f"s{step.number}"
        evaluator, funded = context.evaluator, self._funded(variant.candidate.settings)
        plan = TuningPlan(evaluations=self.run.evaluations, seed=seed, against_hold=False)
        require_optimiser(tunable := context.tunable(funded, ranges))
        try:
            walked = tune_walk_forward(tunable, evaluator.span, plan)
        except self.space.proposal_errors as error:
            if not step.number:
                raise
            failed = Fault("failed", f"{error!s:.400}")
            return _StepResult(step.model_copy(update={"verdict": failed}))
        score, trades = walked.rewards["sharpe"], sum(fold.trades for fold in walked.folds)
        outcomes = cache(evaluator.replay(context.candidate(walked.winner)).outcomes)
        # What a skill was allowed to spend on this step is no part of it.
        winner = context.candidate(walked.winner if ranges else variant.candidate.settings, name)
        card, best = evaluator.scorecard(winner, outcomes), self.archive.best
        if not step.number or best is None:
            outcome, verdict = "kept", None
        elif verdict := self._refusal(winner, trades, card.returns_hash):
            outcome = "refused"
        elif score is None or score <= best.merit:
            outcome, verdict = "discarded", Fault("no_gain", "It scores no better than the best.")
        else:
            flags = (
                self._breached(card.rewards) or context.stress(walked.winner, ranges, seed).flags
            )
            outcome = "discarded" if flags else "kept"
            verdict = Fault("stress", " ".join(flags)) if flags else None
        entry = ArchiveEntry(
            run_id=self.run.id,
            candidate_id=name,
            settings=winner.settings.model_dump(mode="json"),
            score=score,
            behaviour=self.space.behaviour(walked.winner, outcomes(evaluator.span)),
            outcome=outcome,
            structure=_structure(variant),
            returns_hash=card.returns_hash,
        )
        card = replace(card, extension=card.extension | entry.detail)
        found: dict[str, Any] = {
            "change": describe(differences(parent.settings, winner.settings)),
            "outcome": outcome,
            "verdict": verdict,
            "score": None if outcome == "refused" else score,
            "evaluations": walked.distinct_settings,
        }
        scored = ScoredCandidate(winner, card, walked.distinct_settings)
        return _StepResult(step.model_copy(update=found), entry, scored)

    def _refusal(self, winner: Candidate, trades: int, returns_hash: str) -> Fault | None:
        if faults := breaches(self.context.champion.candidate, winner):
            return faults[0]
        if trades < MIN_TRADES:
            return Fault("barely_trades", f"It made {trades} trades, and needs {MIN_TRADES}.")
        if returns_hash in self.archive.results:
            return Fault("repeat", "It trades just as an earlier candidate does.")
        return None

    def _breached(self, rewards: Rewards) -> list[str]:
        """The bar would reject a finalist that breaks a guardrail, so none that does is kept."""
        return [
            f"It breaches the guardrail {rail} on train."
            for rail in self.context.plan.experiment.objective.guardrails
            if not rail.passes(rewards[rail.reward.name], self._usual[rail.reward.name])
        ]

    @cached_property
    def _usual(self) -> Rewards:
        champion = self.context.champion.candidate
        return self.context.score(
            replace(champion, settings=self._funded(champion.settings))
        ).rewards

    def _funded(self, settings: Any) -> Any:
        limits = self.spending.limits
        return self.space.funded(settings, limits.budget_usd, limits.unpriced_tokens)


def _structure(variant: Variant) -> str:
    """The same for two variants that differ only in where the tuning starts."""
    stated = flatten(variant.candidate.stated)
    fixed = {name: value for name, value in stated.items() if name not in variant.ranges}
    return digest(fixed, variant.ranges)
