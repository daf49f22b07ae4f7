"""A stand-in's answers as a proposer and a jury, and the market that it proposes on."""

from benchmarks.planted_market import EDGE, TREND, closes, workspace_with
from rainier_ab.search.plans import ResearchPlan

DIP = {"entry.when": "roc(3) < -fall", "exit.when": "position_age_bars() >= 6"}


def planted(folder, seed=0, **keys):
    return workspace_with(folder, closes(seed, 2 * EDGE), TREND | keys)


def plan(steps, server=None, **keys):
    served = {"model": "stand-in", "base_url": server.url} if server else {}
    return ResearchPlan(steps=steps, evaluations=64, **served, **keys)


def served(server):
    return "--model", "stand-in", "--base-url", server.url


def proposal(edits, ranges=None, reason="Try it."):
    return {
        "reason": reason,
        "edits": [{"setting": name, "value": value} for name, value in edits.items()],
        "ranges": [{"setting": k, "low": v[0], "high": v[1]} for k, v in (ranges or {}).items()],
    }


def counting(asked):
    """A valid proposal that is new on each step."""
    step = int(asked.prompt.split()[1].rstrip("."))
    return proposal({"entry.when": f"roc({step + 1}) < -2", "exit.when": DIP["exit.when"]})


def files_of(workspace):
    paths = [*workspace.experiments.rglob("*.yaml"), *workspace.root.glob("*.yaml")]
    return {path: path.read_bytes() for path in paths}
