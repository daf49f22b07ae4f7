import numpy as np
import pytest

from rainier_ab.market.quality import survivorship_warnings


@pytest.mark.parametrize(
    ("names", "years", "stopped", "warns"),
    [
        (100, 1, 0, True),
        (100, 1, 1, True),
        (100, 1, 4, False),
        (500, 5, 1, True),
        (500, 5, 20, True),  # A real market would lose about 100.
        (500, 5, 60, False),
        (99, 5, 0, False),
        (150, 0.5, 0, False),
    ],
)
def test_far_fewer_names_stop_than_in_a_real_market(names, years, stopped, warns):
    has_bar = np.ones((names, int(252 * years)), bool)
    has_bar[:stopped, -30:] = False
    assert bool(survivorship_warnings(has_bar, 252)) == warns


def test_names_that_only_lack_the_latest_days_have_not_stopped():
    has_bar = np.ones((200, 500), bool)
    has_bar[1:, -15:] = False
    assert survivorship_warnings(has_bar, 252)
