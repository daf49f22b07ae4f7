"""What is shown of any run of a rule strategy: its rewards and open positions."""

import math
from dataclasses import dataclass
from datetime import date

from rainier_ab.candidates.rules.account import still_open
from rainier_ab.candidates.rules.simulator import Simulation
from rainier_ab.scoring.outcomes import Outcomes
from rainier_ab.scoring.rewards import registered_rewards
from rainier_ab.scoring.scorecard import Rewards


@dataclass(frozen=True)
class OpenPosition:
    """Valued at the last close, before the cost of leaving."""

    symbol: str
    entry_date: date
    entry_price: float
    last_price: float
    shares: float
    pnl: float
    stop: float | None  # The levels that hold on the next session.
    target: float | None


def all_rewards(outcomes: Outcomes) -> Rewards:
    """Every registered reward of daily returns or of trades."""
    usable = [reward for reward in registered_rewards() if reward.input_type != "basket"]
    return {reward.name: reward(outcomes) for reward in usable}


def open_positions(run: Simulation) -> list[OpenPosition]:
    """The positions that the run still holds at its last close."""
    corpus = run.corpus
    return [
        OpenPosition(
            corpus.symbols[it["symbol"]],
            corpus.day(it["entered"]),
            *(float(it[name]) for name in ("entry_price", "exit_price", "shares", "pnl")),
            *(if_set(it[name]) for name in ("stop", "target")),
        )
        for it in still_open(run.trades)
    ]


def if_set(level: float) -> float | None:
    """The level, or None if there is none. To the engine, an absent level is infinite."""
    return float(level) if math.isfinite(level) else None
