"""Changing the stored market in the middle of a test."""

from datetime import date

import numpy as np

import rainier_ab as ab

WINDOW = {"train": "2024-10-21..2025-08-29", "holdout": "2025-09-02..2025-12-31"}


def revise_prices(workspace, change, first, last=None):
    """Multiply the prices from `first` to `last` by `change(rows)`."""
    rows = ab.show(workspace, "prices", first, last)
    columns = ["open", "high", "low", "close"]
    rows[columns] = rows[columns].mul(change(rows), axis=0)
    path = workspace.root / f"revised-{workspace.store.revision}.parquet"
    rows.to_parquet(path)
    ab.ingest(workspace, path, replace=True)


def scramble_holdout(workspace):
    random = np.random.default_rng(0)
    revise_prices(workspace, lambda rows: random.uniform(0.9, 1.1, len(rows)), date(2025, 9, 2))
