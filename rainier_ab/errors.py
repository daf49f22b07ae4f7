"""The kinds of error that a user can put right."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import ClassVar


class RainierError(Exception):
    """Something that the user can put right. The message names the place and the remedy.

    A program tells errors apart by their class or their `kind`, and never by the message.
    """

    kind: ClassVar[str] = "error"


class InvalidOptionError(RainierError):
    """An option or argument is unknown, missing or out of range."""

    kind = "invalid_option"


class InvalidFileError(RainierError):
    """A file or other source cannot be read as it is.

    Where they are known, `file` and `line` say where, and `key` is the dotted key in a YAML file.
    """

    kind = "invalid_file"

    def __init__(
        self, message: str, file: str | None = None, line: int | None = None, key: str | None = None
    ) -> None:
        super().__init__(message)
        self.file, self.line, self.key = file, line, key


class NotFoundError(RainierError):
    """No experiment, run, file or other thing has the name that was given."""

    kind = "not_found"


class MissingDataError(RainierError):
    """The stored data is too short for the request, or lacks something that it reads."""

    kind = "missing_data"


class RefusedError(RainierError):
    """The request is understood, and a rule that keeps the results honest or safe forbids it."""

    kind = "refused"


class SealedDaysError(RefusedError):
    """The result would show days of a holdout that has not been judged."""

    kind = "sealed_days"


class StoreError(RainierError):
    """The data folder is damaged, cannot be written, or is from a newer release."""

    kind = "store"


class UnavailableError(RainierError):
    """An outside service, a model or an optional library cannot be reached just now."""

    kind = "unavailable"

    def __init__(self, message: str, retry_after: int | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after  # The seconds that the service asked for.


class PluginError(RainierError):
    """The user's own reward or type of candidate failed, or was registered wrongly."""

    kind = "plugin"


def unknown(what: str, name: object, known: Iterable[str]) -> str:
    """Say that `name` is not known, with the nearest valid name or else all of them."""
    names = sorted(known)
    if nearest := get_close_matches(str(name).lower(), names, n=1):
        return f"unknown {what} {name!r}. Did you mean {nearest[0]!r}?"
    if not names:
        return f"unknown {what} {name!r}. There are none yet."
    more = ", ..." if len(names) > 30 else "."
    return f"unknown {what} {name!r}. Choose from: {', '.join(names[:30])}{more}"
