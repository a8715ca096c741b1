"""Why a record is odd: the value expected of each feature, and each feature's share of the anomaly.

A tolerance is a distance from the expected value, so it is applied here too.
"""

import math

from .members import excess, locate, member
from .runtime.compiler import compiled
from .runtime.structs import Array
from .runtime.vectors import FAR, decay, dot, greater, lesser
from .scaling import scaled_value
from .shape import ABOVE, BELOW, implied_value, imply, in_modes, residual, tame, whiten
from .state import BULK, DENSITY, RELATIONS, Job, ModelState
from .svm.scoring import boundary_score, nearest_normal_point

SHARPNESS = 2.0  # the kernel is raised to this power, so that separate clusters do not blend
MOST_CULPRITS = 3  # of a broken relation


@compiled
def _is_judged(m: ModelState, row: Array, feature: int) -> bool:
    return m.scales.scale[feature] > 0 and math.isfinite(row[feature])


@compiled
def _normalise(share: Array, features: int) -> None:
    total = 0.0
    for feature in range(features):
        total += share[feature]
    for feature in range(features):
        share[feature] = share[feature] / total if total > 0 else 0.0


@compiled
def _explain_by_neighbours(m: ModelState, number: int, row: Array, expected: Array, share: Array) -> None:
    """Expect what the normal points near the record have. A share is a part of the squared distance from that."""
    machine = member(m, number).machine
    closest = nearest_normal_point(machine)
    say, size = machine.spare, machine.size
    least = say[closest]
    for i in range(size):
        say[i] = lesser(SHARPNESS * (say[i] - least), FAR)
    decay(say, say[closest], say, size)
    total = 0.0
    for i in range(size):
        say[i] = say[i] * machine.weight[i] if say[i] > 1e-30 else 0.0
        total += say[i]
    for feature in range(m.features):
        is_known = m.scales.scale[feature] > 0 and total > 0
        expected[feature] = dot(machine.points[feature], say, size) / total if is_known else math.nan
        offset = 0.0
        if is_known and math.isfinite(row[feature]) and number == BULK:
            offset = scaled_value(m.scales, feature, machine.values[feature])
            offset -= scaled_value(m.scales, feature, expected[feature])
        elif is_known and math.isfinite(row[feature]):
            offset = machine.query[feature] - in_modes(m.ensemble.shape, feature, expected[feature])
        share[feature] = offset * offset


@compiled
def _explain_by_relations(m: ModelState, row: Array, expected: Array, share: Array) -> bool:
    """Expect of each feature what the others imply. False if putting a few features right does not mend the record.

    The worst feature is put right before the next is judged, or it would make its partners look wrong too.
    Features that would mend the record equally well, as the two of a pair do, split the blame by likelihood.
    """
    shape, features = m.ensemble.shape, m.features
    length = dot(shape.whitened, shape.whitened, shape.used)
    for feature in range(features):
        share[feature], expected[feature] = 0.0, math.nan
    for step in range(MOST_CULPRITS + 1):
        worst, gains = 0, shape.spare
        for feature in range(features):
            gains[feature] = residual(shape, feature)[1] if _is_judged(m, row, feature) else 0.0
            worst = feature if gains[feature] > gains[worst] else worst
        odds = 0.0
        for feature in range(features):
            odds += math.exp(0.5 * (gains[feature] - gains[worst])) if gains[feature] > 0 else 0.0
        for feature in range(features):
            blame = gains[feature] * math.exp(0.5 * (gains[feature] - gains[worst])) / greater(odds, 1.0)
            if shape.per_scale[feature] > 0 and (blame > share[feature] or step == 0 or share[feature] < 1):
                expected[feature] = implied_value(shape, feature)
            share[feature] += blame
        if step < MOST_CULPRITS and gains[worst] > 0:
            imply(shape, worst)
    left = dot(shape.whitened, shape.whitened, shape.used)
    for feature in range(features):  # the record is still to be learned
        shape.tamed[feature] = tame(shape, feature, m.ensemble.relations.machine.values[feature])
    whiten(shape)
    return left - shape.usual_length <= 0.5 * greater(length - shape.usual_length, 0.0)


@compiled
def explain(m: ModelState, row: Array, expected: Array, share: Array) -> int:
    """Explain the located record, and return the member that did.

    The bulk's reasons are the plainest, so it speaks if it objects, unless the relations object far more.
    """
    number = BULK
    if m.members > 1:
        bulk, relations, density = excess(m, BULK), excess(m, RELATIONS), excess(m, DENSITY)
        to_beat = 2 * bulk if bulk > 1 else greater(bulk, lesser(density, 1.0))
        if relations > to_beat and _explain_by_relations(m, row, expected, share):
            number = RELATIONS
        elif bulk <= 1 < density:
            number = DENSITY
    if number != RELATIONS:
        _explain_by_neighbours(m, number, row, expected, share)
    _normalise(share, m.features)
    return number


@compiled
def _is_tolerated(m: ModelState, job: Job, index: int, feature: int) -> bool:
    below, above = m.holding.accepted[BELOW][feature], m.holding.accepted[ABOVE][feature]
    if job.slack_rows:
        own = min(index, job.slack_rows - 1)
        below, above = max(below, job.slack_below[own][feature]), max(above, job.slack_above[own][feature])
    return -below <= job.rows[index][feature] - job.expected[index][feature] <= above


@compiled
def apply_tolerance(m: ModelState, job: Job, index: int, explainer: int) -> None:
    """Score an explained record again as if each value within its slack were normal, and take the blame off those.

    The record is then no longer located. The bulk takes a value from the nearest normal point, since with whole
    numbers the expected value can lie where no record ever does. The others fill it in as they would a missing one.
    """
    row: Array = job.rows[index]
    culprits = 0
    for feature in range(m.features):
        if _is_tolerated(m, job, index, feature):
            job.share[index][feature] = 0.0
        else:
            culprits += _is_judged(m, row, feature)
    _normalise(job.share[index], m.features)
    donor = nearest_normal_point(m.bulk.machine)
    for number in range(m.members):
        for feature in range(m.features):
            normal = m.bulk.machine.points[feature][donor] if number == BULK else math.nan
            if number == explainer == RELATIONS:  # with its partners missing, no feature could break a relation
                normal = job.expected[index][feature]
            m.corrected[feature] = normal if _is_tolerated(m, job, index, feature) else row[feature]
        own = member(m, number)
        most = own.score
        if not culprits:
            most = lesser(most, own.calibration.threshold if m.is_calibrated else boundary_score(own.machine))
        locate(m, number, m.corrected)
        own.score = lesser(own.score, most)
