"""Libraries that only some users need."""

import shlex
import sys
from importlib.util import find_spec

from rainier_ab.errors import UnavailableError


def require_extra(module: str, extra: str) -> None:
    """Call this before importing `module`, to name the command that installs it."""
    if find_spec(module) is None:
        # pip sees that this installation has rainier-ab, and fetches only what the extra adds.
        command = shlex.join([sys.executable, "-m", "pip", "install", f"rainier-ab[{extra}]"])
        raise UnavailableError(f"This needs the '{extra}' extra. Run: {command}")
