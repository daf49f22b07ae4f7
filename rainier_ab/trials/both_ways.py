"""No decision rests on a suspect move: it must hold however each of them is read."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from rainier_ab.candidates.protocol import Candidate
from rainier_ab.market.suspects import Suspect
from rainier_ab.scoring.scorecard import Scorecard
from rainier_ab.scoring.stakes import MOST_ASKED
from rainier_ab.trials.bar import Bar, choose_finalist
from rainier_ab.trials.evaluator import Evaluator
from rainier_ab.trials.evidence import Test
from rainier_ab.trials.verdict import Verdict

# So many suspects are each read the other way alone. The rest are read so in groups.
MOST_READ_ALONE = 12


def why_no_finalist(train: Evaluator, cards: Sequence[Scorecard]) -> str | None:
    """What to settle, if train's two readings choose different finalists."""
    experiment, objective = train.experiment, train.experiment.objective
    others = [replace(card, rewards=card.rewards_without_suspects) for card in cards]
    published, other = choose_finalist(objective, cards), choose_finalist(objective, others)
    if published == other:
        return None
    ours, theirs = (train.stake(experiment.candidate(each)) for each in (other, published))
    ranked = [*ours.against(theirs).ranked(train.suspects)] or train.suspects
    questions = "".join(f"\n  {each.question}" for each in ranked[:MOST_ASKED])
    return (
        f"On train, {published} is the best challenger as published, and {other} without the "
        f"suspect moves. The holdout stays locked until they agree. Settle these first:{questions}"
    )


def decide_both_ways(
    bar: Bar, challenger: Candidate, periods: Sequence[Evaluator], test: Test
) -> Verdict:
    """The bar's verdict as published, or `inconclusive` if another reading gives another."""
    pairs = [period.pair(challenger) for period in periods]
    published = bar.decide(challenger.id, pairs, test)
    if published.test is None or not any(period.suspects for period in periods):
        return published
    # A rejection rests on the last period alone.
    kept = len(periods) - 1 if published.verdict == "reject" else 0

    def decide(suspects: Collection[Suspect]) -> Verdict:
        others = [period.reading(suspects).pair(challenger) for period in periods[kept:]]
        return bar.decide(challenger.id, [*pairs[:kept], *others], test)

    everything = {each for period in periods[kept:] for each in period.suspects}
    is_same_without = decide(everything).verdict == published.verdict
    if published.verdict == "inconclusive" and is_same_without:
        return published
    stakes = _stakes(challenger, periods[kept:])
    blamed = _overturning(published, stakes, decide)
    if not blamed and not is_same_without:
        blamed = [*stakes] or sorted(everything, key=lambda each: each.date, reverse=True)
    return _withheld(published, blamed[:MOST_ASKED]) if blamed else published


def _stakes(challenger: Candidate, periods: Sequence[Evaluator]) -> dict[Suspect, float]:
    """What reading each suspect the other way does for the challenger, the greatest first."""
    found: dict[Suspect, float] = {}
    for period in periods:
        stake = period.stake(challenger).against(period.stake(period.experiment.champion.candidate))
        for suspect, change in stake.ranked(period.suspects).items():
            found[suspect] = found.get(suspect, 0.0) + change
    return dict(sorted(found.items(), key=lambda item: -abs(item[1])))


def _overturning(
    published: Verdict,
    stakes: dict[Suspect, float],
    decide: Callable[[Collection[Suspect]], Verdict],
) -> list[Suspect]:
    """Those that overturn the verdict alone, or else together when all are read against it."""
    alone = {each: decide([each]) for each in [*stakes][:MOST_READ_ALONE]}
    if overturning := [each for each in alone if alone[each].verdict != published.verdict]:
        return overturning
    changes = stakes | {
        each: verdict.gain - published.gain
        for each, verdict in alone.items()
        if verdict.gain is not None and published.gain is not None
    }
    sign = 1 if published.verdict == "promote" else -1
    adverse = [each for each, change in changes.items() if sign * change < 0]
    return adverse if adverse and decide(adverse).verdict != published.verdict else []


def _withheld(published: Verdict, suspects: Sequence[Suspect]) -> Verdict:
    names = tuple(map(str, suspects))
    reason = (
        f"As published the verdict would be {published.verdict}, but that rests on suspect moves: "
        f"{', '.join(names)}. Settle them, and it is judged again on the same days."
    )
    questions = tuple(each.question for each in suspects)
    return replace(published.withheld("suspect_moves", reason), depends_on=names, to_do=questions)
