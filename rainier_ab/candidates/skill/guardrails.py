"""What an answer must satisfy beyond its schema, such as quoting only numbers in the evidence."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from rainier_ab.candidates.skill.answers import SIGNS, Citation, Thesis, View
from rainier_ab.candidates.skill.evidence import Evidence
from rainier_ab.candidates.skill.settings import Guardrails
from rainier_ab.llm.questions import Fault

_DATE = re.compile(r"\d{4}-\d\d-\d\d")
# Names with digits in them, which state no figure.
_NAMES = re.compile(
    r"\b(?:S&P ?500|Nasdaq[ -]100|Russell 2000|(?:10|8)-[KQ]|Q[1-4]|H[12]|(?:2|10|30)-year)\b"
    r"|(?<![\d.])(?:0[-–]3%|3[-–]8%|8%\+)",
    re.IGNORECASE,
)
_NUMBER = re.compile(
    r"(?P<sign>(?<![\w%)])[-+−])?(?P<dollar>\$)?"
    r"(?P<digits>\d{1,3}(?:,\d{3})+(?!\d)(?:\.\d+)?|\d+(?:\.\d+)?|(?<![\w.])\.\d+)"
    r"(?: ?(?P<percent>%|per ?cent\b)|(?P<scale>[KMBT]\b|bn\b| (?:thousand|[mb]illion|trillion)))?"
)
_SCALES = {"k": 1e3, "th": 1e3, "m": 1e6, "mi": 1e6, "t": 1e12, "tr": 1e12}
_SCALES |= dict.fromkeys(("b", "bn", "bi"), 1e9)
_ROUNDING = 1e-9
GUARDRAILS = ("confidence", "invalidation", "data_gaps", "agreement", "neutral")
MAX_ENTRY_DISTANCE = 0.15
# A stop that all but touches the entry would turn any gain into a huge multiple of its risk.
MIN_STOP_DISTANCE = 0.002
MIN_INVALIDATION_WORDS = 2


def evidence_fault(evidence: Evidence, limits: Guardrails) -> Fault | None:
    """Why the evidence is too thin for any thesis, if it is. No model is then asked."""
    if evidence.close is None:
        return Fault("no_price", f"{evidence.symbol} has no price.")
    if len(gaps := evidence.gaps) > limits.max_data_gaps:
        remedy = "Ingest what is missing, or raise guardrails.max_data_gaps."
        return Fault("data_gaps", f"The evidence has {len(gaps)} gaps: {'; '.join(gaps)}. {remedy}")
    return None


def view_faults(view: View, evidence: Evidence) -> list[Fault]:
    """A fault for each number in an analyst's view that is not in the evidence that it saw."""
    own = _confidences([view.confidence])
    return NumberCheck(evidence).faults([view.argument], view.citations, own)


def thesis_faults(thesis: Thesis, evidence: Evidence, views: Iterable[View]) -> list[Fault]:
    """The faults in a thesis's numbers, and in the order and distance of its levels."""
    levels = [level for level in (thesis.entry, thesis.stop, thesis.target) if level is not None]
    own = [("$", level) for level in levels] + [("", float(thesis.holding_days))]
    own += _confidences([thesis.confidence, *(view.confidence for view in views)])
    texts = [thesis.invalidation, *thesis.data_gaps, *(driver.text for driver in thesis.drivers)]
    faults = NumberCheck(evidence).faults(texts, thesis.citations, own)
    reason = _level_fault(thesis, evidence.close or 0.0)
    return faults + ([Fault("levels", reason)] if reason else [])


def guardrail_faults(thesis: Thesis, views: Iterable[View], limits: Guardrails) -> list[Fault]:
    """A fault for each guardrail that the thesis breaks, given the analysts' views."""
    confidence, words = thesis.confidence, re.findall(r"[^\W\d]{2,}", thesis.invalidation)
    is_concrete = re.search(r"\d", thesis.invalidation) and len(words) >= MIN_INVALIDATION_WORDS
    is_alone = all(view.stance != thesis.direction for view in views)
    breaches = {
        "confidence": confidence < limits.min_confidence
        and f"Confidence is under {limits.min_confidence:.2f}. Look for a call that the evidence "
        "supports better, and keep this confidence if there is none.",
        "invalidation": not is_concrete
        and "The invalidation is not concrete. Say in words what must happen, and at what price, "
        "figure or date.",
        "data_gaps": len(thesis.data_gaps) > limits.max_data_gaps
        and f"There are over {limits.max_data_gaps} data gaps. Keep those that this call needs.",
        "agreement": confidence >= limits.agreement_from
        and is_alone
        and f"No analyst is {thesis.direction}, so confidence must be under "
        f"{limits.agreement_from:.2f}.",
        "neutral": thesis.direction == "neutral"
        and confidence > limits.max_neutral_confidence
        and f"A neutral call may not be above {limits.max_neutral_confidence:.2f} in confidence.",
    }
    return [Fault(kind, reason) for kind, reason in breaches.items() if isinstance(reason, str)]


def _level_fault(thesis: Thesis, close: float) -> str | None:
    sign, entry, stop, target = SIGNS[thesis.direction], thesis.entry, thesis.stop, thesis.target
    if not sign:
        return None
    if entry is None or stop is None or target is None or min(entry, stop, target) <= 0:
        return f"A {thesis.direction} thesis needs prices for entry, stop and target."
    if abs(entry / close - 1) > MAX_ENTRY_DISTANCE:
        return f"The entry must be within {MAX_ENTRY_DISTANCE:.0%} of the close, {close}."
    if not sign * stop < sign * entry < sign * target:
        order = "stop < entry < target" if sign > 0 else "target < entry < stop"
        return f"A {thesis.direction} thesis needs {order}."
    if abs(stop / entry - 1) < MIN_STOP_DISTANCE:
        return f"The stop must be at least {MIN_STOP_DISTANCE:.1%} from the entry."
    return None


def _confidences(values: Iterable[float]) -> list[tuple[str, float]]:
    return [each for value in values for each in [("", value), ("%", 100 * value)]]


class Number(NamedTuple):
    """A number as it was written in a text."""

    text: str
    value: float
    tolerance: float  # Half of its last digit.
    unit: str  # "%", "$" or "".
    is_signed: bool

    def rounds_from(self, value: float) -> bool:
        """Whether `value` rounds to this. If this has no sign, that of `value` is ignored."""
        value = value if self.is_signed else abs(value)
        return abs(value - self.value) <= self.tolerance * (1 + _ROUNDING) + _ROUNDING


def numbers_in(text: str) -> Iterator[Number]:
    """The numbers in `text`, but for dates and names such as S&P 500."""
    for match in _NUMBER.finditer(_NAMES.sub(" ", _DATE.sub(" ", text))):
        digits = match["digits"].replace(",", "")
        scale = _SCALES.get((match["scale"] or "").strip().lower()[:2], 1.0)
        yield Number(
            match[0],
            float(digits) * scale * (-1 if match["sign"] in ("-", "−") else 1),
            scale * 0.5 * 10.0 ** -len(digits.partition(".")[2]),
            "%" if match["percent"] else "$" if match["dollar"] else "",
            bool(match["sign"]),
        )


def is_among(number: Number, known: Iterable[tuple[str, float]]) -> bool:
    """Whether any of the `known` pairs of unit and value rounds to `number`, in a fitting unit."""
    return any(number.unit in ("", unit) and number.rounds_from(value) for unit, value in known)


class NumberCheck:
    """Checks an answer's numbers. Each must round from a figure of a fitting unit and sign."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._figures = evidence.figures
        self._words = " ; ".join(
            [evidence.symbol, evidence.day.isoformat(), *evidence.gaps]
            + [value for value in self._figures.values() if isinstance(value, str)]
            + [f"{passage.date} ; {passage.content}" for passage in evidence.documents]
        )

    def faults(
        self,
        texts: Iterable[str],
        citations: Iterable[Citation],
        own: Iterable[tuple[str, float]] = (),
    ) -> list[Fault]:
        """A fault for each number, date or citation that is not in the evidence.

        `own` has the unit and value of numbers that the answer sets itself, such as a stop.
        """
        text, stated = " ; ".join(texts), list(own)
        invented = [day for day in _DATE.findall(text) if day not in self._words]
        invented += [
            number.text
            for number in numbers_in(text)
            if not is_among(number, stated) and not is_among(number, self._known)
        ]
        reasons = [
            f"{each:.40} is not in the evidence. Quote its numbers, and work out none."
            for each in dict.fromkeys(invented)
        ]
        reasons += filter(None, map(self._misquote, citations))
        return [Fault("number", reason) for reason in reasons]

    def _misquote(self, citation: Citation) -> str | None:
        value = self._figures.get(citation.figure)
        if value is None or isinstance(value, str):
            return f"citations: {citation.figure!r:.60} is not a numeric entry of `figures`."
        places = len(f"{citation.value:.12f}".rstrip("0").partition(".")[2])
        if abs(citation.value - value) > 0.5 * 10.0**-places + _ROUNDING:
            return f"citations: {citation.figure} is {value}, not {citation.value}."
        return None

    @cached_property
    def _known(self) -> list[tuple[str, float]]:
        """Each value under every unit that it may be quoted in."""
        macro = self._evidence.sections.get("macro")
        known = []
        for name, value in self._figures.items():
            if not isinstance(value, str):
                # A macro series may be a price or a rate.
                is_series = macro and name in macro.figures and not name.startswith("market_")
                units = "%$" if is_series else "%" if name.endswith("_pct") else "$"
                known += [(unit, value) for unit in units]
        for number in numbers_in(self._words):
            signs = (1,) if number.is_signed else (1, -1)
            known += [(number.unit or "$", sign * number.value) for sign in signs]
        periods = re.findall(r"\d+", " ".join(self._figures))
        years = [day[:4] for day in _DATE.findall(self._words)]
        return known + [("", float(each)) for each in {*periods, *years}]
