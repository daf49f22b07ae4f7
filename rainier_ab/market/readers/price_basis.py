"""Closes that are sent again with other values: a new basis, another security or another day.

A split or a dividend rescales a source's history. The only evidence for that is stored days that
the source sends again at a steady ratio. A jump between two days is never repaired.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rainier_ab.arrays import Flags, Floats, Ints
from rainier_ab.errors import RefusedError
from rainier_ab.market.columns import dates, matches
from rainier_ab.market.readers.batch import Batch, MisdatedBar, Options, list_some
from rainier_ab.market.readers.headings import PRICE_FIELDS
from rainier_ab.market.tables import KEYS, PRICES, current_rows
from rainier_ab.window import Window

# Yahoo's adjusted closes differ by about 1e-7 from one download to the next.
SAME_PRICE = 1e-6
SMALLEST_SHIFT = 1e-4  # Below this, two sources only round differently.
LARGE_SHIFT = np.log(1.15)  # Above this, a day's trading rarely explains a move.
# Vendors' closes of one security differ by less than this, besides being rounded to cents.
CHANGE = 0.01
# And their returns by less than this, on all days but those of a split or a dividend.
STEP = 0.002


@dataclass(frozen=True)
class Rebased:
    """A source's bars and the stored bars before them, on one basis."""

    new: pa.Table  # The source's rows, on the latest basis.
    old: pa.Table  # Earlier rows that it does not send, on that basis too.


def rebase(
    new: pa.Table,
    overlap: pa.Table,
    history: Callable[[pa.Array], pa.Table],
    batches: Sequence[Batch],
    options: Options,
) -> Rebased:
    """Put `new` bars and stored ones on one basis, or refuse closes that contradict the store.

    `overlap` has the stored bars in the days of `new`, and `history` gives all the stored bars of
    some symbols.
    """
    unchanged = Rebased(new, new.slice(0, 0))
    if not len(overlap):
        return unchanged
    at = matches(new, overlap, KEYS[PRICES.name])
    ratio = np.asarray(new["close"]) / np.asarray(overlap["close"])[at]
    shifted = new["symbol"].filter((at >= 0) & (np.abs(ratio - 1) > SMALLEST_SHIFT)).unique()
    if not len(shifted):
        return unchanged
    is_shifted = pc.is_in(new["symbol"], shifted)
    sent_rows, earlier_rows = [new.filter(pc.invert(is_shifted))], [unchanged.old]
    histories = by_symbol(history(shifted))
    for symbol, sent in by_symbol(new.filter(is_shifted)).items():
        one = _rebase_symbol(sent, histories[symbol], batches, options)
        sent_rows.append(one.new)
        earlier_rows.append(one.old)
    return Rebased(pa.concat_tables(sent_rows), pa.concat_tables(earlier_rows))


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


def note_replaced(batches: Sequence[Batch]) -> None:
    """Say once, and not for each symbol, whose closes were replaced."""
    if replaced := {symbol: kept for it in batches for symbol, kept in it.replaced.items()}:
        kept = sum(replaced.values())
        next(batch for batch in batches if batch.replaced).notes.append(
            f"The closes of {list_some(replaced)} were replaced."
            + f" The {kept:,} stored bars of other days were not." * bool(kept)
        )


def by_symbol(rows: pa.Table) -> dict[str, pa.Table]:
    """Each symbol's bars, oldest first."""
    if not len(rows):
        return {}
    rows = rows.sort_by([("symbol", "ascending"), ("date", "ascending")]).combine_chunks()
    ends = pc.run_end_encode(rows["symbol"].chunk(0)).run_ends.to_pylist()
    pieces = (rows[start:end] for start, end in zip([0, *ends], ends, strict=False))
    return {piece["symbol"][0].as_py(): piece for piece in pieces}


def agree(ratio: float, others: Floats | float) -> np.ndarray:
    """Whether ratios are one shift, allowing for prices that were rounded."""
    shift = abs(np.log(ratio))
    return np.asarray(np.abs(np.log(others / np.float64(ratio))) <= min(shift / 10, 0.01))


def keeps_join(ratio: float, close: Floats, inside: int, outside: int) -> bool:
    """Whether rescaling keeps a true return, and does not bring back a jump being corrected."""
    shift = np.log(ratio)
    if abs(shift) <= LARGE_SHIFT or outside < 0:
        return bool(abs(shift) > SMALLEST_SHIFT)
    stored = np.log(close[inside] / close[outside])
    return bool(abs(stored) < abs(stored + shift))


def volume_factor(ratio: float, now: Floats, before: Floats) -> float:
    """What a split did to the volumes of bars whose prices moved by `ratio`, or else 1.

    It is the volumes' own ratio, since that of the prices may hold a dividend too.
    """
    is_known = (now > 0) & (before > 0)
    shares = float(now[is_known].sum() / before[is_known].sum()) if is_known.any() else 1.0
    is_near = _is_large(ratio) and abs(np.log(ratio * shares)) < LARGE_SHIFT / 2
    return shares if is_near or agree(ratio, 1 / shares) else 1.0


def scaled(rows: pa.Table, price: Floats | float, volume: Floats | float) -> pa.Table:
    """The bars with their prices and volumes multiplied by these factors."""
    columns = {name: pc.multiply(rows[name], price) for name in PRICE_FIELDS}
    if np.any(volume != 1):
        columns["volume"] = pc.round(pc.multiply(rows["volume"], volume))
    return pa.table({name: columns.get(name, rows[name]) for name in rows.column_names})


def for_batch(rows: pa.Table, like: pa.Table, batch: int) -> pa.Table:
    """Old rows as rows of the batch that changes them. They stand on no line of it."""
    own = {"batch": np.full(len(rows), batch, np.int32), "line": np.zeros(len(rows), np.int64)}
    return pa.table({n: own[n] if n in own else rows[n] for n in like.column_names})


def _rebase_symbol(
    new: pa.Table, versions: pa.Table, batches: Sequence[Batch], options: Options
) -> Rebased:
    old = current_rows(PRICES, versions) if "revision" in versions.column_names else versions
    new_days, old_days = dates(new["date"]), dates(old["date"])
    _, sent, held = np.intersect1d(new_days, old_days, assume_unique=True, return_indices=True)
    old_close = np.asarray(old["close"])
    ratio = np.asarray(new["close"])[sent] / old_close[held]
    symbol, number = new["symbol"][0].as_py(), new["batch"][int(sent[0])].as_py()
    batch, as_sent = batches[number], Rebased(new, new.slice(0, 0))
    # A quiet stock's daily returns could otherwise pass for the steady ratio of a dividend.
    if shift := _days_moved(new, old):
        return Rebased(_refuse_moved(new, old, shift, batch, options), as_sent.old)
    if is_other_security(np.asarray(new["close"])[sent], old_close[held], held):
        return Rebased(refuse_other_security(new, old, batch, options), as_sent.old)
    if not _is_in_steps(ratio):
        return as_sent

    is_steady = len(ratio) > 1 and bool(agree(ratio[0], ratio[1]))
    if old_days[-1] > new_days[-1]:
        if len(ratio) < 2 or not agree(ratio[-1], ratio[-2]):
            return as_sent
        if keeps_join(ratio[-1], old_close, held[-1], held[-1] + 1):
            # The stored bars reach further, so theirs is the later basis.
            is_whole = new_days[0] == old_days[0] and _is_large(ratio[-1])
            if is_whole or new_days[0] < old_days[0] or _was_rescaled(new, old, versions, held[-1]):
                batch.notes.append(
                    f"{symbol} is on an older basis here: its prices were divided by "
                    f"{ratio[-1]:.6g}."
                )
                return Rebased(_on_stored_basis(new, old, sent, held, ratio), as_sent.old)
            batch.notes.append(
                f"{symbol} was revised by {ratio[-1]:.6g} up to {new_days[-1]}, and not after. If "
                "that is an adjustment and not a correction, ingest the later days from there too."
            )
            return as_sent
    elif not is_steady and len(new) > 1:
        is_alone = len(ratio) == 1 and _is_scaled(new, old, sent[0], held[0])
        is_steady = is_alone or (_is_large(ratio[0]) and np.allclose(ratio[1:], 1, atol=0.01))
    if not (is_steady and keeps_join(ratio[0], old_close, held[0], held[0] - 1)):
        return as_sent
    batch.rescaled[symbol] = Window(old_days[0].item(), new_days[-1].item())
    if not len(left := np.setdiff1d(np.arange(held[-1]), held)):
        return as_sent
    factor, is_same = ratio[np.searchsorted(held, left)], agree(ratio[0], ratio)
    shares = _volume_factor(new, old, sent[is_same], held[is_same], ratio[0])
    rows = scaled(old.take(left), factor, 1 if shares == 1 else shares * ratio[0] / factor)
    batch.notes.append(
        f"{symbol} was rescaled by {ratio[0]:.6g}, as after a split or a dividend, so "
        f"{len(rows):,} earlier bars were rebased."
    )
    return Rebased(new, for_batch(rows, new, number))


def _on_stored_basis(
    new: pa.Table, old: pa.Table, sent: Ints, held: Ints, ratio: Floats
) -> pa.Table:
    """An older download, rescaled. The bars that then agree with stored ones change nothing."""
    batch = new["batch"][int(sent[0])].as_py()
    is_same = agree(ratio[-1], ratio)
    shares = _volume_factor(new, old, sent[is_same], held[is_same], ratio[-1])
    others = new.take(np.setdiff1d(np.arange(len(new)), sent[is_same]))
    others = scaled(others, 1 / ratio[-1], 1 / shares)
    return pa.concat_tables([others, for_batch(old.take(held[is_same]), new, batch)])


def _is_in_steps(ratio: Floats) -> bool:
    """Adjusting gives a ratio that holds between events. Corrections give one for each day."""
    logs = np.log(ratio)
    is_level = np.abs(np.diff(logs)) <= min(np.abs(logs).max() / 10, 0.01)
    return bool(len(ratio) < 3 or is_level.mean() >= 0.5)


def _was_rescaled(new: pa.Table, old: pa.Table, versions: pa.Table, held: Ints) -> bool:
    """Whether this bar was once stored as it is sent, and changed along with the bars after it."""
    bar, following = old.slice(int(held), 2).to_pylist()
    then, now = (t.filter(pc.equal(t["date"], bar["date"]))["close"] for t in (versions, new))
    return bool(following["revision"] >= bar["revision"] and np.isclose(then, now, 1e-6).any())


def _is_large(ratio: float) -> bool:
    return bool(abs(np.log(ratio)) > LARGE_SHIFT)


def _is_scaled(new: pa.Table, old: pa.Table, sent: Ints, held: Ints) -> bool:
    """Whether all four prices of one bar moved by one ratio, which no correction does."""
    before = np.array([old[name][int(held)].as_py() for name in PRICE_FIELDS], float)
    ratios = np.array([new[name][int(sent)].as_py() for name in PRICE_FIELDS], float) / before
    return bool(np.ptp(before) > 0 and agree(ratios[-1], ratios).all())


def _volume_factor(new: pa.Table, old: pa.Table, sent: Ints, held: Ints, ratio: float) -> float:
    return volume_factor(ratio, np.asarray(new["volume"])[sent], np.asarray(old["volume"])[held])


def _days_moved(new: pa.Table, old: pa.Table) -> int:
    """1 or -1 if one symbol's closes are stored a day later or earlier than they are sent, else 0.

    A time zone does that, and may do it for only half of the year.
    """
    is_shared = np.isin(dates(new["date"]), dates(old["date"]))
    is_changed = is_shared & ~_is_stored(new, old, 0)
    least = max(2, is_changed.sum() / 2, is_shared.sum() / 4)
    return next((it for it in (1, -1) if (is_changed & _is_stored(new, old, it)).sum() > least), 0)


def _refuse_moved(
    new: pa.Table, old: pa.Table, shift: int, batch: Batch, options: Options
) -> pa.Table:
    """As `refuse_other_security`, for closes that are stored `shift` days after they are sent."""
    symbol = new["symbol"][0].as_py()
    if options.replace:
        copies = dates(new["date"])[_is_stored(new, old, shift)] + shift
        left = old.filter(np.isin(dates(old["date"]), np.setdiff1d(copies, dates(new["date"]))))
        batch.misdated += [
            MisdatedBar(**bar) for bar in left.select(MisdatedBar._fields).to_pylist()
        ]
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
        raise RefusedError(f"{batch.name}: {fault} --skip-failed stores the other symbols.")
    batch.left_out.add(symbol)
    batch.unresolved = " ".join(filter(None, [batch.unresolved, fault]))
    return new.slice(0, 0)


def _rounding(close: Floats) -> Floats:
    """The share of each close by which it may have been rounded."""
    return np.where(np.abs(close - close.round(2)) < 1e-6 * close, 0.005 / close, 0)
