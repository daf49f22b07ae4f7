"""Short content hashes, for keys that must mean the same on every machine."""

import ast
import hashlib
import json
from collections.abc import Callable, Iterable
from pathlib import Path
from types import CodeType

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


def digest_own_code(functions: Iterable[Callable[..., object]]) -> list[str]:
    """A hash for each of those functions that is the user's, and not this package's.

    It covers the function's whole file, less comments and layout. A notebook's cell has no file.
    """
    hashes = set()
    for code in filter(None, (getattr(function, "__code__", None) for function in functions)):
        if not (file := Path(code.co_filename)).is_file():
            hashes.add(_digest_bytecode(code))
        elif not file.is_relative_to(Path(__file__).parent):
            hashes.add(digest(ast.unparse(ast.parse(file.read_bytes()))))
    return sorted(hashes)


def _digest_bytecode(code: CodeType) -> str:
    """The same in every session that runs the cell, though the cell's name differs."""
    constants = [_digest_bytecode(it) if isinstance(it, CodeType) else it for it in code.co_consts]
    return digest(code.co_code.hex(), code.co_names, constants)
