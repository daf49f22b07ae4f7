"""What an ingest did with each source."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date

MOST_LISTED = 20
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


def in_brief(reports: Sequence[Ingested]) -> list[Ingested]:
    """Of many sources, those that had rows refused, and then the total for each table."""
    if len(reports) <= MOST_LISTED:
        return list(reports)
    by_table = defaultdict(list)
    for report in reports:
        by_table[report.table].append(report)
    troubled = [each for each in reports if each.refused and len(by_table[each.table]) > 1]
    return [*troubled, *map(_total, by_table.values())]


def some_of(names: Collection[str]) -> str:
    more = len(names) - MOST_NAMED
    return ", ".join(sorted(names)[:MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")


def _total(reports: list[Ingested]) -> Ingested:
    if len(reports) == 1:
        return reports[0]
    days = [day for report in reports for day in (report.first, report.last) if day]
    return Ingested(
        f"all {len(reports):,} {'sources' if reports[0].table else 'passed over'}",
        reports[0].table,
        sum(report.added for report in reports),
        sum(report.revised for report in reports),
        sum(report.unchanged for report in reports),
        sum(report.refused for report in reports),
        min(days, default=None),
        max(days, default=None),
    )
