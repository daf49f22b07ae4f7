"""What the analysts and the judge must answer. Lengths are bounded, or small models ramble."""

from functools import lru_cache
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, create_model, model_validator

from rainier_ab.llm.questions import hide_docstring

Direction = Literal["bullish", "bearish", "neutral"]
Size = Literal["0-3%", "3-8%", "8%+"]
DriverKind = Literal["technical", "money_flow", "earnings", "news", "macro", "valuation"]
Confidence = Annotated[float, Field(ge=0, le=1)]
Sentence = Annotated[str, Field(max_length=300)]

MAX_HOLDING_DAYS = 20
MAX_CITATIONS = 6
MAX_DRIVERS = 4
SIGNS: dict[Direction, int] = {"bullish": 1, "bearish": -1, "neutral": 0}


class _Answer(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, json_schema_extra=hide_docstring)


class Citation(_Answer):
    """A figure of the evidence, by its name, with the value that the model read."""

    figure: str
    value: float


class View(_Answer):
    """One analyst's opinion of a name."""

    argument: Annotated[str, Field(min_length=1, max_length=600)]
    citations: Annotated[tuple[Citation, ...], Field(max_length=MAX_CITATIONS)]
    stance: Direction
    confidence: Confidence


class Driver(_Answer):
    """One reason for a thesis."""

    kind: DriverKind
    text: Annotated[Sentence, Field(min_length=1)]


class Thesis(_Answer):
    """The judge's call on a name, with the levels to trade it at. A neutral one has no levels."""

    drivers: Annotated[tuple[Driver, ...], Field(min_length=1, max_length=MAX_DRIVERS)]
    citations: Annotated[tuple[Citation, ...], Field(max_length=MAX_CITATIONS)]
    data_gaps: Annotated[tuple[Sentence, ...], Field(max_length=10)]
    direction: Direction
    size: Size
    confidence: Confidence
    holding_days: Annotated[int, Field(ge=1, le=MAX_HOLDING_DAYS)]
    entry: float | None
    stop: float | None
    target: float | None
    invalidation: Sentence

    @model_validator(mode="before")
    @classmethod
    def _drop_unused_levels(cls, answer: Any) -> Any:
        """A neutral thesis is not traded, so levels in it are not worth another call."""
        if isinstance(answer, dict) and answer.get("direction") == "neutral":
            return answer | dict.fromkeys(("entry", "stop", "target"))
        return answer


Citing = TypeVar("Citing", View, Thesis)


@lru_cache(256)
def citing(answer: type[Citing], figures: tuple[str, ...]) -> type[Citing]:
    """`answer`, with a schema that lists the figures, so that a server allows no other name."""
    if not figures:
        return answer
    names: dict[str, Any] = {"enum": list(figures)}
    named: Any = create_model(
        "Citation", __base__=Citation, figure=(str, Field(json_schema_extra=names))
    )
    citations = tuple[named, ...], Field(max_length=MAX_CITATIONS)
    return create_model(answer.__name__, __base__=answer, citations=citations)
