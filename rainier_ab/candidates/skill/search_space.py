"""Research on a skill: rewrite one prompt, or swap its examples. A prompt never just grows."""

from random import Random

from rainier_ab.candidates.overrides import differences, flat_settings, overridden
from rainier_ab.candidates.protocol import Ranges
from rainier_ab.candidates.search_space import Proposal, Risks, SearchSpace
from rainier_ab.candidates.skill.decisions import first_of_each, paper_decisions
from rainier_ab.candidates.skill.reflection import held_return
from rainier_ab.candidates.skill.settings import LAYERS, Skill
from rainier_ab.llm.questions import Fault
from rainier_ab.scoring.windows import DEFAULT_EMBARGO, walk_forward
from rainier_ab.window import Window

MAX_PROMPT = 1_200  # Characters, unless the champion's own is longer.
MAX_EXAMPLES, MOST_MISTAKES = 3, 12
EXAMPLES, HEADING = "examples", "\n\nCalls that went wrong:\n"
_JUDGE = "judge.prompt"
_STANCES = (
    "Start from neutral, and take a side only where the evidence answers the case against it.",
    "Give the trend and the money flow more weight than the news.",
    "Give earnings and the news more weight than the chart.",
    "Prefer a short hold, and leave at the first sign that the move has failed.",
    "Distrust a move that is already stretched far from its mean.",
    "Ask first what the market and the sector are doing, and only then the stock.",
)


class SkillSpace(SearchSpace[Skill]):
    """Its prompts and the judge's examples are open to change."""

    open_settings = (*LAYERS["prompts"], EXAMPLES)
    guardrails = ("guardrails", "limits", "trading.min_calibrated_confidence")

    @staticmethod
    def risks(settings: Skill) -> Risks:
        """The size of its positions."""
        return Risks(size=settings.trading.position_size)

    def guide(self, parent: Skill) -> str:
        """The prompts that a model may rewrite, and the mistakes that it may make examples of."""
        mistakes = "".join(f"\n{at}: {text}" for at, text in enumerate(self._mistakes(parent), 1))
        return (
            "The candidate is a panel of analysts and a judge. Rewrite one of "
            f"{', '.join(LAYERS['prompts'])} in at most {MAX_PROMPT} characters. Do not add advice "
            f"to the end of a prompt. Or set `{EXAMPLES}` to a list of up to {MAX_EXAMPLES} of "
            'these mistakes, such as ["1", "2"], which replace the judge\'s examples. Give no '
            f"ranges.{mistakes or ' There are no mistakes yet.'}"
        )

    def mutate(self, parent: Skill, random: Random, afresh: bool) -> Proposal:
        """Swap the judge's examples, or replace one sentence of a prompt with a stock one."""
        numbers = [str(at + 1) for at in range(len(self._mistakes(parent)))]
        if numbers and not afresh and random.random() < 0.5:
            chosen = random.sample(numbers, min(len(numbers), random.randint(1, MAX_EXAMPLES)))
            return Proposal.of("Swap in other examples.", {EXAMPLES: sorted(chosen)})
        # A new analyst's view must be paid for, and then a new ruling too. So mostly the judge.
        name = random.choice(LAYERS["prompts"]) if afresh else _JUDGE
        advice, heading, examples = flat_settings(parent)[name].partition(HEADING)
        sentences = advice.removesuffix(".").split(". ")
        at = random.randrange(min(1, len(sentences) - 1), len(sentences))
        sentences[at] = random.choice(_STANCES).removesuffix(".")
        rewritten = f"{'. '.join(sentences)}.{heading}{examples}"
        return Proposal.of(f"Replace a sentence of {name}.", {name: rewritten})

    def cross(self, parent: Skill, other: Skill, random: Random) -> Proposal:
        """Take one of the other's prompts."""
        names = [name for name in differences(parent, other) if name in LAYERS["prompts"]]
        name = random.choice(names or [_JUDGE])
        return Proposal.of(f"Take the other's {name}.", {name: flat_settings(other)[name]})

    def edited(self, parent: Skill, proposal: Proposal) -> Skill:
        """The parent with the proposal applied. Examples go at the end of the judge's prompt."""
        override = proposal.override
        if EXAMPLES in override:
            known = {str(at): text for at, text in enumerate(self._mistakes(parent), 1)}
            chosen = override.pop(EXAMPLES)
            if not isinstance(chosen, list) or len(chosen) > MAX_EXAMPLES or {*chosen} - {*known}:
                raise ValueError(f"{EXAMPLES} lists up to {MAX_EXAMPLES} of {list(known)}.")
            advice = str(override.get(_JUDGE, parent.judge.prompt)).partition(HEADING)[0]
            listed = "\n".join(f"- {known[number]}" for number in dict.fromkeys(chosen))
            override[_JUDGE] = advice + (HEADING + listed if listed else "")
        return overridden(parent, override)

    def faults(self, parent: Skill, child: Skill) -> list[Fault]:
        """A fault for each prompt that is too long, or was only added to."""
        first, faults = flat_settings(self.champion), []
        for name, (old, new) in differences(parent, child).items():
            if name not in LAYERS["prompts"]:
                continue
            if len(new) > (most := max(MAX_PROMPT, len(first[name]))):
                faults.append(Fault("too_long", f"{name} may have at most {most} characters."))
            before, after = (" ".join(it.partition(HEADING)[0].split()) for it in (old, new))
            if before != after and before in after:
                faults.append(Fault("appended", f"{name} was only added to. Rewrite it."))
        return faults

    def ranges(self, settings: Skill, proposed: Ranges) -> Ranges:
        """None, since every value tried would be paid for."""
        return {}

    def funded(self, settings: Skill, usd: float, tokens: int) -> Skill:
        """The skill with its limits lowered to what is left to spend."""
        own = settings.limits
        left = {"budget_usd": usd, "unpriced_tokens": tokens}
        limits = own.model_copy(update={k: min(v, getattr(own, k)) for k, v in left.items()})
        return settings.model_copy(update={"limits": limits})

    def _mistakes(self, skill: Skill) -> list[str]:
        """Its worst calls that had matured before the first test window, with no name or date."""
        corpus = self.data.corpus
        if not (folds := walk_forward(self.data.span, DEFAULT_EMBARGO)):
            return []
        known = folds[0].train
        days = Window(corpus.day(known.first), corpus.day(known.last))
        decisions = paper_decisions(self.data.store, skill.yaml_sha(), days, corpus.calendar)
        mistakes: dict[str, float] = {}
        for decision in first_of_each(decisions).values():
            thesis, session = decision.thesis, corpus.session(decision.day)
            if thesis is None or (sold := session + thesis.holding_days) > known.last:
                continue
            gain = decision.sign * (held_return(corpus, decision.symbol, session + 1, sold) or 0)
            if gain < 0:
                drivers = " and ".join(sorted({driver.kind for driver in thesis.drivers}))
                views = ", ".join(f"{name} {view.stance}" for name, view in decision.views.items())
                text = (
                    f"A {thesis.direction} call on {drivers} grounds, with {views}, lost "
                    f"{-gain:.1%} in {thesis.holding_days} sessions."
                )
                mistakes[text] = gain
        return sorted(mistakes, key=mistakes.__getitem__)[:MOST_MISTAKES]
