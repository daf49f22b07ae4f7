"""Closes that are probably another security's, or another day's, sent under a stored symbol."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import pyarrow as pa

from rainier_ab.arrays import Flags, Floats, Ints
from rainier_ab.errors import RainierError
from rainier_ab.market.calendar import Calendar
from rainier_ab.market.columns import dates
from rainier_ab.market.readers.batch import Batch, Options
from rainier_ab.market.readers.ingested import some_of

# Vendors' closes of one security differ by less than this, besides being rounded to cents.
CHANGE = 0.01
# And their returns by less than this, on all days but those of a split or a dividend.
STEP = 0.002


def is_other_security(sent: Floats, stored: Floats, places: Ints) -> bool:
    """Whether most closes would change, and most daily returns with them.

    `places` numbers the stored bars. Only neighbours make a return, so corrections of scattered
    days never count.
    """
    shift, rounding = np.log(sent / stored), _rounding(sent) + _rounding(stored)
    is_step = np.abs(np.diff(shift)) > STEP + rounding[1:] + rounding[:-1]
    is_step = is_step[np.diff(places) == 1]
    is_changed = np.abs(shift) > CHANGE + rounding
    return bool(len(is_step) > 1 and is_step.mean() > 0.5 and is_changed.mean() > 0.5)


def refuse_other_security(new: pa.Table, old: pa.Table, batch: Batch, options: Options) -> pa.Table:
    """One symbol's new rows that are to be stored: all with `replace`, none with `skip_failed`."""
    _, sent, held = np.intersect1d(dates(new["date"]), dates(old["date"]), return_indices=True)
    now, before = np.asarray(new["close"])[sent], np.asarray(old["close"])[held]
    at = int(np.abs(np.log(now / before)).argmax())
    symbol, day = (new[name][int(sent[at])].as_py() for name in ("symbol", "date"))
    fault = (
        f"{symbol} is probably another security than the stored {symbol}: most of the closes that "
        f"both have differ, and by no steady ratio. On {day} it is {now[at]:.6g} here, and "
        f"{before[at]:.6g} is stored. Check the symbol. If these closes are the right ones, "
        "ingest them with --replace."
    )
    return _unless_replacing(new, old, batch, options, fault)


def days_moved(new: pa.Table, old: pa.Table) -> int:
    """1 or -1 if one symbol's closes are stored a day later or earlier than they are sent, else 0.

    A time zone does that, and may do it for only half of the year.
    """
    is_shared = np.isin(dates(new["date"]), dates(old["date"]))
    is_changed = is_shared & ~_is_stored(new, old, 0)
    least = max(2, is_changed.sum() / 2, is_shared.sum() / 4)
    return next((it for it in (1, -1) if (is_changed & _is_stored(new, old, it)).sum() > least), 0)


def refuse_moved(
    new: pa.Table, old: pa.Table, shift: int, batch: Batch, options: Options
) -> pa.Table:
    """As `refuse_other_security`, for closes that are stored `shift` days after they are sent."""
    symbol = new["symbol"][0].as_py()
    if options.replace:
        copies = dates(new["date"])[_is_stored(new, old, shift)] + shift
        batch.stray_days[symbol] = np.setdiff1d(copies, dates(new["date"]))
    fault = (
        f"the closes of {symbol} are stored a day {'later' if shift > 0 else 'earlier'} than they "
        "are dated here, as when one source is in another time zone. If these dates are the right "
        "ones, ingest them with --replace."
    )
    return _unless_replacing(new, old, batch, options, fault)


def _is_stored(new: pa.Table, old: pa.Table, shift: int) -> Flags:
    """Which new closes are stored `shift` days later."""
    _, sent, held = np.intersect1d(
        dates(new["date"]) + shift, dates(old["date"]), assume_unique=True, return_indices=True
    )
    is_stored = np.zeros(len(new), bool)
    is_stored[sent] = np.isclose(np.asarray(new["close"])[sent], np.asarray(old["close"])[held])
    return is_stored


def _unless_replacing(
    new: pa.Table, old: pa.Table, batch: Batch, options: Options, fault: str
) -> pa.Table:
    symbol = new["symbol"][0].as_py()
    if options.replace:
        batch.replaced[symbol] = len(np.setdiff1d(dates(old["date"]), dates(new["date"])))
        return new
    if not options.skip_failed:
        raise RainierError(f"{batch.name}: {fault} --skip-failed stores the other symbols.")
    batch.left_out.add(symbol)
    batch.unmended = " ".join(filter(None, [batch.unmended, fault]))
    return new.slice(0, 0)


def note_replaced(batches: Sequence[Batch]) -> None:
    """Say once, and not for each symbol, whose closes were replaced."""
    if replaced := {symbol: kept for it in batches for symbol, kept in it.replaced.items()}:
        kept = sum(replaced.values())
        next(batch for batch in batches if batch.replaced).notes.append(
            f"The closes of {some_of(replaced)} were replaced."
            + f" The {kept:,} stored bars of other days are as they were." * bool(kept)
        )


def note_strays(batches: Sequence[Batch], calendar: Calendar) -> None:
    """Name the misdated bars that nothing replaced. Those on days off do no harm."""
    strays = [(it, symbol, days) for it in batches for symbol, days in it.stray_days.items()]
    is_session = cache(calendar.is_session)
    named = [
        f"{symbol} on {day}"
        for _, symbol, days in strays
        for day in days.tolist()
        if is_session(day)
    ]
    if named:
        strays[0][0].notes.append(
            f"These bars are still a copy of another day's: {some_of(named)}. Ingest the true bars "
            "of those days. If there are none, ingest the source into a new workspace."
        )


def _rounding(close: Floats) -> Floats:
    """The share of each close by which it may have been rounded."""
    return np.where(np.abs(close - close.round(2)) < 1e-6 * close, 0.005 / close, 0)
