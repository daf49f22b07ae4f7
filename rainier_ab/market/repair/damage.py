"""What is left of a table that has damaged or missing files."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from rainier_ab.market.columns import matches
from rainier_ab.store.manifest import Manifest, Part
from rainier_ab.store.tables import Store, Table, read_checked
from rainier_ab.window import Window

Entry = dict[str, Any]  # A row of the `sources` table.


@dataclass
class Damage:
    table: Table
    parts: list[Part]  # All of its files, as they were written.
    lost: list[Part]
    rows: pa.Table  # Those of the other files, and those restored so far, in order of revision.
    left: int  # How many of them were not lost.
    gaps: list[range]  # The revisions that the lost files may have rows of.

    @classmethod
    def of(cls, store: Store, manifest: Manifest, table: Table, lost: list[Part]) -> "Damage":
        parts = list(manifest.tables[table.name])
        pieces, gaps, since, is_in_gap = [table.stored_schema.empty_table()], [], 0, False
        for part in parts:
            if part in lost:
                is_in_gap = True
            elif part.rows:
                pieces.append(rows := read_checked(store.folder / table.name / part.name, part))
                gaps += [range(since, rows["revision"][0].as_py() + 1)] * is_in_gap
                since, is_in_gap = rows["revision"][-1].as_py(), False
        gaps += [range(since, manifest.revision + 1)] * is_in_gap
        return cls(table, parts, lost, pa.concat_tables(pieces), sum(map(len, pieces)), gaps)

    @property
    def written(self) -> int:
        return sum(part.rows for part in self.parts)

    def may_lack(self, revision: int) -> bool:
        return any(revision in gap for gap in self.gaps)

    def short(self, entries: list[Entry]) -> list[Entry]:
        """Those of one revision's sources that stored more rows in this table than it has now."""
        entries = [entry for entry in entries if entry["table"] == self.table.name]
        if not entries or not self.may_lack(revision := entries[0]["revision"]):
            return []
        counts = self.rows[self._span(revision)]["source"].value_counts().to_pylist()
        lacking = Counter({each["values"]: -each["counts"] for each in counts})
        for entry in entries:
            lacking[entry["source"]] += entry["added"] + entry["revised"]
        return [entry for entry in entries if lacking[entry["source"]] > 0]

    def restore(self, rows: pa.Table, revision: int, key: list[str]) -> None:
        """Put back those of a revision's rows that are not there."""
        if not len(rows):
            return
        rows, span = self.table.as_stored(rows, revision), self._span(revision)
        left = self.rows[span]
        # Where they include every row that is left, they have the order in which it was written.
        if len(left) and not np.all(matches(left, rows, self.table.schema.names) >= 0):
            rows = pa.concat_tables([left, rows.filter(matches(rows, left, key) < 0)])
        self.rows = pa.concat_tables([self.rows[: span.start], rows, self.rows[span.stop :]])

    def _span(self, revision: int) -> slice:
        return slice(*np.searchsorted(self.rows["revision"], [revision, revision + 1]).tolist())


def days_of(parts: list[Part]) -> Window | None:
    days = [day for part in parts for day in (part.first, part.last) if day]
    return Window(min(days), max(days)) if days else None


def lost_parts(store: Store, manifest: Manifest) -> dict[str, list[Part]]:
    """By table. This reads every file."""
    lost = {
        name: [part for part in parts if not part.is_intact(store.folder / name / part.name)]
        for name, parts in manifest.tables.items()
    }
    return {name: parts for name, parts in lost.items() if parts}
