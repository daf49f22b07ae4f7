"""What unattended intake remembers between runs. It is no history, so it is in no table."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

from pydantic import BaseModel

from rainier_ab.store.journal import write_atomically
from rainier_ab.store.tables import Store

Memory = TypeVar("Memory", bound=BaseModel)


@contextmanager
def remembered(store: Store, name: str, model: type[Memory]) -> Iterator[Memory]:
    """What was last saved under `name`. Changes to it are saved, and the store is locked."""
    path = store.folder / "intake" / f"{name}.json"
    with store.locked():
        try:
            memory = model.model_validate_json(path.read_bytes())
        except (FileNotFoundError, ValueError):
            memory = model()
        before = memory.model_dump_json()
        yield memory
        if (after := memory.model_dump_json()) != before:
            write_atomically(path, after.encode())
