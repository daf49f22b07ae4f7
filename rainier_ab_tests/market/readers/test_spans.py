from rainier_ab.errors import InvalidOptionError
from rainier_ab.market.changes import changes_since
from rainier_ab.market.money_flow import read_backfills
from rainier_ab.market.tables import ACTIONS, ADJUSTED_SPANS
from rainier_ab.window import Window

RAW = "date,close\n2024-01-08,100\n2024-01-09,100\n2024-01-10,98\n"
DIVIDEND = "symbol,date,action,value\nAAA,2024-01-10,dividend,{}\n"
FLOW = "symbol,flow_date,capital_flow_direction,captured_at\nAAA,2024-01-10,+,2024-03-01 22:00Z\n"


def spans(desk):
    rows = desk.store.read(ADJUSTED_SPANS).to_pylist()
    return [(row["symbol"], row["first"].day, row["last"].day) for row in rows]


def test_raw_prices_have_no_span_and_their_dividends_are_announced(desk):
    desk.take(RAW)
    report = desk.take(DIVIDEND.format(2), "actions.csv")
    assert (spans(desk), report.added, "--adjusted" in report.notes[-1]) == ([], 1, True)
    assert desk.take(DIVIDEND.format(2), "actions.csv").notes == ()
    assert desk.take(DIVIDEND.format(3), "actions.csv").revised == 1
    assert desk.rows(ACTIONS, "value") == [(3,)]


def test_a_span_over_a_stored_dividend_is_a_change_and_is_stored_once(desk):
    desk.take(RAW)
    desk.take(DIVIDEND.format(2), "actions.csv")
    for _ in range(2):
        assert desk.take(RAW, adjusted=True).unchanged == 3
        assert (spans(desk), desk.store.revision) == ([("AAA", 8, 10)], 3)
    assert changes_since(desk.store, 2).prices == Window.parse("2024-01-10..2024-01-10")
    assert desk.take(DIVIDEND.format(3), "actions.csv").notes == ()


def test_an_adjusted_close_makes_a_span_and_spans_that_touch_cover_their_days(desk):
    head = "date,close,adj close\n"
    rows = [f"2024-01-{day},100,98\n" for day in (11, 12, 16, 17)]
    for sent in (rows[:2], rows[2:], rows):
        desk.take(head + "".join(sent))
    assert spans(desk) == [("AAA", 11, 12), ("AAA", 16, 17)]


def test_rebased_bars_are_within_a_span(desk):
    desk.take(RAW)
    desk.take("date,close\n2024-01-09,50\n2024-01-10,49\n2024-01-11,49\n")
    assert spans(desk) == [("AAA", 8, 11)]


def test_a_backfill_is_declared_by_the_hash_that_its_stored_rows_carry(desk):
    stored = desk.take(FLOW, "flow.csv").source
    desk.take(FLOW.replace("AAA", "BBB"), "other.csv")
    new = desk.take(FLOW + FLOW.splitlines()[1].replace("AAA", "CCC"), "all.csv", backfill=True)
    assert read_backfills(desk.store) == {stored, new.source}
    desk.take(FLOW.replace("AAA", "BBB") + "\n", "other.csv", backfill=True)
    assert len(read_backfills(desk.store)) == 3
    assert changes_since(desk.store, 3).days == Window.parse("2024-01-10..2024-01-10")
    assert "capital flow" in desk.refusal(
        desk.save("AAA.csv", RAW), backfill=True, kind=InvalidOptionError
    )
