import pytest

from rainier_ab.forward import halting
from rainier_ab.forward.readiness import Tuned, has_passed
from rainier_ab_tests.forward.paper.days import HOLDER, RESTLESS


def test_days_that_were_history_when_it_started_do_not_count(days):
    days.start(**RESTLESS)
    days.arrive([100] * 40)
    status = days.status()
    assert (status.paper_days, status.counted_days) == (40, 0)
    assert status.waiting_for[:2] == [
        "30 more paper days (not counted: 40 that were history when it began)",
        "a finished trade on days that count",
    ]


def test_days_under_a_halt_do_not_count(days, in_its_time):
    days.start(**RESTLESS)
    days.arrive([100] * 4)
    halting.halt(days.workspace, "s")
    days.arrive([100] * 30)
    halting.resume(days.workspace, "s")
    days.arrive([100] * 3)
    assert days.status().waiting_for[0] == "24 more paper days (not counted: 31 under a halt)"


@pytest.mark.parametrize(
    ("tunings", "passes"),
    [
        ([], False),
        ([(True, 5, 400)], True),
        ([(True, 4, 400)], False),
        ([(False, 5, 400), (True, 5, 400)], False),  # Another seed, or fewer ranges.
        ([(False, 1, 400), (True, 5, 462)], False),
        ([(False, 5, 400), (True, 5, 463)], True),
        ([(True, 5, 400), (False, 5, 500)], False),
        ([(True, 5, 400), (False, 50, 400)], True),
    ],
)
def test_trying_again_does_not_erase_a_failure(tunings, passes):
    tuned = [Tuned(passed, passed, cost, sessions) for passed, cost, sessions in tunings]
    assert has_passed(tuned, 5, lambda it: it.walk_forward) == passes


def test_a_gain_that_looks_like_a_split_is_flagged(days, cli):
    days.start(**HOLDER)
    days.arrive([100])
    days.arrive([200])
    status = days.status()
    assert status.rewards["total_return"] == pytest.approx(1)
    assert status.rewards_without_suspects["total_return"] == pytest.approx(0)
    assert any("suspect" in need for need in status.waiting_for)
    assert f"confirm A {days.dates[2]}" in cli(days.workspace, "paper", "status").err
