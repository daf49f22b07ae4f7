"""A question to a model, the rules for re-asking it, and what came of it."""

import json
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Generic, NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError

from rainier_ab.digests import digest
from rainier_ab.llm.call_log import Call, Tokens
from rainier_ab.llm.settings import Model

Output = TypeVar("Output", bound=BaseModel)
REPAIRS, GUARD_RETRIES = 3, 2
MAX_FAULTS_TOLD = 8
# Chat models like to put a sentence before or after the fence.
_FENCED = re.compile(r"[^{`]*```(?:json)?(.*)```[^`]*", re.DOTALL)


class Fault(NamedTuple):
    """One thing that is wrong with an answer."""

    kind: str  # What rejections are counted by.
    reason: str  # What the model is told.


_CUT_OFF = Fault("cut_off", "The answer ended before its JSON did. Write less.")
_REFUSED = Fault("refused", "The model or its provider's filter refused to answer.")


def hide_docstring(schema: dict[str, Any]) -> None:
    """Give this as a schema class's `json_schema_extra`, to keep its docstring out of prompts.

    The schema is part of a prompt's hash, so rewording it would lose every stored answer.
    """
    schema.pop("description", None)


def _no_faults(output: object) -> Sequence[Fault]:
    return ()


@dataclass(frozen=True)
class Question(Generic[Output]):
    """What to ask a model, and what its answer must satisfy.

    `check` and `guard` take a parsed answer and give its faults. An answer that fails `schema` or
    `check` is re-asked three times, and one that fails `guard` twice. A refusal is not re-asked.
    """

    purpose: str  # A label in the records. It is no part of the prompt or its hash.
    model: Model
    instructions: str
    prompt: str
    schema: type[Output]
    temperature: float | None = None
    max_tokens: int = 2_000
    check: Callable[[Output], Sequence[Fault]] = _no_faults
    guard: Callable[[Output], Sequence[Fault]] = _no_faults


@dataclass(frozen=True)
class Request:
    """One call: the question, then each rejected answer and what the model was told of it."""

    question: Question[Any]
    repairs: tuple[tuple[str, str], ...] = ()

    @cached_property
    def hash(self) -> str:
        """Covers all that the answer may depend on."""
        question, model = self.question, self.question.model
        server = model.provider, model.served_name, model.base_url, model.json_schema
        return digest(server, question.temperature, question.max_tokens, self.parts)

    @property
    def schema_text(self) -> str:
        """The answer's JSON schema, as it is sent."""
        schema: type[BaseModel] = self.question.schema
        return _schema_text(schema)

    @property
    def parts(self) -> list[str]:
        """Every text that is sent, in order."""
        question = self.question
        turns = [text for repair in self.repairs for text in repair]
        return [self.schema_text, question.instructions, question.prompt, *turns]


class Reply(NamedTuple):
    """What came of one request. A refusal has both a `text` and a `failure`."""

    text: str | None
    tokens: Tokens | None  # None if some may be billed, and the server did not say how many.
    failure: str | None = None
    may_pass: bool = False
    retry_after: float | None = None


@dataclass(frozen=True)
class Answer(Generic[Output]):
    """What came of a question. `output` is None if every try was rejected.

    A stored call has the cost and time that it had when it was made.
    """

    output: Output | None
    calls: tuple[Call, ...]
    rejections: tuple[tuple[Fault, ...], ...]  # One for each of the first calls.


class Exchange(Generic[Output]):
    """One question on its way to an answer. `request` is the next call, or None at the end."""

    def __init__(self, question: Question[Output]) -> None:
        self.request: Request | None = Request(question)
        self.answer: Answer[Output] = Answer(None, (), ())
        self._question = question
        self._repairs: tuple[tuple[str, str], ...] = ()
        self._retries_left = Counter(check=REPAIRS, guard=GUARD_RETRIES)

    def receive(self, call: Call) -> tuple[Fault, ...]:
        """Take the reply to `request`, and give its faults."""
        text = call.answer or ""
        output, stage, faults = (
            (None, "refusal", (_REFUSED,)) if call.failure else self._examine(text)
        )
        calls, rejections = (*self.answer.calls, call), self.answer.rejections
        self.request = None
        if not faults:
            self.answer = Answer(output, calls, rejections)
            return ()
        self.answer = Answer(None, calls, (*rejections, faults))
        if self._retries_left[stage]:
            self._retries_left[stage] -= 1
            told = "".join(f"- {fault.reason}\n" for fault in faults[:MAX_FAULTS_TOLD])
            repair = f"That answer was rejected:\n{told}Answer again, with one JSON object."
            self._repairs += ((text.strip() or "(nothing)", repair),)
            self.request = Request(self._question, self._repairs)
        return faults

    def _examine(self, text: str) -> tuple[Output | None, str, tuple[Fault, ...]]:
        fenced = _FENCED.fullmatch(text)
        try:
            output = self._question.schema.model_validate_json(fenced[1] if fenced else text)
        except ValidationError as error:
            # Pydantic gives every fault of syntax one type, so only its message tells them apart.
            if "EOF while parsing" in error.errors()[0]["msg"]:
                return None, "check", (_CUT_OFF,)
            reasons = (
                f"{'.'.join(map(str, each['loc'])) or 'answer'}: {each['msg']}"
                for each in error.errors()[:MAX_FAULTS_TOLD]
            )
            return None, "check", tuple(Fault("schema", reason) for reason in reasons)
        if faults := tuple(self._question.check(output)):
            return output, "check", faults
        return output, "guard", tuple(self._question.guard(output))


@cache
def _schema_text(schema: type[BaseModel]) -> str:
    return json.dumps(schema.model_json_schema())
