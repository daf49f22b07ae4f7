"""A folder that scrapes are dropped into. Files stay where they are, and each is read once."""

import time
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from rainier_ab.digests import digest_bytes
from rainier_ab.errors import RainierError
from rainier_ab.market.calendar import Calendar
from rainier_ab.market.readers.batch import Options
from rainier_ab.market.readers.files import read_path
from rainier_ab.market.readers.ingest import ingest_sources
from rainier_ab.market.readers.ingested import Ingested
from rainier_ab.market.refused_rows import (
    TOO_EARLY,
    await_bars,
    awaited_faults,
    refusal_notes,
    unfinished_bars,
)
from rainier_ab.market.store import Store, Table
from rainier_ab.market.tables import PRICES, TIMESTAMP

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


def take_inbox(
    store: Store, calendar: Calendar, folder: Path, now: datetime | None = None
) -> list[str]:
    """Ingest the new and changed files that are no longer being written, oldest first.

    This gives the `refusals` that then stand. A file is tried again when it changes.
    """
    now = now or datetime.now(UTC)
    readings, files = _readings(store), _files(folder)
    new = [file for file in files if file not in readings and _is_finished(folder, file)]
    errors = _ingest(store, calendar, folder, new, now) if new else {}
    for file in filter(readings.__contains__, files):
        # It was saved later than our clock then showed, so the refusal may have been our fault.
        if readings[file].error and readings[file].read_at < file.saved_at <= now:
            errors |= _ingest(store, calendar, folder, [file], file.saved_at)
    if errors:
        readings |= {file: _Reading(error, now) for file, error in errors.items()}
        rows = [file._asdict() | readings[file]._asdict() for file in errors]
        with store.transaction() as transaction:
            transaction.append(INBOX, pa.Table.from_pylist(rows, INBOX.schema))
    return _refusals(store, readings, files)


def refusals(store: Store, folder: Path) -> list[str]:
    """Why files that are still in the inbox, and unchanged, were refused in whole or in part.

    Bars that came too early, from the database too, are named until finished ones are stored.
    """
    return _refusals(store, _readings(store), _files(folder))


def _refusals(store: Store, readings: dict[_File, _Reading], files: list[_File]) -> list[str]:
    errors = (readings[file].error or "" for file in files if file in readings)
    lasting = (
        "\n".join(it for it in error.splitlines() if TOO_EARLY not in it) for error in errors
    )
    return [*filter(None, lasting), *awaited_faults(store)]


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
    try:
        reports = ingest_sources(store, calendar, [folder / file.name for file in files], now=now)
        refused = [report for report in reports if report.refused]
        return {file: _error(store, calendar, folder, file, refused, now) for file in files}
    except (RainierError, FileNotFoundError) as error:
        if len(files) == 1:
            return {files[0]: str(error)}
    return {file: _ingest(store, calendar, folder, [file], now)[file] for file in files}


def _error(
    store: Store,
    calendar: Calendar,
    folder: Path,
    file: _File,
    refused: list[Ingested],
    now: datetime,
) -> str | None:
    """Why some of its rows were refused. Those that only came too early are awaited."""
    if not refused:
        return None
    path, options = folder / file.name, Options(now=now)
    # Files in different folders may share a name, so a report is known by the content's hash.
    source = digest_bytes([path.read_bytes()])
    own = [report for report in refused if report.source == source]
    faults = refusal_notes(own)
    if any(report.too_early for report in own):
        for batch in read_path(path, calendar, options):
            if batch.table is PRICES:
                bars = unfinished_bars(batch, calendar, options)
                faults += await_bars(store, calendar, file.name, bars, now.date())
    return "\n".join(dict.fromkeys(faults)) or None
