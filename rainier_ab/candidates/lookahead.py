"""A check that a candidate of any type uses no data from the future."""

from collections.abc import Callable, Iterable
from dataclasses import fields, replace
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rainier_ab.candidates.protocol import Candidate
from rainier_ab.market.corpus import build_corpus
from rainier_ab.market.history import History
from rainier_ab.market.money_flow import is_known
from rainier_ab.scoring.windows import Span, Terms
from rainier_ab.store.tables import Store
from rainier_ab.window import Window

_KNOWN_ON = ("published", "data_date", "date")


def find_lookahead(
    candidate: Candidate, history: History, window: Window, days: Iterable[date], seed: int = 0
) -> list[str]:
    """Describe each result up to one of `days` that changes when later data is cut or scrambled.

    It compares the picks of every session up to the day, and the returns of a span that ends on it.
    An empty list means that nothing changed. `seed` fixes the scrambling.
    """
    random = np.random.default_rng(seed)
    # An action rescales earlier prices, as a vendor does, which is not the candidate's doing.
    history = replace(history, actions=())
    leaks = []
    for day in days:
        expected = _results(candidate, history, window, day)
        changes = {
            "cutting": (
                _change(history, day, lambda rows: rows.slice(0, 0)),
                Window(window.first, day),
            ),
            "scrambling": (_change(history, day, lambda rows: _scramble(rows, random)), window),
        }
        for change, (changed, shown) in changes.items():
            found = _results(candidate, changed, shown, day)
            leaks += [
                f"{change} the data after {day} changes {what}"
                for what in expected
                if found.get(what) != expected[what]
            ][:1]
    return leaks


def _results(
    candidate: Candidate, history: History, window: Window, day: date
) -> dict[str, object]:
    corpus = build_corpus(history, window, candidate.type.scope([candidate.settings]))
    last = corpus.session(day)
    with TemporaryDirectory() as folder:
        replay = candidate.type.prepare(corpus, Terms(), Store(Path(folder)))(candidate.settings)
        picks = replay.picks(Span(corpus.first, corpus.last))
        returns = replay.outcomes(Span(corpus.first, last)).equity.returns
    results: dict[str, object] = {
        f"the picks of {corpus.day(session)}": [
            corpus.symbols[at] for at in picks[session] if at >= 0
        ]
        for session in range(corpus.first, last + 1)
    }
    return results | {"the returns up to it": returns.tolist()}


def _change(history: History, day: date, change: Callable[[pa.Table], pa.Table]) -> History:
    """Apply `change` to the rows of every table that were not known on the evening of `day`."""
    changed = {}
    for field in fields(history):
        if isinstance(rows := getattr(history, field.name), pa.Table):
            if field.name == "flow":
                is_later = pa.array(~is_known(rows, history.backfills, history.calendar, day))
            else:
                known_on = next(name for name in _KNOWN_ON if name in rows.column_names)
                is_later = pc.greater(rows[known_on], day)
            parts = [rows.filter(pc.invert(is_later)), change(rows.filter(is_later))]
            changed[field.name] = pa.concat_tables(parts)
    return replace(history, **changed)


def _scramble(rows: pa.Table, random: np.random.Generator) -> pa.Table:
    """Deal each row's values to another row. Dates and symbols stay, so every bar still exists."""
    other = random.permutation(len(rows))
    stays = {
        "symbol",
        "series",
        "document_id",
        "captured_at",
        "source",
        "revision",
        "view_type",
        "ranking_type",
    }
    columns = [
        rows[column.name]
        if column.name in stays or column.type == pa.date32()
        else rows[column.name].take(other)
        for column in rows.schema
    ]
    return pa.table(columns, rows.schema)
