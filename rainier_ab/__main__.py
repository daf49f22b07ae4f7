"""The entry point of `rainier-ab` and `python -m rainier_ab`."""

import atexit
import gc
import sys

from rainier_ab.cli import main


def start() -> None:
    """Run the command line, with the garbage collector set for a short-lived process."""
    # Scanning the libraries' objects, while they load and again at exit, is a quarter of a run.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    main()


if __name__ == "__main__":
    start()
