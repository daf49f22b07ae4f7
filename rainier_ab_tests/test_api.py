from dataclasses import replace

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
    with pytest.raises(ab.InvalidOptionError, match="06/02/2025"):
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


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda it: ab.run(it, "layer-weights", spned=True), "spend"),
        (lambda it: ab.run(it), "spec"),
        (lambda it: ab.tune(it, "dip", evaluatoins=5), "evaluations"),
        (lambda it: ab.judge_together(it, ["a", "b"]), "specs"),
        (lambda it: ab.run("a folder", "layer-weights"), "workspace"),
        (lambda it: ab.rollback(it, version="two"), "version"),
    ],
)
def test_a_mistaken_argument_is_an_error_that_names_it(empty, call, named):
    with pytest.raises(ab.InvalidOptionError, match=named) as raised:
        call(empty)
    assert raised.value.kind == "invalid_option"


def test_a_fault_in_a_file_says_where_it_is(empty):
    (empty.experiments / "typo.yaml").write_text("id: typo\nlayer: basket\nhorizn: 5\n")
    with pytest.raises(ab.InvalidFileError) as raised:
        ab.run(empty, "typo")
    assert (raised.value.file, raised.value.line) == ("experiments/typo.yaml", 3)


def test_a_result_is_the_commands_json_and_shows_as_a_table(workspace, cli):
    result = ab.run(workspace, "layer-weights")
    assert result.to_dict() == cli(workspace, "run", "layer-weights", "--format", "json").json
    shown = replace(result, warnings=["<script>"])._repr_html_()
    assert f"<td>{result.scorecards[1].rewards['sharpe']:.4f}</td>" in shown
    assert "&lt;script&gt;" in shown
    outcomes = ab.outcomes(workspace, "layer-weights").to_frame()
    assert outcomes.equity.iloc[-1] - 1 == pytest.approx(result.to_frame().total_return["champion"])


def test_progress_goes_to_a_callback_that_can_cancel(workspace):
    def cancel(progress):
        if progress.done == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), ab.on_progress(cancel):
        ab.run(workspace, "layer-weights")
    assert ab.show(workspace, "registry").empty
    steps = []
    with ab.on_progress(steps.append):
        count = len(ab.run(workspace, "layer-weights").scorecards)
    assert [(it.done, it.total) for it in steps if it.done] == [
        (n + 1, count) for n in range(count)
    ]


def test_what_the_release_took_and_gave_still_serves(workspace):
    assert set(ab.validate_files(workspace, workspace.champions.glob("dip.*")).values()) == {None}
    assert ab.halt(workspace, reason="a test").reason == "a test"
    assert [halt.reason for halt in ab.resume(workspace)] == ["a test"]
    assert "reason" in ab.halts(workspace).to_frame()
    assert len(repr(ab.backtest(workspace, "dip"))) < 6_000
