"""Store what today's scoring version gives: python -m rainier_ab_tests.stored.outputs

The market is made up, and has one of each fault that the scoring has a rule for. Once a version is
released, its outputs are never stored again. A change that moves them is a new version.
"""

import json
import warnings
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from pydantic_core import to_jsonable_python

import rainier_ab as ab
from rainier_ab.experiments.run_card import SCORING_VERSION
from rainier_ab_tests.search.markets import save_strategy
from rainier_ab_tests.support import SMALL_MARKET, write_spec

STORED = Path(__file__).with_name(f"scoring-{SCORING_VERSION}.json")
_PRICES = ["open", "high", "low", "close"]
_NOT_RESULTS = ("_hash", "_sha", "_id", "_key", "warnings", "reason", "text", "to_do", "file")


def unclean_market():
    tables = replace(SMALL_MARKET, edge=0.004).tables()
    bars, books, flow = (table.to_pandas() for table in tables.values())
    days, actions = sorted(set(bars.date)), []
    for number in range(60):
        symbol, at = f"SYN{number:04}", 240 + number * 4
        own, day = bars.symbol == symbol, days[at]
        later, during = own & (bars.date >= day), own & bars.date.isin(days[at : at + 3])
        match number % 10:
            case 0 | 1:
                bars.loc[later, _PRICES] /= 2
                actions += [(symbol, day, "split", 2)] * (number % 10)
            case 2:
                bars.loc[during, "volume"] = 0
            case 3:
                bars = bars[~(later & (bars.date < days[at + 12]))]
            case 4:
                bars = bars[~later]
                actions += [(symbol, day, "delisting", 10)] * (number < 30)
            case 5:
                bars.loc[own & (bars.date == day), "low"] /= 100
            case 6:
                bars.loc[own & (bars.date == day), _PRICES] *= 1.4
            case 7:
                actions.append((symbol, day, "dividend", 1))
            case 8:
                flow.loc[flow.symbol == symbol, "captured_at"] += timedelta(3)
    return bars, books, flow, pd.DataFrame(actions, columns=["symbol", "date", "action", "value"])


def outputs(folder):
    workspace = ab.init_workspace(folder)
    with warnings.catch_warnings(action="ignore"):
        ab.ingest(workspace, *unclean_market())
    risk = {"stop_loss_pct": 6, "trailing_stop_pct": 9, "take_profit_pct": 15, "max_positions": 20}
    rules = {"universe": "all", "risk": risk, "params": {"n": 30}}
    long = save_strategy(workspace, "long", **rules)
    short = save_strategy(workspace, "short", side="short", **rules)
    spec = write_spec(workspace, tuned=False)
    trained = ab.run(workspace, spec)
    judged = ab.judge(workspace, spec)
    tuning = ab.tune(workspace, long)
    found = {
        "run": trained,
        "judge": judged,
        **{name: ab.backtest(workspace, name).rewards for name in (long, short)},
        "walk_forward": replace(tuning.walk_forward, winner=None),
        "stress": tuning.stress.tests,
    }
    return dict(_figures("", to_jsonable_python(found, inf_nan_mode="null")))


def _figures(name, value):
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if not str(key).endswith(_NOT_RESULTS):
                yield from _figures(f"{name}.{key}".lstrip("."), item)
    else:
        yield name, value


if __name__ == "__main__":
    if STORED.exists():
        raise SystemExit(f"{STORED.name} exists. Add a version to experiments/run_card.py.")
    with TemporaryDirectory() as root:
        STORED.write_text(json.dumps(outputs(root), indent=0) + "\n")
