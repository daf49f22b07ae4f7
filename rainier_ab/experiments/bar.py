"""The promotion bar: its conditions, and the verdict that follows from them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from rainier_ab.experiments.significance_tests import Significance, Test
from rainier_ab.experiments.spec import Gate
from rainier_ab.experiments.verdict import Cause, Condition, Edge, TestName, Verdict, VerdictKind
from rainier_ab.market.corpus import Regime
from rainier_ab.scoring.rewards import Guardrail, Measure, Objective, Scores
from rainier_ab.scoring.scorecard import Scorecard
from rainier_ab.scoring.significance import Pair

LONGEST_WAIT_YEARS = 25
_DECISIONS: dict[Cause, VerdictKind] = {
    "passed": "promote",
    "failed": "reject",
    "shown_worse": "reject",
}
_TEST_NAMES = {
    "paired_t": "paired t-test",
    "bootstrap": "paired bootstrap",
    "sign_flip": "sign-flip test over train and holdout",
    "anytime": "anytime-valid test",
}


def choose_finalist(objective: Objective, cards: Sequence[Scorecard]) -> str:
    """The id of the best challenger on train, given scorecards with the champion's first.

    One that differs from the champion and keeps within the guardrails is preferred.
    """
    champion = cards[0].rewards

    def standing(card: Scorecard) -> tuple[bool, bool, float]:
        is_within = all(
            rail.passes(card.rewards[rail.reward.name], champion[rail.reward.name])
            for rail in objective.guardrails
        )
        return card.rewards != champion, is_within, objective.merit(card.rewards)

    return max(cards[1:], key=standing).candidate_id


@dataclass(frozen=True)
class Bar:
    """The conditions that a challenger must meet, from an experiment's objective and gate."""

    objective: Objective
    gate: Gate
    # The champion's rewards on train, which set a guardrail where it sat in cash throughout.
    champion_on_train: Scores = field(default_factory=dict)

    def decide(self, candidate_id: str, pairs: Sequence[Pair], test: Test) -> Verdict:
        """The verdict on a challenger, given its outcomes beside the champion's.

        The last of `pairs` is the holdout or the shadow. Any before it are pooled with it.
        """
        if reason := _interruption(pairs):
            return Verdict(candidate_id, "inconclusive", reason, cause="interrupted")
        pair, evidence = pairs[-1], test(pairs)
        gain = pair.gain(self.objective.primary)
        rails = [
            each
            for rail in self.objective.guardrails
            for each in _guardrail(rail, pair, self.champion_on_train.get(rail.reward.name))
        ]
        conditions = (self._enough_days(pair), self._beats(pair, gain), *rails, _passes(evidence))
        edge = evidence.edge(year := pair.champion.equity.sessions_a_year)
        failed = [condition for condition in conditions if not condition.passed]
        is_behind = (
            gain <= 0 if gain is not None else self.objective.primary(pair.challenger) is None
        )
        is_undecided_shadow = evidence.test == "anytime" and not conditions[-1].passed

        cause: Cause = "nothing_to_test"
        if not evidence.d.any() and not len(pair.challenger.selection_days):
            reason = "Neither has a finished pick on these days, so there is nothing to test."
        elif not evidence.d.any():
            reason = "Its daily returns are the champion's, so there is nothing to test."
        elif evidence.shows_harm:
            cause, reason = "shown_worse", "The shadow shows that it is worse than the champion."
        elif not failed:
            cause, reason = "passed", f"{conditions[1].text} {conditions[-1].text}"
        elif not is_undecided_shadow and (is_behind or not all(rail.passed for rail in rails)):
            fatal = [conditions[1]] * is_behind + [rail for rail in rails if not rail.passed]
            cause, reason = "failed", " ".join(condition.text for condition in fatal)
        else:
            cause = "not_enough_evidence"
            reason = " ".join(
                [
                    *(condition.text for condition in failed),
                    *_what_it_would_take(edge, self.objective.primary, evidence.test, year),
                ]
            )
        return Verdict(
            candidate_id=candidate_id,
            verdict=_DECISIONS.get(cause, "inconclusive"),
            cause=cause,
            reason=reason,
            p_value=evidence.p_value if evidence.d.any() else None,
            level=evidence.level,
            test=evidence.test,
            holdout_p_value=evidence.holdout_p_value,
            e_value=evidence.e_value,
            gain=gain,
            conditions=conditions,
            edge=edge,
        )

    def _enough_days(self, pair: Pair) -> Condition:
        days, needed = len(pair.challenger.selection_days), self.gate.min_selection_days
        text = f"It selected on {days} days, and {needed} are needed."
        return Condition("selection_days", days >= needed, days, needed, text)

    def _beats(self, pair: Pair, gain: float | None) -> Condition:
        primary, margin = self.objective.primary, self.gate.margin
        ours, theirs = _number(primary(pair.challenger)), _number(primary(pair.champion))
        text = f"Its {primary.name} is {ours} against the champion's {theirs}"
        text += f", and must be better by more than {margin:g}." if margin else "."
        return Condition("beats_champion", gain is not None and gain > margin, gain, margin, text)


def _interruption(pairs: Sequence[Pair]) -> str | None:
    """A side that was made to sit in cash would flatter its rival, or be flattered in a fall."""
    for pair in pairs:
        for name, side in [("The champion", pair.champion), ("It", pair.challenger)]:
            if side.interrupted:
                return (
                    f"{name} was kept from trading ({side.interrupted}), so these days compare "
                    "nothing. Start a new experiment whose window ends after that."
                )
    return None


def _guardrail(rail: Guardrail, pair: Pair, champion_on_train: float | None) -> list[Condition]:
    parts = {"": pair}
    if rail.each_regime:
        sliced = {
            regime: Pair(*(side.in_regime(regime) for side in pair.sides)) for regime in Regime
        }
        parts |= {f" in {regime} markets": part for regime, part in sliced.items() if len(part)}
    conditions = []
    for where, part in parts.items():
        value, champion = rail.reward(part.challenger), rail.reward(part.champion)
        champion = champion_on_train if champion is None else champion
        limit, side = rail.limit(champion), "least" if rail.reward.direction == "higher" else "most"
        name = rail.reward.name + where
        text = f"Its {name} is {_number(value)}, and must be at {side} {_number(limit)}."
        conditions.append(Condition(name, rail.passes(value, champion), value, limit, text))
    return conditions


def _passes(evidence: Significance) -> Condition:
    p_value, level = evidence.p_value, evidence.level
    shown = "< 0.0001" if p_value < 1e-4 else f"= {p_value:.4f}"
    text = f"The {_TEST_NAMES[evidence.test]} gives p {shown}, and at most {level:g} is needed."
    if evidence.holdout_p_value is not None:
        text += f" On the holdout alone, p = {evidence.holdout_p_value:.4f}."
    return Condition("test", p_value <= level, p_value, level, text)


def _what_it_would_take(
    edge: Edge | None, primary: Measure, test: TestName, year: int
) -> list[str]:
    if edge is None:
        return []
    low, high = edge.interval
    # A shadow's scale is frozen, so on few days its edge and its gain may differ in sign.
    scaled = "At its volatility on train, its" if test == "anytime" else "At equal volatility, its"
    sentences = [
        f"{scaled if primary.per_volatility else 'Its'} lead is {edge.annual_difference:+.1%} a "
        f"year (95% interval {low:+.1%} to {high:+.1%}). {edge.days} days can only prove a gain of "
        f"about {edge.detectable_annual_difference:.0%} a year or more."
    ]
    if edge.more_sessions:
        sentences.append(
            f"To prove a lead of this size would take {_wait(edge.more_sessions, year)}."
        )
    return sentences


def _wait(sessions: int, sessions_a_year: int) -> str:
    years = sessions / sessions_a_year
    if years > LONGEST_WAIT_YEARS:
        return f"over {LONGEST_WAIT_YEARS} years, so treat the two as equal"
    if years >= 2:
        return f"about {years:.0f} more years"
    return f"about {max(2, round(12 * years))} more months"


def _number(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.3f}"
