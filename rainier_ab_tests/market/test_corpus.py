import random
from dataclasses import replace
from datetime import date

import pytest

from rainier_ab.market.corpus import Regime, build_corpus
from rainier_ab.market.history import Scope
from rainier_ab.window import Window
from rainier_ab_tests.tiny import bars, corpus_of, flowed, listed


def names(book, session):
    return [book.names[name] for name in book.name[book.starts[session] : book.starts[session + 1]]]


def test_a_day_has_the_last_scrape_of_the_latest_date_for_each_list():
    books = [
        listed("BACKFILLED", day=1, hour=23),
        listed("MIDDAY", day=2, hour=17),
        listed("CLOSE", day=2, hour=22),
        listed("WEEKLY", day=3, view_type="weekly"),
        listed("BOTTOM", day=1, ranking_type="bottom100"),
        listed("LATER", day=9),
    ]
    corpus = corpus_of(books=books, sessions=9)
    assert [names(corpus.top, session) for session in range(4)] == [
        [],
        ["BACKFILLED"],
        ["CLOSE"],
        ["CLOSE"],
    ]
    assert names(corpus.bottom, 3) == ["BOTTOM"]
    assert corpus.top.is_fresh.tolist() == [False, *[True] * 7, False]
    assert "LATER" not in corpus.symbols


def test_a_repeated_symbol_keeps_its_best_row_and_blanks_have_their_meaning():
    books = [
        listed("A", rank=7, sector="Energy"),
        listed("A", rank=2, sector=""),
        listed("B", rank=3),
    ]
    top = corpus_of(books=books, sessions=1).top
    assert (names(top, 0), top.rank.tolist(), top.change.tolist()) == (["A", "B"], [2, 3], [0, 0])
    assert top.sectors == ("Unknown",)


def test_a_corrected_scrape_replaces_all_its_rows_and_a_corrected_bar_its_own():
    books = [listed("A"), listed("B", rank=2), listed("C", revision=2)]
    prices = [*bars("C", [10, 11]), bars("C", [20])[0] | {"revision": 2}]
    corpus = corpus_of(prices, books)
    assert names(corpus.top, 0) == ["C"]
    assert corpus.bars.close[corpus.symbols.index("C")].tolist() == [20, 11]


def test_candidates_cannot_write_to_the_bars():
    with pytest.raises(ValueError, match="read-only"):
        corpus_of(bars("A", [1])).bars.close[0, 0] = 2


def test_the_regime_needs_200_bars_and_a_close_strictly_above_their_mean():
    regimes = corpus_of(bars("SPY", [100.1] * 200 + [101, None, 99])).regimes
    assert regimes[198:].tolist() == [
        Regime.UNKNOWN,
        Regime.BEAR,
        Regime.BULL,
        Regime.UNKNOWN,
        Regime.BEAR,
    ]


def test_the_hash_covers_what_is_read_and_nothing_else():
    tables = {
        "prices": bars("A", [1, 2, 3]) + bars("B", [4, 5, 6]),
        "books": [listed("A"), listed("B", rank=2), listed("B", day=1)],
        "flow": [flowed("A", 0, "+"), flowed("B", 1, "-")],
    }

    def hashed(**changed):
        return corpus_of(**tables | changed, sessions=3).hash

    shuffled = {name: random.Random(1).sample(rows, len(rows)) for name, rows in tables.items()}
    later = {
        "prices": tables["prices"] + bars("Z", [None, None, None, 9]),
        "books": [*tables["books"], listed("Z", day=3), listed("Y", hour=12)],
        "flow": [*tables["flow"], flowed("A", 3, "-"), flowed("A", 1, "-", period_type="weekly")],
    }
    assert hashed() == hashed(**shuffled) == hashed(**later)
    changes = [("prices", "volume", 7), ("prices", "open", 0.5), ("books", "sector", "x")]
    changes += [
        ("books", "long_short", "Long In"),
        ("books", "daily_change", 1),
        ("flow", "capital_flow_direction", "N"),
    ]
    hashes = {
        hashed(**{name: [tables[name][0] | {key: value}, *tables[name][1:]]})
        for name, key, value in changes
    }
    assert len(hashes | {hashed()}) == len(changes) + 1


def test_a_short_window_sees_what_a_long_one_does(small_template):
    whole = small_template.corpus(Window(date(2024, 10, 21), date(2025, 12, 31)), Scope())
    day = date(2025, 11, 14)
    short = small_template.corpus(Window(day, day), Scope())
    assert names(short.top, short.last) == names(whole.top, whole.session(day))
    assert short.regimes[-1] == whole.regimes[whole.session(day)]
    everything = small_template.history(whole.window, replace(Scope(), warm_up=None))
    assert build_corpus(everything, short.window, Scope()).hash == short.hash
