from datetime import date

import pandas as pd
import pytest

import rainier_ab as ab
from rainier_ab.errors import InvalidOptionError
from rainier_ab.market.tables import DOCUMENTS

DAYS = pd.DatetimeIndex(["2024-01-11", "2024-01-12"])
LONG = pd.DataFrame({"symbol": "NA", "date": DAYS, "close": [1.5, 2.5]})
DOWNLOAD = pd.DataFrame(
    {("Close", "NA"): [1.5, 2.5], ("Volume", "NA"): [7, None]}, DAYS.rename("Date")
)


@pytest.mark.parametrize(
    ("frame", "options"),
    [
        (LONG, {}),
        (LONG.iloc[[1, 0]].astype({"symbol": "category"}), {}),
        (LONG.set_index(["symbol", "date"]), {}),
        (LONG.assign(date=[date(2024, 1, 11), "2024-01-12"], close=[1.5, "2.5"]), {}),
        (pd.DataFrame({"NA": [1.5, 2.5]}, DAYS.to_period("D")), {}),
        (pd.DataFrame({"Close": [1.5, 2.5]}, DAYS.tz_localize("Asia/Tokyo")), {"symbol": "NA"}),
        (DOWNLOAD, {}),
        (DOWNLOAD.swaplevel(axis=1), {}),
        (DOWNLOAD.reset_index(), {}),
    ],
)
def test_every_shape_gives_the_same_bars(desk, frame, options):
    desk.ingest(frame, **options)
    assert desk.rows(columns="symbol date close") == [
        ("NA", "2024-01-11", 1.5),
        ("NA", "2024-01-12", 2.5),
    ]


@pytest.mark.filterwarnings("ignore:source")
def test_a_frame_is_listed_by_its_place_and_content(desk):
    news = pd.DataFrame({"date": DAYS, "tickers": [["A", "B"], None], "text": ["Up.", "Down."]})
    first = ab.ingest(desk.workspace, LONG, news)
    assert sorted(desk.rows(DOCUMENTS, "tickers text")) == [("", "Down."), ("A,B", "Up.")]
    assert ab.show(desk.workspace, "sources")["name"].tolist() == first["name"].tolist()
    same, other = (desk.ingest(frame)[0].source for frame in (LONG.copy(), LONG.assign(close=3)))
    assert same == first["source"][0] != other


def test_what_is_no_table_is_refused(desk):
    assert "source 1 (a data frame), row 2: close is 'x'" in desk.refusal(
        LONG.assign(close=[1, "x"]), line=2
    )
    assert "no rows" in desk.refusal(LONG[:0])
    assert "list" in desk.refusal([LONG], kind=InvalidOptionError)
