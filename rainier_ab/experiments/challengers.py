"""A spec's layer, and the challengers that its overrides and grid make of a champion."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from pydantic import ValidationError

from rainier_ab.candidates.overrides import covers, differences, flat_settings, flatten, nest
from rainier_ab.candidates.protocol import Candidate
from rainier_ab.documents import Document, Place, first_fault
from rainier_ab.errors import unknown
from rainier_ab.experiments.champion import Champion
from rainier_ab.experiments.spec import MAX_CHALLENGERS, Spec, SpecHeader

MAX_AXES = 32


@dataclass(frozen=True)
class _Proposal:
    id: str
    override: Mapping[str, Any]
    place: Place
    whole: Candidate | None = None  # A file's settings, which take nothing from the champion.


def layer_settings(document: Document, header: SpecHeader, champion: Candidate) -> tuple[str, ...]:
    """The settings that the spec may change. `layer` names layers, or single settings."""
    if not header.layer:
        return tuple(sorted(champion.type.settings_model.model_fields))
    layers = champion.type.layers
    known = [*champion.settings.model_dump(), *flat_settings(champion.settings)]
    settings: set[str] = set()
    for at, name in enumerate(header.layer):
        if name not in layers and name not in known:
            raise document.error(("layer", at), unknown("layer", name, layers or known))
        settings.update(layers.get(name, [name]))
    return tuple(sorted(settings))


def build_challengers(
    document: Document,
    spec: Spec,
    champion: Candidate,
    layer: tuple[str, ...],
    files: Mapping[str, Champion],
) -> tuple[list[Candidate], list[str], list[str]]:
    """The challengers, the hash of each point of the grid, and notes on points that repeat."""
    maker = _Maker(document, champion, layer)
    by_hash, ids, repeats = {champion.hash: champion}, {champion.id}, []
    proposals = [*_listed(document, spec, files), *_grid_points(document, spec)]
    made = [maker.make(proposal) for proposal in proposals]
    grid_points = [point.hash for point in made[len(spec.challengers) :]]
    if spec.grid:
        _refuse_idle_values(document, spec, grid_points)
    for proposal, candidate in zip(proposals, made, strict=True):
        twin = by_hash.get(candidate.hash)
        if twin and proposal.place == ("grid",):
            repeats.append(f"{candidate.id} is {twin.id}")
        elif twin:
            raise document.error(proposal.place, _no_change(candidate, twin))
        elif candidate.id.lower() in ids:
            message = f"the id {candidate.id!r} is taken. Give each challenger its own."
            raise document.error(proposal.place[:2], message)
        else:
            by_hash[candidate.hash] = candidate
            ids.add(candidate.id.lower())
    challengers = list(by_hash.values())[1:]
    if not challengers:
        raise document.error(
            ("grid",) if spec.grid else ("challengers",),
            "nothing differs from the champion. List `challengers`, or give a `grid`.",
        )
    more = f" and {len(repeats) - 3:,} more" if len(repeats) > 3 else ""
    note = f"Grid points that repeat a candidate are scored once: {', '.join(repeats[:3])}{more}."
    return challengers, grid_points, [note] if repeats else []


class _Maker:
    def __init__(self, document: Document, champion: Candidate, layer: tuple[str, ...]) -> None:
        self._document = document
        self._champion = champion
        self._layer = layer
        self._base = champion.settings.model_dump()
        self._checked: set[str] = set()

    def make(self, proposal: _Proposal) -> Candidate:
        if proposal.whole:
            return self._adopt(replace(proposal.whole, id=proposal.id), proposal.place)
        for name in proposal.override.keys() - self._checked:
            self._check_name(name, (*proposal.place, name))
        try:
            settings = self._champion.settings.model_validate(nest(self._base, proposal.override))
        except ValidationError as error:
            place, message = first_fault(error)
            raise self._document.error(
                (*proposal.place, *place), f"{proposal.id}: {message}"
            ) from None
        return Candidate(proposal.id, self._champion.type, settings)

    def _adopt(self, candidate: Candidate, place: Place) -> Candidate:
        kind = self._champion.type
        if candidate.type.name != kind.name:
            raise self._document.error(
                place,
                f"this file's type is {candidate.type.name}, and the champion's is {kind.name}. "
                "Name a `champion` of the same type.",
            )
        for name in differences(
            *map(kind.effective, (self._champion.settings, candidate.settings))
        ):
            self._check_name(name, place)
        return candidate

    def _check_name(self, name: str, place: Place) -> None:
        if name.partition(".")[0] not in self._base:
            known = [*self._base, *flat_settings(self._champion.settings)]
            raise self._document.error(place, unknown("setting", name, known))
        if not any(covers(setting, name) for setting in self._layer):
            layers = self._champion.type.layers
            home = next((key for key in layers if any(covers(s, name) for s in layers[key])), name)
            raise self._document.error(
                place,
                f"{name!r} is outside this experiment's layer ({', '.join(self._layer)}). "
                f"Add {home!r} to `layer`, or test it in another experiment.",
            )
        self._checked.add(name)


def _no_change(candidate: Candidate, twin: Candidate) -> str:
    message = f"challenger {candidate.id!r} is the same as {twin.id!r}"
    if candidate.settings != twin.settings:
        return f"{message}: what differs is switched off by another setting, such as a weight of 0."
    return f"{message}. Change it, or remove it."


def _flattened(document: Document, place: Place, nested: Mapping[str, Any]) -> dict[str, Any]:
    try:
        return flatten(nested)
    except ValueError as error:
        raise document.error(place, str(error)) from None


def _listed(document: Document, spec: Spec, files: Mapping[str, Champion]) -> Iterator[_Proposal]:
    for at, challenger in enumerate(spec.challengers):
        place = ("challengers", at, "file" if challenger.override is None else "override")
        if challenger.override is not None:
            yield _Proposal(challenger.id, _flattened(document, place, challenger.override), place)
        elif file := files.get(str(challenger.file)):
            yield _Proposal(challenger.id, {}, place, file.candidate)
        else:
            raise document.error(place, "no file can be read here. Give an `override`.")


def _grid_points(document: Document, spec: Spec) -> Iterator[_Proposal]:
    axes = _flattened(document, ("grid",), spec.grid)
    if len(axes) > MAX_AXES:
        raise document.error(("grid",), f"a grid may have at most {MAX_AXES} settings.")
    for name, values in axes.items():
        if not isinstance(values, list) or not values:
            raise document.error(("grid", name), f"{name} needs a list of values, such as [1, 2].")
    size = math.prod(map(len, axes.values())) + len(spec.challengers)
    if size > MAX_CHALLENGERS:
        raise document.error(
            ("grid",),
            f"this makes {size:,} challengers, and the limit is {MAX_CHALLENGERS:,}. "
            "Use fewer values.",
        )
    labelled = [
        [(_label(at, value), value) for at, value in enumerate(axis)] for axis in axes.values()
    ]
    for point in product(*labelled) if axes else ():
        labels, values = zip(*point, strict=True)
        yield _Proposal(
            "_".join(["grid", *labels]), dict(zip(axes, values, strict=True)), ("grid",)
        )


def _label(at: int, value: object) -> str:
    is_plain = isinstance(value, str) and re.fullmatch(r"[A-Za-z0-9_.-]{1,20}", value)
    return str(value) if is_plain else f"no{at + 1}"


def _refuse_idle_values(document: Document, spec: Spec, hashes: list[str]) -> None:
    """Refuse two values of one setting that make the same candidates all over the grid."""
    axes = flatten(spec.grid)
    grid = np.array(hashes).reshape([len(values) for values in axes.values()])
    for axis, (name, values) in enumerate(axes.items()):
        first_with: dict[bytes, int] = {}
        for at, value in enumerate(values):
            if (first := first_with.setdefault(grid.take([at], axis).tobytes(), at)) != at:
                raise document.error(
                    ("grid", name),
                    f"{name}: {value} makes the same challengers as {values[first]}. Remove it, "
                    "or switch on the setting that it depends on, such as a weight.",
                )
