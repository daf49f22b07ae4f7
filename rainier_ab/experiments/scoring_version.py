"""`evaluator_sha`: the version of the scoring rules, and the user's own code that took part."""

import ast
import marshal
from collections.abc import Callable, Iterable
from pathlib import Path

from rainier_ab.digests import digest, digest_bytes
from rainier_ab.experiments.experiment import Experiment
from rainier_ab.scoring.rewards import source_of

# What each version changed. Add one whenever the same data and settings can give another result.
SCORING_CHANGES = {
    2: (
        "Nothing fills on a bar with no volume, and a sale that is due waits for the next traded "
        "open.",
        "A position is paid out after ten sessions with no trade.",
        "An open, high or low that is five times away from the closes around it is missing.",
        "Known splits, dividends, spin-offs, renames and delistings are applied.",
        "Suspect moves are scored both ways, and no verdict rests on one, or on unpriced picks.",
        "Capital flow counts only once it had been captured.",
        "A default window starts after the champion's warm-up.",
        "The benchmark is held only over the days on which the champion could trade.",
    ),
}
SCORING_VERSION = max(SCORING_CHANGES)
_PACKAGE = Path(__file__).parents[1]


def evaluator_sha(experiment: Experiment) -> str:
    """Changes when the experiment's results can, on the same data and settings."""
    rewards = experiment.objective.rewards.values()
    functions = [part.function for reward in rewards for part in reward.parts]
    return scoring_sha([*functions, experiment.champion.candidate.type.prepare])


def scoring_sha(functions: Iterable[Callable[..., object]] = ()) -> str:
    """Of the scoring version, and of the code of those `functions` that are the user's own."""
    own = [each for each in functions if not Path(source_of(each)).is_relative_to(_PACKAGE)]
    return digest(SCORING_VERSION, sorted(set(map(_code_sha, own))))


def changes_after(version: int) -> list[str]:
    """How today's scoring differs from that of `version`, a sentence for each rule."""
    return [rule for later, rules in SCORING_CHANGES.items() if later > version for rule in rules]


def _code_sha(function: Callable[..., object]) -> str:
    """Of its whole file, without comments and layout. A notebook's cell has no file."""
    source = Path(source_of(function))
    if source.is_file():
        return digest(ast.unparse(ast.parse(source.read_bytes())))
    return digest_bytes([marshal.dumps(getattr(function, "__code__", None))])
