"""Workspaces whose prices are given as arrays, and can arrive a few days at a time."""

from datetime import date

import numpy as np
import pyarrow as pa
import yaml

from rainier_ab.market.tables import PRICES, SERIES
from rainier_ab.window import Window


def days_of(workspace):
    return workspace.calendar.sessions(Window(date(2020, 1, 2), date(2025, 12, 31))).tolist()


def store_closes(workspace, start=0, **closes):
    """From session `start` on. Each bar opens at the close before, or else at its own close."""
    days, rows = days_of(workspace)[start:], []
    for symbol, series in closes.items():
        for day, opened, close in zip(days, [series[0], *series], series, strict=False):
            bar = {"open": opened, "high": max(opened, close), "low": min(opened, close)}
            rows.append({"symbol": symbol, "date": day, "close": close, "volume": 1e9} | bar)
    with workspace.store.transaction() as transaction:
        transaction.append(PRICES, pa.Table.from_pylist(rows, PRICES.schema))


def store_event(workspace, series, symbol, session):
    days = days_of(workspace)
    row = {"series": series, "symbol": symbol or "", "date": days[session], "published": days[0]}
    with workspace.store.transaction() as transaction:
        transaction.append(SERIES, pa.Table.from_pylist([row], SERIES.schema))


def waves(sessions, symbols="ABCD", seed=0, height=0.06):
    """Prices that swing every 40 sessions under noise, which a moving average can follow."""
    random, time = np.random.default_rng(seed), np.arange(sessions)
    return {
        symbol: (
            100
            * np.exp(height * np.sin(time * np.pi / 20 + random.uniform(0, 6)))
            * np.exp(np.cumsum(random.normal(0, 0.004, sessions)))
        ).tolist()
        for symbol in symbols
    }


def save_strategy(workspace, name="wave", **keys):
    content = {
        "type": "rules",
        "universe": ["A", "B", "C", "D"],
        "params": {"n": {"value": 30, "range": [2, 60]}},
        "entry": {"when": "close > sma(n)"},
        "exit": {"when": "close < sma(n)"},
    }
    (workspace.champions / f"{name}.yaml").write_text(yaml.safe_dump(content | keys))
    return name
