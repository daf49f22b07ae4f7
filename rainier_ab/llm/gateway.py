"""The gateway to language models: stored answers first, then calls within the limits and budget."""

import asyncio
import random
import time
from asyncio import sleep
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import AsyncExitStack
from datetime import UTC, datetime
from functools import cached_property, partial
from typing import TYPE_CHECKING, TypeVar

from anyio.from_thread import start_blocking_portal

from rainier_ab.errors import RainierError
from rainier_ab.extras import require_extra
from rainier_ab.llm.budget import Budget, BudgetSpentError, Charge, worst_case
from rainier_ab.llm.call_log import SHADOW_PURPOSE, Call, Records, cost_usd, estimate_tokens
from rainier_ab.llm.questions import Answer, Exchange, Output, Question, Reply, Request
from rainier_ab.llm.settings import Limits
from rainier_ab.progress import track
from rainier_ab.store.tables import Store

if TYPE_CHECKING:
    from rainier_ab.llm.providers import Connections

Result = TypeVar("Result")
MAX_WAIT_SECONDS = 120.0
_RESUME = "Every answer so far is stored, so running it again goes on from here."
Item = TypeVar("Item")


class ModelUnavailableError(RainierError):
    """A model gave no answer. That says nothing of its skill, so the run stops unscored."""


class ModelSession:
    """The gateway, within one event loop."""

    def __init__(
        self,
        records: Records,
        budget: Budget,
        next_call_at: defaultdict[str, float],
        stack: AsyncExitStack,
        for_shadow: bool,
    ) -> None:
        self._records, self._budget, self._limits = records, budget, budget.limits
        self._next_call_at = next_call_at
        self._stack, self._for_shadow = stack, for_shadow
        self._slots = asyncio.Semaphore(self._limits.concurrency)
        self._asking: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._settled = asyncio.Condition()
        self._stopped_by: Exception | None = None

    async def ask(self, question: Question[Output]) -> Answer[Output]:
        exchange, answers = Exchange(question), self._records.answers
        while request := exchange.request:
            if request.hash not in answers:
                async with self._asking[request.hash], self._slots:
                    if request.hash not in answers:
                        await self._obtain(request)
            for fault in exchange.receive(answers[request.hash]):
                self._records.reject(answers[request.hash], *fault)
        return exchange.answer

    async def together(self, jobs: Iterable[Awaitable[Result]]) -> list[Result]:
        """After a failure no call starts, but those under way are paid for, and so finish."""

        async def watched(job: Awaitable[Result]) -> list[Result]:
            try:
                return [await job]
            except Exception as error:
                self._stopped_by = self._stopped_by or error
                return []

        results = await asyncio.gather(*map(watched, jobs))
        self._refuse_if_stopped()
        return [result for (result,) in results]

    @cached_property
    def _connections(self) -> "Connections":
        require_extra("pydantic_ai", "llm")
        from rainier_ab.llm.providers import Connections

        return Connections(self._stack, self._limits.timeout_seconds)

    async def _obtain(self, request: Request) -> None:
        model, limits = request.question.model, self._limits
        self._connections.open(model)
        for attempt in range(limits.retries + 1):
            await self._wait_for_turn(request)
            reply = await self._call_within_budget(request)
            if reply.text is not None:
                return
            wait = reply.retry_after or min(
                limits.backoff_seconds * 2**attempt * random.uniform(1, 1.5), MAX_WAIT_SECONDS
            )
            if not reply.may_pass or wait > MAX_WAIT_SECONDS or attempt == limits.retries:
                where = f" at {model.base_url}" if model.base_url else ""
                self._stopped_by = self._stopped_by or ModelUnavailableError(
                    f"{model.name}{where} failed on try {attempt + 1}: "
                    f"{str(reply.failure).rstrip('.')}. Check the model's name, server, key and "
                    f"limits. {_RESUME}"
                )
                raise self._stopped_by
            # Every call to this model holds back, and not only the one that was refused.
            resume_at = time.monotonic() + wait
            self._next_call_at[model.name] = max(self._next_call_at[model.name], resume_at)

    async def _wait_for_turn(self, request: Request) -> None:
        """Calls to one model are spaced evenly, so that no minute holds more than its share."""
        name, limits = request.question.model.name, self._limits
        while (wait := self._next_call_at[name] - time.monotonic()) > 0:
            self._refuse_if_stopped()
            await sleep(min(wait, 1))
        tokens = sum(map(estimate_tokens, request.parts)) + request.question.max_tokens
        shares = [(1, limits.requests_per_minute), (tokens, limits.tokens_per_minute)]
        minutes = max((used / rate for used, rate in shares if rate), default=0.0)
        self._next_call_at[name] = time.monotonic() + 60 * minutes

    async def _call_within_budget(self, request: Request) -> Reply:
        budget, most = self._budget, worst_case(request)
        refusal = partial(budget.refusal, most, self._for_shadow)
        async with self._settled:
            await self._settled.wait_for(lambda: not budget.set_aside or not refusal())
            self._refuse_if_stopped()
            if reason := refusal():
                raise BudgetSpentError(f"{reason}. {_RESUME}")
            budget.set_aside.append(most)
        try:
            return await self._call(request, most)
        finally:
            budget.set_aside.remove(most)
            async with self._settled:
                self._settled.notify_all()

    async def _call(self, request: Request, most: Charge) -> Reply:
        question, started = request.question, time.monotonic()
        reply = await self._connections.send(request)
        charge = most
        if tokens := reply.tokens:
            charge = Charge(cost_usd(question.model, tokens), tokens.input + tokens.output)
        self._budget.spend(charge)
        self._records.add(
            Call(
                recorded_at=datetime.now(UTC),
                prompt_hash=request.hash,
                model=question.model.name,
                purpose=SHADOW_PURPOSE * self._for_shadow + question.purpose,
                input_tokens=tokens.input if tokens else None,
                output_tokens=tokens.output if tokens else None,
                seconds=time.monotonic() - started,
                cost_usd=charge.usd if tokens else None,
                budgeted_usd=charge.usd,
                answer=reply.text,
                failure=reply.failure,
            )
        )
        await asyncio.to_thread(self._records.save)
        return reply

    def _refuse_if_stopped(self) -> None:
        if self._stopped_by:
            raise self._stopped_by


class Gateway:
    """One run's calls, under one budget. Do not use it while holding the store's lock."""

    def __init__(self, store: Store, limits: Limits) -> None:
        self.limits = limits
        self.records = Records(store)
        self.budget = Budget(limits, self.records.spent_today)
        self._next_call_at: defaultdict[str, float] = defaultdict(float)

    def ask(self, question: Question[Output]) -> Answer[Output]:
        return self.map(lambda line, asked: line.ask(asked), [question])[0]

    def map(
        self,
        work: Callable[[ModelSession, Item], Awaitable[Result]],
        items: Sequence[Item],
        for_shadow: bool = False,
    ) -> list[Result]:
        """Await `work` for each item, several at once and earliest first.

        Half of a daily budget is kept for the calls that are `for_shadow`.
        """
        try:
            # A thread of its own lets this run inside a notebook's event loop too.
            with start_blocking_portal() as portal:
                return portal.call(self._map, work, items, for_shadow)
        finally:
            self.records.save()

    def recall(self, question: Question[Output]) -> Exchange[Output]:
        """The exchange as far as stored answers take it. It makes no call."""
        exchange = Exchange(question)
        while exchange.request and (call := self.records.answers.get(exchange.request.hash)):
            exchange.receive(call)
        return exchange

    async def _map(
        self,
        work: Callable[[ModelSession, Item], Awaitable[Result]],
        items: Sequence[Item],
        for_shadow: bool,
    ) -> list[Result]:
        waiting = iter(track(enumerate(items), "Asking", len(items)))
        results: dict[int, Result] = {}

        async def take_turns(line: ModelSession) -> None:
            for at, item in waiting:
                results[at] = await work(line, item)

        async with AsyncExitStack() as stack:
            line = ModelSession(self.records, self.budget, self._next_call_at, stack, for_shadow)
            await line.together(take_turns(line) for _ in range(self.limits.concurrency))
        return [results[at] for at in range(len(items))]
