"""Whose rows a sheet holds: its symbol column, `--symbol`, or the file's name."""

import re
from collections.abc import Sequence
from pathlib import PurePath

import pyarrow as pa

from rainier_ab.market.readers.batch import Batch
from rainier_ab.market.readers.sheet import Sheet, read_symbol
from rainier_ab.market.symbols import canonical_symbol, is_in_capitals

_FILLER = re.compile(
    r"(?i)(?<![a-z0-9])(us_d|1d|1day|daily|eod|ohlcv?|adj(usted)?|historical(data|quotes)?|"
    r"history|hist|stocks?(?!_[a-z]{2}_[a-z]{4}_)|prices?|quotes?|data|bars|closes?|export|"
    r"download|table|chart|yahoo|actions|dividends|splits|stock_[a-z]{2}_[a-z]{4}|nasdaq|nyse|"
    r"amex|bats|stooq|copy|file|input|output|sample|test|kurse|"
    r"(sheet|book|tabelle|feuil|hoja|part)-?\d*|"
    r"(19|20)\d\d(-?\d\d){0,2}|\d{9,}|\(\d+\))(?![a-z0-9])"
)
_NAMED = "The symbol is taken from the file's name: "
_SHORT_TICKER = re.compile(r"\^?([A-Z][A-Z0-9]{0,5}|\d{4,6})([.-][A-Z]{1,4}|=[XF])?")


def symbol_in_name(path: PurePath) -> str | None:
    """The ticker in a name such as `AAPL.csv`, `brk-b_us_d.csv` or `symbol=AAPL/part-0.parquet`."""
    keyed = [part.partition("=")[2] for part in path.parts if re.match("symbol=|ticker=", part)]
    stem = keyed[-1] if keyed else path.stem
    # In capitals a ticker may be longer, or a short filler word such as DATA.
    is_bare = re.fullmatch(r"[A-Z][A-Z0-9]{0,11}(\.[A-Z]{1,2})?", stem)
    if is_bare and (len(stem) <= 4 or not _FILLER.fullmatch(stem)):
        return canonical_symbol(stem)
    word = _FILLER.sub(" ", stem).strip(" _-.,")
    # `Ford Stock Price History` names a company, and FORD is another's ticker.
    is_prose = word.istitle() or (" " in re.sub(r" \(\d+\)", "", stem) and word.islower())
    symbol = canonical_symbol(word)
    is_ticker = _SHORT_TICKER.fullmatch(symbol) and (is_in_capitals(word) or not is_prose)
    return symbol if is_ticker else None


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
            f"symbol, as in AAPL.csv, or give --symbol AAPL.{sheet.how_to_map('symbol')}",
        ) from None
    sheet = sheet if given else sheet.noting(_NAMED + symbol + ".")
    return sheet.having("symbol", pa.repeat(symbol, len(sheet)))


def fold_named(batches: Sequence[Batch]) -> None:
    """Say once, and not for each file, that symbols were taken from names."""
    named = [(each, note) for each in batches for note in each.notes if note.startswith(_NAMED)]
    if len(named) > 1:
        for batch, note in named:
            batch.notes.remove(note)
        symbols = ", ".join(note.removeprefix(_NAMED)[:-1] for _, note in named[:5])
        named[0][0].notes.append(
            f"The symbols of this and {len(named) - 1:,} more files are taken from their names: "
            f"{symbols}{' and so on' * (len(named) > 5)}."
        )
