"""The command line. A command parses, calls and prints, and imports its work only when run."""

import os
import sys
from collections.abc import Sequence
from importlib import import_module
from pkgutil import iter_modules

from rainier_ab.cli.app import app
from rainier_ab.cli.output import say
from rainier_ab.errors import RainierError

_INTERRUPTED = 130

for _module in iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command. An error that the user can mend becomes a message and exit status 1."""
    try:
        app(args=arguments, prog_name="rainier-ab")
    except SystemExit as stop:
        if stop.code == _INTERRUPTED:
            say("Interrupted. Nothing was left half written.")
        raise
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would complain again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (RainierError, OSError) as error:
        say(f"error: {error}")
        sys.exit(1)
