"""A service's signature is its request. `@service` checks each call against it."""

import inspect
from collections.abc import Callable
from datetime import date
from functools import cache, wraps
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
Request = ParamSpec("Request")
Answer = TypeVar("Answer")


def service(function: Callable[Request, Answer]) -> Callable[Request, Answer]:
    """Make an unknown, missing or ill-typed argument of `function` an `InvalidOptionError`."""
    signature = inspect.signature(function)
    named = {
        name
        for name, each in signature.parameters.items()
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    }
    takes_any = any(each.kind is each.VAR_KEYWORD for each in signature.parameters.values())
    # The result's type is left out, since its module may be slow to import.
    stated = SimpleNamespace(__annotations__={it: function.__annotations__[it] for it in named})
    hints = cache(lambda: get_type_hints(stated, inspect.unwrap(function).__globals__, None, True))

    @wraps(function)
    def checked(*args: Request.args, **options: Request.kwargs) -> Answer:
        if not takes_any and (strange := sorted(options.keys() - named)):
            raise InvalidOptionError(unknown("option", strange[0], named))
        try:
            request = signature.bind(*args, **options)
        except TypeError as error:
            order = ", ".join(signature.parameters)
            raise InvalidOptionError(f"{error}. The arguments are: {order}.") from None
        for name in named & request.arguments.keys():
            try:
                request.arguments[name] = _as_type(request.arguments[name], hints()[name])
            except ValidationError as error:
                raise InvalidOptionError(
                    f"{name} is {request.arguments[name]!r:.60}. {error.errors()[0]['msg']}."
                ) from None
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


def _as_type(value: object, hint: Any) -> object:
    choices = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    classes = [it for it in choices if isinstance(it, type) and it is not Any]
    # An adapter is slow to build, and most values are already what they should be.
    if hint is Any or isinstance(value, tuple(classes)):
        return value
    config = ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False)
    return TypeAdapter(tuple[hint], config=config).validate_python((value,))[0]
