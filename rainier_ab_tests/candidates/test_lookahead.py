from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import pyarrow.compute as pc
import pytest

import rainier_ab as ab
from rainier_ab.candidates.lookahead import find_lookahead
from rainier_ab.candidates.overrides import overridden
from rainier_ab.candidates.protocol import find_candidate_type
from rainier_ab.market.history import Scope
from rainier_ab.window import Window

WINDOW = Window(date(2025, 3, 3), date(2025, 9, 30))
DAYS = [date(2025, 4, 15), date(2025, 8, 1)]


@pytest.mark.parametrize("override", [{}, {"layer_weight_momentum": 0.3, "swing_lookback": 3}])
def test_the_screener_stays_out_of_the_future(small_template, override):
    settings = overridden(ab.StockScreenerConfig(), override)
    candidate = ab.Candidate("champion", find_candidate_type("screener"), settings)
    assert find_lookahead(candidate, small_template.history(WINDOW, Scope()), WINDOW, DAYS) == []


def test_the_screener_stays_out_of_the_future_on_the_real_market(real_template):
    candidate = ab.Candidate("champion", find_candidate_type("screener"), ab.StockScreenerConfig())
    window, days = (
        Window(date(2015, 5, 1), date(2015, 12, 31)),
        [date(2015, 6, 30), date(2015, 10, 21)],
    )
    assert find_lookahead(candidate, real_template.history(window, Scope()), window, days) == []


def scored_by(score):
    class ScoredPeriod(ab.CandidateType):
        name, settings_model, supplies = "scored", ab.StrictModel, frozenset({"basket", "equity"})

        def prepare(self, corpus, terms, store):
            return lambda settings: ab.BasketReplay.from_scores(corpus, terms, score(corpus), 5)

    return ab.Candidate("champion", ScoredPeriod(), ab.StrictModel())


def listed_today(corpus, scores):
    is_listed = np.zeros(scores.shape, bool)
    is_listed[corpus.top.symbol_codes(corpus.symbols), corpus.top.session] = True
    return np.where(is_listed, scores, np.nan)


@pytest.mark.parametrize(
    ("score", "cheats"),
    [
        (lambda close: close / np.roll(close, 1, axis=1), False),
        (lambda close: np.roll(close, -1, axis=1) / close, True),
        (lambda close: close / close.mean(axis=1, keepdims=True), True),
    ],
    ids=["yesterday's gain", "tomorrow's gain", "scaled by the whole history"],
)
def test_a_candidate_that_cheats_is_caught_by_both_changes(small_template, score, cheats):
    candidate = scored_by(lambda corpus: listed_today(corpus, score(corpus.bars.close)))
    leaks = find_lookahead(candidate, small_template.history(WINDOW, Scope()), WINDOW, DAYS)
    assert {leak.split()[0] for leak in leaks} == ({"cutting", "scrambling"} if cheats else set())


@pytest.mark.parametrize("cheats", [False, True])
def test_a_candidate_that_reads_flow_before_its_capture_is_caught(small_template, cheats):
    def score(corpus):
        flow = replace(corpus.flow, delay=corpus.flow.delay * (not cheats))
        symbol, session = np.indices(corpus.bars.close.shape).reshape(2, -1)
        streak = flow.inflow_streak(symbol, corpus.sessions[session])
        return listed_today(corpus, streak.reshape(corpus.bars.close.shape))

    history = small_template.history(WINDOW, Scope())
    late = pc.add(history.flow["captured_at"], timedelta(7))
    flow = history.flow.drop_columns("captured_at").append_column("captured_at", late)
    leaks = find_lookahead(scored_by(score), replace(history, flow=flow), WINDOW, DAYS)
    assert {leak.split()[0] for leak in leaks} == ({"cutting", "scrambling"} if cheats else set())
