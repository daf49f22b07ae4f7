import traceback
from urllib.parse import urlsplit

import psycopg2
import pytest

from rainier_ab.errors import InvalidOptionError, UnavailableError
from rainier_ab.market.readers.postgres import DatabaseTable
from rainier_ab.market.tables import BOOKS, FLOW, SOURCES, STOCKS

TABLES = """
CREATE TABLE stock_prices (id serial, symbol text, date timestamptz, open float8, high float8,
    low float8, close numeric, volume bigint);
CREATE TABLE money_flow_snapshots (id serial, data_date date, captured_at timestamptz,
    capture_session text, view_type text, ranking_type text, rank int, symbol text,
    daily_change int, sector text, industry text, long_short text, raw_data jsonb);
CREATE TABLE stock_capital_flow (symbol text, flow_date date, period_type text,
    capital_flow_direction text, captured_at timestamptz);
INSERT INTO stock_prices (symbol, date, close)
    SELECT s, d, 100 FROM unnest(ARRAY['NA', 'BRK-B']) s,
    generate_series('2024-01-08 00:00Z'::timestamptz, '2024-01-11 00:00Z', '1 day') d;
INSERT INTO money_flow_snapshots VALUES
    (1, '2024-01-10', '2024-01-10 22:35Z', 'close', 'daily', 'top100', 1, 'NA', NULL, '', 'x',
     'Long In', '{}'),
    (2, '2024-01-10', '2024-01-10 22:35Z', 'close', 'daily', 'top100', 2, 'ON', 3, NULL, 'x',
     'Long In', '{}');
INSERT INTO stock_capital_flow VALUES ('NA', '2024-01-10', 'daily', '+', '2024-01-10 22:00Z');
"""


@pytest.fixture
def sql(postgres_url):
    connection = psycopg2.connect(postgres_url)
    connection.autocommit = True
    run = connection.cursor().execute
    run(TABLES)
    name = connection.info.dbname
    run(f"ALTER DATABASE {name} SET TimeZone = 'America/New_York'")
    run(f"ALTER DATABASE {name} SET DateStyle = 'SQL, DMY'")
    run(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
    yield run
    connection.close()


def counts(reports):
    return [(report.added, report.revised, report.unchanged) for report in reports]


def test_only_what_changed_is_fetched_again(desk, postgres_url, sql):
    assert counts(desk.ingest(postgres_url)) == [(8, 0, 0), (2, 0, 0), (1, 0, 0)]
    assert desk.rows(columns="symbol date close")[0] == ("BRK.B", "2024-01-08", 100)
    assert desk.rows(BOOKS, "symbol daily_change sector") == [("NA", None, ""), ("ON", 3, None)]
    assert desk.rows(FLOW) == [("NA", "2024-01-10", "daily", "+", "2024-01-10 22:00:00+00:00")]
    assert counts(desk.ingest(postgres_url)) == [(0, 0, 0)] * 3
    assert counts(desk.ingest(postgres_url, full=True)) == [(0, 0, 8), (0, 0, 2), (0, 0, 1)]
    assert desk.store.revision == 1

    sql("INSERT INTO stock_prices (symbol, date, close) VALUES ('NA', '2024-01-12 00:00Z', 101)")
    assert counts(desk.ingest(postgres_url))[0] == (1, 0, 0)

    sql("INSERT INTO stock_prices (symbol, date, close) VALUES ('OLD', '2020-01-02 00:00Z', 1)")
    sql("UPDATE stock_prices SET close = 99 WHERE symbol = 'NA' AND date = '2024-01-09 00:00Z'")
    sql("DELETE FROM money_flow_snapshots WHERE symbol = 'ON'")
    assert counts(desk.ingest(postgres_url)) == [(1, 1, 4), (0, 1, 0), (0, 0, 0)]
    assert desk.rows(BOOKS, "symbol") == [("NA",)]


@pytest.mark.parametrize("is_view", [False, True])
def test_no_kind_of_correction_is_missed(desk, postgres_url, sql, is_view):
    prices = "stock_prices"
    if is_view:
        sql(f"ALTER TABLE {prices} RENAME TO bars; CREATE VIEW {prices} AS SELECT * FROM bars")
    sql(f"DELETE FROM {prices} WHERE symbol <> 'NA'; UPDATE {prices} SET close = 90 + id / 2")
    closes = f"SELECT close::float8 FROM {prices} WHERE close > 0 ORDER BY date"
    for change in [
        f"UPDATE {prices} SET close = -close WHERE date = '2024-01-09 00:00Z'",
        f"UPDATE {prices} SET close = abs(close)",
        *[f"UPDATE {prices} SET close = (SELECT min(close) + max(close) FROM {prices}) - close"]
        * 3,
        f"INSERT INTO {prices} (symbol, date, close) VALUES ('NA', '2024-01-12 00:00Z', 95)",
        f"UPDATE {prices} SET close = 96 WHERE date = '2024-01-12 00:00Z'",
        f"UPDATE {prices} SET open = 80 + id",
        f"ALTER TABLE {prices} RENAME close TO x; ALTER TABLE {prices} RENAME open TO close",
    ]:
        sql(change)
        desk.ingest(postgres_url, replace=True)
        sql(closes)
        assert desk.closes() == [close for (close,) in sql.__self__.fetchall()], change


def test_two_names_that_swap_ranks_are_fetched_again(desk, postgres_url, sql):
    sql(
        "TRUNCATE money_flow_snapshots; INSERT INTO money_flow_snapshots (data_date, ranking_type, "
        "rank, symbol, long_short) SELECT '2024-01-01'::date + d, 'top100', r, 'S' || r, 'Long in' "
        "FROM generate_series(1, 20) d, generate_series(1, 2) r"
    )
    desk.ingest(postgres_url)
    sql("UPDATE money_flow_snapshots SET rank = 3 - rank")
    desk.ingest(postgres_url)
    assert set(desk.rows(BOOKS, "symbol rank")) == {("S1", 2), ("S2", 1)}


def test_untouched_rows_are_not_hashed_again(desk, postgres_url, sql, monkeypatch):
    desk.ingest(postgres_url)
    monkeypatch.setattr(DatabaseTable, "_hash", "1 / (random() * 0)::int")
    assert counts(desk.ingest(postgres_url)) == [(0, 0, 0)] * 3
    sql("UPDATE stock_prices SET close = close")
    assert "division by zero" in desk.refusal(postgres_url)


def test_a_bad_ticker_is_left_out_and_named_until_it_is_mended(desk, postgres_url, sql):
    sql("UPDATE money_flow_snapshots SET symbol = 'O N?' WHERE symbol = 'ON'")
    assert "--skip-failed" in desk.refusal(postgres_url)
    for _ in range(2):
        prices, books, _ = desk.ingest(postgres_url, skip_failed=True)
        assert prices.unresolved is None and "1, such as 'O N?' on 2024-01-10" in books.unresolved
        assert (len(desk.rows()), desk.rows(BOOKS, "symbol")) == (8, [("NA",)])
    sql("UPDATE money_flow_snapshots SET symbol = 'ON' WHERE rank = 2")
    sql("INSERT INTO stock_prices (symbol, close) VALUES ('NA', 1)")
    prices, books, _ = desk.ingest(postgres_url, skip_failed=True)
    assert books.unresolved is None and desk.rows(BOOKS, "symbol") == [("NA",), ("ON",)]
    assert "such as 'NA'." in prices.unresolved


def test_the_list_of_stocks_and_checksums_of_an_earlier_release(desk, postgres_url, sql):
    sql("CREATE TABLE stocks AS SELECT 'NA' AS symbol, 'Energy' AS sector")
    desk.ingest(postgres_url)
    for path in desk.store.folder.glob("checksums/*"):
        path.write_text('{"until": "2024-01-11", "sums": {"NA": "-12"}}')
    for sector in ("Utilities", "Energy"):
        sql(f"UPDATE stocks SET sector = '{sector}'")
        desk.ingest(postgres_url)
        assert desk.rows(STOCKS, "sector") == [(sector,)]
    assert counts(desk.ingest(postgres_url)) == [(0, 0, 0)] * 4


def test_a_failed_ingest_forgets_nothing(desk, postgres_url, sql):
    desk.refusal(postgres_url, desk.save("A.csv", "<html>"))
    assert desk.ingest(postgres_url)[0].added == 8


def test_a_database_without_the_tables(desk, postgres_url):
    assert "none of the tables" in desk.refusal(postgres_url)


def test_the_password_is_in_no_output_and_no_file(desk, postgres_url, sql, cli):
    password = urlsplit(postgres_url).password
    printed = cli(desk.workspace, "ingest", postgres_url.replace("://", "+psycopg2://"))
    assert printed.status == 0 and password not in printed.out + printed.err
    assert password not in str(desk.store.read(SOURCES).to_pylist())
    for path in desk.workspace.root.rglob("*"):
        assert path.is_dir() or password.encode() not in path.read_bytes()


@pytest.mark.parametrize(
    "form",
    [
        "postgresql://rainier:{secret}@{place}",
        "postgresql://rainier:a@{secret}/#%zz@{place}",
        "postgresql://rainier:{secret}@{place}?nonsense=1",
        "postgresql://rainier@{place}?password={secret}",
        "postgresql://rainier:{secret}",
        "postgressql://rainier:{secret}@{place}",
        "rainier:{secret}@{place}",
        "host=127.0.0.1 password={secret}",
    ],
)
def test_no_error_repeats_a_password(desk, postgres_url, form):
    url = form.format(secret="s3cr" + "et", place=postgres_url.rpartition("@")[2])
    with pytest.raises((InvalidOptionError, UnavailableError)) as error:
        desk.ingest(url)
    assert error.value.__context__ is None
    assert "s3cret" not in "".join(traceback.format_exception(error.value))
