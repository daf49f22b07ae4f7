"""A proposed change, as data, whoever wrote it. Lengths are bounded, or small models ramble."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field

from rainier_ab.candidates.overrides import differences, flat_settings
from rainier_ab.documents import StrictModel

MAX_EDITS, MAX_RANGES = 12, 8
MAX_TEXT = 1_900  # From 2,000, llama.cpp drops the whole schema, and the model writes prose.

Name = Annotated[str, Field(min_length=1, max_length=80)]
Text = Annotated[str, Field(max_length=MAX_TEXT)]
Ranges = Mapping[str, tuple[float, float]]  # By dotted name. Whole ends mean whole steps.


class Edit(StrictModel):
    setting: Name
    value: bool | int | float | Text | Annotated[list[Text], Field(max_length=20)] | None


class Range(StrictModel):
    setting: Name
    low: int | float
    high: int | float


class Proposal(StrictModel):
    reason: Annotated[str, Field(max_length=400)]
    edits: Annotated[tuple[Edit, ...], Field(max_length=MAX_EDITS)]
    ranges: Annotated[tuple[Range, ...], Field(max_length=MAX_RANGES)] = ()

    @classmethod
    def of(cls, reason: str, edits: Mapping[str, Any], ranges: Ranges | None = None) -> "Proposal":
        """For the program's own proposals, which need no bounds on length."""
        return cls.model_construct(
            reason=reason,
            edits=tuple(Edit.model_construct(setting=k, value=v) for k, v in edits.items()),
            ranges=tuple(
                Range(setting=name, low=low, high=high)
                for name, (low, high) in (ranges or {}).items()
            ),
        )

    @property
    def override(self) -> dict[str, Any]:
        return {edit.setting: edit.value for edit in self.edits}

    @property
    def bounds(self) -> Ranges:
        return {each.setting: (each.low, each.high) for each in self.ranges}


def between(low: float, high: float, share: float) -> float:
    """The value so far through a range: a whole number, if both its ends are."""
    if isinstance(low, int) and isinstance(high, int):
        return min(high, low + int(share * (high - low + 1)))
    return min(high, max(low, float(f"{low + share * (high - low):.3g}")))


def override_between(before: StrictModel, after: StrictModel) -> dict[str, Any]:
    """It cannot remove a parameter or a signal, but one that nothing reads has no effect."""
    stated = flat_settings(after)
    return {name: stated[name] for name in differences(before, after) if stated.get(name, {}) != {}}


def describe(changes: Mapping[str, tuple[Any, Any]], width: int = 160) -> str:
    """What `overrides.differences` found, on one line, with the numbers last.

    It leaves out ranges, and the parameters and signals that went because nothing reads them.
    """
    ordered = sorted(changes.items(), key=lambda item: item[0].startswith("params."))
    return "; ".join(
        f"{name}: {'' if old is None else f'{old!s:.{width}} -> '}{new!s:.{width}}"
        for name, (old, new) in ordered
        if not name.startswith("ranges")
        and not (name.startswith(("params", "signals")) and new in (None, {}))
    )
