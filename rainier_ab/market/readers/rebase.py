"""Keeping a symbol's bars on one basis, when a split or a dividend rescales a source's history.

Only the source's word counts: days that it sends again, at a ratio to what is stored. A jump
between two days is never repaired.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rainier_ab.arrays import Floats, Ints
from rainier_ab.market.columns import dates, matches
from rainier_ab.market.readers.batch import Batch, Options
from rainier_ab.market.readers.headings import PRICE_FIELDS
from rainier_ab.market.readers.other_security import (
    days_moved,
    is_other_security,
    refuse_moved,
    refuse_other_security,
)
from rainier_ab.market.tables import KEYS, PRICES, current_rows
from rainier_ab.window import Window

# Yahoo's adjusted closes differ by about 1e-7 from one download to the next.
SAME_PRICE = 1e-6
SMALLEST_SHIFT = 1e-4  # Below this, two sources only round differently.
LARGE_SHIFT = np.log(1.15)  # Above this, a day's trading rarely explains a move.


@dataclass(frozen=True)
class Rebased:
    new: pa.Table  # The source's rows, on the latest basis.
    old: pa.Table  # Earlier rows that it does not send, on that basis too.


def rebase(
    new: pa.Table,
    overlap: pa.Table,
    history: Callable[[pa.Array], pa.Table],
    batches: Sequence[Batch],
    options: Options,
) -> Rebased:
    """`overlap` has the old bars in the days of `new`, and `history` all of some symbols'."""
    unchanged = Rebased(new, new.slice(0, 0))
    if not len(overlap):
        return unchanged
    at = matches(new, overlap, KEYS[PRICES.name])
    ratio = np.asarray(new["close"]) / np.asarray(overlap["close"])[at]
    shifted = new["symbol"].filter((at >= 0) & (np.abs(ratio - 1) > SMALLEST_SHIFT)).unique()
    if not len(shifted):
        return unchanged
    is_shifted = pc.is_in(new["symbol"], shifted)
    news, olds = [new.filter(pc.invert(is_shifted))], [unchanged.old]
    histories = by_symbol(history(shifted))
    for symbol, sent in by_symbol(new.filter(is_shifted)).items():
        one = _rebase_symbol(sent, histories[symbol], batches, options)
        news.append(one.new)
        olds.append(one.old)
    return Rebased(pa.concat_tables(news), pa.concat_tables(olds))


def by_symbol(rows: pa.Table) -> dict[str, pa.Table]:
    """Each symbol's bars, oldest first."""
    if not len(rows):
        return {}
    rows = rows.sort_by([("symbol", "ascending"), ("date", "ascending")]).combine_chunks()
    ends = pc.run_end_encode(rows["symbol"].chunk(0)).run_ends.to_pylist()
    pieces = (rows[start:end] for start, end in zip([0, *ends], ends, strict=False))
    return {piece["symbol"][0].as_py(): piece for piece in pieces}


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
    if shift := days_moved(new, old):
        return Rebased(refuse_moved(new, old, shift, batch, options), as_sent.old)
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


def _is_scaled(new: pa.Table, old: pa.Table, sent: Ints, held: Ints) -> bool:
    """Whether all four prices of one bar moved by one ratio, which no correction does."""
    before = np.array([old[name][int(held)].as_py() for name in PRICE_FIELDS], float)
    ratios = np.array([new[name][int(sent)].as_py() for name in PRICE_FIELDS], float) / before
    return bool(np.ptp(before) > 0 and agree(ratios[-1], ratios).all())


def volume_factor(ratio: float, now: Floats, before: Floats) -> float:
    """What a split did to the volumes of bars whose prices moved by `ratio`, or else 1.

    It is the volumes' own ratio, since that of the prices may hold a dividend too.
    """
    is_known = (now > 0) & (before > 0)
    shares = float(now[is_known].sum() / before[is_known].sum()) if is_known.any() else 1.0
    is_near = _is_large(ratio) and abs(np.log(ratio * shares)) < LARGE_SHIFT / 2
    return shares if is_near or agree(ratio, 1 / shares) else 1.0


def _volume_factor(new: pa.Table, old: pa.Table, sent: Ints, held: Ints, ratio: float) -> float:
    return volume_factor(ratio, np.asarray(new["volume"])[sent], np.asarray(old["volume"])[held])


def scaled(rows: pa.Table, price: Floats | float, volume: Floats | float) -> pa.Table:
    columns = {name: pc.multiply(rows[name], price) for name in PRICE_FIELDS}
    if np.any(volume != 1):
        columns["volume"] = pc.round(pc.multiply(rows["volume"], volume))
    return pa.table({name: columns.get(name, rows[name]) for name in rows.column_names})


def for_batch(rows: pa.Table, like: pa.Table, batch: int) -> pa.Table:
    """Old rows as rows of the batch that changes them. They stand on no line of it."""
    own = {"batch": np.full(len(rows), batch, np.int32), "line": np.zeros(len(rows), np.int64)}
    return pa.table({n: own[n] if n in own else rows[n] for n in like.column_names})
