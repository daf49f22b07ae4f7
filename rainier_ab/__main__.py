"""The entry point of `rainier-ab` and `python -m rainier_ab`."""

import atexit
import gc
import os
import sys


def start() -> None:
    """Run the command line, with the garbage collector set for a short-lived process."""
    # Scanning the libraries' objects, while they load and again at exit, is a quarter of a run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    # Looking for pydantic's plugins reads the metadata of every installed package.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    from rainier_ab.cli import main

    main()


if __name__ == "__main__":
    start()
