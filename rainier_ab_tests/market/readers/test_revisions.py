from datetime import date

import pytest

from rainier_ab.market.history import Scope
from rainier_ab.window import Window

DAYS = [f"2024-01-{day:02}" for day in (8, 9, 10, 11, 12, 16)]
_ = None


def bars(*closes, volume=100):
    """One close for each of DAYS in turn, with None for a day that is not sent."""
    rows = [f"{day},{c},{volume}\n" for day, c in zip(DAYS, closes, strict=False) if c is not None]
    return "date,close,volume\n" + "".join(rows)


CASES = {
    "split": ((98, 100, 100), (_, 50, 50, 51), (49, 50, 50, 51)),
    "split, one day resent": ((98, 100, 100), (_, _, 50, 51), (49, 50, 50, 51)),
    "reverse split": ((9, 10, 10), (_, 100, 100, 99), (90, 100, 100, 99)),
    "dividend": ((200, 100, 100), (_, 99, 99, 99), (198, 99, 99, 99)),
    "split, with a gap": ((98, 100, 96, 100), (_, 50, _, 50, 51), (49, 50, 48, 50, 51)),
    "stored across the split": ((98, 100, 50), (_, 50, 50, 51), (49, 50, 50, 51)),
    "one close corrected": ((98, 100, 100), (_, 101, 100, 99), (98, 101, 100, 99)),
    "last close corrected": ((98, 100, 100), (_, _, 50), (98, 100, 50)),
    "bad ticks corrected": ((50, 100, 100), (_, 50, 50, 51), (50, 50, 50, 51)),
    "old split corrected": ((100, 100, 51, 52), (50, 50), (50, 50, 51, 52)),
    "older download": ((_, 50, 50, 51), (98, 100, 100), (49, 50, 50, 51)),
    "old split, partly": ((98, 100, 100, 51), (_, 50, 50), (49, 50, 50, 51)),
    "a stretch corrected": ((98, 100, 100, 99), (_, 105, 105), (98, 105, 105, 99)),
    "a stretch halved": ((98, 100, 100, 99), (_, 50, 50), (98, 50, 50, 99)),
    "scattered corrections": ((98, 100, 99, 100, 97), (70, _, 90, _, 120), (70, 100, 90, 100, 120)),
    "a fall is not repaired": ((100, 100), (_, 100, 50, 50), (100, 100, 50, 50)),
}


@pytest.mark.parametrize("case", CASES)
def test_a_source_that_sends_days_again(desk, case):
    stored, sent, expected = CASES[case]
    desk.take(bars(*stored))
    desk.take(bars(*sent))
    assert desk.closes() == pytest.approx(expected)
    desk.take(bars(*sent))
    assert desk.store.revision == 2


def test_a_split_is_a_new_revision_and_the_old_one_still_replays(desk):
    def corpus(revision=None):
        window = Window(date(2024, 1, 8), date(2024, 1, 10))
        return desk.workspace.corpus(window, Scope(False, frozenset({"AAA"})), revision)

    desk.take(bars(98, 100, 100))
    before = corpus()
    report = desk.take(bars(_, 50, 50, 51, volume=200))
    assert (report.added, report.revised, report.unchanged) == (1, 3, 0)
    assert (str(report.first), str(report.last)) == (DAYS[0], DAYS[3])
    assert desk.rows(columns="volume") == [(200,)] * 4
    assert corpus().hash != before.hash == corpus(before.revision).hash

    assert desk.take(bars(98, 100, 100)).unchanged == 3


def test_a_download_from_before_a_dividend_is_known_again_and_a_mistake_can_be_undone(desk):
    desk.take(bars(200, 100, 100))
    desk.take(bars(_, 99, 99, 99))
    assert desk.take(bars(_, 100, 100)).unchanged == 2
    desk.take(bars(_, 105, 105))
    desk.take(bars(_, 99, 99))
    assert desk.closes() == [198, 99, 99, 99]


def test_overlapping_downloads_in_one_folder(desk):
    desk.save("b/AAA.csv", bars(98, 100, 100))
    desk.save("a/AAA.csv", bars(_, 50, 50, 51))
    desk.save("c/AAA.csv", bars(_, _, _, 51.5, 52))
    desk.ingest(desk.folder)
    desk.ingest(desk.folder)
    assert (desk.closes(), desk.store.revision) == ([49, 50, 50, 51.5, 52], 1)

    desk.save("d/AAA.csv", bars(_, _, _, _, 53))
    assert "c/AAA.csv, line 3, and d/AAA.csv, line 2, conflict" in desk.refusal(desk.folder, line=2)


def test_identical_rows_are_one_and_others_conflict(desk):
    assert desk.take(bars(10) + f"{DAYS[0]},10,100\n").added == 1
    path = desk.save("BBB.csv", bars(10, 11) + f"{DAYS[0]},10,101\n")
    assert f"lines 2 and 4 conflict for BBB {DAYS[0]}: volume" in desk.refusal(path, line=4)


def test_fewer_fields_or_noise_erase_nothing(desk):
    desk.take(f"date,open,close,volume\n{DAYS[0]},9,10,5\n")
    assert desk.take(f"date,close\n{DAYS[0]},10.000001\n").unchanged == 1
    assert desk.take(bars(10)).revised == 1
    assert desk.rows(columns="open close volume") == [(9, 10, 100)]


def test_adjusted_closes_scale_all_prices_or_the_bar_is_refused(desk):
    rows = f"{DAYS[0]},18,22,16,20,5\n{DAYS[1]},18,22,16,20,\n"
    assert desk.take("Date,Open,High,Low,Close,Adj Close\n" + rows).refused == 1
    assert desk.rows(columns="open high low close") == [(4.5, 5.5, 4, 5)]
