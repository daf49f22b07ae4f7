"""Which table a sheet belongs in, by its headings."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rainier_ab.market.calendar import Calendar
from rainier_ab.market.readers.actions import lists_actions, read_actions
from rainier_ab.market.readers.batch import Batch, Refusal
from rainier_ab.market.readers.days import require_sessions
from rainier_ab.market.readers.headings import (
    HOW_TO_MAP,
    field_of,
    mapped_headings,
    plain,
    position_of,
)
from rainier_ab.market.readers.layouts import long_prices
from rainier_ab.market.readers.money_flow import read_books, read_flow, read_stocks
from rainier_ab.market.readers.prices import read_prices
from rainier_ab.market.readers.series import read_series
from rainier_ab.market.readers.sheet import Sheet
from rainier_ab.market.readers.texts import read_texts
from rainier_ab.market.tables import BOOKS, FLOW, PRICES

_SUMMARY = re.compile(r"(?i)(grand |sub)?(totals?|sum|summe|gesamt|average|mean)\b")


def read_sheet(sheet: Sheet, calendar: Calendar) -> Batch:
    headings = sheet.cells.column_names
    for name, heading in mapped_headings(sheet.options.columns).items():
        if position_of(heading, headings) is None:
            raise sheet.error(
                None, f"--columns has {name}={heading}, but its headings are {headings!s:.300}."
            )
    batch = _read_kind(sheet, calendar)
    if (table := batch.table) and table in (PRICES, BOOKS, FLOW):
        require_sessions(sheet, batch.rows[table.day_column], calendar)
    return batch


def _read_kind(sheet: Sheet, calendar: Calendar) -> Batch:
    def has(*names: str) -> bool:
        return all(name in sheet for name in names)

    is_priced = has("close") or has("adj_close")
    is_text = (has("text") or has("title")) and not (is_priced or has("value") or has("rank"))
    is_asked_for = bool(sheet.options.series) or sheet.options.lag is not None
    if is_text and (has("date") or has("published")) and not lists_actions(sheet):
        return read_texts(sheet, calendar)
    sheet = _without_remarks(sheet)
    if sheet.options.skip_failed and has("symbol") and not has("value"):
        sheet = sheet.keep(sheet.has_ticker(), "the symbol is no ticker")
    if not len(sheet):
        raise sheet.error(None, "there are no rows under its header. The export may have failed.")
    if has("rank", "symbol", "long_short"):
        return read_books(sheet, calendar)
    if has("symbol", "date", "capital_flow_direction"):
        return read_flow(sheet, calendar)
    if (has("action") or not is_asked_for) and lists_actions(sheet):
        return read_actions(sheet, calendar)
    is_series = has("value") or has("published") or is_asked_for
    is_series |= _is_headed_by_series(sheet)
    if has("date") and (sheet.options.series or (is_series and not is_priced)):
        return read_series(sheet, calendar)
    if has("date") and is_priced:
        return read_prices(sheet, calendar)
    if has("symbol", "sector") and not has("rank") and not has("date"):
        return read_stocks(sheet)
    if (long := long_prices(sheet)) is not None:
        return read_prices(long, calendar)
    raise sheet.error(
        None,
        f"the columns {sheet.cells.column_names!s:.300} are no known table. Say what they hold "
        f"with {HOW_TO_MAP}, as in --columns date=Tag,close=Kurs. Prices need date and close, and "
        "may have symbol, open, high, low and volume; books need rank, symbol and long_short; "
        "capital flow needs symbol, flow_date and capital_flow_direction; actions need symbol, "
        "date and action; a series needs date and value; documents need date and text.",
    )


def _is_headed_by_series(sheet: Sheet) -> bool:
    """As FRED's downloads are, or any one column of values whose heading is no ticker."""
    headings, dated = sheet.cells.column_names, sheet.fields.get("date")
    others = [
        each
        for at, each in enumerate(headings)
        if each and at != dated and field_of(each) != "date"
    ]
    is_one = len(others) == 1 and not field_of(others[0]) and not re.search("(?i)close", others[0])
    is_no_ticker = is_one and not re.fullmatch(r"\^?[A-Z]{1,5}([-.=][A-Z]+)?", others[0])
    return is_no_ticker or "observationdate" in map(plain, headings)


def _without_remarks(sheet: Sheet) -> Sheet:
    """Drop empty rows, repeated headers, units and totals. Any other row must be whole."""
    key = next((name for name in ("date", "ex_date", "rank", "symbol") if name in sheet), None)
    if key is None or sheet[key].type != pa.string():
        return sheet
    pattern = r"\S" if key == "symbol" else r"\p{Nd}"
    distinct = sheet[key].unique()
    odd = distinct.filter(pc.invert(pc.match_substring_regex(distinct, pattern).fill_null(False)))
    rows = np.flatnonzero(np.asarray(pc.is_in(sheet[key], odd)))
    is_blank, is_remark = np.zeros((2, len(sheet)), bool)
    columns = [column.to_pylist() for column in sheet.cells.take(rows).columns] if len(rows) else []
    for row, *cells in zip(rows, *columns, strict=True):
        words = [text for cell in cells if cell and (text := str(cell).strip())]
        is_blank[row] = all(map(field_of, words)) or words == [
            *filter(None, sheet.cells.schema.names)
        ]
        is_total = any(map(_SUMMARY.match, words))
        is_remark[row] = is_total or len(words) == 1 or not re.search(r"\d", "".join(words))
    sheet = sheet.keep(~is_blank)
    reason = f"it has no {key}, like a row of units or totals"
    return sheet.keep(~is_remark[~is_blank], reason, Refusal.REMARK)
