"""A folder that scrapes are dropped into. Files stay where they are, and each is read once."""

import time
from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
from pydantic import BaseModel

from rainier_ab.errors import RainierError
from rainier_ab.market.calendar import Calendar
from rainier_ab.market.memory import edit_state, read_state
from rainier_ab.market.readers.batch import Batch, Options
from rainier_ab.market.readers.ingest import read_sources, store_batches
from rainier_ab.market.refused_rows import (
    await_bars,
    awaited_faults,
    faults_of,
    forget_arrived_bars,
)
from rainier_ab.store.log import TIMESTAMP
from rainier_ab.store.tables import Store, Table

QUIET_SECONDS = 3
# A CSV that is cut off within its last number still parses.
QUIET_SECONDS_WITHOUT_LAST_NEWLINE = 60
_UNFINISHED = (".tmp", ".part", ".partial", ".crdownload", "~")

INBOX = Table(
    "inbox",
    pa.schema(
        {
            "name": pa.string(),
            "size": pa.int64(),
            "modified_ns": pa.int64(),
            "error": pa.string(),
            "read_at": TIMESTAMP,
        }
    ),
    part_rows=10_000,
)


class _File(NamedTuple):
    modified_ns: int
    name: str
    size: int

    @property
    def saved_at(self) -> datetime:
        return datetime.fromtimestamp(self.modified_ns / 1e9, UTC)


class _Reading(NamedTuple):
    error: str | None  # A line for each reason.
    read_at: datetime


class _Excused(BaseModel):
    """The files whose rows only came too early. Their errors last only while bars are awaited."""

    files: set[_File] = set()


def take_inbox(
    store: Store, calendar: Calendar, folder: Path, now: datetime | None = None
) -> list[str]:
    """Ingest the new and changed files that are no longer being written, oldest first.

    This gives the `refusals` that then stand. A file is tried again when it changes.
    """
    now = now or datetime.now(UTC)
    readings, files = _readings(store), _files(folder)
    new, retried = _due(folder, files, readings, now)
    errors = _ingest(store, calendar, folder, new, now) if new else {}
    for file in retried:
        with edit_state(store, "inbox", _Excused) as excused:
            excused.files.discard(file)
        errors |= _ingest(store, calendar, folder, [file], file.saved_at)
    if errors:
        readings |= {file: _Reading(error, now) for file, error in errors.items()}
        rows = [file._asdict() | readings[file]._asdict() for file in errors]
        with store.transaction() as transaction:
            transaction.append(INBOX, pa.Table.from_pylist(rows, INBOX.schema))
    forget_arrived_bars(store)
    return _refusals(store, readings, files)


def files_to_take(store: Store, folder: Path, now: datetime) -> list[str]:
    """The name, size and time of each file that `take_inbox` would read now. This only reads."""
    new, retried = _due(folder, _files(folder), _readings(store), now)
    return [f"{file.name} {file.size} {file.modified_ns}" for file in [*new, *retried]]


def refusals(store: Store, folder: Path) -> list[str]:
    """Why files that are still in the inbox, and unchanged, were refused in whole or in part.

    Bars that came too early, from the database too, are named until finished ones are stored.
    """
    return _refusals(store, _readings(store), _files(folder))


def _due(
    folder: Path, files: list[_File], readings: dict[_File, _Reading], now: datetime
) -> tuple[list[_File], list[_File]]:
    """The files to read for the first time, and the refused ones to read again."""
    new = [file for file in files if file not in readings and _is_finished(folder, file)]
    refused = [file for file in files if file in readings and readings[file].error]
    # It was saved later than our clock then showed, so the refusal may have been our fault.
    return new, [file for file in refused if readings[file].read_at < file.saved_at <= now]


def _refusals(store: Store, readings: dict[_File, _Reading], files: list[_File]) -> list[str]:
    excused = read_state(store, "inbox", _Excused).files
    errors = [readings[it].error for it in files if it in readings and it not in excused]
    return [*filter(None, errors), *awaited_faults(store)]


def _readings(store: Store) -> dict[_File, _Reading]:
    return {
        _File(row["modified_ns"], row["name"], row["size"]): _Reading(row["error"], row["read_at"])
        for row in store.read(INBOX).to_pylist()
    }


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


def _ingest(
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
        return {file: _ingest(store, calendar, folder, [file], now)[file] for file in files}
    for batch in read:
        batches[batch.path].append(batch)
    return {
        it: _error(store, calendar, it, batches[folder.absolute() / it.name], now) for it in files
    }


def _error(
    store: Store, calendar: Calendar, file: _File, batches: list[Batch], now: datetime
) -> str | None:
    """Why some of its rows were refused. Those that only came too early are awaited."""
    faults = faults_of(batches)
    for batch in batches:
        faults += await_bars(store, calendar, file.name, batch, now.date())
    if not faults and any(batch.early_bars for batch in batches):
        with edit_state(store, "inbox", _Excused) as excused:
            excused.files.add(file)
        return f"{file.name}: Refused bars whose session had not closed when they were saved."
    return "\n".join(dict.fromkeys(faults)) or None
