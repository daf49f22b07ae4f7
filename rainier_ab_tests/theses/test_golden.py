from datetime import date

import numpy as np
import pytest

import rainier_ab as ab
from rainier_ab.errors import RainierError
from rainier_ab.experiments.ledger import Ledger
from rainier_ab.report.calibration import write_calibration_report
from rainier_ab.theses.golden import evaluate_skill
from rainier_ab.theses.golden_metrics import (
    Scored,
    calibration_curve,
    estimate,
    measure,
    misses_by_driver,
)
from rainier_ab_tests.candidates.skill.scripts import DAY, fickle, write_skill
from rainier_ab_tests.llm.stand_in import StandIn
from rainier_ab_tests.support import write_spec


def case(block, gain, *said, **more):
    return Scored("A", DAY, block, gain, gain, *said, **more)


CASES = [
    case(0, 0.05, "bullish", "3-8%", 0.8, 0.07, ("news",)),
    case(1, -0.10, "bullish", "3-8%", 0.8, 0.05, ("news", "macro")),
    case(2, 0.02, "neutral", "0-3%", 0.5, None, ("macro",)),
    case(3, -0.025, "bearish", "8%+", 0.7, -0.095, ("technical",)),
    case(4, 0.30, cancelled="confidence"),
]


@pytest.fixture
def server(workspace):
    with StandIn(fickle) as server:
        write_skill(workspace, server)
        yield server


def test_metrics_match_values_worked_out_by_hand():
    found = {
        each.name: (each.skill.value, each.baseline.value, each.passed) for each in measure(CASES)
    }
    assert found == {
        "direction_accuracy": (0.75, 0.25, True),
        "size_accuracy": (0.5, 0.25, True),
        "calibration_error": (pytest.approx((0.6 + 0.5 + 0.3) / 4), pytest.approx(0.45), False),
        "confident_precision": (pytest.approx(2 / 3), 0.25, True),
        "cancellation_rate": (0.2, 0, True),
        "target_error": (pytest.approx(0.24 / 3), pytest.approx(0.275 / 4), True),
    }
    assert [(it.mean_confidence, it.accuracy) for it in calibration_curve(CASES)] == [
        (0.5, 1),
        (0.7, 1),
        (0.8, 0.5),
    ]
    assert {it.name: it.misses for it in misses_by_driver(CASES)} == {
        "news": 1,
        "macro": 1,
        "technical": 0,
    }


def test_a_metric_with_no_cases_does_not_pass():
    assert not any(each.passed for each in measure(CASES[-1:]))


def test_intervals_hold_when_a_days_names_move_together():
    random, covered = np.random.default_rng(0), 0
    for _ in range(100):
        moves = random.choice([-0.05, 0.05], 30)
        cases = [case(at, it, "bullish", "3-8%", 0.6) for at, it in enumerate(moves)] * 8
        low, high = estimate("direction_accuracy", cases).interval
        covered += low <= 0.5 <= high
    assert covered >= 88  # Treating the 240 cases as independent would cover about half.


def test_labels_run_from_the_next_open_to_the_20th_close(workspace, cli, server):
    arguments = "--date", DAY, "--symbol", "syn0007", "--cost-bps", 10, "--format", "json"
    (scored,) = cli(workspace, "evaluate", *arguments).json["cases"]
    bars = ab.show(workspace, "prices", first="2025-03-15", symbol="SYN0007")
    expected = bars.close[19] * 0.999 / (bars.open[0] * 1.001) - 1
    assert scored["net_return"] == pytest.approx(expected)
    (entry,) = Ledger(workspace.store).of("reveal")
    assert (entry.first, entry.last) == (bars.date[0], bars.date[19])


def test_no_label_reaches_a_sealed_holdout(workspace, server):
    window = {"train": "2024-11-01..2025-03-31", "holdout": "2025-04-01..2025-06-30"}
    write_spec(workspace, status="active", window=window)
    with pytest.raises(RainierError, match="sealed holdout of trial"):
        evaluate_skill(workspace, cutoffs=[DAY])
    assert not server.requests
    assert len(evaluate_skill(workspace).cutoffs) >= 6
    before, after = Ledger(workspace.store).of("reveal")
    assert before.last < date(2025, 4, 1) < date(2025, 6, 30) < after.first
    assert after.last < workspace.calendar.shift(date(2025, 12, 31), -62)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--date", "2025-03-15"], "was shut"),
        (["--date", "2025-12-30"], "needs data up to"),
        (["--from", "2025-12-20", "--to", "2025-12-31"], "No cut-off"),
        (["--from", "2025-06-02", "--to", "2025-03-03"], "No cut-off"),
        (["--symbol", "NOPE"], "No name has prices"),
    ],
)
def test_mistakes(workspace, cli, server, arguments, said):
    printed = cli(workspace, "evaluate", *arguments)
    assert (printed.status, server.requests) == (1, [])
    assert said in printed.err


def test_the_report_in_a_browser(workspace, server, browser):
    evaluation = evaluate_skill(workspace, model="<i>mine</i>", base_url=server.url)
    page, errors = browser.new_page(), []
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(write_calibration_report(workspace, evaluation).as_uri())
    page.wait_for_selector(".scatterlayer .point")
    assert page.locator(".scatterlayer .point").count() == len(evaluation.calibration_curve)
    text = page.inner_text("main")
    for expected in ("<i>mine</i>", "no evidence of skill", "Misses by driver", "an unknown cost"):
        assert expected in text
    assert f"{evaluation.metrics[0].skill.value:.1%}" in text
    assert not errors
