"""The options of a tuning. The command line reads their defaults before numpy is loaded."""

from dataclasses import dataclass

from rainier_ab.scoring.windows import DEFAULT_EMBARGO, FOLD_TEST, FOLD_TRAIN


@dataclass(frozen=True)
class TuningPlan:
    objective: str = "sharpe"  # What is maximised on each train window.
    evaluations: int = 6400  # For each train window.
    train: int = FOLD_TRAIN
    test: int = FOLD_TEST
    anchored: bool = False
    against_hold: bool | None = None  # By default, only in a market that never shuts.
    seed: int = 0
    embargo: int = DEFAULT_EMBARGO  # The last sessions of a train window, which signal no entry.
