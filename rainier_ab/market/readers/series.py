"""Outside series, each value with the day on which it became known."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rainier_ab.market.calendar import Calendar
from rainier_ab.market.columns import dates
from rainier_ab.market.readers.batch import Batch, row_schema
from rainier_ab.market.readers.days import read_days, read_days_known
from rainier_ab.market.readers.headings import HOW_TO_MAP
from rainier_ab.market.readers.layouts import stacked
from rainier_ab.market.readers.numbers import is_blank, read_numbers
from rainier_ab.market.readers.sheet import Sheet, read_symbol
from rainier_ab.market.tables import SERIES

# An index that is quoted during the session is known on its own evening.
_SAME_DAY = {"vix"}
_SCHEDULED = ["earnings_date", "eps_estimate"]


def read_series(sheet: Sheet, calendar: Calendar, are_first_releases: bool = False) -> Batch:
    value = next((name for name in ("value", "close") if name in sheet), None)
    if value is None:
        return read_series(_long(sheet), calendar, are_first_releases)
    sheet = sheet.keep(~is_blank(sheet[value]), "there is no value")
    if "series" in sheet and not sheet.options.series:
        names = sheet.mapped("series", series_name, pa.string())
    else:
        try:
            names = pa.repeat(series_name(sheet.options.series or sheet.path.stem), len(sheet))
        except ValueError as error:
            raise sheet.error(None, f"give the series' name with --series. {error}") from None

    def symbol(cell: object) -> str:
        given = str(cell or sheet.options.symbol or "").strip()
        # A download of ^VIX has a ticker column, but the series is about the whole market.
        return read_symbol(given) if given and not given.startswith("^") else ""

    # With no `published`, the date decides when a value is known.
    days = read_days(sheet, calendar, is_strict="published" not in sheet)
    stated = read_days_known(sheet, "published", calendar)
    published = _published(sheet, stated, names, days)
    is_early = (dates(published) < dates(days)) & ~np.isin(np.asarray(names), _SCHEDULED)
    if is_early.any():
        sheet = sheet.noting(
            f"{is_early.sum():,} values, from {sheet.unit} {sheet.lines[is_early][0]} on, are "
            "published before their date. That is right only for a forecast or a schedule."
        )
    columns = {
        "series": names,
        "symbol": sheet.mapped("symbol", symbol, pa.string()),
        "date": days,
        "published": published,
        # A stated day may be that of a later release. A lag is about the first.
        "not_before": pc.if_else(are_first_releases or stated.is_null(), published, None),
        "value": read_numbers(sheet, [value])[value],
    }
    return sheet.batch(SERIES, columns)


def vix_among(prices: Batch) -> list[Batch]:
    """The closes of VIX, if these bars have any, as the series that strategies read."""
    rows = prices.rows.filter(pc.is_in(prices.rows["symbol"], pa.array(["VIX", "^VIX", "$VIX"])))
    if not len(rows):
        return []
    columns = {"series": pa.repeat("vix", len(rows)), "symbol": pa.repeat("", len(rows))}
    columns |= {"date": rows["date"], "published": rows["date"], "value": rows["close"]}
    values = pa.table(
        columns | {"not_before": pa.nulls(len(rows)), "line": rows["line"]}, row_schema(SERIES)
    )
    return [Batch(prices.name, prices.source, SERIES, values, prices.unit)]


def series_name(cell: object) -> str:
    name = re.sub(r"[\s-]+", "_", str(cell or "").strip().lstrip("^").lower())
    if not re.fullmatch(r"[a-z0-9][a-z0-9_]{0,63}", name):
        raise ValueError("A series' name has letters, digits and _, as in vix or dgs10.")
    return name


def _long(sheet: Sheet) -> Sheet:
    """A table with a column for each series, as FRED's downloads have."""
    shared = {name: sheet.fields[name] for name in ("symbol", "published") if name in sheet}
    taken = {sheet.fields["date"], *shared.values()}
    headings = {h: at for at, h in enumerate(sheet.cells.column_names) if h and at not in taken}
    if not headings:
        raise sheet.error(None, "no column holds the series' values. Head that one `value`.")
    prefix = ""
    if sheet.options.series and len(headings) > 1:
        prefix = f"{sheet.options.series}_"
        sheet = replace(sheet, options=replace(sheet.options, series=None))
    columns = {prefix + heading: {"value": at, **shared} for heading, at in headings.items()}
    return stacked(sheet, "date", "series", columns)


def _published(sheet: Sheet, published: pa.Array, names: pa.Array, days: pa.Array) -> pa.Array:
    lag = sheet.options.lag
    if lag is None and set(names.unique().to_pylist()) <= _SAME_DAY:
        lag = 0
    if lag is not None:
        return pc.coalesce(published, pa.array(dates(days) + lag))
    remedy = "give --lag with the most days that a value takes to come out (0 for a market close)."
    if "published" not in sheet:
        raise sheet.error(
            None,
            f"nothing says when each value was published. Add a `published` column, or {remedy}"
            f" If {names.unique().to_pylist()!s:.300} are prices, say what each column holds with "
            f"{HOW_TO_MAP}.",
        )
    sheet.require("published", published.is_null(), f"Fill it in, or {remedy}")
    return published
