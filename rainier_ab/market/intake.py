"""Unattended intake, from the inbox folder and the user's database.

Files stay where they are, and each is read once. A refused row is reported until it is corrected,
and a bar that came before its session had closed is awaited until a finished one is stored.
"""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, date, datetime
from itertools import groupby
from pathlib import Path
from typing import NamedTuple, TypeVar
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from rainier_ab.digests import digest
from rainier_ab.errors import RainierError
from rainier_ab.market.calendar import Calendar
from rainier_ab.market.columns import matches
from rainier_ab.market.history import priced_days
from rainier_ab.market.readers.batch import Batch, Options, list_some
from rainier_ab.market.readers.ingest import read_sources, store_batches
from rainier_ab.market.readers.prices import FURTHEST_AHEAD
from rainier_ab.market.tables import DATABASE_PRICES, PRICES, content_of, current_rows
from rainier_ab.store.journal import write_atomically
from rainier_ab.store.log import Log
from rainier_ab.store.tables import Store

QUIET_SECONDS = 3
# A CSV that is cut off within its last number still parses.
QUIET_SECONDS_WITHOUT_LAST_NEWLINE = 60
_UNFINISHED = (".tmp", ".part", ".partial", ".crdownload", "~")

State = TypeVar("State", bound=BaseModel)


@dataclass(frozen=True)
class InboxReading:
    """One reading of a file in the inbox. The last one for a file counts."""

    name: str
    size: int
    modified_ns: int
    error: str | None  # A line for each reason that it was refused, in whole or in part.
    read_at: datetime


INBOX = Log("inbox", InboxReading, part_rows=10_000)


class _File(NamedTuple):
    modified_ns: int
    name: str
    size: int

    @property
    def saved_at(self) -> datetime:
        return datetime.fromtimestamp(self.modified_ns / 1e9, UTC)


class _EarlyFiles(BaseModel):
    """The files whose rows only came too early. Their errors last only while bars are awaited."""

    files: set[_File] = set()


class _DatabaseFaults(BaseModel):
    faults: list[str] = []
    read: str = ""  # Stands for what the database last gave.


class _Awaited(BaseModel):
    bars: set[tuple[date, str, str]] = set()  # The day, the source's name and the symbol.


def take_inbox(
    store: Store, calendar: Calendar, folder: Path, now: datetime | None = None
) -> list[str]:
    """Ingest the new and changed files that are no longer being written, oldest first.

    This gives the `refusals` that then stand. A file is tried again when it changes.
    """
    now = now or datetime.now(UTC)
    readings, files = _readings(store), _files(folder)
    new, retried = _due(folder, files, readings, now)
    errors = _ingest_files(store, calendar, folder, new, now) if new else {}
    for file in retried:
        with edit_state(store, "inbox", _EarlyFiles) as early:
            early.files.discard(file)
        errors |= _ingest_files(store, calendar, folder, [file], file.saved_at)
    if errors:
        for file, error in errors.items():
            readings[file] = InboxReading(file.name, file.size, file.modified_ns, error, now)
        with store.transaction() as transaction:
            INBOX.append(transaction, [readings[file] for file in errors])
    _forget_arrived_bars(store)
    return _standing_file_errors(store, readings, files)


def files_to_take(store: Store, folder: Path, now: datetime) -> list[str]:
    """The name, size and time of each file that `take_inbox` would read now. This only reads."""
    new, retried = _due(folder, _files(folder), _readings(store), now)
    return [f"{file.name} {file.size} {file.modified_ns}" for file in [*new, *retried]]


def refusals(store: Store, folder: Path) -> list[str]:
    """Why files that are still in the inbox, and unchanged, were refused in whole or in part.

    Bars that came too early, from the database too, are named until finished ones are stored.
    """
    return _standing_file_errors(store, _readings(store), _files(folder))


def follow_database(store: Store, calendar: Calendar, url: str, now: datetime) -> list[str]:
    """Ingest what is new in the database, and give the faults that still stand."""
    options = Options(skip_failed=True, now=now)
    batches = read_sources(store, calendar, [url], options)
    store_batches(store, calendar, batches, options)
    faults = [f"{batch.name}: {batch.unresolved}" for batch in batches if batch.unresolved]
    for batch in batches:
        if batch.early_bars:
            faults += _await_bars(store, calendar, batch.name, batch, now.date())
            _set_aside(store, calendar, batch.early_bars, batch.source, now)
    return faults + _standing_database_faults(store, calendar, url, now, batches)


def database_digest(store: Store, calendar: Calendar, url: str, now: datetime) -> str:
    """A hash of the rows that `follow_database` would fetch now. This only reads."""
    return _digest_of(read_sources(store, calendar, [url], Options(skip_failed=True, now=now)))


def awaited_bars(store: Store) -> list[tuple[date, str, str]]:
    """The day, source and symbol of each bar that came too early, and is not stored yet."""
    if not (bars := read_state(store, "awaited", _Awaited).bars):
        return []
    priced = priced_days(store, sorted({symbol for *_, symbol in bars}), min(bars)[0])
    return sorted(
        (day, name, symbol)
        for day, name, symbol in bars
        if np.datetime64(day) not in priced.get(symbol, ())
    )


def read_state(store: Store, name: str, model: type[State]) -> State:
    """What was last saved under `name`, or else an empty `model`. This takes no lock."""
    try:
        return model.model_validate_json(_state_path(store, name).read_bytes())
    except (FileNotFoundError, ValueError):
        return model()


@contextmanager
def edit_state(store: Store, name: str, model: type[State]) -> Iterator[State]:
    """As `read_state`, with the store locked. Changes are saved when the block ends."""
    with store.locked():
        state = read_state(store, name, model)
        before = state.model_dump_json()
        yield state
        if (after := state.model_dump_json()) != before:
            write_atomically(_state_path(store, name), after.encode())


def _due(
    folder: Path, files: list[_File], readings: dict[_File, InboxReading], now: datetime
) -> tuple[list[_File], list[_File]]:
    """The files to read for the first time, and the refused ones to read again."""
    new = [file for file in files if file not in readings and _is_finished(folder, file)]
    refused = [file for file in files if file in readings and readings[file].error]
    # It was saved later than our clock then showed, so the refusal may have been our fault.
    return new, [file for file in refused if readings[file].read_at < file.saved_at <= now]


def _standing_file_errors(
    store: Store, readings: dict[_File, InboxReading], files: list[_File]
) -> list[str]:
    early = read_state(store, "inbox", _EarlyFiles).files
    errors = [readings[it].error for it in files if it in readings and it not in early]
    return [*filter(None, errors), *_awaited_faults(store)]


def _readings(store: Store) -> dict[_File, InboxReading]:
    return {_File(each.modified_ns, each.name, each.size): each for each in INBOX.read(store)}


def _files(folder: Path) -> list[_File]:
    files = []
    for path in folder.rglob("*"):
        name = path.relative_to(folder)
        is_hidden = any(part.startswith((".", "~$")) for part in name.parts)
        if not is_hidden and not path.name.lower().endswith(_UNFINISHED) and path.is_file():
            status = path.stat()
            files.append(_File(status.st_mtime_ns, name.as_posix(), status.st_size))
    return sorted(files)


def _is_finished(folder: Path, file: _File) -> bool:
    quiet = abs(time.time() - file.modified_ns / 1e9)
    if quiet < QUIET_SECONDS:
        return False
    if quiet < QUIET_SECONDS_WITHOUT_LAST_NEWLINE and file.name.lower().endswith(".csv"):
        return (folder / file.name).read_bytes().endswith(b"\n")
    return True


def _ingest_files(
    store: Store, calendar: Calendar, folder: Path, files: list[_File], now: datetime
) -> dict[_File, str | None]:
    """Each file's error. They are stored together, unless one of them cannot be."""
    batches, options = defaultdict[Path | None, list[Batch]](list), Options(now=now)
    try:
        read = read_sources(store, calendar, [folder / file.name for file in files], options)
        store_batches(store, calendar, read, options)
    except (RainierError, FileNotFoundError) as error:
        if len(files) == 1:
            return {files[0]: str(error)}
        return {file: _ingest_files(store, calendar, folder, [file], now)[file] for file in files}
    for batch in read:
        batches[batch.path].append(batch)
    return {
        it: _file_error(store, calendar, it, batches[folder.absolute() / it.name], now)
        for it in files
    }


def _file_error(
    store: Store, calendar: Calendar, file: _File, batches: list[Batch], now: datetime
) -> str | None:
    """Why some of its rows were refused. Those that only came too early are awaited."""
    faults = _faults_of(batches)
    for batch in batches:
        faults += _await_bars(store, calendar, file.name, batch, now.date())
    if not faults and any(batch.early_bars for batch in batches):
        with edit_state(store, "inbox", _EarlyFiles) as early:
            early.files.add(file)
        return f"{file.name}: Refused bars whose session had not closed when they were saved."
    return "\n".join(dict.fromkeys(faults)) or None


def _digest_of(batches: list[Batch]) -> str:
    return digest(_faults_of(batches), [batch.source for batch in batches])


def _set_aside(
    store: Store, calendar: Calendar, bars: pa.Table, source: str, now: datetime
) -> None:
    """Record early bars as given, so that they are ignored until the database changes them."""
    # A bar of a day that has not begun shows only that our clock is behind.
    today = now.astimezone(ZoneInfo(calendar.timezone)).date()
    bars = bars.filter(pc.field("date") <= today)
    with store.transaction() as transaction:
        given = current_rows(PRICES, store.read(DATABASE_PRICES, calendar.shift(today, -1)))
        bars = bars.filter(matches(bars, given, content_of(PRICES)) < 0)
        transaction.append(
            DATABASE_PRICES, bars.append_column("source", pa.repeat(source, len(bars)))
        )


def _standing_database_faults(
    store: Store, calendar: Calendar, url: str, now: datetime, batches: list[Batch]
) -> list[str]:
    """An old row is fetched only once, so only a whole read can show that it has been corrected."""
    read, known = _digest_of(batches), read_state(store, "database", _DatabaseFaults)
    if not (_faults_of(batches) or known.faults) or read == known.read:
        return known.faults
    from rainier_ab.market.readers.postgres import read_database

    whole = read_database(url, store, calendar, Options(skip_failed=True, full=True, now=now))
    with edit_state(store, "database", _DatabaseFaults) as known:
        known.faults, known.read = _faults_of(whole), read
    return known.faults


def _faults_of(batches: Iterable[Batch]) -> list[str]:
    return [f"{batch.name}: {fault}" for batch in batches for fault in batch.faults]


def _await_bars(
    store: Store, calendar: Calendar, name: str, batch: Batch, today: date
) -> list[str]:
    """Remember that its early bars are still to come. Give the faults of any that cannot."""
    if (bars := batch.early_bars) is None:
        return []
    rows = list(zip(bars["date"].to_pylist(), bars["symbol"].to_pylist(), strict=True))
    days = {day for day, _ in rows}
    misdated = {day for day in days if day > today + FURTHEST_AHEAD}
    sessions = set(filter(calendar.is_session, days - misdated))
    with edit_state(store, "awaited", _Awaited) as awaited:
        awaited.bars |= {(day, name, symbol) for day, symbol in rows if day in sessions}
    return (
        [f"{name}: Refused the bars of {min(misdated)}, a day in the future."] if misdated else []
    )


def _forget_arrived_bars(store: Store) -> None:
    """Drop the awaited bars that are stored by now, so that the list stays short."""
    if read_state(store, "awaited", _Awaited).bars:
        with edit_state(store, "awaited", _Awaited) as awaited:
            awaited.bars = set(awaited_bars(store))


def _awaited_faults(store: Store) -> list[str]:
    return [
        f"{name}: the bars of {day} for {list_some([symbol for *_, symbol in bars])} were refused, "
        "since the session had not closed when they were saved. Fetch them again, 15 minutes or "
        "more after the close."
        for (day, name), bars in groupby(awaited_bars(store), lambda bar: bar[:2])
    ]


def _state_path(store: Store, name: str) -> Path:
    return store.folder / "intake" / f"{name}.json"
