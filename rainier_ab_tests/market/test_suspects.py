"""Which moves are suspect, how else they can be read, and how the user settles them."""

from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import rainier_ab as ab
from rainier_ab.errors import InvalidOptionError, NotFoundError
from rainier_ab.market.actions import CONFIRMED_MOVES
from rainier_ab.market.history import Scope
from rainier_ab.market.suspects import SuspectKind, find_suspects, without_suspects
from rainier_ab.market.tables import PRICES
from rainier_ab_tests.candidates.rules.charts import corpus_of, sessions
from rainier_ab_tests.market.labelled_moves import ACTIONS, BAD_BARS, NEWS

DAYS = sessions(40)


def usual(price, volume=1):
    """A bar with a range of 2%."""
    return (price, price * 1.01, price * 0.99, price, volume * 1e6)


def found(*bars, **others):
    corpus = corpus_of(A=[*[usual(100)] * 20, *bars], **others)
    return [(each.kind, DAYS.index(each.date)) for each in find_suspects(corpus)]


@pytest.mark.parametrize(
    ("bars", "expected"),
    [
        ([usual(50, 30), usual(50)], [(SuspectKind.ACTION, 20)]),
        ([usual(75, 1.4), usual(75)], [(SuspectKind.ACTION, 20)]),
        ([usual(90, 1.5), usual(90)], [(SuspectKind.ACTION, 20)]),
        ([usual(1000, 0.1), usual(1000)], [(SuspectKind.ACTION, 20)]),
        ([usual(130), usual(100)], [(SuspectKind.BAD_BAR, 20)]),
        ([(100, 101, 50, 50, 1e6), usual(100)], [(SuspectKind.BAD_BAR, 20)]),
        ([(55, 101, 55, 100, 1e6), usual(100)], [(SuspectKind.BAD_BAR, 20)]),
        ([(100, 140, 99, 100, 1e6), usual(100)], [(SuspectKind.BAD_BAR, 20)]),
        ([usual(72, 15), usual(72)], []),
        ([usual(140, 15), usual(140)], []),
        ([usual(95), usual(95)], []),
    ],
)
def test_a_move_is_suspect_unless_news_traded_it(bars, expected):
    assert found(*bars) == expected


def test_a_crash_of_the_whole_market_is_not_suspect():
    spy = [*[usual(100)] * 20, usual(89, 9)]
    assert (found(usual(88)), found(usual(88), SPY=spy)) == ([(SuspectKind.ACTION, 20)], [])


def test_a_stop_and_a_return_after_ten_sessions_are_suspect():
    spy = [usual(100)] * 40
    assert found(SPY=spy) == [(SuspectKind.STOPPED, 20)]
    assert found(*[None] * 10, *[usual(20)] * 10, SPY=spy) == [(SuspectKind.RESUMED, 30)]
    assert found(*[None] * 9, *[usual(99)] * 11, SPY=spy) == []


def test_the_other_reading_removes_the_move_and_leaves_the_published_bars():
    corpus = corpus_of(A=[100, None, (50, 52, 50, 52), 52], B=[100, 100, 300, 100])
    other = without_suspects(corpus, find_suspects(corpus))
    assert np.nan_to_num(other.bars.close[:2]).tolist() == [[50, 0, 52, 52], [100, 100, 0, 100]]
    assert np.nan_to_num(corpus.bars.close[0]).tolist() == [100, 0, 52, 52]
    assert find_suspects(other) == []


def everything(workspace):
    scope = Scope(books=False, all_symbols=True, warm_up=0)
    return workspace.corpus(workspace.store.extent(PRICES), scope)


def test_real_actions_and_bad_bars_are_found_and_news_is_not(real_template):
    suspects = {
        (it.symbol, str(it.date)): it.kind for it in find_suspects(everything(real_template))
    }
    assert np.mean([suspects.get(move) is SuspectKind.ACTION for move in ACTIONS]) >= 0.8
    assert [suspects.get(move) for move in BAD_BARS] == [SuspectKind.BAD_BAR] * len(BAD_BARS)
    assert suspects.keys().isdisjoint(NEWS)
    assert len(suspects) < 100


def store(workspace, closes, **columns):
    rows = {"symbol": "A", "date": DAYS[: len(closes)], "close": closes, "volume": 1e6}
    rows |= dict.fromkeys(["open", "high", "low"], closes) | columns
    ab.ingest(workspace, pd.DataFrame(rows))


def closes(workspace):
    return np.nan_to_num(everything(workspace).bars.close[0]).round(6).tolist()


def test_each_answer_settles_a_move_and_the_last_one_counts(empty, cli):
    store(empty, [100, 100, 76, 76])
    for answer, expected in [
        (["--as", "split"], [75, 75, 76, 76]),
        ([], [100, 100, 76, 76]),
        (["--as", "spin-off"], [76, 76, 76, 76]),
        (["--as", "split", "--value", "1.32"], [75.757576, 75.757576, 76, 76]),
    ]:
        assert cli(empty, "confirm", "a", DAYS[2], *answer).status == 0
        assert (closes(empty), find_suspects(everything(empty))) == (expected, [])


def test_a_confirmed_split_is_not_applied_again_to_adjusted_prices(empty):
    store(empty, [100, 100, 25, 26])
    ab.confirm(empty, "A", DAYS[2], "split")
    store(empty, [25, 25, 25, 26])
    assert closes(empty) == [25, 25, 25, 26]


def test_a_move_that_changes_after_it_was_confirmed_is_suspect_again(empty):
    store(empty, [100, 100, 100, 50])
    ab.confirm(empty, "A", DAYS[3])
    store(empty, [100, 100, 100, 20])
    assert [each.ratio for each in find_suspects(everything(empty))] == [0.2]


@pytest.mark.parametrize(
    ("arguments", "kind", "named"),
    [
        (["A", DAYS[1]], NotFoundError, str(DAYS[1])),
        (["AA", DAYS[2]], NotFoundError, "'AA'"),
        (["A", date(2024, 1, 6)], InvalidOptionError, "2024-01-06"),
        (["A", DAYS[2], "splat"], InvalidOptionError, "'split'"),
        (["A", DAYS[2], "split"], InvalidOptionError, "--value"),
        (["A", DAYS[2], "split", 0.5], InvalidOptionError, "--value 0.5"),
        (["A", DAYS[2], "split", float("nan")], InvalidOptionError, "nan"),
        (["A", DAYS[2], "real", 2], InvalidOptionError, "--as"),
        (["A", DAYS[2], "rename"], InvalidOptionError, "--to"),
    ],
)
def test_an_answer_that_cannot_be_right_stores_nothing(empty, arguments, kind, named):
    store(empty, [100, 100, 58, 58])
    revision = empty.store.revision
    with pytest.raises(kind, match=named):
        ab.confirm(empty, *arguments)
    assert empty.store.revision == revision


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("columns", [{}, {"adj close": [98, 98, 98]}])
def test_a_dividend_counts_once_whether_or_not_the_prices_are_adjusted(empty, columns):
    store(empty, [100, 100, 98], **columns)
    row = {"symbol": "A", "date": DAYS[2], "action": "dividend", "value": 2}
    ab.ingest(empty, pd.DataFrame([row]))
    assert closes(empty) == [98, 98, 98]


def test_an_earlier_revision_knows_no_later_answer(empty):
    store(empty, [100, 100, 25, 25])
    before = everything(empty)
    ab.confirm(empty, "A", DAYS[2], "split")
    scope = Scope(books=False, all_symbols=True, warm_up=0)
    assert empty.corpus(before.window, scope, before.revision).hash == before.hash
    assert everything(empty).hash != before.hash


def test_a_move_that_the_first_release_confirmed_stays_confirmed(empty):
    store(empty, [100, 100, 50, 50])
    rows = pa.Table.from_pylist(
        [{"symbol": "A", "date": DAYS[2], "ratio": 0.5}], CONFIRMED_MOVES.schema
    )
    with empty.store.transaction() as transaction:
        transaction.append(CONFIRMED_MOVES, rows)
    assert find_suspects(everything(empty)) == []
