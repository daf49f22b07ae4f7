"""Finding a stored source again, by the hash of its content, and reading it as it was read."""

import re
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow.compute as pc

from rainier_ab.digests import digest_bytes
from rainier_ab.errors import RainierError
from rainier_ab.market.calendar import Calendar
from rainier_ab.market.readers.batch import OPTIONS_JSON, Batch, Options, row_schema
from rainier_ab.market.readers.files import MAX_BYTES, SUFFIXES, file_hash
from rainier_ab.market.readers.ingest import SERVICES, Source, read_sources
from rainier_ab.market.tables import DATABASE_PRICES, ORIGINS, PRICES, Origin, SourceRecord
from rainier_ab.store.tables import Store
from rainier_ab.window import Window


class SourceFinder:
    """Finds the sources of stored rows again.

    `given` are the sources that the user names, and `days` the days to ask a web service for.
    """

    def __init__(
        self,
        store: Store,
        calendar: Calendar,
        given: Sequence[Source],
        options: Options,
        days: Window | None,
    ) -> None:
        self._store, self._calendar, self._days = store, calendar, days
        self._given, self._options = given, options
        self._legacy_hashes: dict[str, str] = {}  # By the `file_hash` of each file seen so far.
        self._origins = defaultdict[int, list[Origin]](list)
        for origin in ORIGINS.read(store):
            self._origins[origin.revision].append(origin)

    def options_of(self, entry: SourceRecord) -> Options:
        """The options of the entry's ingest. Before they were recorded, no close was refused."""
        origins = self._origins[entry["revision"]]
        options = (
            OPTIONS_JSON.validate_json(origins[0].options) if origins else Options(replace=True)
        )
        return replace(options, now=entry["ingested_at"], first=None, last=None)

    def batch(self, entry: SourceRecord) -> Batch | None:
        """The entry's rows as they were ingested, or None if its source is gone or has changed."""
        for batch in self._candidates(entry):
            is_same = batch.table and batch.table.name == entry["table"]
            if (
                is_same
                and entry["source"] in self.hashes_of(batch)
                and _sheet(batch.name) == _sheet(entry["name"])
            ):
                return replace(batch, name=entry["name"], source=entry["source"], companions=[])
        return None

    def hashes_of(self, batch: Batch) -> set[str]:
        """The hashes under which a batch's source may have been stored."""
        return {batch.source, self._legacy_hashes.get(batch.source, batch.source)}

    def name_of(self, source: str) -> str:
        """The name of the file with this hash, or else the hash."""
        return self._files[source].name if source in self._files else source

    @cached_property
    def given(self) -> list[Batch]:
        """The given sources as they are now."""
        batches: list[Batch] = []
        for source in self._given:
            is_service = isinstance(source, str) and source.partition(":")[0].lower() in SERVICES
            first = self._days.first if is_service and self._days else None
            options = replace(self._options, full=True, first=first)
            batches += read_sources(self._store, self._calendar, [source], options)
        for path in _data_files(self._given_paths, self._store):
            self._hash_file(path)
        return batches

    @cached_property
    def _given_by_hash(self) -> dict[str, list[Batch]]:
        batches = defaultdict(list)
        for batch in self.given:
            for source in self.hashes_of(batch):
                batches[source].append(batch)
        return batches

    def _candidates(self, entry: SourceRecord) -> Iterator[Batch]:
        if entry["name"].startswith("postgresql://") and entry["table"] == PRICES.name:
            yield from self._as_the_database_gave(entry)
        elif path := self._file_of(entry):
            options = self.options_of(entry)
            if not self._origins[entry["revision"]] and self._is_given(path):
                options = replace(self._options, now=options.now)
            # A file that cannot be read with these options counts as not found.
            with suppress(RainierError):
                yield from self._read(path, _file_name(entry), options)
        yield from self._given_by_hash.get(entry["source"], [])

    def _as_the_database_gave(self, entry: SourceRecord) -> Iterator[Batch]:
        rows = self._store.read(DATABASE_PRICES, revision=entry["revision"])
        rows = rows.filter(pc.equal(rows["revision"], entry["revision"]))
        if len(rows := rows.filter(pc.equal(rows["source"], entry["source"]))):
            rows = rows.append_column("line", [np.arange(1, len(rows) + 1)])
            rows = rows.select(row_schema(PRICES).names)
            yield Batch(entry["name"], entry["source"], PRICES, rows, is_database=True)

    def _read(self, path: Path, name: Path, options: Options) -> list[Batch]:
        if path.name == name.name:
            return read_sources(self._store, self._calendar, [path], options)
        # Its name may have given its symbol or its day.
        with TemporaryDirectory() as folder:
            (copy := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(path, copy)
            return read_sources(self._store, self._calendar, [copy], options)

    def _file_of(self, entry: SourceRecord) -> Path | None:
        places = [Path(it.path) for it in self._origins[entry["revision"]] if it.path]
        name = _file_name(entry)
        for place in [*places, Path.cwd()]:
            path = place / name if place.is_dir() else place
            if path.name == name.name and entry["source"] in self._hash_file(path):
                return path
        return self._files.get(entry["source"])

    def _is_given(self, path: Path) -> bool:
        return any(path.is_relative_to(place) for place in self._given_paths)

    @cached_property
    def _given_paths(self) -> list[Path]:
        paths = (Path(it).expanduser() for it in self._given if isinstance(it, str | PathLike))
        return [path.absolute() for path in paths if path.exists()]

    @cached_property
    def _files(self) -> dict[str, Path]:
        """By hash, the files in the workspace, where any source lay, and among those given."""
        origins = {it.path for each in self._origins.values() for it in each if it.path}
        places = [self._store.root, *map(Path, sorted(origins)), *self._given_paths]
        files = _data_files(places, self._store)
        return {source: path for path in files for source in self._hash_file(path)}

    def _hash_file(self, path: Path) -> tuple[str, ...]:
        """Its hash, and the one that a store of format 1 has for it. None if it cannot be read."""
        with suppress(OSError):
            if path.is_file() and path.stat().st_size <= MAX_BYTES:
                content = path.read_bytes()
                source, legacy = file_hash(content), digest_bytes([content])
                self._legacy_hashes[source] = legacy
                return source, legacy
        return ()


def _data_files(places: Sequence[Path], store: Store) -> Iterator[Path]:
    for place in places:
        found = (it for it in place.rglob("*") if it.suffix.lower() in SUFFIXES)
        yield from [place, *(it for it in found if not it.is_relative_to(store.folder))]


def _sheet(name: str) -> str:
    """The end of a source's name, if it is a sheet of a workbook."""
    return found[0] if (found := re.search(r" \[[^][]*\]$", name)) else ""


def _file_name(entry: SourceRecord) -> Path:
    name = Path(entry["name"].removesuffix(_sheet(entry["name"])))
    return Path(name.name) if name.is_absolute() or ".." in name.parts else name
