"""What a reader is told, the rows that it hands over, and the report on them."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from enum import Enum, auto
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
from pydantic import TypeAdapter

from rainier_ab.arrays import Flags
from rainier_ab.market.tables import NULL_IF_WITHDRAWN
from rainier_ab.store.tables import Table
from rainier_ab.window import Window

DateOrder = Literal["dmy", "mdy", "ymd"]
MOST_NAMED = 8


@dataclass(frozen=True)
class Options:
    """What a source does not say for itself. Each is an option of `rainier-ab ingest`."""

    symbol: str | None = None  # For a file with no symbol column.
    series: str | None = None  # Read the file as this outside series.
    lag: int | None = None  # Calendar days from a series' date to its publication.
    date_order: DateOrder | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str = "utf-8-sig"
    # Headings that are not known, as in "date=Tag,close=Kurs" or {"date": "Tag"}.
    columns: str | Mapping[str, str] | None = None
    day: date | None = None  # For a scrape that is not named after its day and book.
    book: str | None = None
    first: date | None = None  # The days to ask a service for.
    last: date | None = None
    skip_failed: bool = False  # Store the rest when a service has nothing for some symbols.
    full: bool = False  # Read all of a database, and not only what changed.
    replace: bool = False  # Store closes even where they look like another security's.
    adjusted: bool = False  # The prices hold their dividends, though the source does not show it.
    backfill: bool = False  # The capital flow is a backfill of the whole list.
    benchmark: str = "SPY"  # Yahoo is asked for it beside the names in the books.
    now: datetime = field(default_factory=lambda: datetime.now(UTC))


OPTIONS_JSON = TypeAdapter(Options)


class Refusal(Enum):
    """Why rows are left out, which decides what unattended intake does about them."""

    FAULT = auto()  # The source has to correct them.
    REMARK = auto()  # They hold no data, like a row of totals.
    TOO_EARLY = auto()  # Their session had not closed, so they are awaited.


class MisdatedBar(NamedTuple):
    """A stored bar that a source shows to be another day's, and does not replace."""

    symbol: str
    date: date
    close: float


@dataclass
class Batch:
    """One source's rows for one table.

    `rows` has the columns of `row_schema`, where `line` is the row's place in the source.
    A source that was skipped has no table.
    """

    name: str
    source: str
    table: Table | None = None
    rows: pa.Table = field(default_factory=lambda: pa.table({"line": np.empty(0, np.int64)}))
    unit: str = "line"
    refused: int = 0
    notes: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)  # The notes on rows refused for a fault.
    describe_line: Callable[[int], str] | None = None  # For a source whose rows have no order.
    path: Path | None = None  # The file or folder that it was read from.
    saved_at: datetime | None = None  # When the source was written, if that is known.
    is_adjusted: bool = False  # Its prices hold the dividends and splits of their days.
    companions: list["Batch"] = field(default_factory=list)  # What it has for other tables.
    early_bars: pa.Table | None = None  # The rows refused as too early.
    is_database: bool = False  # Its old prices may be on older bases than its latest.
    rescaled: dict[str, Window] = field(default_factory=dict)  # The days that it rebased.
    left_out: set[str] = field(default_factory=set)  # Symbols that look like other securities.
    replaced: dict[str, int] = field(default_factory=dict)  # Such symbols, and their bars kept.
    misdated: list[MisdatedBar] = field(default_factory=list)
    unresolved: str | None = None  # A fault that each ingest reports until it is corrected.
    symbol_from_name: str | None = None  # If the file's name gave the symbol.
    save_bookmark: Callable[[], None] | None = None  # Saves how far it was read, once it is stored.

    def place(self, line: int) -> str:
        """How a message names the row at `line`."""
        return self.describe_line(line) if self.describe_line else f"{self.unit} {line}"

    def refuse(self, is_refused: Flags, reason: str, kind: Refusal = Refusal.FAULT) -> None:
        """Leave rows out, and say so."""
        if not (count := int(is_refused.sum())):
            return
        place = self.place(self.rows["line"][int(is_refused.argmax())].as_py())
        note = f"Refused {f'{count:,} rows, from ' * (count > 1)}{place}: {reason}."
        self.notes.append(note)
        if kind is Refusal.FAULT:
            self.faults.append(note)
        elif kind is Refusal.TOO_EARLY:
            self.early_bars = self.rows.filter(is_refused)
        self.refused += count
        self.rows = self.rows.filter(~is_refused)


@dataclass(frozen=True)
class Ingested:
    """What one source did to one table. `table` is empty if the source was skipped."""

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
    unresolved: str | None = None  # The note, if any, on rows that the source still has to correct.

    @property
    def has_changed(self) -> bool:
        """Whether it changed what a run reads."""
        return bool(self.added or self.revised or self.first)


def with_sources(rows: pa.Table, batches: Sequence[Batch]) -> pa.Table:
    """Add the column `source` to rows whose column `batch` is a position in `batches`."""
    sources = pa.array([batch.source for batch in batches]).take(rows["batch"])
    return rows.append_column("source", sources)


def row_schema(table: Table) -> pa.Schema:
    """The columns of a batch for `table`. `withdrawals` explains `not_before`."""
    content = table.schema.remove(table.schema.get_field_index("source"))
    if table.name in NULL_IF_WITHDRAWN:
        content = content.append(pa.field("not_before", pa.date32()))
    return content.append(pa.field("line", pa.int64()))


def list_some(names: Collection[str]) -> str:
    """The first few names in alphabetical order, and a count of the rest, for a message."""
    more = len(names) - MOST_NAMED
    return ", ".join(sorted(names)[:MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")
