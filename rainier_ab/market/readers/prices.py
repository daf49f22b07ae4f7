"""Daily bars from a table with one row for each, on the basis of its adjusted close."""

from datetime import timedelta
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rainier_ab.arrays import Flags, Floats, Ints
from rainier_ab.market.calendar import Calendar
from rainier_ab.market.columns import dates, equals, matches, row_keys
from rainier_ab.market.readers.action_lists import actions_beside_bars
from rainier_ab.market.readers.batch import Batch, Options, Refusal
from rainier_ab.market.readers.cells import RawTable, is_blank, read_numbers
from rainier_ab.market.readers.dates import read_days
from rainier_ab.market.readers.headings import BAR_FIELDS, PRICE_FIELDS
from rainier_ab.market.readers.layouts import AS_SERIES, with_symbols
from rainier_ab.market.tables import PRICES, Action

# Free sources are this far behind the exchange, and the closing auction takes minutes.
SETTLING = timedelta(minutes=15)
FURTHEST_AHEAD = timedelta(7)  # No clock is further out, and no source writes a bar earlier.
LOT = 100  # Shares, on the exchanges of mainland China.
SPARSE_BARS = 5  # This many gaps in a row of five days or more are no accident.
# How far a day's gross return usually is from 1. A price that is pegged to 1 stays nearer.
GROSS_RETURNS = (0.0005, 0.05)
TELLING_DAYS = 20
SMALLEST_SPLIT = 1.2  # A smaller step in the adjustment is a dividend, unless a column says not.
VOLUME_BARS = 20  # On each side of a split, to see whether the volume steps with it.


def read_prices(raw: RawTable, calendar: Calendar) -> Batch:
    """Read daily bars. If there is an `Adj Close`, it scales all four prices and the volume.

    The source's own splits and dividends come as a companion batch.
    """
    if "open" not in raw and ("quantity" in raw or _has_orders(raw)):
        raise raw.error(None, "this looks like a list of trades, and not daily prices.")
    if "close" not in raw and raw.fields.keys() & {*PRICE_FIELDS}:
        raise raw.error(None, "an adjusted close cannot scale the other prices with no close.")
    close = "close" if "close" in raw else "adj_close"
    has_close = ~is_blank(raw[close])
    if not has_close.any():
        raise raw.error(None, "no row has a close. The download may have failed: repeat it.")
    # An action may have a row of its own, with no prices.
    has_action = ~(is_blank(raw["split"]) & is_blank(raw["dividend"]) | is_blank(raw["date"]))
    raw = with_symbols(raw.keep(has_close | has_action, "there is no close"))
    raw = raw.with_column("date", read_days(raw, calendar))
    actions = actions_beside_bars(raw)
    raw = raw.keep(~is_blank(raw[close]), "there is no close")
    if absent := [name for name in ("open", "high", "low") if name not in raw]:
        note = f"There is no {' or '.join(absent)}, so the close is used instead."
        raw = raw.with_note(note + raw.how_to_map(*absent))
    elif "volume" not in raw and (how := raw.how_to_map("volume")):
        raw = raw.with_note(f"There is no volume.{how}")

    bars = {"symbol": raw.symbols(), "date": raw["date"]}
    values = read_numbers(raw, BAR_FIELDS)
    # Some brokers write -1 for a volume that they do not have.
    values["volume"] = np.where(values["volume"] == -1, np.nan, values["volume"])
    if len(absent) == 3 and _are_returns(pa.table(bars), values[close]):
        raise raw.error(None, f"these look like returns or factors, and not prices. {AS_SERIES}")
    if (is_lots := _is_in_lots(raw, values)).any():
        values["volume"] = np.where(is_lots, LOT * values["volume"], values["volume"])
        raw = raw.with_note(f"The volume is in lots of {LOT}, and is stored as shares.")
    if (upside_down := int((values["high"] < values["low"]).sum())) > len(raw) / 2:
        raw = raw.with_note(
            f"{upside_down:,} bars have a high below their low. Check the headings."
        )
    is_impossible = ~(values[close] > 0)
    for name in BAR_FIELDS:
        is_impossible |= values[name] < 0
    for name in ("open", "high", "low"):
        # Sources write 0 for a price that they do not have.
        values[name] = np.where(values[name] == 0, np.nan, values[name])
    is_unadjusted = _scale_to_adjusted_close(values, pa.table(bars), actions.rows)
    columns = {name: pa.array(values[name], from_pandas=True) for name in (*PRICE_FIELDS, "volume")}
    gaps = np.diff(np.sort(dates(raw["date"].unique()))).astype(int)
    if len(gaps) >= SPARSE_BARS and gaps.min() >= 5:
        # Such a bar is often dated by its first day, which would show its close too early.
        raise raw.error(None, "these are weekly or monthly bars. Export daily ones.")
    batch = raw.batch(PRICES, bars | columns)
    batch.is_adjusted = bool((values["adj_close"] > 0).any()) or _is_close_adjusted(raw)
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
    """Warn of bars on days when the exchange was closed."""
    days = dates(batch.rows["date"])
    if not len(days):
        return
    sessions = calendar.sessions_spanning(days)
    if len(shut := days[~np.isin(days.view(np.int64), sessions.view(np.int64))]):
        batch.notes.append(
            f"{len(shut):,} bars, from {shut.min()} on, are on days when {calendar.name} was "
            "closed. They are stored, but experiments leave them out. Check the dates, or "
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


def _is_in_lots(raw: RawTable, values: dict[str, Floats]) -> Flags:
    """Which volumes count lots, by their heading or by the money that was traded."""
    heading = raw.heading("volume") if "volume" in raw else ""
    if heading == "vol":
        # Tushare's heading. It counts shares for other markets.
        return np.asarray(pc.match_substring_regex(raw.symbols(), r"^\d{6}\.(SH|SZ|BJ)$"))
    is_lots = "手" in heading
    if heading.startswith("成交量") and "amount" in raw:
        worth = values["volume"] * values["close"]
        amount = read_numbers(raw, ["amount"])["amount"]
        is_lots |= (amount > LOT / 2 * worth).sum() > (worth > 0).sum() / 2
    return np.full(len(raw), is_lots)


def _has_orders(raw: RawTable) -> bool:
    return bool({"buy", "sell", "bought", "sold"} & {*raw.words("action", "").unique().tolist()})


def _is_close_adjusted(raw: RawTable) -> bool:
    """yfinance leaves `Adj Close` out when it has adjusted the prices themselves."""
    is_yfinance = raw.is_adjusted or {"Dividends", "Stock Splits"} <= {*raw.cells.column_names}
    # `--columns` may give an adjusted close as the close.
    return is_yfinance or ("close" in raw and "adj" in raw.heading("close").lower())


def _scale_to_adjusted_close(values: dict[str, Floats], bars: pa.Table, actions: pa.Table) -> Flags:
    """Scale `values` in place. Say which bars cannot be scaled, though their symbol's others are.

    `bars` has each row's symbol and date, and `actions` what the source's own columns list.
    """
    adjusted = values["adj_close"]
    if has_no_close := np.isnan(values["close"]).all():
        values["close"] = adjusted
    is_adjusted = (adjusted > 0) & (values["close"] > 0)
    if not is_adjusted.any():
        return is_adjusted
    factor = np.divide(adjusted, values["close"], np.ones(len(adjusted)), where=is_adjusted)
    for name in ("open", "high", "low"):
        # A price that equals the close must still equal it after rounding.
        is_close = is_adjusted & (values[name] == values["close"])
        values[name] = np.where(is_close, adjusted, values[name] * factor)
    values["close"] = np.where(is_adjusted, adjusted, values["close"])

    symbol = row_keys(bars, ["symbol"])
    order = np.flatnonzero(is_adjusted)
    order = order[np.lexsort((dates(bars["date"])[order], symbol[order]))]
    splits = actions.filter(equals(actions["action"], Action.SPLIT))
    stated = np.append(splits["value"], np.nan)[matches(bars, splits, ["symbol", "date"])]
    volume, listed = values["volume"].copy(), stated[order]
    is_same_symbol = np.append(False, np.diff(symbol[order]) == 0)
    step = np.where(is_same_symbol, factor[order] / np.roll(factor[order], 1), 1)
    if has_no_close:
        # Nothing shows whether the source's volume is raw, so the volumes must.
        step, listed = np.nan_to_num(listed, nan=1), np.full(len(order), np.nan)
    volume[order] *= _later_splits(symbol[order], step, listed, volume[order])
    values["volume"] = np.where(values["adj_volume"] >= 0, values["adj_volume"], volume)
    return ~is_adjusted & np.isin(symbol, symbol[factor != 1])


def _later_splits(symbol: Ints, step: Floats, stated: Floats, volume: Floats) -> Floats:
    """What each volume must be multiplied by, for bars in the order of symbol and date.

    `step` is the change in adjusted close / close from the bar before. Where there is none at a
    split, the close holds the split already, and so does the volume, as at Yahoo. Where there is,
    some sources still adjust the volume, so unless they list the split, the volumes decide.
    """
    is_stated = np.abs(np.log(step / stated)) < np.abs(np.log(step))
    splits = {int(at): stated[at] for at in np.flatnonzero(is_stated)}
    is_large = np.abs(np.log(step)) > np.log(SMALLEST_SPLIT)
    starts, ends = (np.searchsorted(symbol, symbol, side) for side in ("left", "right"))
    unlisted, evidence = {}, 0.0
    for at in np.flatnonzero(is_large & ~is_stated).tolist():
        before = volume[max(starts[at], at - VOLUME_BARS) : at]
        after = volume[at : min(ends[at], at + VOLUME_BARS)]
        before, after = before[before > 0], after[after > 0]
        if (ratio := _split_near(step[at])) and len(before) and len(after):
            unlisted[at] = ratio
            # Positive if the volume steps by nearer the ratio than not at all.
            evidence += np.log(ratio) * np.log(np.median(after) / np.median(before) / ratio**0.5)
    scale = np.ones(len(symbol))
    for at, ratio in (splits | unlisted if evidence > 0 else splits).items():
        scale[starts[at] : at] *= ratio
    return scale


def _split_near(step: float) -> float | None:
    """The ratio such as 4:1, 3:2 or 1:10 that is within a dividend of `step`."""
    ratio = float(Fraction(max(step, 1 / step)).limit_denominator(4 if 0.5 < step < 2 else 2))
    ratio = ratio if step > 1 else 1 / ratio
    return ratio if abs(step / ratio - 1) < 0.02 else None
