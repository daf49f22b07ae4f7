"""The demo's workspace: a synthetic market in which capital inflows really do predict returns."""

from pathlib import Path

from rainier_ab.errors import RefusedError
from rainier_ab.experiments.champion import load_champion
from rainier_ab.market.readers.ingest import ingest_sources
from rainier_ab.market.synthetic import SyntheticMarket
from rainier_ab.store.journal import write_atomically
from rainier_ab.workspace import SETTINGS_FILE, Workspace, init_workspace

MARKET = SyntheticMarket(seed=0, sessions=1010, edge=0.005)
EXPERIMENT_ID = "demo"
_SETTINGS = b"synthetic: true\n"
_SPEC = f"""\
# In this synthetic market a capital inflow lifts the next day's return, and patterns mean nothing.
id: {EXPERIMENT_ID}
status: active
champion: champion.yaml
layer: [layer_weights, detection]
challengers:
  - {{id: planted-edge, override: {{layer_weight_money_flow: 0.85, layer_weight_pattern: 0.05}}}}
  - {{id: no-edge, override: {{swing_lookback: 4}}}}
primary: sharpe
guardrails: [max_drawdown, turnover]
window: {{train: 2023-01-03..2024-12-31, holdout: 2025-01-02..2025-12-31}}
"""


def demo_workspace(folder: Path) -> Workspace:
    """Make it, or finish making it. A folder with anything else in it is refused."""
    settings = folder / SETTINGS_FILE
    is_demo = settings.is_file() and _SETTINGS in settings.read_bytes()
    if not is_demo and folder.exists() and any(folder.glob("[!.]*")):
        raise RefusedError(f"{folder} is not empty, and is not a demo. Name a new folder.")
    for path, content in [
        (settings, _SETTINGS),
        (folder / "experiments/demo.yaml", _SPEC.encode()),
    ]:
        if not path.exists():
            write_atomically(path, content)
    workspace = init_workspace(folder)
    if load_champion(workspace).header.version > 1:
        raise RefusedError(f"The demo in {folder} has a new champion. Name a new folder.")
    MARKET.write(exports := workspace.root / "exports")
    ingest_sources(workspace.store, workspace.calendar, [str(exports)])
    return workspace
