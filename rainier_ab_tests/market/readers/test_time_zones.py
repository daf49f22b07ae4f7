import json
from datetime import date

import pandas as pd
import pytest

from rainier_ab.errors import RainierError
from rainier_ab.market.calendar import Calendar
from rainier_ab.market.readers.batch import Options
from rainier_ab.market.readers.files import read_table
from rainier_ab.market.readers.formats import read_frame
from rainier_ab.market.readers.ingest import ingest_sources
from rainier_ab.market.tables import BOOKS, DOCUMENTS, FLOW, SERIES
from rainier_ab.window import Window

# Each exchange's time zone, open and close.
EXCHANGES = {
    "XNYS": ("America/New_York", "09:30", "16:00"),
    "XPAR": ("Europe/Paris", "09:00", "17:30"),
    "XTKS": ("Asia/Tokyo", "09:00", "15:00"),
    "XASX": ("Australia/Sydney", "10:00", "16:00"),
    "24/7": ("UTC", "00:00", "23:59:59"),
}
ZONES = [
    *("UTC", "America/Los_Angeles", "America/New_York", "Europe/Berlin", "Europe/Moscow"),
    *("Asia/Kolkata", "Asia/Shanghai", "Asia/Tokyo", "Australia/Sydney"),
]
WEEKS = Window(date(2024, 2, 26), date(2024, 4, 12))  # Three continents change their clocks.
MIDWEEK = Window(date(2024, 2, 6), date(2024, 2, 8))


def stamps(name, window):
    """The sessions, and each way of stamping them."""
    days = pd.DatetimeIndex(Calendar(name).sessions(window)).as_unit("ns")
    zone, *bells = EXCHANGES[name]
    at = [pd.to_datetime(days.astype(str) + f" {clock}") for clock in ("00:00", *bells)]
    return list(days.date), [*(each.tz_localize(zone) for each in at), days.tz_localize("UTC")]


def read(name, column):
    """The days that are stored, or None for a refusal."""
    frame = pd.DataFrame({"symbol": "AAA", "date": column, "close": 1.0})
    try:
        batch = read_table(read_frame(frame, "frame", Options()), Calendar(name))
    except RainierError:
        return None
    return batch.rows["date"].to_pylist()


@pytest.mark.parametrize("name", EXCHANGES)
def test_a_session_is_found_from_any_time_zone(name):
    days, ways = stamps(name, WEEKS)
    for way in ways:
        for zone in ZONES:
            shown = way.tz_convert(zone)
            assert read(name, shown) == days, shown[0]
            assert read(name, shown.astype(str)) == days, shown[0]
        for unit in ("s", "ms", "us", "ns"):
            assert read(name, way.as_unit(unit).asi8) == days, (way[0], unit)


@pytest.mark.parametrize("name", EXCHANGES)
def test_a_few_days_with_an_offset_are_right_or_refused(name):
    days, ways = stamps(name, MIDWEEK)
    for way in ways:
        for zone in ZONES:
            # Only in Moscow is New York's close also midnight.
            found = read(name, shown := way.tz_convert(zone))
            assert found == days or (found is None and zone == "Europe/Moscow"), shown[0]


@pytest.mark.parametrize("name", ["XNYS", "XPAR", "XTKS", "XASX"])
def test_times_that_have_lost_their_offset_are_right_or_refused(name):
    days, ways = stamps(name, Window(date(2024, 1, 8), date(2024, 2, 16)))
    for way in ways:
        assert read(name, way.tz_localize(None)) == days, way[0]
        assert read(name, way.tz_convert("UTC").tz_localize(None)) == days, way[0]
        for zone in ZONES:
            shown = way.tz_convert(zone)
            assert read(name, shown.tz_localize(None)) in (days, None), shown[0]
            assert read(name, shown.date) in (days, None), shown[0]


@pytest.mark.parametrize("zone", ["Europe/Paris", "Asia/Kolkata", "Asia/Shanghai", "Asia/Tokyo"])
def test_a_date_that_was_midnight_in_the_east(zone):
    for window, allowed in ((WEEKS, []), (MIDWEEK, [None])):
        days, _ = stamps("XNYS", window)
        midnights = pd.DatetimeIndex(days).tz_localize(zone)
        assert read("XNYS", midnights) == days
        assert read("XNYS", midnights.tz_convert("UTC")) in [days, *allowed]


def test_the_end_of_late_trading_is_not_taken_for_midnight_utc():
    days, _ = stamps("XNYS", WEEKS)
    assert (
        read("XNYS", (pd.DatetimeIndex(days) + pd.Timedelta("20h")).tz_localize("EST5EDT")) == days
    )


def test_paris_midnight(desk, shared):
    ingest_sources(desk.store, Calendar("XPAR"), [shared / "inputs" / "paris-midnight.csv"])
    assert desk.rows(columns="date") == [(f"2024-02-0{day}",) for day in (6, 7, 8, 9)]


def test_a_heading_may_name_the_zone(desk):
    content = "Date (UTC),Close\n2024-02-06 23:00,1\n"
    ingest_sources(desk.store, Calendar("XPAR"), [desk.save("AAA.csv", content)])
    assert desk.rows(columns="date") == [("2024-02-07",)]


def test_every_table_takes_the_exchange_s_day(desk):
    close = "2020-01-03 05:00:00+08:00"
    desk.take(f"date,close\n{close},1\n")
    desk.take(f"data_date,rank,symbol,long_short\n{close},1,A,Long in\n", "top100.csv")
    desk.take(f"symbol,flow_date,capital_flow_direction\nA,{close},+\n")
    desk.take(f"date,value\n{close},12\n", "vix.csv")
    desk.take("date,text\n2020-01-03 04:00:00+08:00,Before the close\n")
    found = desk.rows(columns="date") + desk.rows(BOOKS, "data_date") + desk.rows(FLOW, "flow_date")
    found += desk.rows(SERIES, "date") + desk.rows(DOCUMENTS, "date")
    assert found == [("2020-01-02",)] * 5


@pytest.mark.parametrize(
    "stamp",
    [
        *("20241108T063500+0800", "2024-11-08T06-35-00+08-00", "20241108_0635_UTC+8"),
        *("20241108T063500.250+08", "20241107T223500Z", "2024-11-07_2235_utc"),
        *("20241107T143500-0800", "20241108T040500+0530"),
    ],
)
def test_a_scrape_s_name_in_another_zone(desk, stamp):
    payload = json.dumps({"data": [{"rank": 1, "ticker": "A", "long_short": "Long in"}]})
    desk.take(payload, f"top100_{stamp}.json")
    assert desk.rows(BOOKS, "data_date captured_at") == [
        ("2024-11-07", "2024-11-07 22:35:00+00:00")
    ]


def test_a_capture_with_no_time_is_at_the_end_of_its_day(desk):
    desk.take("symbol,flow_date,capital_flow_direction,captured_at\nA,2024-01-02,+,2024-01-03\n")
    assert desk.rows(FLOW, "captured_at") == [("2024-01-04 04:59:59+00:00",)]


@pytest.mark.parametrize("zone", ["America/New_York", "UTC", "Asia/Shanghai"])
def test_the_exchanges_midnights_are_not_read_one_by_one(desk, monkeypatch, zone):
    monkeypatch.delattr("rainier_ab.market.readers.dates.read_stamp")
    days = ["2024-03-08", "2024-03-11"]  # The clocks change between them.
    stamps = pd.DatetimeIndex(days, tz="America/New_York").tz_convert(zone)
    frame = pd.DataFrame({"symbol": "AAA", "date": stamps, "close": [5, 6]})
    assert desk.take(frame.to_csv(index=False)).added == desk.ingest(frame)[0].unchanged == 2
    assert desk.rows(columns="date close") == list(zip(days, [5, 6], strict=True))
