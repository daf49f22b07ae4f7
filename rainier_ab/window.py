"""A range of days, as users write it."""

from dataclasses import dataclass
from datetime import date


@dataclass(frozen=True, order=True)
class Window:
    """The days from `first` to `last`, both included."""

    first: date
    last: date

    @classmethod
    def parse(cls, text: str) -> "Window":
        """The window in a text such as 2025-01-02..2025-06-30."""
        try:
            first, last = (date.fromisoformat(part.strip()) for part in text.split(".."))
        except ValueError:
            raise ValueError(
                f"{text!r} is not a range of days. Write it as 2025-05-27..2026-03-31."
            ) from None
        if last < first:
            raise ValueError(f"{text!r} ends before it starts. Put the earlier day first.")
        return cls(first, last)

    def overlaps(self, other: "Window") -> bool:
        """Whether the two share a day."""
        return self.first <= other.last and other.first <= self.last

    def __contains__(self, day: date) -> bool:
        return self.first <= day <= self.last

    def __str__(self) -> str:
        return f"{self.first}..{self.last}"
