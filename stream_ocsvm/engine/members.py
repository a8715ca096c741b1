"""Scores a record in each member's space, and combines those scores into one verdict.

bulk       each feature over its scale
relations  tamed and whitened
density    tamed, and stretched along the features that have narrow modes
"""

import math

from .calibration import LEAST_SPREAD
from .runtime.compiler import compiled
from .runtime.structs import Array
from .runtime.vectors import HUGE, clamp, greater, lesser
from .scaling import scaled_value
from .shape import imply, in_modes, sharpened, tame, untame, whiten
from .state import BULK, DENSITY, RELATIONS, Member, ModelState
from .svm.scoring import measure_query, query_score, textbook_decision
from .svm.state import RBF

SWEEPS = 8  # over a record's missing values, each of which is implied by all the rest
NEAR = 0.01  # of the decision value, by which scores that are moved to the threshold keep an order


@compiled
def member(m: ModelState, number: int) -> Member:
    return m.bulk if number == BULK else m.ensemble.relations if number == RELATIONS else m.ensemble.density


@compiled
def place(m: ModelState, number: int) -> None:
    """From the `values` of a member's machine to its `query`. Relations need every value."""
    machine = member(m, number).machine
    if number == BULK:
        for feature in range(m.features):
            machine.query[feature] = scaled_value(m.scales, feature, machine.values[feature])
        return
    shape = m.ensemble.shape
    if number == RELATIONS:
        for feature in range(m.features):
            shape.tamed[feature] = tame(shape, feature, machine.values[feature])
        whiten(shape)
        stretch = math.sqrt(machine.gamma)
        for feature in range(m.features):
            machine.query[feature] = stretch * sharpened(shape.whitened[feature])
    else:
        for feature in range(m.features):
            machine.query[feature] = in_modes(shape, feature, machine.values[feature])


@compiled
def _imply_missing(m: ModelState, row: Array) -> None:
    shape, machine = m.ensemble.shape, m.ensemble.relations.machine
    for _ in range(SWEEPS):
        for feature in range(m.features):
            if shape.per_scale[feature] > 0 and not math.isfinite(row[feature]):
                imply(shape, feature)
    for feature in range(m.features):
        if shape.per_scale[feature] > 0 and not math.isfinite(row[feature]):
            machine.values[feature] = untame(shape, feature, shape.tamed[feature])


@compiled
def locate(m: ModelState, number: int, row: Array) -> bool:
    """Make a row a member's query, and score it. False if it has no feature in use. The bulk goes first."""
    own, scales = member(m, number), m.scales
    machine = own.machine
    known = missing = 0
    for feature in range(m.features):
        if scales.scale[feature] == 0:
            machine.values[feature] = 0.0
        elif math.isfinite(row[feature]):
            machine.values[feature] = clamp(row[feature], -HUGE, HUGE)
            known += 1
        else:
            machine.values[feature] = scales.centre[feature] if number == BULK else m.bulk.machine.values[feature]
            missing += 1
    place(m, number)
    has_gaps = missing > 0 and machine.size > 0 and number != RELATIONS
    if has_gaps:
        for feature in range(m.features):
            if scales.scale[feature] > 0 and not math.isfinite(row[feature]):
                machine.query[feature] = math.nan
    elif missing and number == RELATIONS:
        _imply_missing(m, row)
        place(m, number)  # a reload places the point from its values, and must round the same way
    measure_query(machine, has_gaps)
    own.score = query_score(machine) if machine.size else 0.0
    return known > 0


@compiled
def place_points(m: ModelState, number: int) -> None:
    machine = member(m, number).machine
    for i in range(machine.size):
        for feature in range(m.features):
            machine.values[feature] = machine.points[feature][i]
        place(m, number)
        for feature in range(m.features):
            machine.placed[feature][i] = machine.query[feature]


@compiled
def _in_first_units(m: ModelState, other: Member) -> float:
    """What a unit of a member's score is worth in the first member's, by how much each usually varies."""
    return greater(m.bulk.calibration.spread, LEAST_SPREAD) / greater(other.calibration.spread, LEAST_SPREAD)


@compiled
def _straightened(own: Member, score: float) -> float:
    """An RBF score grows with the square of the distance. This grows with the distance, and alike near the typical."""
    typical = greater(own.calibration.typical_score, LEAST_SPREAD)
    return 2 * math.sqrt(typical * score) - typical if own.machine.kernel == RBF and score > typical else score


@compiled
def combined_score(m: ModelState, decision: float) -> float:
    """The highest of the members' scores, each measured from its typical one, in the first member's units.

    Thresholds rest on the tails, which anomalies themselves lengthen, so they would spoil the ranking. They only move
    a score that is on the wrong side of the first member's threshold to just on the side of its decision.
    """
    score = m.bulk.score
    for number in range(1, m.members):
        other = member(m, number)
        height = (_straightened(other, other.score) - other.calibration.typical_score) * _in_first_units(m, other)
        score = greater(score, m.bulk.calibration.typical_score + m.ensemble.others_weight * height)
    threshold = m.bulk.calibration.threshold
    if m.members > 1 and (score > threshold) != (decision < 0):
        score = threshold - NEAR * decision
        return greater(score, math.nextafter(threshold, HUGE)) if decision < 0 else score
    return score


@compiled
def decision_value(m: ModelState) -> float:
    """Negative if any member's score is above its threshold."""
    if not m.is_calibrated:
        return textbook_decision(m.bulk.machine, m.bulk.score)
    if m.bulk.calibration.threshold >= HUGE:
        return 0.0
    decision = m.bulk.calibration.threshold - m.bulk.score
    for number in range(1, m.members):
        other = member(m, number)
        decision = lesser(decision, (other.calibration.threshold - other.score) * _in_first_units(m, other))
    return decision


@compiled
def excess(m: ModelState, number: int) -> float:
    """A member's score as 0 if it is typical and 1 at the threshold. Past that it grows about as the distance does."""
    own = member(m, number)
    typical, threshold = own.calibration.typical_score, lesser(own.calibration.threshold, 1e150)
    ratio = (_straightened(own, own.score) - typical) / greater(_straightened(own, threshold) - typical, 1e-9)
    return 1 + math.log(ratio) if number == DENSITY and ratio > 1 else ratio  # a narrow kernel is steep
