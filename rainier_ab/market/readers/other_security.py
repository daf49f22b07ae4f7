"""Closes that are probably another security's, sent under a stored symbol."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from rainier_ab.arrays import Floats, Ints
from rainier_ab.errors import RainierError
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
    if options.replace:
        batch.replaced[symbol] = len(old) - len(held)
        return new
    fault = (
        f"{symbol} is probably another security than the stored {symbol}: most of the closes that "
        f"both have differ, and by no steady ratio. On {day} it is {now[at]:.6g} here, and "
        f"{before[at]:.6g} is stored. Check the symbol. If these closes are the right ones, "
        "ingest them with --replace."
    )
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


def _rounding(close: Floats) -> Floats:
    """The share of each close by which it may have been rounded."""
    return np.where(np.abs(close - close.round(2)) < 1e-6 * close, 0.005 / close, 0)
