"""Corporate actions: a row for each, or a column for each kind, as price files have."""

import re
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rainier_ab.arrays import Floats
from rainier_ab.market.calendar import Calendar
from rainier_ab.market.columns import equals, positions, row_keys
from rainier_ab.market.readers.batch import Batch, row_schema
from rainier_ab.market.readers.cells import RawTable, is_blank, read_numbers, tidy
from rainier_ab.market.readers.dates import read_days
from rainier_ab.market.readers.headings import ACTION_FIELDS, normalize
from rainier_ab.market.readers.layouts import with_symbols
from rainier_ab.market.tables import ACTIONS, KEYS, Action

# As `normalize` leaves them.
_SPELLINGS = {
    Action.SPLIT: "(stock|share|forward|reverse|reversestock)?splits?|consolidation",
    Action.DIVIDEND: "(regular|special|extra|ordinary|ex)?(cash)?(div(idends?)?|distribution)|cash",
    Action.SPIN_OFF: "spin(off|out)s?|demerger",
    Action.RENAME: "renamed?|(ticker|symbol|name)change",
    Action.DELISTING: "delist(ing|ed)?",
    Action.REAL: "real",
    Action.BAD_BAR: "bad(bar|tick)",
}
_VALUE_FIELDS = ("value", *ACTION_FIELDS, "ratio", "amount", "close")
# A spreadsheet takes 4:1 for a time, and saves it as 4:01:00 AM.
_RATIO = r"(?i)^\s*(?P<new>[\d.]+)[\s-]*(?::|/|for)[\s-]*(?P<old>[\d.]+)(?::00)?(?: AM)?\s*$"
_WRITE_A_SPLIT = (
    "Write the new shares for each old one: 4 or 4-for-1, and 0.1 or 1-for-10 for a reverse split. "
    "A spreadsheet turns 4:1 into a time, and 1/10 into a date."
)


def lists_actions(raw: RawTable) -> bool:
    """Whether each row is an action, and not a bar, a trade or a document."""
    if not raw.fields.keys() & {"date", "ex_date"} or "series" in raw:
        return False
    has = raw.fields.keys()
    if "action" not in raw:
        is_other_table = has & {"close", "adj_close", "sector", "published", "rank", "title"}
        return not is_other_table and bool(has & {*ACTION_FIELDS, "new_symbol"})
    kinds = map(_action_named, raw["action"].unique().to_pylist())
    if has & {"close", "adj_close"}:
        return all(kinds)
    # News may have a `type` too, and one of them may be "dividend".
    is_news = has & {"title", "url"}
    return "action" in normalize(raw.heading("action")) or (any(kinds) and not is_news)


def read_action_list(raw: RawTable, calendar: Calendar) -> Batch:
    """A file of actions. Identical rows are one, and two dividends on a day add up."""
    whole = row_keys(
        pa.table({str(at): cells for at, cells in enumerate(raw.cells.columns)}),
        [str(at) for at in range(raw.cells.num_columns)],
    )
    raw = with_symbols(raw.keep(positions(whole, whole) == np.arange(len(raw))))
    if "ex_date" in raw:
        raw = raw.with_column("date", raw["ex_date"])
    raw = raw.with_column("date", read_days(raw, calendar))
    if "action" in raw:
        cells = [_filled(raw[name]) for name in _VALUE_FIELDS]
        rows = _listed(raw.with_column("value", pc.coalesce(*cells)))
    else:
        names = [name for name in (*ACTION_FIELDS, "new_symbol") if name in raw]
        rows = pa.concat_tables(_in_column(raw, name) for name in names)
    batch = Batch(raw.name, raw.source, ACTIONS, _with_dividends_added(rows), raw.unit)
    batch.refused, batch.notes = raw.refused, [*raw.notes]
    batch.symbol_from_name = raw.symbol_from_name
    if not len(rows):
        batch.notes.append("Nothing to store: it lists no action.")
    return batch


def actions_beside_bars(raw: RawTable) -> Batch:
    """The actions in a price file's own columns. `raw` has its symbols, and its dates as days."""
    found, notes = [row_schema(ACTIONS).empty_table()], []
    for name in [name for name in ("split", "dividend") if name in raw]:
        has_digits = pc.match_substring_regex(raw[name].unique().cast(pa.string()), r"\d")
        rows = _in_column(raw, name) if pc.any(has_digits).as_py() else found[0]
        if _is_carried_forward(rows):
            notes.append(
                f"Skipped the column {raw.heading(name)!r}: it repeats its value from day "
                "to day, and an action has one day."
            )
        else:
            found.append(rows)
    return Batch(raw.name, raw.source, ACTIONS, pa.concat_tables(found), raw.unit, 0, notes)


def _is_carried_forward(rows: pa.Table) -> bool:
    """As a yearly dividend or a cumulative split factor is."""
    rows = rows.sort_by([("symbol", "ascending"), ("date", "ascending")])
    is_same = np.diff(row_keys(rows, ["symbol", "value"])) == 0
    days_apart = np.diff(np.asarray(rows["date"].cast(pa.int32())))
    return bool((is_same & (days_apart == 1)).sum() > len(rows) / 4)


def _in_column(raw: RawTable, name: str) -> pa.Table:
    """The actions in the column of one kind, where 0, or a split of 1, stands for none."""
    raw = raw.keep(~is_blank(raw[name]))
    kind = Action.RENAME if name == "new_symbol" else _action_named(name)
    raw = raw.with_column("action", pa.repeat(str(kind), len(raw)))
    if kind != Action.RENAME:
        values = _split_ratios(raw, name) if kind == Action.SPLIT else _numbers(raw, name)
        is_none = (values == 0) | ((values == 1) & (kind == Action.SPLIT))
        raw = raw.keep(~is_none)
    return _listed(raw, name)


def _listed(raw: RawTable, value: str = "value") -> pa.Table:
    kinds = raw.parse_cells("action", _action, pa.string())
    found = [
        _of_kind(raw.keep(equals(kinds, kind)), Action(kind), value)
        for kind in kinds.unique().to_pylist()
    ]
    return pa.concat_tables([row_schema(ACTIONS).empty_table(), *found])


def _of_kind(raw: RawTable, kind: Action, value: str) -> pa.Table:
    symbols, values = raw.symbols(), np.full(len(raw), np.nan)
    new_symbols = pa.nulls(len(raw), pa.string())
    if kind == Action.SPLIT:
        values = _split_ratios(raw, value)
        is_wrong = ~(values > 0) | (values == 1) | np.array([*map(_is_time_or_date, values)])
        raw.require(value, is_wrong, _WRITE_A_SPLIT)
        words = pc.ascii_lower(raw["action"].cast(pa.string()))
        is_reverse = np.asarray(pc.match_substring_regex(words, "reverse|consolidation"))
        raw.require(value, is_reverse & (values > 1), _WRITE_A_SPLIT)
    elif kind == Action.DIVIDEND:
        values = _numbers(raw, value)
        raw.require(value, ~(values > 0), "Write the cash paid for each share, such as 0.24.")
    elif kind == Action.SPIN_OFF:
        values = _numbers(raw, value)
        remedy = "Write what it was worth for each share, or leave it empty for the opening gap."
        raw.require(value, values <= 0, remedy)
    elif kind == Action.DELISTING:
        values = _numbers(raw, value)
        raw.require(value, values < 0, "Write the final price, or leave it empty if not known.")
    elif kind == Action.RENAME:
        remedy = "A rename needs the ticker that the security took."
        raw.require("new_symbol", equals(raw.words("new_symbol", ""), ""), remedy)
        new_symbols = raw.symbols("new_symbol")
        raw.require("new_symbol", pc.equal(new_symbols, symbols), remedy)
    columns = {"symbol": symbols, "date": raw["date"], "action": pa.repeat(str(kind), len(raw))}
    columns |= {"value": pa.array(values, from_pandas=True), "new_symbol": new_symbols}
    return raw.batch(ACTIONS, columns).rows


def _numbers(raw: RawTable, name: str) -> Floats:
    return read_numbers(raw, [name])[name]


def _split_ratios(raw: RawTable, name: str) -> Floats:
    """New shares for each old one, written as a number or as in 4:1, 4-for-1 and 1/10."""

    def ratio(cell: object) -> float | None:
        if match := re.match(_RATIO, text := tidy(cell).strip("'")):
            try:
                return float(match["new"]) / float(match["old"])
            except (ValueError, ZeroDivisionError):
                raise ValueError(_WRITE_A_SPLIT) from None
        if cell is not None and not re.fullmatch(r"\d*[.,]?\d+([eE][+-]?\d+)?", text):
            raise ValueError(_WRITE_A_SPLIT)
        return None

    ratios = np.array(raw.parse_cells(name, ratio, pa.float64()))
    is_number = np.isnan(ratios)
    ratios[is_number] = _numbers(raw.keep(is_number), name)
    return ratios


def _is_time_or_date(ratio: float) -> bool:
    """Whether it is a spreadsheet's number for one: 4:1 is 0.167361, and 1/10 is about 45,000."""
    if not 0 < ratio < 1:
        return ratio >= 10_000
    is_plain = np.isclose(float(Fraction(1 / ratio).limit_denominator(5)) * ratio, 1, rtol=1e-3)
    minutes = ratio * 24 * 60
    return not is_plain and round(ratio, 3) != ratio and abs(minutes - round(minutes)) < 0.01


def _with_dividends_added(rows: pa.Table) -> pa.Table:
    is_dividend = equals(rows["action"], Action.DIVIDEND)
    sums = (
        rows.filter(is_dividend)
        .group_by([*KEYS[ACTIONS.name], "new_symbol"], use_threads=False)
        .aggregate([("value", "sum"), ("line", "min")])
        .rename_columns({"value_sum": "value", "line_min": "line"})
    )
    return pa.concat_tables([rows.filter(~is_dividend), sums.select(rows.column_names)])


def _filled(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.if_else(is_blank(column), None, column.cast(pa.string()))


def _action_named(cell: object) -> Action | None:
    word = normalize(str(cell or ""))
    return next((kind for kind, each in _SPELLINGS.items() if re.fullmatch(each, word)), None)


def _action(cell: object) -> str:
    if not (kind := _action_named(cell)):
        raise ValueError(f"Write one of {', '.join(_SPELLINGS)}. A cash takeover is a delisting.")
    return str(kind)
