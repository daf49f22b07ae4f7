"""Two strategies, and a workspace in which they can be put on paper day by day."""

import rainier_ab as ab
from rainier_ab.forward.halting import halts_in_force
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
        ab.start_paper(self.workspace, save_strategy(self.workspace, name, **keys), cost_bps=0)

    def arrive(self, a, b=None):
        store_closes(self.workspace, self.count, A=a, B=b or [100] * len(a))
        self.count += len(a)

    def status(self, at=0):
        """After trading, as `ingest` would have: these prices are stored without it."""
        ab.trade_paper(self.workspace)
        return ab.paper_status(ab.open_workspace(self.workspace.root))[at]

    def limits(self):
        """The guardrails that are tripped, after trading."""
        ab.trade_paper(self.workspace)
        return [halt.limit for halt in halts_in_force(self.workspace)]

    def unmet(self, at=0):
        """By name, the conditions for going live that it has not met."""
        return {it.name: it for it in self.status(at).conditions if not it.passed}

    def entries(self, at=0):
        status = self.status(at)
        taken = [*status.trades, *status.positions]
        return sorted((self.dates.index(it.entry_date), it.symbol) for it in taken)
