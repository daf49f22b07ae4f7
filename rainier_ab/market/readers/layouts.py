"""Wide tables, with a column for each symbol or day, turned into one row for each bar."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa

from rainier_ab.market.readers.day_text import read_written
from rainier_ab.market.readers.headings import ACTION_FIELDS, BAR_FIELDS, HOW_TO_MAP, field_of
from rainier_ab.market.readers.numbers import is_blank, read_numbers
from rainier_ab.market.readers.sheet import Sheet
from rainier_ab.market.symbols import canonical_symbol, is_in_capitals, is_symbol

Columns = dict[
    str, dict[str, int]
]  # For each symbol, the position of the column under each heading.

_PAIR = re.compile(r"""\(['"](.*)['"], ['"](.*)['"]\)""")
_NOT_CLOSES = r"(?i)(?<![a-z])(open|high|low|volume|weight|dividend|signal)s?(?![a-z])"
_NOT_PRICES = r"(?i)(?<![a-z])(return|factor|yield|mkt[-_ .]?rf)s?(?![a-z])"
_LOWER_CASE_TICKER = re.compile(r"(?i)\^?([a-z]{1,5}|\d+|[a-z]+usdt?|[a-z\d]+([-.=][a-z]+)+)")
_SHORT_FIELDS = ("hi?g?h?", "lo?w?", "cl?o?s?e?|la?s?t")
_WIDEST_BAR = 1.1  # A usual day's high over its low, for the most volatile of stocks.
_YFINANCE_FIELDS = {"Open", "High", "Low", "Close", "Volume"}
AS_SERIES = (
    "To store them as outside series, give --lag DAYS, the most days that a value takes to come "
    "out. --series NAME names them."
)


def looks_like_ticker(heading: str) -> bool:
    return is_in_capitals(heading) and is_symbol(canonical_symbol(heading))


def long_prices(sheet: Sheet) -> Sheet | None:
    """The sheet with `symbol`, `date` and a column for each field, if it is a wide one."""
    headings = dict(enumerate(sheet.cells.column_names))
    if "symbol" in sheet and (days := {at: h for at, h in headings.items() if _is_day(h)}):
        columns = {day: {"close": at} for at, day in days.items()}
        return stacked(_of_closes(sheet), "symbol", "date", columns)
    if "date" not in sheet:
        return None
    del headings[sheet.fields["date"]]
    for is_field_first in (True, False):
        if columns := _by_symbol(sheet, headings, is_field_first):
            # `yfinance.download` leaves `Adj Close` out when it has adjusted the prices themselves.
            is_download = all(map(_PAIR.fullmatch, headings.values())) and all(
                group.keys() >= _YFINANCE_FIELDS for group in columns.values()
            )
            return stacked(replace(sheet, is_adjusted=is_download), "date", "symbol", columns)
    tickers = {at: heading for at, heading in headings.items() if heading}
    if not tickers or "symbol" in sheet:
        return None
    is_lower_case = len(tickers) > 1 and not any(map(field_of, tickers.values()))
    if is_lower_case and any(map(looks_like_ticker, tickers.values())):
        # Beside tickers in capitals, `Total` or `Remarks` is none.
        for at, heading in list(tickers.items()):
            if not is_in_capitals(heading) and not heading[0].isdigit():
                sheet = sheet.noting(f"Passed over the column {tickers.pop(at)!r:.40}: no ticker.")
    if all(
        looks_like_ticker(heading) or (is_lower_case and _LOWER_CASE_TICKER.fullmatch(heading))
        for heading in tickers.values()
    ):
        if {"open", "high", "low"} <= sheet.fields.keys():
            return None
        if len(set(tickers.values())) < len(tickers):
            raise sheet.error(None, "two columns have the same ticker. Keep one.")
        _refuse_fields_of_a_bar(sheet, tickers)
        columns = {ticker: {"close": at} for at, ticker in tickers.items()}
        if not all(map(is_in_capitals, columns)):
            sheet = sheet.noting(
                f"Read {[*columns]!s:.100} as tickers, each with its closes. If they are the "
                f"fields of one symbol's bars, give {HOW_TO_MAP}."
            )
        return stacked(_of_closes(sheet), "date", "symbol", columns)
    return None


def stacked(sheet: Sheet, shared: str, label: str, columns: Columns) -> Sheet:
    """Each group of columns below the last, with the group's name in the column `label`."""
    fields = list(dict.fromkeys(name for group in columns.values() for name in group))
    cells = {
        shared: pa.chunked_array(sheet[shared].chunks * len(columns), sheet[shared].type),
        label: pa.array(list(columns)).take(np.repeat(np.arange(len(columns)), len(sheet))),
    }
    for name in fields:
        pieces = [
            sheet.cells[group[name]] if name in group else pa.chunked_array([pa.nulls(len(sheet))])
            for group in columns.values()
        ]
        kind = pieces[0].type if len({piece.type for piece in pieces}) == 1 else pa.string()
        chunks = [chunk for piece in pieces for chunk in piece.cast(kind).chunks]
        cells[name] = pa.chunked_array(chunks, kind).combine_chunks()
    lines, options = np.tile(sheet.lines, len(columns)), replace(sheet.options, columns=None)
    long = replace(sheet, cells=pa.table(cells), lines=lines, options=options)
    # A gap in a wide table is no row at all.
    values = [name for name in fields if field_of(name) not in ACTION_FIELDS]
    is_gap = np.logical_and.reduce([is_blank(long.cells[name]) for name in values])
    by_group = is_gap.reshape(len(columns), len(sheet)).all(axis=1)
    if label == "symbol" and len(sheet) and by_group.any():
        empty = ", ".join(np.array(list(columns))[by_group][:20])
        if not sheet.options.skip_failed:
            raise sheet.error(
                None,
                f"there is no bar at all for {empty}, as when a download fails. Fetch the file "
                "again, or give --skip-failed to store the rest.",
            )
        long = replace(long.noting(f"No bars for {empty}."), refused=int(by_group.sum()))
    return long.keep(~is_gap)


def _refuse_fields_of_a_bar(sheet: Sheet, headings: dict[int, str]) -> None:
    """Short words for a bar's fields have the form of tickers, and some are tickers."""
    names = list(headings.values())
    if not 3 <= len(names) <= len(BAR_FIELDS):
        return
    if all(any(re.fullmatch(field, name.lower()) for name in names) for field in _SHORT_FIELDS):
        if_tickers = "head them like 'AAPL Close'"
    elif not all(map(is_in_capitals, names)) and _has_three_alike(sheet, headings):
        if_tickers = "write them in capitals"
    else:
        return
    raise sheet.error(
        None,
        f"the columns {names} look like the fields of one symbol's bars. Say what they hold with "
        f"--columns open=HEADING,high=HEADING,low=HEADING,close=HEADING. If they are tickers, "
        f"{if_tickers}.",
    )


def _has_three_alike(sheet: Sheet, headings: dict[int, str]) -> bool:
    """Whether three of the columns are about the same price."""
    fields = dict(zip(BAR_FIELDS, headings.values(), strict=False))
    as_bars = replace(sheet, options=replace(sheet.options, columns=fields))
    numbers = read_numbers(as_bars, list(fields))
    prices = [values[values > 0] for values in numbers.values()]
    levels = np.sort([np.median(values) for values in prices if len(values)])
    return bool((levels[2:] < _WIDEST_BAR * levels[:-2]).any())


def _of_closes(sheet: Sheet) -> Sheet:
    words = [sheet.path.stem, *(h for h in sheet.cells.column_names if "mkt" in h.lower())]
    if word := re.search(_NOT_PRICES, " ".join(words)):
        raise sheet.error(
            None,
            f"{word[0]!r} in its name or headings says that these are not prices. {AS_SERIES} "
            "If they are closes, rename it.",
        )
    if word := re.search(_NOT_CLOSES, sheet.path.stem):
        raise sheet.error(
            None,
            f"one number for each symbol and day is read as a close, but the name says "
            f"{word[0]!r}. Put all fields in one file, under headings such as 'AAPL Open' and "
            "'AAPL Close', or rename the file if these are closes.",
        )
    return sheet


def _by_symbol(sheet: Sheet, headings: dict[int, str], is_field_first: bool) -> Columns:
    """Columns headed like `Close_AAPL`, `AAPL.Close` or `('Close', 'AAPL')`."""
    columns: Columns = {}
    spelled: dict[str | None, str] = {}
    for at, heading in headings.items():
        if pair := _PAIR.fullmatch(heading):
            splits = [pair.groups()]
        else:
            marks = re.finditer(r"[\s_.:|-]+", heading[:100])
            splits = [(heading[: mark.start()], heading[mark.end() :]) for mark in marks]
        # The longest field first, so that "Adj Close" is not taken for "Close".
        for split in reversed(splits) if is_field_first else splits:
            name, symbol = split if is_field_first else reversed(split)
            field = field_of(name)
            is_field = field in (*BAR_FIELDS, *ACTION_FIELDS) and len(name) > 1
            if is_field and looks_like_ticker(symbol.upper()):
                name = spelled.setdefault(field, name)
                if columns.setdefault(symbol, {}).setdefault(name, at) != at:
                    raise sheet.error(None, f"two columns hold the {field} of {symbol}. Keep one.")
                break
    is_whole = all({*map(field_of, group)} & {"close", "adj_close"} for group in columns.values())
    return columns if is_whole else {}


def _is_day(heading: str) -> bool:
    try:
        return bool(read_written(heading))
    except ValueError:
        return False
