"""Short content hashes, for keys that must mean the same on every machine."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

HASH_LENGTH = 16


def digest(*values: object) -> str:
    """Hash JSON-like values, whatever the order of their keys."""
    return digest_bytes([json.dumps(values, sort_keys=True, default=str).encode()])


def digest_bytes(chunks: Iterable[bytes | memoryview]) -> str:
    """Hash a sequence of byte strings, so that moving a boundary changes the hash."""
    state = hashlib.sha256()
    for chunk in chunks:
        state.update(memoryview(chunk).nbytes.to_bytes(8, "little"))
        state.update(chunk)
    return state.hexdigest()[:HASH_LENGTH]


def digest_sources(paths: Iterable[Path]) -> str:
    """Hash source files as text, so that a checkout's line endings do not matter."""
    return digest_bytes(path.read_text(encoding="utf-8").encode() for path in paths)
