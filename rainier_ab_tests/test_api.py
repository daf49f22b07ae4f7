import pandas as pd
import pytest

import rainier_ab as ab


def test_every_exported_name_loads_and_no_other():
    assert [name for name in ab.__all__ if not getattr(ab, name).__doc__] == []
    assert not hasattr(ab, "nothing")


def test_days_may_be_text_or_timestamps(small_template):
    rows = [
        ab.show(small_template, "prices", day, day)
        for day in ("2025-06-02", pd.Timestamp("2025-06-02 16:00"))
    ]
    pd.testing.assert_frame_equal(*rows)
    assert len(rows[0]) == 61
    with pytest.raises(ab.RainierError, match="Write it as 2026-03-31"):
        ab.show(small_template, "prices", "06/02/2025")


def test_a_backtest_and_a_tuning_are_the_command_lines(workspace, cli):
    printed = cli(workspace, "backtest", "dip", "--no-report", "--format", "json").json
    assert ab.backtest(workspace, "dip").rewards == printed["rewards"]
    printed = cli(workspace, "tune", "dip", "--evaluations", "128", "--format", "json").json
    tuned = ab.tune(workspace, "dip", evaluations=128)
    assert tuned.walk_forward.log_wealth == printed["walk_forward"]["log_wealth"]


def test_a_strategy_goes_on_paper_by_its_name(workspace):
    started = ab.start_paper(workspace, "dip")
    assert [(it.name, it.started) for it in ab.paper_status(workspace)] == [("dip", started)]
