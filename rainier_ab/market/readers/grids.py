"""Delimited text: finding the table among titles, units and footers."""

import csv
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.csv

from rainier_ab.errors import RainierError
from rainier_ab.market.readers.headings import (
    BAR_FIELDS,
    HOW_TO_MAP,
    field_of,
    find_fields,
    mapped_headings,
)
from rainier_ab.market.readers.layouts import looks_like_ticker
from rainier_ab.market.readers.sheet import Sheet

MAX_TITLE_LINES = 50
MAX_COLUMNS = 100_000
_LINE = re.compile(r"([^\r\n]*)(?:\r\n|\r|\n|$)")


class NoHeaderError(RainierError):
    """The text holds no table."""


def read_delimited(blank: Sheet, text: str) -> Sheet:
    """The table in `text`. `blank` says where it comes from."""
    if '="' in text:
        # Brokers write ="NA" so that a spreadsheet keeps it as text.
        text = re.sub(r'(?m)(^|[,;\t])=("[^"\n]*")', r"\1\2", text)
    head = list(islice(_LINE.finditer(text), MAX_TITLE_LINES))
    delimiter, at = _find_header(blank, [line[1] for line in head])
    rows = [_cells(line[1], delimiter) for line in head[: at + 3]]
    headings, start = _headings(rows, at)
    while len(headings) > 1 and not headings[-1]:
        headings.pop()
    # Some programs end each row with a separator, but not the header, or the other way round.
    sample = [_cells(line[1], delimiter) for line in head[start : start + 5]]
    width = next((len(row) for row in sample if len(row) >= len(headings)), len(headings))
    body = text[head[start - 1].end() :]
    sheet = _read_body(blank, body, delimiter, width, start)
    is_padded = rows[at][len(headings) :]
    for extra in sheet.cells.columns[len(headings) + len(is_padded) :]:
        if filled := [row for row, cell in enumerate(extra.to_pylist()) if cell.strip()]:
            raise sheet.error(filled[0], _ragged(width, len(headings), delimiter))
    cells = sheet.cells.select(range(len(headings))).rename_columns(headings)
    return replace(sheet, cells=cells, has_decimal_point=delimiter == ",")


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return []
    return [cell.strip() for cell in cells]


def _find_header(blank: Sheet, lines: list[str]) -> tuple[str, int]:
    """The separator, and the line with the most known headings."""
    best, most = None, (0, 0)
    mapped = {each.lower(): name for name, each in mapped_headings(blank.options.columns).items()}
    for at, line in enumerate(lines):
        delimiter = max(",;\t|", key=line.count)
        cells = _cells(line, delimiter)
        if len(cells) > MAX_COLUMNS:
            raise blank.error(None, f"over the limit of {MAX_COLUMNS:,} columns. Split the file.")
        if len(filled := [cell for cell in cells if cell]) < 2:
            continue
        known = {mapped.get(cell.lower()) or field_of(cell) for cell in filled} - {None}
        is_index_of_tickers = not cells[0] and all(looks_like_ticker(c.upper()) for c in filled)
        score = len(known) or int(is_index_of_tickers and not best), len(filled)
        if score[0] and score > most:
            best, most = (delimiter, at), score
        if most[0] >= 4:
            break
    if best is None:
        widest = max(lines[:10], key=lambda line: max(map(line.count, ",;\t|")))
        raise NoHeaderError(
            f"{blank.name}: none of its first {MAX_TITLE_LINES} lines is a header with a known "
            f"column, such as date, symbol or close. It has {widest!r:.300}. If those are "
            f"headings, say what they hold with {HOW_TO_MAP}, as in --columns date=Tag,close=Kurs. "
            "Otherwise add a header, or repeat a download that failed."
        )
    return best


def _headings(rows: list[list[str]], at: int) -> tuple[list[str], int]:
    """One heading for each column, and the first line after them.

    pandas writes the field and the ticker of a column on two lines. They are joined here.
    """
    for other in (at + 1, at - 1):
        if not 0 <= other < len(rows) or len(rows[other]) < 2 or len(rows[at]) < 2:
            continue
        fields, tickers = rows[at], rows[other]
        if sum(field_of(cell) == "close" for cell in tickers[1:]) > (
            "close" in find_fields(fields)
        ):
            fields, tickers = tickers, fields
        named = [cell for cell in tickers[1:] if cell]
        kinds = [field_of(cell) for cell in fields[1:]]
        is_two_lines = field_of(tickers[0]) == "symbol" or kinds.count("close") > 1
        is_two_lines |= not tickers[0] and not fields[0]
        if (
            is_two_lines
            and {*kinds} & {*BAR_FIELDS}
            and named
            and all(map(looks_like_ticker, named))
        ):
            pairs = zip(_spread(fields[1:]), _spread(tickers[1:]), strict=False)
            return ["date", *(str(pair) for pair in pairs)], max(at, other) + 1
    return list(rows[at]), at + 1


def _spread(cells: list[str]) -> Iterator[str]:
    """A merged cell's text stands in its first column only."""
    latest = ""
    for cell in cells:
        yield (latest := cell or latest)


def _read_body(blank: Sheet, body: str, delimiter: str, width: int, start: int) -> Sheet:
    odd: list[pyarrow.csv.InvalidRow] = []

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        odd.append(row)
        cells = [cell for cell in _cells(row.text, delimiter) if cell]
        is_event = len(cells) == 2 and re.search(r"(?i)dividend|split", cells[1])
        return "skip" if len(cells) <= 1 or is_event else "error"

    names = [str(number) for number in range(width)]
    try:
        cells = pyarrow.csv.read_csv(
            pa.BufferReader((body or "\n").encode()),
            # One thread, because only then are odd rows numbered.
            pyarrow.csv.ReadOptions(use_threads=False, block_size=1 << 24, column_names=names),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        if not odd:
            raise
        place = replace(blank, lines=np.array([start + odd[-1].number]))
        raise place.error(0, _ragged(odd[-1].actual_columns, width, delimiter)) from None
    lines = np.arange(len(cells) + len(odd)) + start + 1
    sheet = replace(blank, cells=cells, lines=np.delete(lines, [row.number - 1 for row in odd]))
    if remarks := [row for row in odd if row.text.strip(f"{delimiter} \t`\x1a")]:
        if "\n" in (text := remarks[0].text).strip():
            place = replace(blank, lines=np.array([start + remarks[0].number]))
            raise place.error(0, "a quote opens here and is not closed. Close it.")
        note = f"Refused line {start + remarks[0].number}, which is not a row: {text!r:.60}."
        sheet = replace(sheet.noting(note), refused=len(remarks))
    return sheet


def _ragged(found: int, expected: int, delimiter: str) -> str:
    remedy = f"Put quotes around any value that has {delimiter!r} in it."
    if found < expected:
        remedy = "The file may have been cut short: complete the row, or remove it."
    return f"this row has {found} cells, and the table has {expected} columns. {remedy}"
