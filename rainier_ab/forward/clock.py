"""Time in a forward test: what time it is, which day is being decided, and which days count.

A day is evidence only if what was traded on it was fixed before its result could be known.
"""

from datetime import UTC, date, datetime
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from rainier_ab.market.calendar import Calendar

# An experiment's candidate is shadowed, and a rule strategy trades in a paper account.
ForwardTest = Literal["shadow", "paper"]


def now() -> datetime:
    """The present instant, in UTC. Every forward decision is timed by this."""
    return datetime.now(UTC)


def deadline(calendar: "Calendar", test: ForwardTest, day: date) -> datetime:
    """The instant before which a choice for the close of `day` must be fixed, to be evidence.

    A shadow's choice is its basket, which is bought at the next open. A paper account's choice is
    its settings, from which its orders follow, so it has until the next session closes.
    """
    session = calendar.shift(day, 1)
    return calendar.opens_at(session) if test == "shadow" else calendar.closes_at(session)
