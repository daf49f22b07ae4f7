import re
from datetime import date

import numpy as np
import pandas as pd
import pytest

import rainier_ab as ab
from rainier_ab.errors import RefusedError
from rainier_ab.market.calendar import Calendar
from rainier_ab.market.history import Scope
from rainier_ab.market.tables import ACTIONS
from rainier_ab.window import Window

DAYS = Calendar().sessions(Window(date(2023, 1, 3), date(2023, 12, 29)))


def walk(seed, start=100.0, spread=0.015):
    return start * np.exp(np.cumsum(np.random.default_rng(seed).normal(0, spread, len(DAYS))))


def bars(close, symbol="AAA"):
    return pd.DataFrame({"symbol": symbol, "date": DAYS, "close": close})


@pytest.mark.parametrize("sent", [slice(None), slice(-10, None), slice(100, 105)])
@pytest.mark.parametrize("other", [walk(2, 25), walk(3), walk(4, 25, 0.002).round(2)])
def test_another_security_is_refused_unless_it_is_to_replace(desk, other, sent):
    desk.ingest(bars(walk(1)))
    assert "--replace" in desk.refusal(bars(other)[sent], kind=RefusedError)
    desk.ingest(bars(other)[sent], replace=True)
    expected = walk(1)
    expected[sent] = other[sent]
    assert desk.closes() == pytest.approx(expected)


SAME_SECURITY = {
    "rounded to cents": lambda close: close.round(2),
    "another vendor": lambda close: close * np.random.default_rng(0).normal(1, 0.001, len(close)),
    "monthly dividends": lambda close: (close * 0.99 ** (np.arange(250)[::-1] // 21)).round(2),
    "weekly dividends": lambda close: close * 0.995 ** (np.arange(250)[::-1] // 5),
    "a third corrected": lambda close: np.where(np.arange(250) % 3, close, walk(5, close[0])),
}


@pytest.mark.parametrize("start", [0.6, 100])
@pytest.mark.parametrize("case", SAME_SECURITY)
def test_corrections_rounding_and_adjustments_pass(desk, case, start):
    desk.ingest(bars(walk(1, start)))
    desk.ingest(bars(sent := SAME_SECURITY[case](walk(1, start))))
    assert desk.closes() == pytest.approx(sent, rel=1e-5)


def test_unattended_only_that_symbol_is_left_out_with_its_actions(desk):
    desk.ingest(bars(walk(1))[:-1])
    both = pd.concat([bars(walk(2)), bars(walk(3), "BBB")])
    both["dividend"] = np.where(both["date"] == DAYS[9], 0.5, 0)
    report, _ = desk.ingest(both, skip_failed=True)
    assert "AAA" in report.unresolved
    assert (report.added, report.revised, report.unchanged, report.refused) == (250, 0, 0, 250)
    assert desk.closes() == pytest.approx([*walk(1)[:-1], *walk(3)])
    assert desk.rows(ACTIONS, "symbol") == [("BBB",)]


def test_two_securities_in_one_ingest(desk):
    assert "--replace" in desk.refusal(bars(walk(1))[:-1], bars(walk(2)), kind=RefusedError)


def test_replacing_many_symbols_is_said_once(desk):
    symbols = [f"S{number}" for number in range(12)]
    desk.ingest(*(bars(walk(1), symbol) for symbol in symbols))
    reports = desk.ingest(*(bars(walk(2), symbol)[50:] for symbol in symbols), replace=True)
    (note,) = [note for report in reports for note in report.notes if "replaced" in note]
    assert "and 4 more" in note and "600" in note


def test_symbols_from_the_names_of_many_files_are_said_once(desk):
    paths = [desk.save(f"{name}.csv", "date,close\n2024-01-08,5\n") for name in ("AA", "BB", "CC")]
    notes = [note for report in desk.ingest(*paths) for note in report.notes]
    assert sum("name" in note for note in notes) == 1


@pytest.mark.parametrize(("shift", "stray"), [(1, "2023-12-29"), (-1, "2023-01-03")])
def test_closes_that_were_stored_a_day_off_are_replaced_as_sent(desk, shift, stray):
    # The first two returns are alike, and so are the last two, as the ratio of a dividend is.
    close = walk(1, spread=0.003)
    close[1:4], close[-4:-1] = close[1] * 1.004 ** np.arange(3), close[-4] * 1.004 ** np.arange(3)
    true = bars(close)[1:-1]
    misdated = true.assign(date=true["date"] + pd.Timedelta(days=shift))
    # Such dates are now refused at once, so they go in a few at a time.
    desk.ingest(*(misdated[at : at + 4] for at in range(0, len(misdated), 4)))
    assert "--replace" in desk.refusal(true, kind=RefusedError)
    report, actions = desk.ingest(true, replace=True)
    assert (actions.table, actions.added, str(actions.first)) == ("actions", 1, stray)
    stored = dict(desk.rows(columns="date close"))
    assert [stored[str(day)] for day in DAYS[1:-1]] == close[1:-1].tolist()
    assert re.findall(r"AAA on ([\d-]+)", " ".join(report.notes)) == [stray]


WEEK = ["2024-02-05", "2024-02-06", "2024-02-07", "2024-02-08", "2024-02-09"]


def week(days, closes):
    return "date,close\n" + "".join(f"{day},{it}\n" for day, it in zip(days, closes, strict=True))


def closes_in_a_run(desk, revision=None):
    window = Window.parse(f"{WEEK[0]}..{WEEK[-1]}")
    corpus = desk.workspace.corpus(window, Scope(False, frozenset(["AAA"]), warm_up=0), revision)
    return np.nan_to_num(corpus.bars.close[corpus.code("AAA")]).tolist()


@pytest.fixture
def redated(desk):
    """The closes of Tuesday to Friday were stored a day early, and then replaced."""
    desk.take(week(WEEK[:4], [100, 104, 101, 106]), "early.csv", symbol="AAA")
    desk.take(week(WEEK[1:], [100, 104, 101, 106]), replace=True)
    return desk


def test_a_misdated_bar_is_missing_until_its_true_bar_comes(redated):
    assert closes_in_a_run(redated) == [0, 100, 104, 101, 106]
    assert closes_in_a_run(redated, revision=1) == [100, 104, 101, 106, 0]
    assert not redated.take(week(WEEK[1:], [100, 104, 101, 106]), replace=True).has_changed
    # A split rebases the misdated bar too, which does not make it a true one.
    redated.take(week(WEEK[2:], [52, 50.5, 53]))
    assert closes_in_a_run(redated) == [0, 50, 52, 50.5, 53]
    redated.take(week(WEEK[:1], [49]))
    assert closes_in_a_run(redated) == [49, 50, 52, 50.5, 53]


def test_the_withdrawal_of_a_misdated_bar_is_repaired(redated):
    (redated.store.folder / "actions/000001.parquet").unlink()
    assert ab.repair(redated.workspace).result.item() == "exact"
    assert closes_in_a_run(redated) == [0, 100, 104, 101, 106]
