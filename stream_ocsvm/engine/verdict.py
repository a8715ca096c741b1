"""From the members' scores of a record to its score and its decision value."""

import math

from .members import member
from .runtime.compiler import compiled
from .runtime.vectors import HUGE, greater, lesser
from .state import Member, Model
from .svm.scoring import textbook_decision
from .svm.state import RBF

OTHERS_WEIGHT = 0.8  # of the other members' scores, against the first's
LEAST_SPREAD = 1e-3


@compiled
def _in_first_units(m: Model, other: Member) -> float:
    """What a unit of a member's score is worth in the first member's, by how much each usually varies."""
    return greater(m.bulk.calibration.spread, LEAST_SPREAD) / greater(other.calibration.spread, LEAST_SPREAD)


@compiled
def combined_score(m: Model) -> float:
    score = m.bulk.score
    for number in range(1, m.members):
        other = member(m, number)
        above_typical = (other.score - other.calibration.typical_score) * _in_first_units(m, other)
        score = greater(score, m.bulk.calibration.typical_score + OTHERS_WEIGHT * above_typical)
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
def excess(own: Member) -> float:
    """0 for a typical score and 1 at the threshold. It grows in step with the record's distance."""
    score, typical, threshold = own.score, own.calibration.typical_score, own.calibration.threshold
    if own.machine.kernel == RBF:
        score, typical, threshold = math.sqrt(abs(score)), math.sqrt(abs(typical)), math.sqrt(abs(threshold))
    return (score - typical) / greater(threshold - typical, 1e-9)
