"""Capital flow counts from the evening on which it was known."""

from datetime import UTC, date, datetime, time, timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rainier_ab.market.calendar import Calendar
from rainier_ab.market.money_flow import flow_as_of, is_known
from rainier_ab.market.tables import FLOW
from rainier_ab.window import Window
from rainier_ab_tests.tiny import DAYS, bars, corpus_of, flowed, listed, stored

NYSE = Calendar()


def captured(day, hour=22):
    return datetime.combine(DAYS[day], time(hour), UTC)


def corpus_with(flow):
    return corpus_of(bars("A", [10] * 8), [listed("A")], flow)


def streaks(flow):
    corpus = corpus_with(flow)
    return corpus.flow.inflow_streak(np.zeros(8, int), corpus.sessions).tolist()


@pytest.mark.parametrize(
    ("calendar", "day", "instant", "counts"),
    [
        ("XNYS", "2024-01-12", "2024-01-16 14:29:59Z", True),  # After a weekend and a holiday.
        ("XNYS", "2024-01-12", "2024-01-16 14:30:00Z", False),
        ("XNYS", "2024-03-08", "2024-03-11 13:29:59Z", True),  # The clocks went forward.
        ("XNYS", "2024-03-08", "2024-03-11 13:30:00Z", False),
        ("XASX", "2024-01-09", "2024-01-09 22:59:59Z", True),  # Sydney opens the day before.
        ("XASX", "2024-01-09", "2024-01-09 23:00:00Z", False),
    ],
)
def test_a_row_counts_if_it_was_captured_before_the_next_open(calendar, day, instant, counts):
    day, calendar = date.fromisoformat(day), Calendar(calendar)
    row = flowed("A", 0, "+", flow_date=day, captured_at=datetime.fromisoformat(instant))
    rows = stored(FLOW, [row])
    assert is_known(rows, (), calendar, day).tolist() == [counts]
    flow = flow_as_of(rows, (), calendar, ["A"], np.array([0]), Window(day, day))
    assert len(flow.key) == counts
    assert flow.late_share(Window(day, day)) == 1 - counts


def test_late_rows_count_from_their_capture_and_a_late_correction_changes_only_later_days():
    fetched = [flowed("A", day, "+", captured_at=captured(3)) for day in range(4)]
    assert streaks(fetched) == [0, 0, 0, 4, 4, 4, 4, 4]
    assert streaks([*fetched, flowed("A", 1, "-", captured_at=captured(6))])[5:] == [4, 2, 2]
    assert streaks([row | {"captured_at": None} for row in fetched]) == [1, 2, 3, 4, 4, 4, 4, 4]


def test_the_hash_covers_what_was_known_when_and_nothing_else():
    def hash_with(*rows):
        return corpus_with([flowed("A", 0, "+"), *rows]).hash

    arrivals = [hash_with(flowed("A", 1, "-", captured_at=captured(day))) for day in (1, 2, 3)]
    assert len({hash_with(), *arrivals}) == 4
    assert hash_with(flowed("A", 1, "-", captured_at=captured(2, hour=12))) == arrivals[0]
    assert hash_with(flowed("A", 1, "-", captured_at=captured(8))) == hash_with()
    assert hash_with(flowed("A", 0, "-", captured_at=captured(8))) == hash_with()
    assert hash_with(flowed("A", 0, "+", captured_at=captured(4))) == hash_with()


def plainly_known(rows, symbol, day):
    """The five latest (date, direction), latest first."""
    next_open = NYSE.opens_at(NYSE.shift(day, 1))
    current = {(row["symbol"], row["flow_date"], row["captured_at"]): row for row in rows}
    known = {}
    for row in sorted(current.values(), key=lambda row: row["captured_at"] or captured(0, 0)):
        is_early = row["source"] == "declared" or (row["captured_at"] or captured(0)) < next_open
        if row["symbol"] == symbol and row["flow_date"] <= day and is_early:
            known[row["flow_date"]] = row["capital_flow_direction"]
    return sorted(known.items(), reverse=True)[:5]


def drawn_row(symbol, day, direction, hours, source):
    day = DAYS[0] + timedelta(day)
    at = None if hours is None else datetime.combine(day, time(), UTC) + timedelta(hours=hours)
    return flowed(symbol, 0, direction, flow_date=day, captured_at=at, source=source)


ROWS = st.builds(
    drawn_row,
    st.sampled_from("AAAB"),
    st.integers(0, 16),
    st.sampled_from("+++-N"),
    st.sampled_from([None, 22, 22, 38, 39, 70, 120, 200, 900]),
    st.sampled_from(["scraped", "scraped", "declared"]),
)


@settings(max_examples=200)
@given(st.lists(ROWS, min_size=1, max_size=12) | st.lists(ROWS, min_size=40), st.integers(0, 9))
def test_what_was_known_agrees_with_a_plain_loop(rows, first):
    window = Window(DAYS[first], DAYS[13])
    flow = flow_as_of(stored(FLOW, rows), {"declared"}, NYSE, "AB", np.arange(2), window)
    for code, symbol in enumerate("AB"):
        for day in DAYS[first:14]:
            known = plainly_known(rows, symbol, day)
            directions = "".join(direction for _, direction in known)
            asked = np.array([code]), np.array([day], "datetime64[D]")
            assert flow.inflow_streak(*asked) == len(directions) - len(directions.lstrip("+"))
            np.testing.assert_equal(flow.age(*asked), (day - known[0][0]).days if known else np.nan)
