"""Two strategies, and a workspace in which they can be put on paper day by day."""

from rainier_ab.forward.paper_trading import start_paper
from rainier_ab.forward.readiness import paper_status
from rainier_ab.search.strategy_file import read_strategy
from rainier_ab.workspace import open_workspace
from rainier_ab_tests.search.markets import days_of, save_strategy, store_closes

# It buys at every other open, and sells at the next.
RESTLESS = {
    "universe": ["A", "B"],
    "params": {},
    "entry": {"when": "close > 0", "size": "fixed_usd(1000)"},
    "exit": {"when": "true"},
}
HOLDER = RESTLESS | {"universe": ["A"], "entry": {"when": "close > 0"}, "exit": {}}


class Days:
    """A workspace in which prices arrive, from session 1 on."""

    def __init__(self, workspace):
        self.workspace, self.count, self.dates = workspace, 1, days_of(workspace)
        store_closes(workspace, A=[100], B=[100])

    def start(self, name="s", **keys):
        file = read_strategy(self.workspace, save_strategy(self.workspace, name, **keys))
        start_paper(self.workspace, file, cost_bps=0)

    def arrive(self, a, b=None):
        store_closes(self.workspace, self.count, A=a, B=b or [100] * len(a))
        self.count += len(a)

    def status(self, at=0):
        return paper_status(open_workspace(self.workspace.root))[at]

    def entries(self, at=0):
        status = self.status(at)
        taken = [*status.trades, *status.positions]
        return sorted((self.dates.index(it.entry_date), it.symbol) for it in taken)
