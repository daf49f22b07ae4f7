"""Replacing several files, all or none, even if the process is killed.

New contents are staged beside their targets. One rename then puts the journal in place, and from
that moment whoever next takes the store's lock finishes the job.
"""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from threading import get_ident

from rainier_ab.errors import StoreError


def write_atomically(path: Path, content: bytes) -> None:
    """Replace one file, so that readers see the old content or the new and never a part."""
    staged = path.with_name(f".{path.name}.{os.getpid()}-{get_ident()}.staged")
    try:
        _write_durably(staged, content)
        staged.replace(path)
    finally:
        staged.unlink(missing_ok=True)
    _sync_folders([path.parent])


class Journal:
    """One change to files under `root`. The caller holds the store's lock."""

    def __init__(self, root: Path, path: Path) -> None:
        self._root = root
        self._path = path
        self._targets: dict[Path, None] = {}

    def stage(self, target: Path, content: bytes) -> None:
        """Write a file's new content beside it. Nothing changes until the commit."""
        self._targets[target] = None
        _write_durably(staged_path(target), content)

    def commit(self) -> None:
        """Make all that was staged take effect."""
        _sync_folders(target.parent for target in self._targets)
        names = [Path(os.path.relpath(target, self._root)).as_posix() for target in self._targets]
        write_atomically(self._path, json.dumps(names).encode())
        self.finish()

    def abandon(self) -> None:
        """Drop what was staged, unless it is already committed."""
        if not self._path.exists():
            for target in self._targets:
                staged_path(target).unlink(missing_ok=True)

    def finish(self) -> None:
        """Carry out a committed change, whichever process committed it."""
        if not self._path.exists():
            return
        try:
            targets = [self._root / name for name in json.loads(self._path.read_bytes())]
        except (ValueError, TypeError):
            raise StoreError(f"{self._path} is damaged. Restore a backup of its folder.") from None
        # Readers take no lock. They find a table's files staged or in place, but no other file,
        # and the manifest tells them what to expect. So tables go last, after the manifest.
        for target in sorted(targets, key=lambda target: target.suffix == ".parquet"):
            if staged_path(target).exists():
                staged_path(target).replace(target)
        _sync_folders(target.parent for target in targets)
        self._path.unlink()
        _sync_folders([self._path.parent])


def staged_path(target: Path) -> Path:
    """Where a file's new content waits."""
    # pandas and DuckDB pass over a name like this one.
    return target.with_name(f".{target.name}.staged")


def _write_durably(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise StoreError(
            f"Cannot write in {path.parent}: {error.strerror}. What was stored is as it was. Put "
            "that right, and run the command again."
        ) from None


def _sync_folders(folders: Iterable[Path]) -> None:
    if os.name != "posix":
        return
    for folder in set(folders):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
