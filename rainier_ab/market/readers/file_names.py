"""Whose rows a sheet holds: its symbol column, `--symbol`, or the file's name."""

import re
from pathlib import PurePath

import pyarrow as pa

from rainier_ab.market.readers.sheet import Sheet, read_symbol
from rainier_ab.market.symbols import canonical_symbol

_FILLER = re.compile(
    r"(?i)(?<![a-z0-9])(us_d|1d|1day|daily|eod|ohlcv?|adj(usted)?|historical(data|quotes)?|"
    r"history|hist|stocks?(?!_[a-z]{2}_[a-z]{4}_)|prices?|quotes?|data|bars|closes?|export|"
    r"download|table|chart|yahoo|actions|dividends|splits|stock_[a-z]{2}_[a-z]{4}|nasdaq|nyse|"
    r"amex|bats|stooq|copy|file|input|output|sample|test|kurse|"
    r"(sheet|book|tabelle|feuil|hoja|part)-?\d*|"
    r"(19|20)\d\d(-?\d\d){0,2}|\d{9,}|\(\d+\))(?![a-z0-9])"
)
_SHORT_TICKER = re.compile(r"\^?([A-Z][A-Z0-9]{0,5}|\d{4,6})([.-][A-Z]{1,4}|=[XF])?")


def symbol_in_name(path: PurePath) -> str | None:
    """The ticker in a name such as `AAPL.csv`, `brk-b_us_d.csv` or `symbol=AAPL/part-0.parquet`."""
    keyed = [part.partition("=")[2] for part in path.parts if re.match("symbol=|ticker=", part)]
    stem = keyed[-1] if keyed else path.stem
    # In capitals a ticker may be longer, or a short filler word such as DATA.
    is_bare = re.fullmatch(r"[A-Z][A-Z0-9]{0,11}(\.[A-Z]{1,2})?", stem)
    if is_bare and (len(stem) <= 4 or not _FILLER.fullmatch(stem)):
        return canonical_symbol(stem)
    symbol = canonical_symbol(_FILLER.sub(" ", stem).strip(" _-.,"))
    return symbol if _SHORT_TICKER.fullmatch(symbol) else None


def with_symbols(sheet: Sheet) -> Sheet:
    """The sheet with a `symbol` column."""
    if "symbol" in sheet:
        return sheet
    given = sheet.options.symbol
    if not given and "name" in sheet:
        names = sheet.words("name").unique().to_pylist()
        if all(name and _SHORT_TICKER.fullmatch(name) for name in names):
            return sheet.having("symbol", sheet["name"])
    try:
        symbol = read_symbol(given or symbol_in_name(sheet.path))
    except ValueError:
        whose = f"--symbol {given!r}" if given else "the file's name"
        raise sheet.error(
            None,
            f"there is no symbol column, and {whose} is not a ticker. Name the file after its "
            "symbol, as in AAPL.csv, or give --symbol AAPL.",
        ) from None
    return sheet.having("symbol", pa.repeat(symbol, len(sheet)))
