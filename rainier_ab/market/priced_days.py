"""The days on which each symbol has a stored bar."""

from collections.abc import Sequence
from datetime import date

import numpy as np

from rainier_ab.arrays import Dates
from rainier_ab.market.columns import dates
from rainier_ab.market.store import Store
from rainier_ab.market.tables import PRICES


def priced_days(
    store: Store, symbols: Sequence[str], first: date | None = None, last: date | None = None
) -> dict[str, Dates]:
    """In order, from `first` to `last`. A symbol with no bar there is left out."""
    rows = store.read(PRICES, first, last, None, ["symbol", "date"], symbols)
    grouped = rows.group_by("symbol").aggregate([("date", "list")])
    pairs = zip(grouped["symbol"].to_pylist(), grouped["date_list"], strict=True)
    return {symbol: np.unique(dates(days.values)) for symbol, days in pairs}
