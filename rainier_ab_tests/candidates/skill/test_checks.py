from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rainier_ab.candidates.skill.answers import Citation, Thesis, View
from rainier_ab.candidates.skill.evidence import Evidence, Section
from rainier_ab.candidates.skill.guardrails import NumberCheck, guardrail_faults, thesis_faults
from rainier_ab.candidates.skill.retrieval import Passage
from rainier_ab.candidates.skill.settings import Guardrails
from rainier_ab_tests.candidates.skill.scripts import DAY, thesis, view

NEWS = Passage(date(2025, 3, 3), "news", "Sales", "Sales fell 12% to $1,240 million.", "")
EVIDENCE = Evidence(
    "ACME",
    DAY,
    "Energy",
    {
        "prices": Section({"close": 100.0, "sma_50": 96.37, "return_5d_pct": -3.46}, []),
        "macro": Section({"dgs10": 4.31}, []),
    },
    (NEWS,),
)
BULL = [View(**view())]


@pytest.mark.parametrize(
    "text",
    [
        "Above its 50-day mean of $96.37, or 96.4, or 96.",
        "Down 3.5% in 5 days (-3.46%, −3%).",
        "Sales fell 12 percent (-12%) to $1.24 billion, or 1.2B, on 2025-03-03.",
        "The 10-year yield is 4.31% in Q1 2025, and the S&P 500 may move 3-8%.",
        "It ranged over 96-100.",
    ],
)
def test_numbers_from_the_evidence_pass(text):
    assert NumberCheck(EVIDENCE).faults([text], []) == []


@pytest.mark.parametrize(
    ("text", "invented"),
    [
        ("A mean of 96.47.", "96.47"),
        ("A mean of 96.3.", "96.3"),
        ("It gained +3.46%.", "+3.46%"),
        ("It rose 100%.", "100%"),
        ("It trades at $50.", "$50"),
        ("Sales were $1.24 million.", "$1.24 million"),
        ("RSI87 and a P/E of 31x.", "87"),
        ("A margin of .45.", ".45"),
        ("It reports on 2025-04-22.", "2025-04-22"),
    ],
)
def test_invented_numbers_fail(text, invented):
    assert NumberCheck(EVIDENCE).faults([text], [])[0].reason.startswith(f"{invented} is not")


@given(st.text("0123456789.,-+$% eKMB٣²", max_size=400))
def test_no_text_breaks_the_check(text):
    assert all(fault.kind == "number" for fault in NumberCheck(EVIDENCE).faults([text], []))


@pytest.mark.parametrize(
    ("figure", "value", "passes"),
    [("sma_50", 96.4, True), ("sma_50", 100, False), ("pe", 100, False), ("dgs10", -4.31, False)],
)
def test_a_citation_must_be_of_the_figure_that_it_names(figure, value, passes):
    assert (not NumberCheck(EVIDENCE).faults([], [Citation(figure=figure, value=value)])) == passes


@pytest.mark.parametrize("direction", ["bullish", "bearish"])
def test_a_thesis_may_quote_its_own_levels(direction):
    assert thesis_faults(Thesis(**thesis(100, direction)), EVIDENCE, BULL) == []


@pytest.mark.parametrize(
    "levels",
    [
        {"entry": None},
        {"target": 99},
        {"entry": 150, "target": 160},
        {"entry": 96.01},
        {"direction": "bearish"},
    ],
)
def test_impossible_levels_fail(levels):
    (fault,) = thesis_faults(Thesis(**thesis(100) | levels), EVIDENCE, BULL)
    assert fault.kind == "levels"


def test_a_neutral_thesis_loses_its_levels_and_passes():
    levelled = thesis(100) | {"direction": "neutral", "invalidation": "A close below 96.37"}
    neutral = Thesis(**levelled)
    assert (neutral.entry, neutral.stop, neutral.target) == (None, None, None)
    assert thesis_faults(neutral, EVIDENCE, BULL) == []


@pytest.mark.parametrize(
    ("kind", "passing", "failing", "both"),
    [
        ("confidence", {"confidence": 0.40}, {"confidence": 0.39}, {}),
        ("invalidation", {"invalidation": "Closes below 96"}, {"invalidation": "If it drops"}, {}),
        ("invalidation", {}, {"invalidation": "96"}, {}),
        ("data_gaps", {"data_gaps": list("abcd")}, {"data_gaps": list("abcde")}, {}),
        ("agreement", {"confidence": 0.69}, {"confidence": 0.70}, {"direction": "bearish"}),
        ("neutral", {"confidence": 0.80}, {"confidence": 0.81}, {"direction": "neutral"}),
    ],
)
def test_each_guardrail_at_its_edge(kind, passing, failing, both):
    def kinds(changes):
        views = [*BULL, View(**view(stance="neutral"))]
        said = Thesis(**thesis(100, **both | changes))
        return [fault.kind for fault in guardrail_faults(said, views, Guardrails())]

    assert (kinds(passing), kinds(failing)) == ([], [kind])
