"""A source's cells under their headings, and reading them as words, tickers and numbers."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import PurePath
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rainier_ab.arrays import Flags, Floats, Ints
from rainier_ab.errors import InvalidFileError
from rainier_ab.market.readers.batch import Batch, Options, Refusal, row_schema
from rainier_ab.market.readers.headings import HOW_TO_MAP, find_fields, mapped_headings
from rainier_ab.market.symbols import canonical_symbol, is_symbol
from rainier_ab.store.tables import Table

_MISSING = ["", "-", "--", "–", "—", ".", "null", "none", "nan", "na", "n/a", "#n/a", "n/d", "\\n"]
_DECORATION = r"""^(US\$|R\$|USD|EUR|GBP|CHF)|(USD|EUR|GBP|CHF)$|[\s\p{Zs}\p{Sc}'\x{2019}"]"""
_MULTIPLES = {"": 0, "k": 3, "tsd": 3, "m": 6, "mio": 6, "b": 9, "mrd": 9}
# Digits and a mark that can only be the decimal one, or that can only group thousands.
_FRACTION = r"{0}(\d\d?|\d{{4,}})(\D|$)|(^|[^\d.,])(0|\d{{4,}})?{0}\d|{1}\d+{0}|{1}\d+{1}"
_NUMBER = (
    r"([+-]?(?:\d*|[1-9]\d{{0,2}}(?:{1}\d{{2,3}})*{1}\d{{3}})(?:{0}\d*)?)"
    r"(e[+-]?\d+|[kmb]|tsd|mio|mrd)?"
)
_MARKS = {".": (r"\.", ","), ",": (",", r"\.")}


@dataclass(frozen=True)
class RawTable:
    """A source's cells under its own headings.

    `raw[field]` is the column that holds a field such as "close", whatever its heading, and `field
    in raw` says whether there is one. `lines` has each row's place in the source.
    """

    name: str  # As messages show it.
    source: str
    options: Options
    cells: pa.Table  # Text, or whatever types the source has.
    lines: Ints
    unit: str = "line"
    path: PurePath = field(default_factory=PurePath)  # May name the symbol, the day or the book.
    has_decimal_point: bool = True  # Whether 1.234 is a fraction, if no other number tells.
    is_adjusted: bool = False  # Its layout shows that its prices are adjusted.
    symbol_from_name: str | None = None  # If the file's name gave the symbol.
    refused: int = 0
    notes: tuple[str, ...] = ()
    faults: tuple[str, ...] = ()
    describe_line: Callable[[int], str] | None = None

    @classmethod
    def of(cls, name: str, source: str, options: Options, cells: pa.Table, unit: str) -> "RawTable":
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
        """The source's own heading for a field."""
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

    def with_column(self, name: str, column: pa.Array | pa.ChunkedArray) -> "RawTable":
        """A copy with this column for a field, in place of any that it had."""
        cells = self.cells
        if name not in self:
            return replace(self, cells=cells.append_column(f"<{name}>", column))
        for at in cells.schema.get_all_field_indices(self.heading(name)):
            cells = cells.set_column(at, self.heading(name), column)
        return replace(self, cells=cells)

    def error(self, row: int | None, message: str) -> InvalidFileError:
        """An error that names the source and, if `row` is given, that row's line."""
        if row is None:
            return InvalidFileError(f"{self.name}: {message}", self.name)
        line = int(self.lines[row])
        place = self._as_batch().place(line)
        return InvalidFileError(f"{self.name}, {place}: {message}", self.name, line)

    def require(self, name: str, is_wrong: Any, remedy: str) -> None:
        """Refuse the source at the first wrong cell of a column."""
        if (is_wrong := np.asarray(is_wrong)).any():
            row = int(is_wrong.argmax())
            value = self[name][row].as_py()
            found = "empty" if value in (None, "") else f"{value!r:.60}"
            raise self.error(row, f"{name} is {found}. {remedy}")

    def keep(
        self, is_kept: Flags, reason: str | None = None, kind: Refusal = Refusal.FAULT
    ) -> "RawTable":
        """Only these rows. With a reason, the others count as refused."""
        if is_kept.all():
            return self
        kept = replace(self, cells=self.cells.filter(is_kept), lines=self.lines[is_kept])
        if reason is None:
            return kept
        left = self._as_batch()
        left.refuse(~is_kept, reason, kind)
        return replace(kept, refused=left.refused, notes=(*left.notes,), faults=(*left.faults,))

    def with_note(self, note: str) -> "RawTable":
        """A copy with one more note for the user."""
        return replace(self, notes=(*self.notes, note))

    def parse_cells(self, name: str, read: Callable[[Any], Any], kind: pa.DataType) -> pa.Array:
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

        return self.parse_cells(name, read, pa.string())

    def symbols(self, name: str = "symbol") -> pa.Array:
        """A column of tickers in their one spelling. Any other cell refuses the source."""
        try:
            return self.parse_cells(name, read_symbol, pa.string())
        except InvalidFileError as error:
            message = f"{error} --skip-failed leaves such rows out."
            raise InvalidFileError(message, error.file, error.line) from None

    def has_ticker(self) -> Flags:
        """Which rows have a valid ticker."""

        def is_ticker(cell: object) -> bool:
            return is_symbol(canonical_symbol(str(cell or "")))

        return np.asarray(self.parse_cells("symbol", is_ticker, pa.bool_()))

    def batch(self, table: Table, columns: Mapping[str, Any]) -> Batch:
        """These columns as a batch for `table`, with the notes and refusals so far."""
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
            symbol_from_name=self.symbol_from_name,
        )


def tidy(cell: object) -> str:
    """Text with plain letters and single spaces, so that what looks the same is the same."""
    return " ".join(unicodedata.normalize("NFKC", str(cell)).replace("\0", "").split())


def read_symbol(cell: object) -> str:
    """A cell's ticker in its one spelling. A ValueError says if it is none."""
    symbol = canonical_symbol("" if cell is None else str(cell))
    if not is_symbol(symbol):
        raise ValueError("Write a ticker there, such as AAPL, BRK.B or ^GSPC.")
    return symbol


def is_blank(column: pa.ChunkedArray) -> Flags:
    """Which cells are empty, or hold a usual word for a missing number."""
    if column.type != pa.string():
        return np.asarray(pc.is_null(column, nan_is_null=True))
    text = pc.ascii_lower(pc.ascii_trim_whitespace(column.fill_null("")))
    return np.asarray(pc.is_in(text, pa.array(_MISSING)))


def read_numbers(raw: RawTable, names: Sequence[str]) -> dict[str, Floats]:
    """The named columns as numbers, in any locale's notation, with NaN for what is missing."""
    columns = {name: raw[name] for name in names}
    texts = {name: column for name, column in columns.items() if column.type == pa.string()}
    try:
        if texts and (raw.options.decimal == "," or not raw.has_decimal_point):
            raise pa.ArrowInvalid
        numbers = {name: _floats(raw, name, column) for name, column in columns.items()}
    except pa.ArrowInvalid:
        texts = {name: _undecorated(column) for name, column in texts.items()}
        mark = raw.options.decimal or _decimal_mark(raw, texts)
        numbers = {
            name: _written_numbers(raw, name, texts[name], mark)
            if name in texts
            else _floats(raw, name, column)
            for name, column in columns.items()
        }
    for name, values in numbers.items():
        raw.require(name, np.isinf(values), "Write a finite number, or leave the cell empty.")
    return numbers


def _floats(raw: RawTable, name: str, column: pa.ChunkedArray) -> Floats:
    kind = column.type
    if kind == pa.string():
        column = pc.if_else(pc.equal(column, ""), None, column)
    elif pa.types.is_decimal(kind) or kind == pa.float32():
        # By way of text, so that 10.1 stays 10.1.
        column = column.cast(pa.string())
    elif not (pa.types.is_integer(kind) or pa.types.is_floating(kind)):
        raise raw.error(None, f"{name} holds {kind}, and should hold numbers.")
    return np.asarray(column.cast(pa.float64(), safe=False))


def _undecorated(column: pa.ChunkedArray) -> pa.ChunkedArray:
    bare = pc.utf8_lower(pc.replace_substring_regex(column, _DECORATION, ""))
    return pc.if_else(is_blank(bare), None, bare)


def _decimal_mark(raw: RawTable, texts: dict[str, pa.ChunkedArray]) -> str:
    """The mark that some number proves. Numbers that then disagree with it are refused."""

    def has_pattern(name: str, pattern: str) -> Flags:
        return np.asarray(pc.match_substring_regex(texts[name], pattern).fill_null(False))

    for name in texts:
        proofs = {mark: has_pattern(name, _FRACTION.format(*both)) for mark, both in _MARKS.items()}
        if any(proof.any() for proof in proofs.values()):
            return max(proofs, key=lambda mark: int(proofs[mark].sum()))
    doubtful = "," if raw.has_decimal_point else "[.,]"
    for name in texts:
        if name != "volume":
            remedy = "Its mark may be decimal or group thousands. Give --decimal . or --decimal ,"
            raw.require(name, has_pattern(name, doubtful), remedy)
    # Volumes are whole, so their mark groups thousands.
    has_points = "volume" in texts and has_pattern("volume", r"\.\d{3}$").any()
    return "," if has_points and not raw.has_decimal_point else "."


def _written_numbers(raw: RawTable, name: str, text: pa.ChunkedArray, mark: str) -> Floats:
    grouping = "," if mark == "." else "."
    pattern = _NUMBER.format(*_MARKS[mark])
    if pc.all(pc.match_substring_regex(text, f"^{pattern}$")).as_py() is not False:
        with suppress(pa.ArrowInvalid):
            bare = pc.replace_substring(pc.replace_substring(text, grouping, ""), mark, ".")
            return np.asarray(bare.cast(pa.float64()))
    read = partial(_read_number, re.compile(pattern), grouping, mark)
    cells = dict(zip(raw[name].to_pylist(), text.to_pylist(), strict=True))
    return np.asarray(raw.parse_cells(name, lambda cell: read(cells[cell]), pa.float64()))


def _read_number(pattern: re.Pattern[str], grouping: str, mark: str, text: str | None) -> float:
    if text is None:
        return np.nan
    text = unicodedata.normalize("NFKC", text).replace("−", "-")
    # Accountants write a loss as (0.25) or 0.25-.
    match = pattern.fullmatch(re.sub(r"^\((.+)\)$|^(.+)-$", r"-\1\2", text))
    if not match or not re.search(r"\d", match[1]):
        raise ValueError(f"Write a number, such as 1234{mark}5, or leave the cell empty.")
    suffix = match[2] or ""
    exponent = f"e{_MULTIPLES[suffix]}" if suffix in _MULTIPLES else suffix
    return float(match[1].replace(grouping, "").replace(mark, ".") + exponent)
