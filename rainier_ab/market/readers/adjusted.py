"""Putting a source's prices and volumes on the basis of its adjusted close."""

from fractions import Fraction

import numpy as np
import pyarrow as pa

from rainier_ab.arrays import Flags, Floats, Ints
from rainier_ab.market.columns import dates, equals, matches, row_keys
from rainier_ab.market.tables import Action

SMALLEST_SPLIT = 1.2  # A smaller step in the adjustment is a dividend, unless a column says not.
VOLUME_BARS = 20  # On each side of a split, to see whether the volume steps with it.


def adjust(values: dict[str, Floats], bars: pa.Table, actions: pa.Table) -> Flags:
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
