"""The store's table of contents: its format version, its revision and every file in it."""

import json
from contextlib import suppress
from datetime import date
from pathlib import Path
from zlib import crc32

from pydantic import BaseModel

from rainier_ab.errors import RainierError, StoreError
from rainier_ab.store.journal import staged_path

FORMAT_VERSION = 2
_REMEDY = "`rainier-ab repair` rebuilds market data from its sources. Other tables need a backup."
_PARTS = f"*/{'[0-9]' * 6}.parquet"


class Part(BaseModel, frozen=True):
    """One Parquet file of a table, with the days that it spans."""

    name: str
    rows: int
    crc32: int
    first: date | None
    last: date | None

    def touches(self, first: date | None, last: date | None) -> bool:
        """Whether it may have rows dated from `first` to `last`."""
        too_early = first and self.last and self.last < first
        too_late = last and self.first and self.first > last
        return not (too_early or too_late)

    def is_intact(self, path: Path) -> bool:
        """Whether the file at `path` is what was written."""
        return path.is_file() and crc32(path.read_bytes()) == self.crc32

    def content(self, path: Path) -> bytes:
        """Its bytes. Just after a commit they are still staged, and may move at any moment."""
        for place in (path, staged_path(path), path):
            with suppress(FileNotFoundError):
                if crc32(content := place.read_bytes()) == self.crc32:
                    return content
        raise StoreError(f"{path} is damaged: it is not what was written. {_REMEDY}")


class Manifest(BaseModel):
    """The store's format, its revision, and the files of each table."""

    format_version: int
    revision: int
    tables: dict[str, list[Part]]

    def parts_in(self, folder: Path) -> list[Part]:
        """The files of the table in `folder`, having checked that it holds just those."""
        parts = self.tables.get(folder.name, [])
        expected = {part.name for part in parts}
        found = {path.name for path in folder.glob("[!.]*")}
        if foreign := sorted(found - expected):
            raise StoreError(
                f"{folder / foreign[0]} is not listed in {folder.parent / 'manifest.json'}. Move "
                "it out of the data folder, and add market data with `rainier-ab ingest`."
            )
        for path in (folder / name for name in sorted(expected - found)):
            if not staged_path(path).exists() and not path.exists():
                raise StoreError(f"{path} is missing. {_REMEDY}")
        return parts

    def faults(self, data: Path) -> list[str]:
        """What is wrong with any table in the folder `data`. This reads every file."""
        faults = []
        for name in sorted({*self.tables, *(path.parent.name for path in data.glob(_PARTS))}):
            try:
                for part in self.parts_in(data / name):
                    part.content(data / name / part.name)
            except RainierError as error:
                faults.append(str(error))
        return faults


def read_manifest(path: Path, may_be_absent: bool = False) -> Manifest:
    """The manifest at `path`, or that of an empty store. A newer format is refused."""
    if not path.exists():
        if not may_be_absent and any(path.parent.glob(_PARTS)) and not path.exists():
            raise StoreError(f"{path} is missing, and its tables are not. Restore it.")
        return Manifest(format_version=FORMAT_VERSION, revision=0, tables={})
    try:
        content = json.loads(path.read_bytes())
        if content["format_version"] > FORMAT_VERSION:
            raise StoreError(
                f"{path}: this store has format {content['format_version']}, and this release "
                f"reads up to format {FORMAT_VERSION}. Upgrade rainier-ab."
            )
        return Manifest.model_validate(content)
    except (ValueError, KeyError, TypeError):
        raise StoreError(f"{path} is damaged. Restore it from a backup.") from None
