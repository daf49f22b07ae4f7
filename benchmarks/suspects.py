"""How many real actions and bad bars are found as suspect moves, and how much news with them."""

from dataclasses import replace
from tempfile import TemporaryDirectory

import numpy as np

import rainier_ab as ab
from rainier_ab.market.history import Scope
from rainier_ab.market.suspects import find_suspects
from rainier_ab.market.tables import PRICES
from rainier_ab_tests.market.labelled_moves import ACTIONS, BAD_BARS, NEWS
from rainier_ab_tests.support import SHARED

SPLITS = {"5-for-4": 1.25, "4-for-3": 4 / 3, "3-for-2": 1.5, "2-for-1": 2, "1-for-5": 0.2}
PAYMENTS = (0.05, 0.1, 0.15, 0.25)


def flagged(corpus):
    return {(each.symbol, str(each.date)) for each in find_suspects(corpus) if each.is_jump}


def planted_share(corpus, factor, volume):
    """Each symbol gets one action on a seeded day, with that day's own return and volume."""
    bars = type(corpus.bars)(*(field.copy() for field in corpus.bars))
    days = np.random.default_rng(0).integers(250, corpus.last, len(corpus.symbols))
    planted = set()
    for code, day in enumerate(days):
        if not np.isnan(bars.close[code, day - 1 : day + 1]).any():
            for prices in bars[:4]:
                prices[code, day:] *= factor
            bars.volume[code, day:] *= volume
            planted.add((corpus.symbols[code], str(corpus.day(day))))
    return len(planted & flagged(replace(corpus, bars=bars))) / len(planted)


def main():
    with TemporaryDirectory() as folder:
        workspace = ab.init_workspace(folder)
        ab.ingest(workspace, SHARED / "market/stock_prices.parquet")
        scope = Scope(books=False, all_symbols=True, warm_up=0)
        corpus = workspace.corpus(workspace.store.extent(PRICES), scope)
    found = flagged(corpus)
    print(f"{len(found)} of {np.isfinite(corpus.bars.close).sum():,} bars are suspect")
    for name, moves in [("actions", ACTIONS), ("bad bars", BAD_BARS), ("news", NEWS)]:
        print(f"{name}: {len(found & {*moves})} of {len(moves)}")
    bars = corpus.bars
    gaps = np.argwhere(bars.open[:, 1:] < 0.88 * corpus.latest_close[:, :-1])
    others = {(corpus.symbols[code], str(corpus.day(at + 1))) for code, at in gaps} - {*ACTIONS}
    print(f"other gaps down of 12%: {len(found & others)} of {len(others)}")
    for name, ratio in SPLITS.items():
        print(f"planted {name}: {planted_share(corpus, 1 / ratio, ratio):.0%}")
    for share in PAYMENTS:
        print(f"planted payment of {share:.0%}: {planted_share(corpus, 1 - share, 2):.0%}")


if __name__ == "__main__":
    main()
