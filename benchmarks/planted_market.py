"""A made-up market with a planted rule or with none, and a strategy that knows nothing of it."""

from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import yaml

import rainier_ab as ab
from rainier_ab.window import Window

FALL, FALL_DAYS, EDGE_DAYS = 0.03, 3, 6
EDGE = 0.005
TREND = {
    "type": "rules",
    "universe": "all",
    "params": {"n": {"value": 30, "range": [5, 100]}},
    "entry": {"when": "close > sma(n)"},
    "exit": {"when": "close < sma(n)"},
    "risk": {"stop_loss_pct": 12},
}


def closes(seed, edge, symbols=16, sessions=560):
    """[session, symbol], the last being the benchmark. With no edge, every price is a martingale.

    The rule: after a fall of 3% in three days, a stock gains `edge` a day on the rest for six.
    """
    random = np.random.default_rng(seed)
    own = random.normal(0, 0.014, (sessions, symbols))
    left = np.zeros(symbols)
    for day in range(FALL_DAYS, sessions):
        own[day] += edge * ((left > 0) - (left > 0).mean())
        has_fallen = own[day + 1 - FALL_DAYS : day + 1].sum(axis=0) < -FALL
        left = np.where(has_fallen, EDGE_DAYS, left - 1)
    market = random.normal(0, 0.004, (sessions, 1))
    return 100 * np.cumprod(1 + market + np.pad(own, ((0, 0), (0, 1))), axis=0)


def workspace_with(folder, prices, strategy=TREND):
    """The strategy is `start`. Each bar opens at the close before."""
    workspace = ab.init_workspace(folder)
    (workspace.champions / "start.yaml").write_text(yaml.safe_dump(strategy))
    days = workspace.calendar.sessions(Window(date(2020, 1, 2), date(2025, 12, 31)))[: len(prices)]
    names = [*(f"S{at:02}" for at in range(prices.shape[1] - 1)), "SPY"]
    opened = np.vstack([prices[:1], prices[:-1]])
    bars = {"open": opened, "close": prices, "volume": np.full(prices.shape, 1e9)}
    bars |= {"high": np.maximum(opened, prices), "low": np.minimum(opened, prices)}
    columns = {"symbol": names * len(days), "date": np.repeat(days, len(names))}
    source = workspace.root / "stock_prices.parquet"
    pq.write_table(pa.table(columns | {k: v.ravel() for k, v in bars.items()}), source)
    ab.ingest(workspace, source)
    return workspace
