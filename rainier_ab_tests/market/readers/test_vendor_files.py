"""Vendors' own headings, symbols and units, and tables that only look like prices."""

import numpy as np
import pandas as pd
import pytest

from rainier_ab.errors import InvalidFileError, InvalidOptionError
from rainier_ab.market.readers.batch import Options
from rainier_ab.market.readers.files import read_path
from rainier_ab.market.symbols import canonical_symbol
from rainier_ab.market.tables import SERIES

BAR = ("ACME", "2024-02-12", 20, 21.5, 19, 20.5, 1_200_000)
STRANGE = 'Report\nsec,when,first,top,bottom,"final, USD",shares\n' + ",".join(map(str, BAR))
MAPPING = {"symbol": "sec", "date": "When", "open": "first", "high": "top", "low": "bottom"}
MAPPING |= {"close": "final, USD", "volume": "shares"}


@pytest.mark.parametrize(
    ("name", "bar"),
    [
        ("flat-file.csv", BAR),
        ("broker-klines.csv", BAR),
        ("daily.csv", ("009999.SZ", "2024-03-11", *BAR[2:])),
    ],
)
def test_the_reference_exports(desk, shared, name, bar):
    desk.ingest(shared / "inputs" / name)
    assert desk.rows()[0] == bar


@pytest.mark.parametrize(
    ("content", "volume"),
    [
        ("ts_code,trade_date,close,vol\n600000.SH,20240212,10,50", 5000),
        ("ts_code,trade_date,close,vol\n00700.HK,20240212,10,50", 50),
        ("symbol,date,close,volume\n000001.SZ,20240212,10,50", 50),
        ("代码,日期,收盘,成交量(手)\n000001,20240212,10,50", 5000),
        ("代码,日期,收盘,成交量,成交额\n000001,20240212,10,50,50100", 5000),
        ("代码,日期,收盘,成交量,成交额\n000001,20240212,10,50,501", 50),
    ],
)
def test_volume_in_lots(desk, content, volume):
    desk.take(content)
    assert desk.rows(columns="volume") == [(volume,)]


@pytest.mark.parametrize("columns", [MAPPING, ",".join(map("=".join, MAPPING.items()))])
def test_headings_can_be_mapped(desk, columns):
    desk.take(STRANGE, columns=columns)
    assert desk.rows() == [BAR]


def test_a_mapped_heading_goes_before_a_known_one(desk):
    desk.take("date,open,close,last\n2024-02-12,1,2,3\n", columns="close=last,open=close")
    assert desk.rows(columns="open close") == [(2, 3)]


@pytest.mark.parametrize("content", [STRANGE, STRANGE.replace("when", "date")])
def test_unknown_headings_are_listed_with_the_option(desk, content):
    message = desk.refusal(desk.save("AAA.csv", content))
    assert "bottom" in message and "--columns FIELD=HEADING" in message


def test_a_column_that_may_be_a_missing_field_is_pointed_out(desk):
    note = desk.take("symbol,date,high,low,close,first\nA,2024-02-12,1,1,1,1\n").notes[0]
    assert "['first']" in note and "--columns open=" in note


@pytest.mark.parametrize(
    ("columns", "kind", "cause"),
    [
        ("clsoe=px", InvalidOptionError, "'close'"),
        ("close", InvalidOptionError, "FIELD=HEADING"),
        ("close=Px1", InvalidFileError, "['date', 'px']"),
    ],
)
def test_a_wrong_mapping_is_refused(desk, columns, kind, cause):
    path = desk.save("A.csv", "date,px\n2024-02-12,1\n")
    assert cause in desk.refusal(path, columns=columns, kind=kind)


@pytest.mark.parametrize(
    ("symbol", "spellings"),
    [
        ("BC-PC", ["BCpC", "BC.PR.C", "BC.PRC", "BC PRC", "BC^C", "bc-pc", "NYSE:BC/PC"]),
        ("BCPC", ["bcpc", "Bcpc", "US.BCPC"]),
        ("T-PA", ["TpA"]),
        ("AAA.PA", ["aaa.pa"]),
        ("CEZ.PR", []),
        ("ABC.P", ["ABCp"]),
        ("ABC.W", ["ABCw", "ABC-W"]),
        ("ABC.WS", ["ABCws"]),
        ("ABC.U", ["ABCu", "ABC/U"]),
        ("ABC.R", ["ABCr"]),
        ("MU", ["Mu", "mu"]),
    ],
)
def test_one_spelling_for_each_security(symbol, spellings):
    assert {*map(canonical_symbol, [symbol, *spellings])} == {symbol}


def test_a_preferred_share_never_overwrites_a_stock(desk, shared):
    desk.ingest(shared / "inputs" / "preferred-share.csv")
    desk.take("date,close\n2024-02-12,21\n", "BCpC.csv")
    desk.take("date,BCpC,BCPC\n2024-02-13,22,121\n", "wide.csv")
    desk.take("date,Close_BCpC\n2024-02-14,23\n", "wide.csv")
    closes = [("BC-PC", close) for close in (21, 22, 23)] + [("BCPC", 120.5), ("BCPC", 121)]
    assert desk.rows(columns="symbol close") == closes


@pytest.mark.parametrize(("options", "name"), [({}, "rf"), ({"series": "ff"}, "ff_rf")])
def test_factors_are_series(desk, shared, options, name):
    desk.take("date,close\n2024-02-12,19\n", "RF.csv")
    path = shared / "inputs" / "daily-factors.csv"
    assert "--lag" in desk.refusal(path)
    assert desk.ingest(path, lag=1, **options)[0].added == 32
    assert (name, "2024-02-12", "2024-02-13", 0.021) in desk.rows(
        SERIES, "series date published value"
    )
    assert desk.closes() == [19]


@pytest.mark.parametrize(
    "columns",
    [
        {"AAA": [0.01, -0.02, 0.01, -0.01], "RF": 0.02},
        {"AAA": [1.5, -2.5, 1.2, 3], "BBB": [-1.1, 2, 4, 1]},
        {"AAA": [0.01, 0.03, 0.002, 0.02], "BBB": [0.02, 0.004, 0.01, 0.03]},
        {"AAA": [1.01, 0.98, 1.003, 1.02], "BBB": [0.995, 1.012, 1.0, 0.97]},
        {"Mkt-RF": 1, "RF": 0.02},
        {"symbol": "AAA", "close": [0.01, -0.02, 0.01, -0.01]},
    ],
)
def test_returns_are_not_closes(desk, columns):
    frame = pd.DataFrame({"date": pd.date_range("2024-02-12", periods=4), **columns})
    assert "--lag" in desk.refusal(frame)


def test_penny_stocks_are_closes(desk):
    closes = {"aaa": [0.02, 0.021, 0.04, 0.038], "bbb": [0.5, -1, 0.55, 0.5]}
    frame = pd.DataFrame({"date": pd.date_range("2024-02-12", periods=4), **closes})
    assert desk.ingest(frame)[0].added == 7


def test_a_download_with_no_adjusted_close_is_adjusted_already(desk, shared):
    path = shared / "inputs" / "yfinance-download.csv"
    assert read_path(path, desk.workspace.calendar, Options())[0].is_adjusted


def test_an_adjusted_close_that_is_mapped_to_the_close_stays_adjusted(desk):
    path = desk.save("A.csv", "date,close,adjClose\n2024-02-12,2,1\n")
    (batch,) = read_path(path, desk.workspace.calendar, Options(columns="close=adjClose"))
    assert batch.is_adjusted


def test_symbols_from_names_are_said_once(desk):
    content = "date,open,high,low,close\n2024-02-12,1,1,1,1\n"
    (note,) = desk.take(content, "S0.csv").notes
    assert "S0" in note and not desk.take(content, "S0.csv", symbol="S0").notes
    for number in range(40):
        desk.save(f"S{number}.csv", content)
    (note,) = [note for report in desk.ingest(desk.folder) for note in report.notes]
    assert "39 more" in note


@pytest.mark.parametrize(("label", "warnings"), [("", 1), ("Long in", 0)])
def test_a_book_with_no_labels_is_pointed_out(desk, label, warnings):
    rows = f"2024-02-12,1,A,X,Long in\n2024-02-13,1,A,X,{label}\n2024-02-13,2,B,X,\n"
    notes = desk.take("date,rank,symbol,sector,long_short\n" + rows, "top100.csv").notes
    assert ["2024-02-13" in note for note in notes] == [True] * warnings


def test_too_many_columns_are_refused_before_their_headings_are_read(desk, monkeypatch):
    monkeypatch.delattr("rainier_ab.market.readers.formats.field_of")
    content = "date," + ",".join(f"C{number}" for number in range(100_001))
    assert "100,000 columns" in desk.refusal(desk.save("wide.csv", content))


@pytest.mark.parametrize("symbols", [["AAA"], ["AAA", "BBB", "CCC"]])
def test_gross_returns_are_told_from_prices_near_one(desk, symbols):
    days = pd.bdate_range("2024-02-20", periods=27, name="date")
    noise = np.random.default_rng(0).normal(size=(len(days), len(symbols)))
    gross, pegged = (pd.DataFrame(1 + size * noise, days, symbols) for size in (0.01, 0.0002))
    assert "--lag" in desk.refusal(desk.save("wide.csv", gross.to_csv()))
    for prices in (gross.cumprod(), pegged.add_suffix("X")):
        assert desk.take(prices.to_csv(), "wide.csv").added == noise.size


@pytest.mark.parametrize(
    "headings", ["opn,hi,lo,cls", "OPN,HI,LO,CLS", "Op,Hgh,Lw,Cl", "apre,alto,basso,fine"]
)
def test_unknown_headings_of_a_bar_are_no_tickers(desk, headings):
    path = desk.save("AAA.csv", f"date,{headings}\n2024-02-12,50,52,49,51\n")
    assert "--columns" in desk.refusal(path)
    fields = zip(["open", "high", "low", "close"], headings.split(","), strict=True)
    desk.ingest(path, columns=dict(fields))
    assert desk.rows(columns="symbol open high low close") == [("AAA", 50, 52, 49, 51)]


@pytest.mark.parametrize(
    "content", ["aapl,msft,f,ge\n2024-02-12,187,415,13,139", "A,B,D,E\n2024-02-12,50,52,49,51"]
)
def test_four_tickers_are_no_bar(desk, content):
    assert desk.take(f"date,{content}\n", "wide.csv").added == 4
