import gzip
import io
import os
from datetime import UTC, date, datetime
from decimal import Decimal
from zipfile import ZipFile

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rainier_ab.market.readers.dates import parse_date
from rainier_ab.market.tables import PRICES, SOURCES

BARS = [
    ("AAA", "2024-01-02", 1010.25, 1020.5, 1000.0, 1015.75, 1200000.0),
    ("AAA", "2024-01-16", 10.0, 11.0, 9.5, 10.5, 1000.0),
]
HEADER = "Date,Open,High,Low,Close,Volume\n"
FIRST, SECOND = "1010.25,1020.5,1000,1015.75,1200000", "10,11,9.5,10.5,1000"
BODY = f"2024-01-02,{FIRST}\n2024-01-16,{SECOND}\n"
CLEAN = HEADER + BODY


def dated(first, second):
    return f'{HEADER}"{first}",{FIRST}\n"{second}",{SECOND}\n'


SAME_BARS = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", ", ") + "  \n\n",
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "separator after rows": HEADER + BODY.replace("\n", ",\n") + ",,,,,,\n",
    "separator after header": HEADER.replace("\n", ",\n") + BODY,
    "titles": "Price history\nSymbol,AAA\nDate,2024-02-01\n\n" + CLEAN,
    "units and totals": f"{HEADER},USD,USD,USD,USD,shares\n{BODY}Total,,,,1026.25,1201000\n",
    "footer": CLEAN + '"Downloaded as of 02-01-2024 10:00am"\n',
    "two files joined": CLEAN + CLEAN,
    "pandas index": CLEAN.replace("Date", ""),
    "dividend row": CLEAN + "2024-01-10,0.24 Dividend,,,,\n",
    "yahoo's page": CLEAN.replace("Close", "Close Close price adjusted for splits.")
    + "2024-01-10,0.24 Dividend\n",
    "letters": "Date,O,H,L,C,V\n" + BODY,
    "guarded text": CLEAN.replace("2024-01-02", '="2024-01-02"'),
    "quantmod": '"",AAA.Open,AAA.High,AAA.Low,AAA.Close,AAA.Volume\n' + BODY,
    "nasdaq": "Date,Close/Last,Volume,Open,High,Low\n01/16/2024,$10.50,1000,$10.00,$11.00,$9.50\n"
    "01/02/2024,$1015.75,1200000,$1010.25,$1020.50,$1000.00\n",
    "investing": '"Date","Price","Open","High","Low","Vol.","Change %"\n'
    '"01/16/2024","10.50","10.00","11.00","9.50","1.00K","-99%"\n'
    '"01/02/2024","1,015.75","1,010.25","1,020.50","1,000.00","1.20M","0.1%"\n',
    "stooq": "<TICKER>,<PER>,<DATE>,<TIME>,<OPEN>,<HIGH>,<LOW>,<CLOSE>,<VOL>,<OPENINT>\n"
    f"AAA.US,D,20240102,000000,{FIRST},0\nAAA.US,D,20240116,000000,{SECOND},0\n",
    "polish": "Data,Otwarcie,Najwyzszy,Najnizszy,Zamkniecie,Wolumen\n" + BODY,
    "german": "Datum;Eröffnung;Hoch;Tief;Schlusskurs (EUR);Volumen\n"
    "02.01.2024;1.010,25;1.020,5;1.000;1.015,75;1.200.000\n16.01.2024;10;11;9,5;10,50 €;1.000\n",
    "french": "Date;Ouverture;Plus haut;Plus bas;Clôture;Volume\n"
    "2 janv. 2024;1\u202f010,25;1 020,5;1 000;1 015,75;1 200 000\n"
    "16 janv. 2024;10;11;9,5;10,5;1 000\n",
    "swiss": CLEAN.replace("1010.25", "1'010.25").replace(",", ";"),
    "indian": "Date,Series,Prev Close,Open Price,High Price,Low Price,Last Price,Close Price,"
    "Volume\n"
    '02-Jan-2024,EQ,1,1010.25,1020.5,1000,2,1015.75,"12,00,000"\n'
    "16-Jan-2024,EQ,1,10,11,9.5,2,10.5,1000\n",
    "day first": dated("02/01/2024", "16/01/2024"),
    "short years": dated("1/2/24", "1/16/24"),
    "short years, day first": dated("02.01.24", "16.01.24"),
    "month names": dated("Jan 2, 2024", "Tuesday, 16 January 2024"),
    "chinese": dated("2024年1月2日", "2024年1月16日"),
    "serial days": dated(45293, 45307),
    "unix seconds": dated(1704205800, 1705415400),
    "unix nanoseconds": dated(1704171600 * 10**9, 1705381200 * 10**9),
    "digits only": dated(202401021600, 20240116160000),
    "offsets": dated("2024-01-02 23:30:00-05:00", "2024-01-16T00:00:00+09:00"),
    "clock": dated("1/2/2024 4:00:00 PM", "1/16/2024 16:00"),
    "ticker in name": "date,open,high,low,close,volume,Name\n" + BODY.replace("\n", ",AAA\n"),
    "flat wide": "Date,AAA.Open,AAA.High,AAA.Low,AAA.Close,AAA.Volume\n" + BODY,
    "flat wide, field first": "Date,Open_AAA,High_AAA,Low_AAA,Close_AAA,Volume_AAA\n" + BODY,
    "yfinance": "Price,Open,High,Low,Close,Volume\nTicker,AAA,AAA,AAA,AAA,AAA\nDate,,,,,\n" + BODY,
    "by ticker": "Ticker,AAA,AAA,AAA,AAA,AAA\nPrice,Open,High,Low,Close,Volume\nDate,,,,,\n" + BODY,
    "json": pd.read_csv(io.StringIO(CLEAN)).to_json(orient="records"),
    "gzip": gzip.compress(CLEAN.encode()),
}

REFUSED = {
    "": "it is empty",
    HEADER: "no rows",
    "<!DOCTYPE html>\n<html><body>Slow down</body></html>": "HTML",
    BODY: "header",
    "Date,Open\n2024-01-02,1\n": "no known table",
    HEADER + "2024-01-02,null,null,null,null,null\n": "no row has a close",
    dated("01/02/2024", "01/03/2024"): "line 2: date is '01/02/2024'. That is ambiguous",
    dated("13/01/2024", "01/16/2024"): "line 3: date is '01/16/2024'",
    dated("2024-01-02", "2024-02-30"): "line 3: date is '2024-02-30'",
    dated("2024-01-02", "0224-01-16"): "line 3: date is '0224-01-16'",
    dated("2024-01-02", ""): "line 3: date is empty",
    dated("2024-01-03 05:00", "2024-01-17 05:00"): "line 2: date is '2024-01-03 05:00'. That may",
    "Date;Close\n2024-01-02;1.234\n": "line 2: close is '1.234'. Its mark may be",
    'Date,Close\n2024-01-02,"1,234"\n': "--decimal",
    "Date;Close\n2024-01-02;1,5\n2024-01-03;1,6\n2024-01-04;1.7\n": "line 4: close is '1.7'",
    CLEAN + "\n2024-01-17,about 10,11,9,10,5\n": "line 5: open is 'about 10'",
    CLEAN + "2024-01-17,#DIV/0!,11,9,10,5\n": "line 4: open is '#DIV/0!'",
    CLEAN + "2024-01-17,inf,11,9,10,5\n": "line 4: open is 'inf'",
    CLEAN + "2024-01-17,10,11": "line 4: this row has 3 cells",
    CLEAN + "2024-01-17,1,010.25,11,9,10,5\n": "line 4: this row has 7 cells",
    HEADER + "2024-01-17,1,010.25,11,9,10,5\n": "line 2: this row has 7 cells",
    HEADER + '"' + BODY: "line 2: a quote opens",
    "Date,Close\n" + "".join(f"2024-{month:02}-01,1\n" for month in range(1, 9)): "monthly bars",
    "Date,Close\n".encode("utf-16-le"): "--encoding utf-16",
    "Date,Close,Close\n2024-01-02,1,2\n": "two columns",
    "Date,Open,Adj Close\n2024-01-02,1,2\n": "adjusted close",
    "Date,Symbol,Quantity,Price\n2024-01-02,AAA,5,10\n": "list of trades",
    "Date,AAA,BBB\n2024-01-02,1,\n": "no bar at all for BBB",
    "Datum;Schluß\n".encode("cp1252"): "--encoding",
    b"PAR1 cut short": "damaged",
    b"PK\x03\x04 cut short": "not a workbook",
    "[" * 100_000: "nested too deeply",
}


@pytest.mark.parametrize("form", SAME_BARS)
def test_each_form_gives_the_same_bars(desk, form):
    desk.take(SAME_BARS[form])
    assert desk.rows() == BARS
    assert desk.take(CLEAN).unchanged == 2
    assert desk.store.revision == 1


@pytest.mark.parametrize("content", REFUSED, ids=list(REFUSED.values()))
def test_a_refusal_names_its_cause_and_stores_nothing(desk, content):
    message = desk.refusal(desk.save("BBB.csv", CLEAN), desk.save("AAA.csv", content))
    assert message.startswith("AAA.csv") and REFUSED[content] in message


@pytest.mark.parametrize(
    ("content", "options", "bar"),
    [
        ("Date,Close\n01/02/2024,5\n", {"date_order": "dmy"}, ("AAA", "2024-02-01", 5)),
        ("Date,Close\n01/02/2024,5\n", {"date_order": "mdy"}, ("AAA", "2024-01-02", 5)),
        ("Date,Close\n03.04.2025,5\n", {"date_order": "mdy"}, ("AAA", "2025-03-04", 5)),
        ("Date,Close\n03.04.2025,5\n", {}, ("AAA", "2025-04-03", 5)),
        ("Date;Close\n2024-01-02;1.234\n", {"decimal": ","}, ("AAA", "2024-01-02", 1234)),
        ("Date;Close\n2024-01-02;1.234\n", {"decimal": "."}, ("AAA", "2024-01-02", 1.234)),
        ("Date,Close\n2024-01-02,5\n", {"symbol": "brk/b"}, ("BRK.B", "2024-01-02", 5)),
        ("Date,AAA,B\n2024-01-02,5,\n", {"skip_failed": True}, ("AAA", "2024-01-02", 5)),
        (
            "Datum\tSchluß\n2.1.2024\t5\n".encode("utf-16"),
            {"encoding": "utf-16"},
            ("AAA", "2024-01-02", 5),
        ),
    ],
)
def test_an_option_settles_what_is_ambiguous(desk, content, options, bar):
    desk.take(content, **options)
    assert desk.rows(columns="symbol date close") == [bar]


@given(st.dates(date(1960, 1, 1), date(2059, 12, 31)))
def test_any_day_is_read_back_from_each_form(day):
    forms = {"%d/%m/%y": "dmy", "%m-%d-%Y": "mdy", "%Y%m%d": "ymd", "%A %d %B %Y": "dmy"}
    for form, order in forms.items():
        assert parse_date(day.strftime(form)).days[order] == day


def test_midnight_utc_exported_in_new_york_keeps_its_day(desk):
    desk.take(dated("2024-01-01 19:00:00-05", "2024-01-07 19:00:00-05"))
    assert desk.rows(columns="date") == [("2024-01-02",), ("2024-01-08",)]


@pytest.mark.parametrize(
    "content",
    [
        "Date,LOW,OPEN,C\n2024-01-02,1,2,3\n",
        ",LOW,OPEN,C\n2024-01-02,1,2,3\n",
        "Symbol,2024-01-02\nLOW,1\nOPEN,2\nC,3\n",
        "Price,Close,Close,Close\nTicker,LOW,OPEN,C\nDate,,,\n2024-01-02,1,2,3\n",
    ],
)
def test_tickers_that_look_like_headings(desk, content):
    desk.take(content, "wide.csv")
    assert desk.rows(columns="symbol close") == [("C", 3), ("LOW", 1), ("OPEN", 2)]


def test_a_wide_file_of_volumes_is_not_read_as_closes(desk):
    assert "'volume'" in desk.refusal(desk.save("volume.csv", "Date,A,B\n2024-01-02,1,2\n"))


@pytest.mark.parametrize(
    ("name", "symbol"),
    [
        ("brk-b.us.txt", "BRK.B"),
        ("aapl_us_d.csv", "AAPL"),
        ("AAPL Historical Data (1).csv", "AAPL"),
        ("MSFT_2020-01-01_2024-01-01.CSV", "MSFT"),
        ("^GSPC.csv", "^GSPC"),
        ("Download Data - STOCK_US_XNAS_AAPL.csv", "AAPL"),
        ("NASDAQ_AAPL, 1D.csv", "AAPL"),
        ("BATS.L.csv", "BATS.L"),
        ("RELIANCE.NS.csv", "RELIANCE.NS"),
        ("PRICES.CSV", None),
        ("BCpC.csv", "BC-PC"),
        ("aapl (1).csv", "AAPL"),
        ("Some Company Stock Price History.csv", None),
        ("Ford Stock Price History.csv", None),
        ("apple stock prices.csv", None),
        ("NA.csv", "NA"),
        ("symbol=IBM/part-0.csv", "IBM"),
        ("prices.csv", None),
        ("HistoricalData_1704205800123.csv", None),
    ],
)
def test_a_file_with_no_symbol_column_is_named_after_its_symbol(desk, name, symbol):
    if symbol is None:
        assert "--symbol" in desk.refusal(desk.save(name, CLEAN))
    else:
        desk.take(CLEAN, name)
        assert set(desk.rows(columns="symbol")) == {(symbol,)}


@pytest.mark.parametrize("symbol", ["../x", "a|b", "=1+1", "<script>", "A';--", "A" * 99, ""])
def test_a_symbol_that_is_no_ticker_is_refused(desk, symbol):
    path = desk.save("p.csv", f"symbol,date,close\nA,2024-01-02,1\n{symbol},2024-01-02,1\n")
    assert "symbol" in desk.refusal(path, line=3)
    assert desk.ingest(path, skip_failed=True)[0].refused == 1
    assert desk.rows(columns="symbol") == [("A",)]


def test_parquet_as_pandas_and_databases_write_it(desk):
    frame = pd.read_csv(io.StringIO(CLEAN), index_col=0, parse_dates=True).tz_localize("Asia/Tokyo")
    desk.take(pd.concat({"AAA": frame}, axis=1).swaplevel(axis=1).to_parquet(), "wide.parquet")
    assert desk.rows() == BARS
    typed = {
        "ticker": pa.array(["BBB"]).dictionary_encode(),
        "date": [20240102],
        "open": pa.array([10.1], pa.float32()),
        "close": [Decimal("10.30")],
    }
    pq.write_table(pa.table(typed), desk.folder / "typed.parquet")
    desk.ingest(desk.folder / "typed.parquet")
    assert desk.rows()[-1] == ("BBB", "2024-01-02", 10.1, None, None, 10.3, None)


def test_a_workbook_with_a_cover_and_a_sheet_for_each_symbol(desk):
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["My prices"])
    for title in ("AAA", "TRUE"):
        sheet = book.create_sheet(title)
        sheet.append([])
        sheet.append(HEADER.strip().split(","))
        for _, day, *numbers in BARS:
            sheet.append([datetime.fromisoformat(day), *numbers])
    book.save(content)
    reports = desk.ingest(desk.save("prices.xlsx", content.getvalue()))
    assert desk.rows() == BARS + [("TRUE", *bar[1:]) for bar in BARS]
    assert [report.added for report in reports] == [2, 2, 0]


def test_workbooks_that_pandas_writes_with_merged_cells(desk):
    bars = pd.read_csv(io.StringIO(CLEAN), index_col=0, parse_dates=True)
    wide = pd.concat({"AAA": bars, "B": bars}, axis=1, names=["Ticker", "Price"])
    for frame in (wide, wide.swaplevel(axis=1).sort_index(axis=1), wide.stack(0)):
        frame.to_excel(content := io.BytesIO())
        report = desk.take(content.getvalue(), "prices.xlsx")
        assert report.added + report.unchanged == 4
    assert desk.rows() == BARS + [("B", *bar[1:]) for bar in BARS]


def test_an_opendocument_spreadsheet(desk):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = ["".join(map(cell.format, line.split(","))) for line in CLEAN.splitlines()]
    table = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with ZipFile(content := io.BytesIO(), "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f'<table:table table:name="Sheet1">{table}</table:table>')
    desk.take(content.getvalue(), "AAA.ods")
    assert desk.rows() == BARS


def test_a_folder_passes_over_what_is_not_data(desk):
    for name in ("a/AAA.csv", ".git/BBB.csv", "~$book.xlsx", "README.md", "chart.png"):
        desk.save(name, CLEAN)
    stored, passed_over = desk.ingest(desk.folder)
    assert (stored.name, stored.added, stored.last) == ("a/AAA.csv", 2, date(2024, 1, 16))
    assert (passed_over.name, passed_over.table) == ("chart.png", "")
    (entry,) = desk.store.read(SOURCES).to_pylist()
    assert entry["name"] == "a/AAA.csv"
    assert desk.store.read(PRICES)["source"].to_pylist() == [entry["source"]] * 2


def test_rows_that_cannot_be_bars_are_refused_and_odd_ones_kept(desk):
    rows = "2024-01-02,0,0,0,0,0\n2024-01-03,0,11,9,12,5\n2024-01-04,-1,11,9,10,5\n"
    report = desk.take(HEADER + rows)
    assert desk.rows() == [("AAA", "2024-01-03", None, 11, 9, 12, 5)]
    assert report.refused == 2 and "from line 2" in report.notes[-1]


def test_swapped_headings_are_pointed_out(desk):
    assert "high below their low" in desk.take(CLEAN.replace("High,Low", "Low,High")).notes[-1]


def test_a_bar_on_a_shut_day_is_stored_with_a_note(desk):
    report = desk.take(dated("2024-11-29", "2025-01-09"))
    assert report.added == 2
    assert "1 bars, from 2025-01-09" in report.notes[-1]


@pytest.mark.parametrize(("hour", "added"), [(3, 1), (17, 1), (19, 2)])
def test_a_bar_is_finished_only_after_its_own_close(desk, hour, added):
    # That day the market shut at 13:00 in New York, which is 18:00 UTC.
    now = datetime(2024, 11, 29, hour, tzinfo=UTC)
    report = desk.take(dated("2024-11-27", "2024-11-29"), now=now)
    assert (report.added, report.refused) == (added, 2 - added)


@pytest.mark.parametrize(
    ("saved", "added"),
    [
        ("2024-01-13T17:00Z", 1),  # The weekend before.
        ("2024-01-16T13:00Z", 1),  # Before the open.
        ("2024-01-16T17:00Z", 1),
        ("2024-01-16T21:15Z", 2),
        ("1980-01-01T00:00Z", 2),
    ],
)
def test_a_bar_saved_before_its_close_stays_unfinished(desk, saved, added):
    path = desk.save("AAA.csv", CLEAN)
    os.utime(path, (0, datetime.fromisoformat(saved).timestamp()))
    assert desk.ingest(path)[0].added == added


def test_the_command_hands_its_options_to_the_reader(desk, cli):
    path = desk.save("x.csv", "Tag;Wert\n03.04.2025;1,5\n")
    options = ["--columns", "date=Tag,close=Wert", "--date-order", "mdy", "--symbol", "B"]
    assert cli(desk.workspace, "ingest", path, *options).status == 0
    path = desk.save("x.csv", "rank,symbol,long_short\n1,B,Long in\n")
    options = ["--date", "2025-03-04", "--book", "top100", "--format", "json"]
    assert cli(desk.workspace, "ingest", path, *options).json[0]["first"] == "2025-03-04"
    assert desk.rows(columns="symbol date close") == [("B", "2025-03-04", 1.5)]


def test_the_reference_inputs(desk, shared):
    inputs = shared / "inputs"
    assert "HTML" in desk.refusal(inputs / "error-page.csv")
    assert "4 and 5 conflict for BBB 2024-01-02" in desk.refusal(
        inputs / "repeated-dates.csv", line=5
    )
    desk.ingest(inputs / "AAA.csv")
    assert desk.rows(columns="open high low close") == [(10, 10.5, 9.5, 10), (10, 10.6, 9.8, 10.4)]
    desk.ingest(inputs / "yfinance-download.csv", inputs / "word-tickers.csv")
    symbols = [symbol for (symbol,) in desk.rows(columns="symbol")]
    assert symbols == ["AAA"] * 3 + ["BRK.B"] * 2 + ["NA", "ON", "TRUE"]


def test_the_reference_market_is_stored_as_published(real_template, shared):
    published = pd.read_parquet(shared / "market" / "stock_prices.parquet")
    stored = real_template.store.read(PRICES, columns=list(published)).to_pandas()
    stored = stored.sort_values(["symbol", "date"], ignore_index=True)
    published = published.sort_values(["symbol", "date"], ignore_index=True)
    pd.testing.assert_frame_equal(stored, published, check_dtype=False, check_exact=True)


def test_the_command_prints_data_and_warnings_apart(desk, cli):
    printed = cli(desk.workspace, "ingest", desk.save("A.csv", CLEAN + "2024-01-17,,,,,\n"))
    assert printed.out.split()[8:14] == ["A.csv", "prices", "2", "0", "0", "1"]
    assert "line 4" in printed.err
    (report,) = cli(desk.workspace, "ingest", desk.folder, "--format", "json").json
    assert (report["added"], report["unchanged"], report["first"]) == (0, 2, None)


def test_a_total_beside_tickers_is_no_ticker(desk):
    report = desk.take("Date,AAPL,MSFT,Total,Remarks\n2024-01-16,1,2,3,checked\n", "wide.csv")
    assert desk.rows(columns="symbol close") == [("AAPL", 1), ("MSFT", 2)]
    assert any("'Total'" in note for note in report.notes)
