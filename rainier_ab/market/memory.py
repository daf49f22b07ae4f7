"""What unattended intake remembers between runs. It is no history, so it is in no table."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from rainier_ab.store.journal import write_atomically
from rainier_ab.store.tables import Store

State = TypeVar("State", bound=BaseModel)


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


def _state_path(store: Store, name: str) -> Path:
    return store.folder / "intake" / f"{name}.json"
