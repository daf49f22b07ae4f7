import pytest

from rainier_ab.forward import clock
from rainier_ab.market.tables import PRICES
from rainier_ab_tests.forward.paper.days import Days


@pytest.fixture
def days(empty):
    return Days(empty)


@pytest.fixture
def in_its_time(empty, monkeypatch):
    """It is always the evening of the last stored close."""
    monkeypatch.setattr(
        clock, "now", lambda: empty.calendar.closes_at(empty.store.extent(PRICES).last)
    )
