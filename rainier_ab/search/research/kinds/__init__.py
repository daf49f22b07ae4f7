"""What research needs to know of each kind of candidate, one file for each."""

from importlib import import_module
from typing import Any

from rainier_ab.candidates.protocol import Candidate
from rainier_ab.errors import RainierError
from rainier_ab.search.research.kinds.protocol import Kind

_KINDS = {"rules": "RulesKind", "screener": "ScreenerKind", "skill": "SkillKind"}


def kind_of(candidate: Candidate) -> type[Kind[Any]]:
    if (name := candidate.type.name) not in _KINDS:
        raise RainierError(f"Research can change {', '.join(_KINDS)}, and not the type {name!r}.")
    kind: type[Kind[Any]] = getattr(import_module(f"{__name__}.{name}"), _KINDS[name])
    return kind
