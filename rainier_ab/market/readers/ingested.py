"""What an ingest did with each source."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date

MOST_NAMED = 8


@dataclass(frozen=True)
class Ingested:
    """What one source did to one table. `table` is empty if the source was passed over."""

    name: str
    table: str
    added: int = 0
    revised: int = 0  # With any earlier bars that were rebased.
    unchanged: int = 0
    refused: int = 0
    first: date | None = None  # The first and last day that changed.
    last: date | None = None
    source: str = ""  # The content hash that the stored rows carry.
    notes: tuple[str, ...] = ()  # Why rows were refused, and what else the user should know.
    unmended: str | None = None  # The note, if any, on rows that the source still has to mend.

    @property
    def has_changed(self) -> bool:
        """Whether it changed what a run reads."""
        return bool(self.added or self.revised or self.first)


def some_of(names: Collection[str]) -> str:
    more = len(names) - MOST_NAMED
    return ", ".join(sorted(names)[:MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")
