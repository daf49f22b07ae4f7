"""A service's signature is its request. `@service` checks each call against it."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from datetime import date
from functools import cache, wraps
from inspect import Parameter
from types import SimpleNamespace, UnionType
from typing import (
    TYPE_CHECKING,
    Any,
    ParamSpec,
    TypeVar,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)
from warnings import warn

from pydantic import ConfigDict, TypeAdapter, ValidationError

from rainier_ab.errors import InvalidOptionError, unknown
from rainier_ab.results import Result

if TYPE_CHECKING:
    import pandas as pd

Day = date | str  # A date, a datetime, a pandas Timestamp, or text such as "2026-03-31".
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
Request = ParamSpec("Request")
Answer = TypeVar("Answer")


def service(function: Callable[Request, Answer]) -> Callable[Request, Answer]:
    """Make an unknown, missing or ill-typed argument of `function` an `InvalidOptionError`."""
    signature = inspect.signature(function)
    kinds = {name: each.kind for name, each in signature.parameters.items()}
    named = {name for name, kind in kinds.items() if kind not in _VARIADIC}
    # The result's type is left out, since its module may be slow to import.
    stated = SimpleNamespace(__annotations__={it: function.__annotations__[it] for it in kinds})
    hints = cache(lambda: get_type_hints(stated, inspect.unwrap(function).__globals__, None, True))

    @wraps(function)
    def checked(*args: Request.args, **options: Request.kwargs) -> Answer:
        if Parameter.VAR_KEYWORD not in kinds.values() and (strange := options.keys() - named):
            raise InvalidOptionError(unknown("option", min(strange), named))
        try:
            request = signature.bind(*args, **options)
        except TypeError as error:
            raise InvalidOptionError(f"{error}. The arguments are: {', '.join(kinds)}.") from None
        for name, given in request.arguments.items():
            if name in named:
                request.arguments[name] = _checked(name, given, hints()[name])
            elif kinds[name] is Parameter.VAR_POSITIONAL:
                request.arguments[name] = [_checked(name, it, hints()[name]) for it in given]
        return function(*request.args, **request.kwargs)

    return checked


def as_frame(function: Callable[Request, Result]) -> "Callable[Request, pd.DataFrame]":
    """The same service for Python's callers who get a data frame, and Python's warnings."""

    @wraps(function)
    def framed(*args: Request.args, **options: Request.kwargs) -> "pd.DataFrame":
        result = function(*args, **options)
        for warning in getattr(result, "warnings", ()):
            warn(warning, stacklevel=2)
        return result.to_frame()

    return framed


def as_day(day: Day) -> date:
    """The date that a `Day` stands for."""
    try:
        day = date.fromisoformat(day) if isinstance(day, str) else day
    except ValueError:
        raise InvalidOptionError(f"{day!r} is not a day. Write it as 2026-03-31.") from None
    # A datetime or a pandas Timestamp is a date too, but does not compare with one.
    return date(day.year, day.month, day.day)


def optional_day(day: Day | None) -> date | None:
    """As `as_day`, and None for None."""
    return None if day is None else as_day(day)


def _checked(name: str, value: object, hint: Any) -> object:
    choices = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    classes = [it for it in choices if isinstance(it, type) and it is not Any]
    # An adapter is slow to build, and most values are already what they should be.
    if hint is Any or isinstance(value, tuple(classes)):
        return value
    if get_origin(hint) is Sequence and isinstance(value, Iterable) and not isinstance(value, str):
        value = list(value)  # Such as a set, an array or a glob.
    config = ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False)
    try:
        return TypeAdapter(tuple[hint], config=config).validate_python((value,))[0]
    except ValidationError as error:
        raise InvalidOptionError(f"{name} is {value!r:.60}. {error.errors()[0]['msg']}.") from None
