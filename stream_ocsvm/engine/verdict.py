"""From the members' scores of a record to its score and its decision value."""

import math

from .members import member
from .runtime.compiler import compiled
from .runtime.vectors import HUGE, greater, lesser
from .state import DENSITY, Member, Model
from .svm.scoring import textbook_decision
from .svm.state import RBF
from .threshold.calibration import LEAST_SPREAD

OTHERS_WEIGHT = 0.75  # of the other members' scores, against the first's


@compiled
def _in_first_units(m: Model, other: Member) -> float:
    """What a unit of a member's score is worth in the first member's, by how much each usually varies."""
    return greater(m.bulk.calibration.spread, LEAST_SPREAD) / greater(other.calibration.spread, LEAST_SPREAD)


@compiled
def _straightened(own: Member, score: float) -> float:
    """An RBF score grows with the square of the distance. This grows with the distance, and alike near the typical."""
    typical = greater(own.calibration.typical_score, LEAST_SPREAD)
    return 2 * math.sqrt(typical * score) - typical if own.machine.kernel == RBF and score > typical else score


@compiled
def combined_score(m: Model) -> float:
    """The highest of the members' scores, each measured from its typical one, in the first member's units.

    The thresholds stay out of it. They rest on the tails, which anomalies themselves lengthen.
    """
    score = m.bulk.score
    for number in range(1, m.members):
        other = member(m, number)
        height = (_straightened(other, other.score) - other.calibration.typical_score) * _in_first_units(m, other)
        score = greater(score, m.bulk.calibration.typical_score + OTHERS_WEIGHT * height)
    return score


@compiled
def decision_value(m: Model) -> float:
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
def excess(m: Model, number: int) -> float:
    """A member's score as 0 if it is typical and 1 at the threshold. Past that it grows about as the distance does."""
    own = member(m, number)
    typical, threshold = own.calibration.typical_score, lesser(own.calibration.threshold, 1e150)
    ratio = (_straightened(own, own.score) - typical) / greater(_straightened(own, threshold) - typical, 1e-9)
    return 1 + math.log(ratio) if number == DENSITY and ratio > 1 else ratio  # a narrow kernel is steep
