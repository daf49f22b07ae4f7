"""From a candidate's weights to each name's confidence, composite and place in the order."""

from typing import NamedTuple

import numpy as np

from rainier_ab.arrays import Floats, Ints
from rainier_ab.candidates.screener.setups import Setups
from rainier_ab.compiled import kernel, step

SCALE = 10_000.0
NO_SETUP = -1
TIE_BREAKS = 1 << 11


@step
def ten_thousandths(value: float) -> float:
    """`value` × 10,000, rounded as if the product were exact."""
    scaled = value * SCALE
    nearest: float = np.rint(scaled)
    # Only a product that lands on a half can have been misrounded. Dekker's split gives its error.
    spread = value * 134_217_729.0
    head = spread - (spread - value)
    error = (head * SCALE - scaled) + (value - head) * SCALE
    off = scaled - nearest
    return nearest + ((off == 0.5) & (error > 0)) - ((off == -0.5) & (error < 0))


@step
def round4(value: float) -> float:
    return ten_thousandths(value) / SCALE


class ConfidenceTerms(NamedTuple):
    """In the order that they are added."""

    pattern_weight: float
    breakout_volume: float
    last_bar_volume: float
    base: float
    reward_to_risk: float
    confirmed: float


class Layers(NamedTuple):
    """For each row of a universe."""

    money_flow: Floats
    sector_boost: Floats
    confidence: Floats
    momentum: Floats
    tie_break: Ints


class LayerWeights(NamedTuple):
    money_flow: float
    sector: float
    pattern: float
    momentum: float


@step
def confidence_terms(setup: np.void, weights: Floats) -> ConfidenceTerms:
    entry = setup["entry"]
    reward, risk = abs(setup["target"] - entry) / entry, abs(setup["stop"] - entry) / entry
    odds = reward / risk if risk > 0 else 0.0
    return ConfidenceTerms(
        0.35 * weights[setup["pattern"]],
        0.20 if setup["has_volume"] else 0.0,
        0.05 if setup["has_active_last_bar"] else 0.0,
        0.15,
        0.15 if odds >= 3 else 0.10 if odds >= 2 else 0.05 if odds >= 1.5 else 0.0,
        0.10 if setup["is_confirmed"] else 0.0,
    )


@kernel
def choose_setups(setups: Setups, weights: Floats, row_count: int) -> tuple[Ints, Floats]:
    """Each row's setup and its confidence: the most confident, then the first pattern, then bar."""
    chosen, confidences = np.full(row_count, NO_SETUP), np.zeros(row_count)
    for at in range(len(setups)):
        total = 0.0
        for term in confidence_terms(setups[at], weights):
            total += term
        confidence, row = round4(min(total, 1.0)), setups[at]["row"]
        if confidence > confidences[row] or (
            confidence == confidences[row]
            and setups[at]["pattern"] < setups[chosen[row]]["pattern"]
        ):
            chosen[row], confidences[row] = at, confidence
    return chosen, confidences


@kernel
def weigh(layers: Layers, weights: LayerWeights) -> tuple[Floats, Floats, Ints]:
    """Each row's exact composite, its rounded composite, and its key in the day's order."""
    count = len(layers.tie_break)
    exact, rounded, key = np.empty(count), np.empty(count), np.empty(count, np.int64)
    for row in range(count):
        exact[row] = (
            weights.money_flow * layers.money_flow[row]
            + weights.sector * layers.sector_boost[row]
            + weights.pattern * layers.confidence[row]
            + weights.momentum * layers.momentum[row]
        )
    for row in range(count):
        units = ten_thousandths(exact[row])
        rounded[row] = units / SCALE
        key[row] = np.int64(units) * TIE_BREAKS + layers.tie_break[row]
    return exact, rounded, key
