import os
import time
from contextlib import closing
from datetime import date, timedelta

import psycopg2
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pytest

import rainier_ab as ab
from rainier_ab.daily.intake import database_state, take_database, take_files, unread_files
from rainier_ab.market.calendar import Calendar
from rainier_ab.market.changes import market_days
from rainier_ab.market.quality import DataChecks
from rainier_ab.market.readers.ingest import ingest_sources
from rainier_ab.market.tables import DATABASE_PRICES, read_current
from rainier_ab.market.tables import PRICES as BARS
from rainier_ab.window import Window
from rainier_ab_tests import feed
from rainier_ab_tests.feed import BOOKS, LATER, PRICES, START, evening

DAY = LATER[0]


def test_a_file_is_left_while_it_may_still_be_written(fed):
    pyarrow.csv.write_csv(feed.rows_of(PRICES, DAY), whole := fed.root / "whole.csv")
    content, path = whole.read_bytes(), fed.inbox / "prices.csv"
    (fed.inbox / "prices.csv.part").write_text("half")
    for written, age, stored in [(content, -2, 0), (content[:-4], 10, 0), (content, 10, 61)]:
        path.write_bytes(written)
        os.utime(path, (then := time.time() - age, then))
        assert take_files(fed) == []
        assert len(ab.show(fed, "prices", DAY)) == stored


def test_a_refused_file_is_read_again_only_when_it_changes(fed):
    path = feed.drop(fed, PRICES, feed.rows_of(PRICES, DAY))
    content = path.read_bytes()
    feed.overwrite(path, content[:500])
    (error,), revision = take_files(fed), fed.store.revision
    assert path.name in error
    assert (take_files(fed), fed.store.revision) == ([error], revision)
    feed.overwrite(path, content)
    assert take_files(fed) == []
    assert len(ab.show(fed, "prices", DAY)) == 61


def after_close(minutes):
    return Calendar().closes_at(DAY) + timedelta(minutes=minutes)


def save(workspace, name, rows, at):
    (path := workspace.inbox / name).parent.mkdir(exist_ok=True)
    path.write_text("\n".join(["symbol,date,close", *rows, ""]))
    os.utime(path, (at.timestamp(), at.timestamp()))
    return path


def closes(workspace):
    return sorted(read_current(workspace.store, BARS)["close"].to_pylist())


@pytest.mark.parametrize("saved", [-600, -60, 5])
@pytest.mark.parametrize("earlier", [[], [f"A,{START},9"]])
def test_a_bar_that_was_saved_too_early_is_awaited_and_never_stored(empty, saved, earlier):
    path = save(empty, "bars.csv", [*earlier, f"A,{DAY},10"], after_close(saved))
    for minutes in (saved + 1, 60, 3000):
        (fault,) = take_files(empty, after_close(minutes))
        assert "bars.csv" in fault and str(DAY) in fault
        assert closes(empty) == [9] * len(earlier)
    assert "had not closed" in ab.show(empty, "inbox")["error"].item()
    path.unlink()
    assert take_files(empty) == [fault]
    save(empty, "other.csv", [f"B,{DAY},20"], after_close(90))
    assert take_files(empty) == [fault]
    by_hand = save(empty, "../by-hand.csv", [f"A,{DAY},11"], after_close(90))
    ingest_sources(empty.store, empty.calendar, [by_hand])
    assert take_files(empty) == []


@pytest.mark.parametrize("saved", [-600, 5])
def test_a_file_saved_too_early_is_refused_when_it_is_first_seen_at_night(empty, saved):
    save(empty, "early.csv", [f"A,{DAY},10"], after_close(saved))
    assert len(take_files(empty, after_close(300))) == 1 and not closes(empty)
    save(empty, "late.csv", [f"A,{DAY},11"], after_close(90))
    assert take_files(empty) == [] and closes(empty) == [11]


def test_a_bar_that_only_our_slow_clock_refused_is_read_again(empty):
    save(empty, "bars.csv", [f"A,{DAY},10", f"A,{LATER[1]},11"], after_close(30))
    assert len(take_files(empty, after_close(5))) == 2 and not closes(empty)
    (fault,) = take_files(empty, after_close(3000))
    assert str(LATER[1]) in fault and closes(empty) == [10]


@pytest.mark.parametrize(
    ("row", "is_fault"),
    [(f"B,{DAY},0", True), (f"B,{DAY},", True), ("B,2062-01-03,5", True), ("Total,,10", False)],
)
def test_a_refused_row_fails_its_own_file_until_that_is_mended(empty, row, is_fault):
    save(empty, "one/bars.csv", [f"C,{DAY},30"], after_close(60))
    save(empty, "two/bars.csv", [f"A,{DAY},10", row], after_close(60))
    for _ in range(2):
        assert len(take_files(empty)) == is_fault and closes(empty) == [10, 30]
    save(empty, "two/bars.csv", [f"A,{DAY},10"], after_close(70))
    assert take_files(empty) == []


def test_a_day_on_which_the_market_was_shut_is_not_missing(fed):
    feed.store_days(workspace := ab.init_workspace(fed.root / "own"), date.min, date(2025, 1, 8))
    shut = evening(date(2025, 1, 8)) + timedelta(1)
    assert DataChecks(workspace.store, fed.calendar, "SPY", shut).freshness() == []
    assert DataChecks(workspace.store, fed.calendar, "SPY", shut + timedelta(1)).freshness()
    feed.store_days(workspace, date(2025, 1, 10))
    assert DataChecks(workspace.store, fed.calendar, "SPY", shut).coverage() == []


def test_an_address_that_is_no_database_is_not_quoted(fed, monkeypatch):
    monkeypatch.setenv("RAINIER_AB_DATABASE_URL", "hunter2")
    assert take_database(fed) == ["RAINIER_AB_DATABASE_URL must start with postgresql://."]


def test_a_days_hash_is_of_its_content_alone(fed, empty):
    for table in reversed(feed.DAY_COLUMNS):
        feed.store(empty, table, feed.rows_of(table, START).sort_by([("symbol", "descending")]))
    week = Window(START - timedelta(7), START)
    before = market_days(fed.store, week)
    assert market_days(empty.store, week)[START].hash == before[START].hash
    feed.store(fed, BOOKS, feed.reversed_book(START))
    after = market_days(fed.store, week)
    assert [day for day in before if before[day].hash != after[day].hash] == [START]


def halved(rows):
    for name in ("open", "high", "low", "close"):
        rows = feed.changed(rows, name, lambda prices: pc.multiply(prices, 0.5))
    return rows


@pytest.mark.parametrize(
    ("check", "fault", "table", "spoil"),
    [
        ("freshness", "books end on 2025-03-31", BOOKS, None),
        ("coverage", "no bottom100 scrape", BOOKS, lambda rows: rows.slice(0, 30)),
        ("coverage", "of its 30 listed names", PRICES, lambda rows: rows.slice(40)),
        (
            "duplicate_rows",
            "2 times",
            BOOKS,
            lambda rows: pa.concat_tables(
                [rows, feed.changed(rows.slice(0, 1), "rank", lambda rank: pc.add(rank, 30))]
            ),
        ),
        ("suspected_splits", "SYN0000 on 2025-04-01", PRICES, halved),
        (
            "label_drift",
            "'LONG IN'",
            BOOKS,
            lambda rows: feed.changed(rows, "long_short", pc.utf8_upper),
        ),
    ],
)
def test_each_check_passes_on_good_data_and_names_a_fault(fed, check, fault, table, spoil):
    def faults(day):
        return getattr(DataChecks(fed.store, fed.calendar, "SPY", evening(day)), check)()

    assert faults(START) == []
    feed.store_days(fed, DAY, tables={PRICES, BOOKS} - {table})
    if spoil:
        feed.store(fed, table, spoil(feed.rows_of(table, DAY)))
    assert any(fault in each for each in faults(DAY))


def test_a_changed_close_is_a_conflict(fed):
    inspection = DataChecks(fed.store, fed.calendar, "SPY", evening(START))
    assert inspection.conflicting_rows() == []
    bar = feed.rows_of(PRICES, START).slice(0, 1)
    feed.store(fed, PRICES, feed.changed(bar, "close", lambda close: bar["high"]))
    (fault,) = inspection.conflicting_rows()
    assert fault.startswith("2025-03-31: SYN0000 closed at")


def test_a_bad_ticker_in_the_database_is_named_and_stops_nothing(empty, postgres_url, monkeypatch):
    with closing(psycopg2.connect(postgres_url)) as connection, connection:
        connection.cursor().execute(
            "CREATE TABLE stock_prices AS SELECT unnest(ARRAY['A', 'B?']) AS symbol, "
            "'2024-01-08'::date AS date, 1 AS close"
        )
    monkeypatch.setenv("RAINIER_AB_DATABASE_URL", postgres_url)
    for _ in range(2):
        (error,) = take_database(empty)
        assert "'B?'" in error and ab.show(empty, "prices")["symbol"].tolist() == ["A"]


@pytest.fixture
def sql(postgres_url, monkeypatch):
    def execute(statement):
        with closing(psycopg2.connect(postgres_url)) as connection, connection:
            connection.cursor().execute(statement)

    monkeypatch.setenv("RAINIER_AB_DATABASE_URL", postgres_url)
    execute("CREATE TABLE stock_prices (symbol text, date date, close float8)")
    execute(f"INSERT INTO stock_prices VALUES ('A', '{START}', 9)")
    return execute


def faults_at(workspace, minutes):
    now = after_close(minutes)
    return take_database(workspace, now) + take_files(workspace, now)


@pytest.mark.parametrize("mended_by", ["database", "file"])
def test_a_databases_unfinished_bar_does_not_finish_with_time(empty, sql, mended_by):
    sql(f"INSERT INTO stock_prices VALUES ('A', '{DAY}', 10)")
    assert len(faults_at(empty, -60)) == 1
    for minutes in (5, 60, 9000):
        (fault,) = faults_at(empty, minutes)
        assert str(DAY) in fault and closes(empty) == [9]
    assert len(empty.store.read(DATABASE_PRICES)) == 2
    if mended_by == "database":
        sql(f"UPDATE stock_prices SET close = 11 WHERE date = '{DAY}'")
    else:
        save(empty, "bars.csv", [f"A,{DAY},11"], after_close(90))
    assert faults_at(empty, 9001) == [] and closes(empty) == [9, 11]
    sql(f"INSERT INTO stock_prices VALUES ('A', '{LATER[1]}', 12), ('A', '2025-03-28', 8)")
    assert faults_at(empty, 9002) == [] and closes(empty) == [8, 9, 11, 12]


def test_a_databases_bar_that_only_our_slow_clock_refused_is_stored_later(empty, sql):
    sql(f"INSERT INTO stock_prices VALUES ('A', '{LATER[1]}', 10)")
    assert len(faults_at(empty, 60)) == 1
    assert faults_at(empty, 3000) == [] and closes(empty) == [9, 10]


def test_a_databases_refused_row_is_named_until_it_is_mended(empty, sql):
    sql("INSERT INTO stock_prices VALUES ('B', '2025-01-06', 0)")
    for minutes in (60, 61, 9000, 9001):
        (fault,) = faults_at(empty, minutes)
        assert "the close is zero" in fault and "B on 2025-01-06" in fault
    sql("UPDATE stock_prices SET close = 5 WHERE symbol = 'B'")
    assert faults_at(empty, 9002) == [] and closes(empty) == [5, 9]


def test_a_split_is_rebased_on_a_day_whose_bar_first_came_unfinished(empty, sql):
    days = Calendar().sessions(Window(date(2025, 2, 3), START)).tolist()[:-1]
    sql("INSERT INTO stock_prices VALUES " + ", ".join(f"('A', '{day}', 9)" for day in days))
    sql(f"INSERT INTO stock_prices VALUES ('A', '{DAY}', 3.1)")
    faults_at(empty, -60)
    sql(f"UPDATE stock_prices SET close = 3 WHERE date >= '{days[-8]}'")
    assert faults_at(empty, 120) == []
    assert closes(empty) == pytest.approx([3] * (len(days) + 2))


def test_unread_files_are_those_that_would_be_taken(empty):
    path = save(empty, "bars.csv", [f"A,{DAY},10"], after_close(30))
    unread = [f"bars.csv {path.stat().st_size} {path.stat().st_mtime_ns}"]
    assert unread_files(empty) == unread and empty.store.revision == 0
    take_files(empty, after_close(5))
    assert unread_files(empty, after_close(6)) == [] and unread_files(empty) == unread
    take_files(empty)
    assert unread_files(empty) == [] and closes(empty) == [10]


def test_the_databases_state_moves_with_its_rows_and_stores_nothing(empty, sql, monkeypatch):
    before = database_state(empty)
    assert database_state(empty) == before and empty.store.revision == 0
    sql("UPDATE stock_prices SET close = 8")
    assert database_state(empty) != before
    monkeypatch.delenv("RAINIER_AB_DATABASE_URL")
    assert database_state(empty) == ""
