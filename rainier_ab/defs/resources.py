"""What the ops and sensors share: the workspace, a pool for long work, and plain failures."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import dagster as dg
from filelock import FileLock

from rainier_ab.errors import RainierError
from rainier_ab.workspace import Workspace, open_workspace

Rainier = dg.ResourceParam[Workspace]
# A sensor opens the workspace itself, so that it can report a fault in doing so.
Root = dg.ResourceParam[Path]
# dagster.yaml holds the runs with an op in this pool to all places but one, which is the shadow's.
REPLAY_POOL = "rainier_replay"


def workspace_resource(root: Path) -> dg.ResourceDefinition:
    """The workspace at `root`. A run that has it holds a lock, which shows that it is alive."""

    @dg.resource(description="The workspace, opened afresh for each run.")
    def rainier(context: dg.InitResourceContext) -> Iterator[Workspace]:
        with plain_failures():
            workspace = open_workspace(root)
        path = run_lock(workspace, context.run.run_id if context.run else "none")
        with FileLock(path):
            try:
                yield workspace
            finally:
                path.unlink(missing_ok=True)

    return rainier


def run_lock(workspace: Workspace, run_id: str) -> Path:
    """The file that a run keeps locked for as long as its process lives."""
    return workspace.store.folder / "running" / f"{run_id}.lock"


@contextmanager
def plain_failures() -> Iterator[None]:
    """Show a user's mistake as its message, with no stack trace beneath it."""
    try:
        yield
    except RainierError as error:
        raise dg.Failure(str(error)) from None
