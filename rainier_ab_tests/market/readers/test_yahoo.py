from datetime import UTC, date, datetime, timedelta

import pytest
import requests

from rainier_ab.errors import MissingDataError, UnavailableError
from rainier_ab.market.tables import ACTIONS, DOCUMENTS, SERIES
from rainier_ab.window import Window
from rainier_ab_tests.yahoo import FIELDS

JUNE = date(2023, 6, 1)
NOW = datetime(2024, 1, 12, 23, tzinfo=UTC)
RATE_LIMIT = [(429, "Too Many Requests")] * 2  # yfinance itself asks twice.


def test_the_books_names_are_fetched_and_a_rate_limit_is_waited_out(desk, yahoo, waits):
    desk.take("rank,ticker,long_short\n1,BRK.B,Long in\n", "2024-01-10_top100.csv")
    yahoo.closes, yahoo.failures = {"BRK-B": [1, None, 3, 4, 5], "SPY": [9]}, {"SPY": [*RATE_LIMIT]}
    reports = desk.ingest("yahoo", now=datetime(2024, 1, 12, 17, tzinfo=UTC))
    assert [(r.name, r.added, r.refused) for r in reports] == [
        ("yahoo:BRK.B", 3, 1),
        ("yahoo:SPY", 1, 0),
    ]
    assert (yahoo.starts, waits) == ({"BRK-B": "2022-01-10", "SPY": "2022-01-10"}, [2])

    desk.ingest("yahoo:BRK.B", now=NOW)
    assert yahoo.starts["BRK-B"] == "2024-01-01"
    days_and_closes = [(8, 1), (10, 3), (11, 4), (12, 5), (8, 9)]
    assert desk.rows(columns="date open close") == [
        (f"2024-01-{day:02}", close, close) for day, close in days_and_closes
    ]


def test_a_delisted_ticker_is_named_at_once(desk, yahoo, waits):
    yahoo.closes = {"A": [1], "NEW": []}
    message = desk.refusal("yahoo:A,GONE,NEW", now=NOW, kind=MissingDataError)
    assert "failed for GONE" in message and "delisted ticker. Also not fetched: NEW." in message
    assert "failed for GONE" in desk.refusal(
        "yahoo:GONE", now=NOW, skip_failed=True, kind=MissingDataError
    )
    assert "no earnings dates" in desk.refusal("yahoo-earnings:A", kind=MissingDataError)
    stored, failed = desk.ingest("yahoo:A,GONE", now=NOW, skip_failed=True)
    assert (stored.added, failed.name, failed.refused, waits) == (1, "yahoo:GONE", 1, [])


def test_at_a_lasting_rate_limit_no_more_is_asked(desk, yahoo):
    yahoo.closes, yahoo.failures = dict.fromkeys("ABCDEFG", (1,)), {"A": RATE_LIMIT * 5}
    message = desk.refusal("yahoo:A,B,C,D,E,F,G", now=NOW, kind=UnavailableError)
    assert "Rate limited" in message and "delisted" not in message
    assert sorted(yahoo.starts) == ["B", "C", "D"]


def test_a_failed_reply_is_not_taken_from_yfinances_cache(desk, yahoo, waits):
    yahoo.closes, yahoo.failures = {"A": [1]}, {"A": [(503, "Will be right back")] * 2}
    assert (desk.ingest("yahoo:A", now=NOW)[0].added, waits) == (1, [2])


def test_news(desk, yahoo, waits):
    assert "no articles" in desk.ingest("yahoo-news:A")[0].notes[0] and not waits
    attributes = {"summary": "Far.", "publishTime": "2024-01-09T22:00:00Z"}
    yahoo.news = [{"id": "1", "title": "Up", "contentAttributes": attributes}]
    desk.ingest("yahoo-news:A")
    assert desk.rows(DOCUMENTS, "date tickers title text") == [("2024-01-10", "A", "Up", "Far.")]


def test_earnings_are_known_from_the_report_or_the_pull(desk, yahoo):
    yahoo.earnings = [
        ["February 1, 2024 at 4 PM EST", 2.1, "-"],
        ["November 2, 2023 at 4 PM EDT", 1.4, 1.5],
    ]
    desk.ingest("yahoo-earnings:A", now=NOW)
    yahoo.earnings[1][2] = 1.6
    desk.ingest("yahoo-earnings:A", now=datetime(2024, 1, 17, 15, tzinfo=UTC))
    assert desk.rows(SERIES, "series date published value") == [
        ("earnings_date", "2023-11-02", "2023-11-03", 1),
        ("earnings_date", "2024-02-01", "2024-01-13", 1),
        ("eps_actual", "2023-11-02", "2023-11-03", 1.5),
        ("eps_actual", "2023-11-02", "2024-01-17", 1.6),
        ("eps_estimate", "2023-11-02", "2023-11-03", 1.4),
        ("eps_estimate", "2024-02-01", "2024-01-13", 2.1),
    ]


OUTAGES = [
    (503, "<html><h1>Service Unavailable</h1></html>"),
    (502, ""),
    (500, {"chart": {"result": None, "error": {"code": "Internal", "description": "Oops"}}}),
    (503, {"message": "No healthy upstream"}),
    (401, {"finance": {"error": {"code": "Unauthorized", "description": "Invalid Crumb"}}}),
    (429, "Too Many Requests"),
    (200, "<html><table><tr><td>Will be right back...</td></tr></table></html>"),
    (200, "<html>Oops, something went wrong</html>"),
    (200, {"data": None, "errors": [{"message": "Timed out"}]}),
    (200, {"chart": {"result": None, "error": {"code": "Internal", "description": "Oops"}}}),
    requests.Timeout("Timed out"),
]


@pytest.mark.parametrize("service", ["yahoo", "yahoo-news", "yahoo-earnings"])
@pytest.mark.parametrize("outage", OUTAGES)
def test_an_outage_is_retried_and_is_never_a_delisting(desk, yahoo, waits, service, outage):
    yahoo.closes, yahoo.outage = {"A": [1]}, outage
    message = desk.refusal(f"{service}:A", now=NOW, kind=UnavailableError)
    assert "failed for A: it failed 5 times" in message and "delisted" not in message
    assert waits == [2, 10, 30, 60]


def test_earnings_come_once_an_outage_has_passed(desk, yahoo, waits):
    yahoo.earnings = [["February 1, 2024 at 4 PM EST", "-", "-"]]
    yahoo.failures = {"A": [(503, "Service Unavailable")] * 2}
    assert (desk.ingest("yahoo-earnings:A", now=NOW)[0].added, waits) == (1, [2])


def test_bars_that_stop_early_are_not_just_unchanged(desk, yahoo):
    yahoo.closes = {"A": [1, 1], "B": [1] * 4}
    stopped, trading = desk.ingest("yahoo:A,B", now=NOW.replace(hour=17))
    assert "2024-01-09" in stopped.notes[0] and not trading.notes


def test_holes_and_the_days_before_a_short_history_are_filled(desk, yahoo):
    days = [day.item() for day in desk.workspace.calendar.sessions(Window(JUNE, NOW.date()))]
    bars = [dict.fromkeys(FIELDS, 100.0 + at) | {"date": day} for at, day in enumerate(days)]
    yahoo.bars = {"A": bars}

    def store(chosen):
        desk.take(
            "date,close\n" + "".join(f"{it['date']},{it['close']}\n" for it in chosen), "A.csv"
        )

    store(bars[20:30] + bars[60:90])
    desk.ingest("yahoo:A", last=days[89], now=NOW)
    assert desk.closes() == [100 + at for at in range(90)]
    store(bars[130:])
    desk.ingest("yahoo:A", now=NOW)
    assert desk.closes() == [100 + at for at in range(len(days))]
    assert yahoo.starts["A"] == str(days[90] - timedelta(10))


@pytest.mark.parametrize("zone", ["America/New_York", "Pacific/Auckland", "Asia/Tokyo"])
def test_a_bar_has_its_exchanges_day(desk, yahoo, zone):
    yahoo.closes, yahoo.zone = {"A": [1, 2]}, zone
    desk.ingest("yahoo:A", now=NOW)
    assert desk.rows(columns="date close") == [("2024-01-08", 1), ("2024-01-09", 2)]


def known_dates(desk, day):
    """The earnings dates that hold on an evening."""
    rows = desk.rows(SERIES, "series date published value")
    values = {on: it for name, on, since, it in rows if name == "earnings_date" and since <= day}
    return [on[5:] for on, value in values.items() if value]


def test_a_date_that_yahoo_moves_is_withdrawn_from_that_pull_on(desk, yahoo):
    desk.take("series,symbol,date,published,value\nearnings_date,A,2024-11-01,2024-01-02,1\n")
    for day, listed in [
        (8, ["February 1"]),
        (10, ["February 8"]),
        (12, ["February 1"]),
        (16, ["April 25"]),
        (18, ["April 25", "April 29"]),
        (19, ["April 25", "April 29"]),
    ]:
        yahoo.earnings = [[f"{it}, 2024 at 4 PM EST", "-", "-"] for it in listed]
        (report,) = desk.ingest("yahoo-earnings:A", now=datetime(2024, 1, day, 15, tzinfo=UTC))
    assert not report.added + report.revised
    assert [known_dates(desk, f"2024-01-{day:02}") for day in (9, 10, 12, 16, 19)] == [
        ["02-01", "11-01"],
        ["02-08", "11-01"],
        ["02-01", "11-01"],
        ["04-25", "11-01"],
        ["04-25", "04-29", "11-01"],
    ]


@pytest.mark.parametrize("files", [[[0, 1, 2]], [[0], [1], [2]], [[2], [1], [0]]])
def test_a_date_that_a_file_moves_is_withdrawn_in_any_order(desk, files):
    rows = ["2024-02-01,2024-01-08", "2024-05-02,2024-01-09", "2024-02-08,2024-01-16"]
    for chosen in files * 2:
        lines = "".join(f"earnings_date,A,{rows[at]},1\n" for at in chosen)
        report = desk.take(f"series,symbol,date,published,value\n{lines}")
    assert not report.added + report.revised
    assert known_dates(desk, "2024-01-15") == ["02-01", "05-02"]
    assert known_dates(desk, "2024-01-16") == ["02-08", "05-02"]


def test_a_date_that_is_moved_on_the_day_that_it_was_given(desk):
    for day in ("02-01", "02-08"):
        desk.take(f"series,symbol,date,published,value\nearnings_date,A,2024-{day},2024-01-08,1\n")
    assert known_dates(desk, "2024-01-08") == ["02-08"]


def test_dividends_and_splits_are_stored_as_actions(desk, yahoo):
    ninth, tenth = (yahoo.opens(date(2024, 1, day)) for day in (9, 10))
    split = {"date": tenth, "numerator": 4, "denominator": 1, "splitRatio": "4:1"}
    yahoo.closes = {"BRK-B": [5, 6, 7]}
    yahoo.events["BRK-B"] = {
        "dividends": {str(ninth): {"date": ninth, "amount": 0.25}},
        "splits": {str(tenth): split},
    }
    desk.ingest("yahoo:BRK.B", now=NOW)
    assert desk.closes() == [5, 6, 7]
    assert desk.rows(ACTIONS, "symbol date action value") == [
        ("BRK.B", "2024-01-09", "dividend", 0.25),
        ("BRK.B", "2024-01-10", "split", 4),
    ]
    # Yahoo's volume is on the basis of the latest split already.
    assert desk.rows(columns="volume") == [(10,), (12,), (14,)]
