import io
from datetime import date, time

import openpyxl
import pandas as pd
import pytest

from rainier_ab.market.readers.batch import Options
from rainier_ab.market.readers.files import read_path
from rainier_ab.market.tables import ACTIONS

HEADER = "symbol,date,action,value,new_symbol\n"
DAYS = ["2024-02-12", "2024-02-13", "2024-02-14", "2024-02-15"]


def bars(**columns):
    return pd.DataFrame({"date": DAYS, **columns}).to_csv(index=False)


def is_adjusted(desk, content):
    (batch,) = read_path(desk.save("AAA.csv", content), desk.workspace.calendar, Options())
    return batch.is_adjusted


@pytest.mark.parametrize(
    ("written", "stored"),
    [
        ("split,4,", ("split", 4, None)),
        ("Stock Split,4:1,", ("split", 4, None)),
        ("split,3-for-2,", ("split", 1.5, None)),
        ("reverse split,1/10,", ("split", 0.1, None)),
        ("split,1 for 8,", ("split", 0.125, None)),
        ("split,0.333333,", ("split", 0.333333, None)),
        ("split,4:01:00 AM,", ("split", 4, None)),
        ("Special dividend,$16.50,", ("dividend", 16.5, None)),
        ("Spin-off,,", ("spin_off", None, None)),
        ("spin_off,24.5,", ("spin_off", 24.5, None)),
        ("ticker change,,brk-b", ("rename", None, "BRK.B")),
        ("rename,,NA", ("rename", None, "NA")),
        ("Delisted,0,", ("delisting", 0, None)),
        ("delisting,,", ("delisting", None, None)),
        ("real,,", ("real", None, None)),
        ("bad bar,,", ("bad_bar", None, None)),
    ],
)
def test_each_kind_in_its_usual_spellings(desk, written, stored):
    desk.take(f"{HEADER}aaa,2024-02-13,{written}\n", "actions.csv")
    assert desk.rows(ACTIONS) == [("AAA", "2024-02-13", *stored)]


@pytest.mark.parametrize(
    ("written", "column"),
    [
        *[(f"split,{value},", "value") for value in ("", 0, 1, -2, "4:0", "two")],
        *[(f"split,{value},", "value") for value in ("10-Jan", "1/10/2024", 45301, 0.167361111)],
        ("reverse split,10,", "value"),
        *[(f"dividend,{value},", "value") for value in ("", 0, -1, "4:1", "2%")],
        ("spin_off,-1,", "value"),
        ("delisting,-1,", "value"),
        ("rename,,", "new_symbol"),
        ("rename,,aaa", "new_symbol"),
        ("merger,5,", "action"),
        (",5,", "action"),
    ],
)
def test_a_wrong_cell_is_refused_by_line_and_column(desk, written, column):
    content = f"{HEADER}BBB,2024-02-13,split,2,\nAAA,2024-02-13,{written}\n"
    assert f": {column} " in desk.refusal(desk.save("actions.csv", content), line=3)


def test_two_dividends_add_up_and_a_repeated_row_counts_once(desk):
    rows = ["dividend,0.5,", "dividend,0.5,", "special dividend,0.5,", "dividend,2,", "split,2,"]
    desk.take(HEADER + "".join(f"AAA,2024-02-13,{row}\n" for row in rows))
    assert desk.rows(ACTIONS, "action value") == [("dividend", 3), ("split", 2)]


def test_two_splits_on_a_day_conflict(desk):
    path = desk.save("a.csv", f"{HEADER}A,2024-02-13,split,2,\nA,2024-02-13,split,3,\n")
    assert "lines 2 and 3" in desk.refusal(path, line=3)


@pytest.mark.parametrize(
    "content",
    [
        "Date,Dividends,Stock Splits\n2024-02-13 00:00:00-05:00,0.25,0.0\n"
        "2024-02-14 00:00:00-05:00,0.0,4.0\n",
        "Ticker;Date;Ex-Date;Type;Ratio;Amount;Description\n"
        "AAA;02.01.2024;13.02.2024;Cash Dividend;;0,25;Q1\nAAA;02.01.2024;14.02.2024;Split;4:1;;\n",
    ],
)
def test_other_layouts(desk, content):
    desk.take(content, "AAA_actions.csv")
    assert desk.rows(ACTIONS) == [
        ("AAA", "2024-02-13", "dividend", 0.25, None),
        ("AAA", "2024-02-14", "split", 4, None),
    ]


def test_ratios_that_a_spreadsheet_took_for_a_time_or_a_date(desk):
    def saved(value):
        book = openpyxl.Workbook()
        book.active.append(HEADER.strip().split(","))
        book.active.append(["AAA", date(2024, 2, 13), "split", value])
        book.save(content := io.BytesIO())
        return desk.save("actions.xlsx", content.getvalue())

    assert "value" in desk.refusal(saved(date(2024, 1, 10)), line=2)
    desk.ingest(saved(time(1, 10)))
    assert desk.rows(ACTIONS, "value") == [(0.1,)]


@pytest.mark.parametrize(
    ("split", "dividend", "none"),
    [
        ("splitFactor", "divCash", 1),
        ("Stock Splits", "Dividends", 0),
        ("8. split coefficient", "7. dividend amount", 1),
        ("split_ratio", "ex-dividend", None),
    ],
)
def test_a_price_file_brings_its_own_actions(desk, split, dividend, none):
    columns = {split: [none, none, 4, none], dividend: [0, 0.5, 0, 0]}
    desk.take(bars(close=[80, None, 20, 20], **columns))
    assert desk.rows(ACTIONS, "date action value") == [
        ("2024-02-13", "dividend", 0.5),
        ("2024-02-14", "split", 4),
    ]


@pytest.mark.parametrize(
    "columns", [{"dividend": 0.96}, {"split_factor": [4, 4, 1, 1]}, {"split": "train"}]
)
def test_a_column_that_lists_no_events_is_passed_over(desk, columns):
    assert desk.take(bars(close=20, **columns)).added == 4
    assert desk.rows(ACTIONS) == []


@pytest.mark.parametrize(
    ("content", "table"),
    [
        ("symbol,sector,dividend,ex_date\nA,Energy,4.2,2024-02-13\n", "stocks"),
        ("date,symbol,type,title\n2024-02-13,A,dividend,A raises its payout\n", "documents"),
        ("date,published,dividend\n2024-02-13,2024-02-14,70\n", "series"),
        ("date,AAA,KIND\n2024-02-13,1,2\n", "prices"),
    ],
)
def test_other_tables_with_like_headings(desk, content, table):
    assert desk.take(content).table == table


def test_a_wide_download_with_actions(desk):
    own = pd.DataFrame({"Close": 20.0, "Dividends": [0, 0.5, 0, 0], "Stock Splits": 0.0}, DAYS)
    wide = pd.concat({"AAA": own, "BBB": own[2:]}, axis=1, names=["Ticker", "Price"])
    content = wide.swaplevel(axis=1).rename_axis("Date").to_csv()
    assert desk.take(content).added == 6 and is_adjusted(desk, content)
    assert desk.rows(ACTIONS) == [("AAA", "2024-02-13", "dividend", 0.5, None)]


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"close": 20}, False),
        ({"close": 20, "divCash": 0, "splitFactor": 1}, False),
        ({"close": 20, "adj_close": None}, False),
        ({"close": 20, "adj_close": 19}, True),
        ({"adj_close": 19}, True),
        ({"Close": 20, "Dividends": 0, "Stock Splits": 0}, True),
    ],
)
def test_whether_prices_hold_their_dividends(desk, columns, expected):
    assert is_adjusted(desk, bars(**columns)) is expected


RAW, STEADY = [80, 80, 20, 20], [400, 440, 420, 380]


@pytest.mark.parametrize(
    "columns",
    [
        {"close": RAW, "volume": [100, 110, 420, 380], "adj_volume": STEADY},
        {"close": RAW, "volume": [100, 110, 420, 380], "split": [1, 1, 4, 1]},
        {"close": RAW, "volume": [100, 110, 420, 380]},
        {"close": [2, 2, 20, 20], "volume": [4000, 4400, 420, 380]},
        {"volume": [100, 110, 420, 380], "split": [1, 1, 4, 1]},
        {"volume": STEADY, "split": [1, 1, 4, 1]},
        # The source has adjusted the volume, and not the close.
        {"close": RAW, "volume": STEADY},
        # It has adjusted both, as Yahoo does.
        {"close": 20, "volume": STEADY, "Stock Splits": [0, 0, 4, 0]},
        # A large dividend changes no count of shares.
        {"close": [28.4, 28.4, 20, 20], "volume": STEADY},
    ],
)
@pytest.mark.parametrize("newest_first", [False, True])
def test_volume_is_on_the_basis_of_the_prices(desk, columns, newest_first):
    header, *rows = bars(adj_close=20, **columns).splitlines()
    desk.take("\n".join([header, *sorted(rows, reverse=newest_first)]))
    assert desk.rows(columns="close volume") == [(20, volume) for volume in STEADY]


def test_raw_and_adjusted_columns_side_by_side(desk, shared):
    desk.ingest(shared / "inputs" / "ACME.csv")
    assert desk.rows()[0] == ("ACME", "2024-02-12", 20, 21.5, 19, 20.5, 1_200_000)
    assert desk.rows(ACTIONS) == [("ACME", "2024-02-16", "split", 4, None)]
