"""A source's cells under their headings, before they are given a meaning."""

import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import PurePath
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rainier_ab.arrays import Flags, Ints
from rainier_ab.errors import RainierError
from rainier_ab.market.readers.batch import Batch, Options, Refusal, row_schema
from rainier_ab.market.readers.headings import HOW_TO_MAP, find_fields, mapped_headings
from rainier_ab.market.symbols import canonical_symbol, is_symbol
from rainier_ab.store.tables import Table


@dataclass(frozen=True)
class Sheet:
    name: str  # As messages show it.
    source: str
    options: Options
    cells: pa.Table  # Text, or whatever types the source has.
    lines: Ints
    unit: str = "line"
    path: PurePath = field(default_factory=PurePath)  # May name the symbol, the day or the book.
    has_decimal_point: bool = True  # Whether 1.234 is a fraction, if no other number tells.
    is_adjusted: bool = False  # Its layout shows that its prices are adjusted.
    refused: int = 0
    notes: tuple[str, ...] = ()
    faults: tuple[str, ...] = ()
    describe_line: Callable[[int], str] | None = None

    @classmethod
    def of(cls, name: str, source: str, options: Options, cells: pa.Table, unit: str) -> "Sheet":
        """Cells that come as a table, with their rows numbered from one."""
        return cls(name, source, options, cells, np.arange(1, len(cells) + 1), unit)

    @cached_property
    def fields(self) -> dict[str, int]:
        """The position of each column that has a known meaning."""
        return find_fields(self.cells.column_names, mapped_headings(self.options.columns))

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, name: str) -> bool:
        return name in self.fields

    def __getitem__(self, name: str) -> pa.ChunkedArray:
        if name not in self:
            return pa.chunked_array([pa.nulls(len(self), pa.string())])
        heading = self.heading(name)
        column = self.cells[self.fields[name]]
        for other in self.cells.schema.get_all_field_indices(heading):
            if other != self.fields[name] and not self.cells[other].equals(column):
                raise self.error(None, f"two columns are headed {heading!r}. Keep one.")
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        is_text = column.type in (pa.large_string(), pa.string_view(), pa.null())
        return column.cast(pa.string()) if is_text else column

    def heading(self, name: str) -> str:
        return str(self.cells.column_names[self.fields[name]])

    def how_to_map(self, *names: str) -> str:
        """A sentence that lists the columns which were not understood, or none if all were."""
        taken = set(self.fields.values())
        unread = [each for at, each in enumerate(self.cells.column_names) if at not in taken]
        if not any(unread):
            return ""
        example = ",".join(f"{name}=HEADING" for name in names)
        option = f"--columns {example}" if names else HOW_TO_MAP
        return f" The headings {unread!s:.300} are not known: say what they hold with {option}."

    def having(self, name: str, column: pa.Array | pa.ChunkedArray) -> "Sheet":
        """The sheet with this column for a field, in place of any that it had."""
        cells = self.cells
        if name not in self:
            return replace(self, cells=cells.append_column(f"<{name}>", column))
        for at in cells.schema.get_all_field_indices(self.heading(name)):
            cells = cells.set_column(at, self.heading(name), column)
        return replace(self, cells=cells)

    def error(self, row: int | None, message: str) -> RainierError:
        place = "" if row is None else f", {self._as_batch().place(int(self.lines[row]))}"
        return RainierError(f"{self.name}{place}: {message}")

    def require(self, name: str, is_wrong: Any, remedy: str) -> None:
        """Refuse the source at the first wrong cell of a column."""
        if (is_wrong := np.asarray(is_wrong)).any():
            row = int(is_wrong.argmax())
            value = self[name][row].as_py()
            found = "empty" if value in (None, "") else f"{value!r:.60}"
            raise self.error(row, f"{name} is {found}. {remedy}")

    def keep(
        self, is_kept: Flags, reason: str | None = None, kind: Refusal = Refusal.FAULT
    ) -> "Sheet":
        """Only these rows. With a reason, the others count as refused."""
        if is_kept.all():
            return self
        kept = replace(self, cells=self.cells.filter(is_kept), lines=self.lines[is_kept])
        if reason is None:
            return kept
        left = self._as_batch()
        left.refuse(~is_kept, reason, kind)
        return replace(kept, refused=left.refused, notes=(*left.notes,), faults=(*left.faults,))

    def noting(self, note: str) -> "Sheet":
        return replace(self, notes=(*self.notes, note))

    def mapped(self, name: str, read: Callable[[Any], Any], kind: pa.DataType) -> pa.Array:
        """Read each distinct cell of a column once. A ValueError says what is wrong with one."""
        encoded = pc.dictionary_encode(self[name], null_encoding="encode").combine_chunks()
        values = []
        for code, cell in enumerate(encoded.dictionary.to_pylist()):
            try:
                values.append(read(cell))
            except (ValueError, OverflowError) as error:
                self.require(name, pc.equal(encoded.indices, code), str(error))
        return pa.array(values, kind).take(encoded.indices)

    def words(self, name: str, blank: str | None = None) -> pa.Array:
        """Labels in one spelling. With `blank`, which stands for an empty cell, in lower case."""

        def read(cell: object) -> str | None:
            text = None if cell is None else tidy(cell)
            return text if blank is None else (text or blank).lower()

        return self.mapped(name, read, pa.string())

    def symbols(self, name: str = "symbol") -> pa.Array:
        try:
            return self.mapped(name, read_symbol, pa.string())
        except RainierError as error:
            raise RainierError(f"{error} --skip-failed leaves such rows out.") from None

    def has_ticker(self) -> Flags:
        def is_ticker(cell: object) -> bool:
            return is_symbol(canonical_symbol(str(cell or "")))

        return np.asarray(self.mapped("symbol", is_ticker, pa.bool_()))

    def batch(self, table: Table, columns: Mapping[str, Any]) -> Batch:
        rows = pa.table({**columns, "line": self.lines}, row_schema(table))
        return replace(self._as_batch(), table=table, rows=rows)

    def _as_batch(self) -> Batch:
        return Batch(
            self.name,
            self.source,
            rows=pa.table({"line": self.lines}),
            unit=self.unit,
            refused=self.refused,
            notes=[*self.notes],
            faults=[*self.faults],
            describe_line=self.describe_line,
        )


def tidy(cell: object) -> str:
    """Text with plain letters and single spaces, so that what looks the same is the same."""
    return " ".join(unicodedata.normalize("NFKC", str(cell)).replace("\0", "").split())


def read_symbol(cell: object) -> str:
    symbol = canonical_symbol("" if cell is None else str(cell))
    if not is_symbol(symbol):
        raise ValueError("Write a ticker there, such as AAPL, BRK.B or ^GSPC.")
    return symbol
