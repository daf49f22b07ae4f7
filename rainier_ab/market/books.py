"""The money-flow book that is known on each session."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from rainier_ab.arrays import Dates, Flags, Ints, offsets, ranges
from rainier_ab.market.columns import codes, dates, equals, instants

MAX_BOOK_AGE = 5


@dataclass(frozen=True)
class Book:
    """One list (`top100` or `bottom100`) as of each session.

    Session `t` has the rows `starts[t]` to `starts[t + 1]`, best rank first.
    """

    starts: Ints
    data_date: Dates  # For each session; NaT where no book is known.
    captured_at: Dates
    age: Ints  # For each session, the sessions since `data_date`; -1 where no book is known.
    session: Ints  # The rest is for each row.
    name: Ints
    rank: Ints
    change: Ints
    sector: Ints
    label: Ints
    names: tuple[str, ...]
    sectors: tuple[str, ...]
    labels: tuple[str, ...]

    @property
    def is_fresh(self) -> Flags:
        """The sessions whose book is recent enough to select from."""
        return (self.age >= 0) & (self.age <= MAX_BOOK_AGE)

    def has_label(self, label: str, ignore_case: bool) -> Flags:
        """Which rows have this `long_short` label."""
        fold = str.casefold if ignore_case else str
        return np.array([fold(known) == fold(label) for known in self.labels], bool)[self.label]

    def symbol_codes(self, symbols: Sequence[str]) -> Ints:
        """Each row's position in `symbols`, or -1."""
        return codes(pa.array(self.names, pa.string()), symbols)[self.name]


def book_as_of(books: pa.Table, ranking_type: str, sessions: Dates, first: int) -> Book:
    """For each session from `first` on, the last scrape of the latest date up to that session."""
    is_daily = equals(books["view_type"], "daily") & equals(books["ranking_type"], ranking_type)
    day = dates(books["data_date"])
    rows = _last_scrapes(books, day, np.flatnonzero(is_daily))
    days = np.unique(day[rows].view(np.int64)).view(day.dtype)
    used = np.searchsorted(days, sessions[first:], side="right") - 1
    days = days[np.unique(used[used >= 0])]
    rows = rows[np.isin(day[rows].view(np.int64), days.view(np.int64))]

    name, names = _coded(books["symbol"], rows)
    rank = np.asarray(books["rank"])
    kept = _best_ranked(np.searchsorted(days, day[rows]), rank[rows], name)
    rows, name = rows[kept], name[kept]
    sector, sectors = _coded(books["sector"], rows, blank="Unknown")
    label, labels = _coded(books["long_short"], rows)

    starts = np.searchsorted(day[rows], days)
    scrape = np.searchsorted(days, sessions, side="right") - 1
    scrape[:first] = -1
    # Position -1, for a session with no book, finds the value appended here.
    counts = np.append(np.diff(starts, append=len(rows)), 0)[scrape]
    row = ranges(np.append(starts, 0)[scrape], counts)
    data_date = np.append(days, np.datetime64("NaT"))[scrape]
    captured_at = instants(books["captured_at"])[rows[starts]].view("datetime64[us]")
    age = np.arange(1, len(sessions) + 1) - np.searchsorted(sessions, data_date, side="right")
    return Book(
        starts=offsets(counts),
        data_date=data_date,
        captured_at=np.append(captured_at, np.datetime64("NaT"))[scrape],
        age=np.where(scrape >= 0, age, -1),
        session=np.repeat(np.arange(len(sessions)), counts),
        name=name[row],
        rank=rank[rows[row]],
        change=np.asarray(books["daily_change"].fill_null(0))[rows[row]],
        sector=sector[row],
        label=label[row],
        names=names,
        sectors=sectors,
        labels=labels,
    )


def _last_scrapes(books: pa.Table, day: Dates, rows: Ints) -> Ints:
    """Of `rows`, those in the latest revision of each date's last scrape."""
    number = day.view(np.int64) - day.view(np.int64).min(initial=0)
    for column in (instants(books["captured_at"]), np.asarray(books["revision"])):
        latest = np.full(number.max(initial=0) + 1, np.iinfo(np.int64).min)
        np.maximum.at(latest, number[rows], column[rows])
        rows = rows[column[rows] == latest[number[rows]]]
    return rows


def _coded(column: pa.ChunkedArray, rows: Ints, blank: str = "") -> tuple[Ints, tuple[str, ...]]:
    """The distinct values of `rows`, in order, and each row's position among them."""
    encoded = column.fill_null("").combine_chunks().dictionary_encode()
    code = np.asarray(encoded.indices)[rows]
    words = [word or blank for word in encoded.dictionary.to_pylist()]
    present = sorted({words[at] for at in np.flatnonzero(np.bincount(code))})
    return codes(pa.array(words, pa.string()), present)[code], tuple(present)


def _best_ranked(day: Ints, rank: Ints, name: Ints) -> Ints:
    """Each date's rows by rank and then name, with only the best one of a repeated symbol."""
    ranks, name_count = np.unique(rank), name.max(initial=0) + 1
    place = (day * len(ranks) + np.searchsorted(ranks, rank)) * name_count + name
    order = np.argsort(place, kind="stable")
    firsts = np.unique((day * name_count + name)[order], return_index=True)[1]
    kept: Ints = order[np.sort(firsts)]
    return kept
