"""Daily bars, from a sheet with one row for each."""

import re
from datetime import timedelta
from pathlib import PurePath

import numpy as np
import pyarrow as pa

from rainier_ab.arrays import Floats
from rainier_ab.market.calendar import Calendar
from rainier_ab.market.columns import dates
from rainier_ab.market.readers.batch import Batch, Options
from rainier_ab.market.readers.days import read_days
from rainier_ab.market.readers.headings import BAR_FIELDS, PRICE_FIELDS
from rainier_ab.market.readers.numbers import is_blank, read_numbers
from rainier_ab.market.readers.sheet import Sheet, read_symbol
from rainier_ab.market.symbols import canonical_symbol
from rainier_ab.market.tables import PRICES
from rainier_ab.market.window import Window

# Free sources are this far behind the exchange, and the closing auction takes minutes.
SETTLING = timedelta(minutes=15)
SPARSE_BARS = 5  # This many gaps in a row of five days or more are no accident.
_FILLER = re.compile(
    r"(?i)(?<![a-z0-9])(us_d|1d|1day|daily|eod|ohlcv?|adj(usted)?|historical(data|quotes)?|"
    r"history|hist|stocks?(?!_[a-z]{2}_[a-z]{4}_)|prices?|quotes?|data|bars|closes?|export|download|table|chart|yahoo|"
    r"stock_[a-z]{2}_[a-z]{4}|nasdaq|nyse|amex|bats|"
    r"stooq|copy|file|input|output|sample|test|kurse|(sheet|book|tabelle|feuil|hoja|part)-?\d*|"
    r"(19|20)\d\d(-?\d\d){0,2}|\d{9,}|\(\d+\))(?![a-z0-9])"
)
_SHORT_TICKER = re.compile(r"\^?([A-Z][A-Z0-9]{0,5}|\d{4,6})([.-][A-Z]{1,4}|=[XF])?")


def read_prices(sheet: Sheet) -> Batch:
    """Bars as published, but that an `Adj Close` scales all four prices."""
    if "quantity" in sheet and "open" not in sheet:
        raise sheet.error(None, "this looks like a list of trades, and not daily prices.")
    if "close" not in sheet and sheet.fields.keys() & {*PRICE_FIELDS}:
        raise sheet.error(None, "an adjusted close cannot scale the other prices with no close.")
    close = "close" if "close" in sheet else "adj_close"
    sheet = sheet.keep(~is_blank(sheet[close]), "there is no close")
    if not len(sheet):
        raise sheet.error(None, "no row has a close. The download may have failed: repeat it.")
    if absent := [name for name in ("open", "high", "low") if name not in sheet]:
        sheet = sheet.noting(f"There is no {' or '.join(absent)}, so the close stands in.")

    symbols = _symbols(sheet)
    values = read_numbers(sheet, BAR_FIELDS)
    values["close"] = values[close]
    # Some brokers write -1 for a volume that they do not have.
    values["volume"] = np.where(values["volume"] == -1, np.nan, values["volume"])
    if (upside_down := int((values["high"] < values["low"]).sum())) > len(sheet) / 2:
        sheet = sheet.noting(
            f"{upside_down:,} bars have a high below their low. Check the headings."
        )
    is_impossible = ~(values["close"] > 0)
    for name in BAR_FIELDS:
        is_impossible |= values[name] < 0
    for name in ("open", "high", "low"):
        # Sources write 0 for a price that they do not have.
        values[name] = np.where(values[name] == 0, np.nan, values[name])
    is_unadjusted = _adjust(values, symbols)
    columns = {name: pa.array(values[name], from_pandas=True) for name in (*PRICE_FIELDS, "volume")}
    days = read_days(sheet)
    gaps = np.diff(np.sort(dates(days.unique()))).astype(int)
    if len(gaps) >= SPARSE_BARS and gaps.min() >= 5:
        # Such a bar is often dated by its first day, which would show its close too early.
        raise sheet.error(None, "these are weekly or monthly bars. Export daily ones.")
    batch = sheet.batch(PRICES, {"symbol": symbols, "date": days, **columns})
    batch.refuse(is_impossible, "the close is zero, or a number is negative")
    batch.refuse(is_unadjusted[~is_impossible], "the symbol's other bars have an adjusted close")
    return batch


def refuse_unfinished(batch: Batch, calendar: Calendar, options: Options) -> None:
    """Leave out bars whose session had not closed when they were fetched."""
    days = dates(batch.rows["date"])
    unfinished = np.datetime64(calendar.day_known(options.now - SETTLING))
    is_unfinished = days >= unfinished
    if batch.saved_at:
        # A file's time counts only on the day itself: archives and copies falsify it.
        day = calendar.day_known(batch.saved_at - SETTLING)
        is_that_day = days == np.datetime64(day)
        if is_that_day.any() and calendar.is_session(day):
            is_unfinished |= is_that_day & (calendar.opens_at(day) <= batch.saved_at)
    batch.too_early += int(is_unfinished.sum())
    batch.refuse(is_unfinished, "the session had not closed when this was fetched")


def note_shut_days(batch: Batch, calendar: Calendar) -> None:
    days = dates(batch.rows["date"])
    if not len(days):
        return
    sessions = calendar.sessions(Window(days.min().item(), days.max().item()))
    if len(shut := days[~np.isin(days.view(np.int64), sessions.view(np.int64))]):
        batch.notes.append(
            f"{len(shut):,} bars, from {shut.min()} on, are on days when {calendar.name} was "
            "shut. They are stored, but experiments leave them out. Check the dates, or "
            "`calendar` in rainier.yaml."
        )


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


def _symbols(sheet: Sheet) -> pa.Array:
    if "symbol" in sheet:
        return sheet.symbols()
    given = sheet.options.symbol
    if not given and "name" in sheet:
        names = sheet.words("name").unique().to_pylist()
        if all(name and _SHORT_TICKER.fullmatch(name) for name in names):
            return sheet.symbols("name")
    try:
        return pa.repeat(read_symbol(given or symbol_in_name(sheet.path)), len(sheet))
    except ValueError:
        whose = f"--symbol {given!r}" if given else "the file's name"
        raise sheet.error(
            None,
            f"there is no symbol column, and {whose} is not a ticker. Name the file after its "
            "symbol, as in AAPL.csv, or give --symbol AAPL.",
        ) from None


def _adjust(values: dict[str, Floats], symbols: pa.Array) -> np.ndarray:
    """Scale the prices, and say which bars cannot be scaled though their symbol's others are."""
    adjusted = values["adj_close"]
    is_adjusted = (adjusted > 0) & (values["close"] > 0)
    if not is_adjusted.any():
        return is_adjusted
    factor = np.divide(adjusted, values["close"], np.ones(len(adjusted)), where=is_adjusted)
    for name in ("open", "high", "low"):
        # A price that equals the close must still equal it after rounding.
        is_close = is_adjusted & (values[name] == values["close"])
        values[name] = np.where(is_close, adjusted, values[name] * factor)
    values["close"] = np.where(is_adjusted, adjusted, values["close"])
    code = np.asarray(symbols.dictionary_encode().indices)
    return ~is_adjusted & np.isin(code, code[factor != 1])
