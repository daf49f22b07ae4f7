"""Daily bars, from a sheet with one row for each."""

from datetime import timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rainier_ab.arrays import Flags, Floats
from rainier_ab.market.calendar import Calendar
from rainier_ab.market.columns import dates, row_keys
from rainier_ab.market.readers.actions import actions_beside_bars
from rainier_ab.market.readers.adjusted import adjust
from rainier_ab.market.readers.batch import Batch, Options, Refusal
from rainier_ab.market.readers.days import read_days
from rainier_ab.market.readers.file_names import with_symbols
from rainier_ab.market.readers.headings import BAR_FIELDS, PRICE_FIELDS
from rainier_ab.market.readers.layouts import AS_SERIES
from rainier_ab.market.readers.numbers import is_blank, read_numbers
from rainier_ab.market.readers.sheet import Sheet
from rainier_ab.market.tables import PRICES
from rainier_ab.window import Window

# Free sources are this far behind the exchange, and the closing auction takes minutes.
SETTLING = timedelta(minutes=15)
FURTHEST_AHEAD = timedelta(7)  # No clock is further out, and no source writes a bar earlier.
LOT = 100  # Shares, on the exchanges of mainland China.
SPARSE_BARS = 5  # This many gaps in a row of five days or more are no accident.
# How far a day's gross return usually is from 1. A price that is pegged to 1 stays nearer.
GROSS_RETURNS = (0.0005, 0.05)
TELLING_DAYS = 20


def read_prices(sheet: Sheet, calendar: Calendar) -> Batch:
    """Bars as published, but that an `Adj Close` scales all four prices, and the volume.

    The source's own splits and dividends come as a companion.
    """
    if "open" not in sheet and ("quantity" in sheet or _has_orders(sheet)):
        raise sheet.error(None, "this looks like a list of trades, and not daily prices.")
    if "close" not in sheet and sheet.fields.keys() & {*PRICE_FIELDS}:
        raise sheet.error(None, "an adjusted close cannot scale the other prices with no close.")
    close = "close" if "close" in sheet else "adj_close"
    has_close = ~is_blank(sheet[close])
    if not has_close.any():
        raise sheet.error(None, "no row has a close. The download may have failed: repeat it.")
    # An action may have a row of its own, with no prices.
    has_action = ~(is_blank(sheet["split"]) & is_blank(sheet["dividend"]) | is_blank(sheet["date"]))
    sheet = with_symbols(sheet.keep(has_close | has_action, "there is no close"))
    sheet = sheet.having("date", read_days(sheet, calendar))
    actions = actions_beside_bars(sheet)
    sheet = sheet.keep(~is_blank(sheet[close]), "there is no close")
    if absent := [name for name in ("open", "high", "low") if name not in sheet]:
        note = f"There is no {' or '.join(absent)}, so the close stands in."
        sheet = sheet.noting(note + sheet.how_to_map(*absent))
    elif "volume" not in sheet and (how := sheet.how_to_map("volume")):
        sheet = sheet.noting(f"There is no volume.{how}")

    bars = {"symbol": sheet.symbols(), "date": sheet["date"]}
    values = read_numbers(sheet, BAR_FIELDS)
    # Some brokers write -1 for a volume that they do not have.
    values["volume"] = np.where(values["volume"] == -1, np.nan, values["volume"])
    if len(absent) == 3 and _are_returns(pa.table(bars), values[close]):
        raise sheet.error(None, f"these look like returns or factors, and not prices. {AS_SERIES}")
    if (is_lots := _is_in_lots(sheet, values)).any():
        values["volume"] = np.where(is_lots, LOT * values["volume"], values["volume"])
        sheet = sheet.noting(f"The volume is in lots of {LOT}, and is stored as shares.")
    if (upside_down := int((values["high"] < values["low"]).sum())) > len(sheet) / 2:
        sheet = sheet.noting(
            f"{upside_down:,} bars have a high below their low. Check the headings."
        )
    is_impossible = ~(values[close] > 0)
    for name in BAR_FIELDS:
        is_impossible |= values[name] < 0
    for name in ("open", "high", "low"):
        # Sources write 0 for a price that they do not have.
        values[name] = np.where(values[name] == 0, np.nan, values[name])
    is_unadjusted = adjust(values, pa.table(bars), actions.rows)
    columns = {name: pa.array(values[name], from_pandas=True) for name in (*PRICE_FIELDS, "volume")}
    gaps = np.diff(np.sort(dates(sheet["date"].unique()))).astype(int)
    if len(gaps) >= SPARSE_BARS and gaps.min() >= 5:
        # Such a bar is often dated by its first day, which would show its close too early.
        raise sheet.error(None, "these are weekly or monthly bars. Export daily ones.")
    batch = sheet.batch(PRICES, bars | columns)
    batch.is_adjusted = bool((values["adj_close"] > 0).any()) or _is_close_adjusted(sheet)
    batch.companions = [actions] if len(actions.rows) else []
    batch.notes += [] if batch.companions else actions.notes
    batch.refuse(is_impossible, "the close is zero, or a number is negative")
    batch.refuse(is_unadjusted[~is_impossible], "the symbol's other bars have an adjusted close")
    return batch


def refuse_unfinished(batch: Batch, calendar: Calendar, options: Options) -> None:
    """Leave out bars whose session had not closed when they were fetched."""
    days = dates(batch.rows["date"])
    is_unfinished = days >= np.datetime64(calendar.day_known(options.now - SETTLING))
    if batch.saved_at and days[~is_unfinished].size:
        latest = days[~is_unfinished].max().item()
        # A time long before the file's own bars is an archive's stand-in, such as 1980.
        if abs(batch.saved_at.date() - latest) <= FURTHEST_AHEAD:
            is_unfinished |= days >= np.datetime64(calendar.day_known(batch.saved_at - SETTLING))
    batch.refuse(
        is_unfinished, "the session had not closed when this was fetched", Refusal.TOO_EARLY
    )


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


def _are_returns(bars: pa.Table, closes: Floats) -> bool:
    """Returns are often negative, or else scatter about 0 or 1 with no memory of the day before."""
    symbol = row_keys(bars, ["symbol"])
    negative = np.bincount(symbol, closes < 0)
    if negative.sum() > 1 and (negative > np.bincount(symbol) / 5).any():
        return True
    if not (level := np.median(closes)) < 1 + GROSS_RETURNS[1]:
        return False
    order = np.lexsort((dates(bars["date"]), symbol))
    order = order[closes[order] > 0]
    leaps = np.abs(np.diff(np.log(closes[order])))[np.diff(symbol[order]) == 0]
    if len(leaps) < 3:
        return False
    leap, from_one = np.median(leaps), np.median(np.abs(np.log(closes[order])))
    # A price near 1 stays nearer to the day before than to 1, though one stock may not for a while.
    is_telling = len(np.unique(symbol)) > 1 or len(leaps) >= TELLING_DAYS
    is_gross = is_telling and GROSS_RETURNS[0] < from_one < min(leap, GROSS_RETURNS[1])
    return bool(is_gross or (level < 1 and leap > np.log(1.5)))


def _is_in_lots(sheet: Sheet, values: dict[str, Floats]) -> Flags:
    """Which volumes count lots, by their heading or by the money that was traded."""
    heading = sheet.heading("volume") if "volume" in sheet else ""
    if heading == "vol":
        # Tushare's heading. It counts shares for other markets.
        return np.asarray(pc.match_substring_regex(sheet.symbols(), r"^\d{6}\.(SH|SZ|BJ)$"))
    is_lots = "手" in heading
    if heading.startswith("成交量") and "amount" in sheet:
        worth = values["volume"] * values["close"]
        amount = read_numbers(sheet, ["amount"])["amount"]
        is_lots |= (amount > LOT / 2 * worth).sum() > (worth > 0).sum() / 2
    return np.full(len(sheet), is_lots)


def _has_orders(sheet: Sheet) -> bool:
    return bool({"buy", "sell", "bought", "sold"} & {*sheet.words("action", "").unique().tolist()})


def _is_close_adjusted(sheet: Sheet) -> bool:
    """yfinance leaves `Adj Close` out when it has adjusted the prices themselves."""
    is_yfinance = sheet.is_adjusted or {"Dividends", "Stock Splits"} <= {*sheet.cells.column_names}
    # `--columns` may give an adjusted close as the close.
    return is_yfinance or ("close" in sheet and "adj" in sheet.heading("close").lower())
