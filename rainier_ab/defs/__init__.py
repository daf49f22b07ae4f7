"""The Dagster code location of the workspace in RAINIER_AB_WORKSPACE, else the current folder."""

import gc
import warnings

import dagster as dg


@dg.definitions
def defs() -> dg.Definitions:
    """The definitions that Dagster loads."""
    # Every run starts a process, and scanning the libraries as they load is a fifth of that.
    gc.set_threshold(50_000)
    # Dagster passes this to itself as it copies each sensor, and warns in every process.
    warnings.filterwarnings("ignore", "Parameter `owners`", dg.BetaWarning)
    # Imported here, so that the web server can load the event log without the scoring code.
    from rainier_ab.defs.definitions import build_definitions
    from rainier_ab.workspace import open_workspace

    return build_definitions(open_workspace())
