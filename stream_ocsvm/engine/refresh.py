"""Scales, spaces and thresholds stay fixed between refreshes. These are the steps of one."""

import math

from .calibration import bound_threshold, discount_gross, place_threshold
from .members import member
from .runtime.compiler import compiled
from .runtime.vectors import HUGE, clamp, greater, lesser
from .scaling import fix_space, fold_in, gather, update_scale
from .shape import fix_taming, fix_whitening, fold_in_bulk, follow_scales, measure_bulk
from .state import BULK, ModelState
from .svm.solver import square_radius
from .svm.summary import divide_weights

SHORTEST_REFRESH, LONGEST_REFRESH = 64, 1024
REFRESH_PER_POINT = 8  # a rebuild costs a kernel row for each point, so this bounds its share of the time
DENSITY_BANDWIDTH = 8.0  # γ times the number of features that vary
TAIL_OVERLAP = 0.7  # as a power: members agree less at the threshold than where their overlap is measured
LOWEST_RATE, HIGHEST_TIMED_RATE = 1e-12, 0.1
SOLVER_JITTER, SCALE_JITTER = 3.0, 2.0  # in tolerances, and in standard errors of the space
ROUNDING = 1e-4  # of a score's logarithm in float32


@compiled
def reset_unit(m: ModelState) -> None:
    """Make a new record weigh 1 again."""
    for feature in range(m.features):
        m.scales.evidence[feature] /= m.unit
        m.holding.step[feature] /= m.unit
    for number in range(m.members):
        divide_weights(member(m, number).machine, m.unit)
    if m.members > 1:
        shape = m.ensemble.shape
        shape.weight /= m.unit
        for feature in range(m.features):
            for i in range(shape.block_size):
                shape.moments[feature][i] /= m.unit
    m.unit = 1.0


@compiled
def _bring_into_use(m: ModelState, feature: int) -> None:
    """Give the points a value for a new feature. The narrower members' scores then rise until they know it."""
    scales, count = m.scales, gather(m.scales, feature)
    m.is_anchored, m.settling_from = False, m.clock.records * m.is_warm
    for number in range(m.members):
        own = member(m, number)
        for i in range(own.machine.size):
            own.machine.points[feature][i] = scales.centre[feature] if number == BULK else scales.column[i % count]
        calibration = own.calibration
        if number != BULK and calibration.seen and not calibration.sheltered and calibration.far_score < HUGE:
            calibration.least_threshold = 2 * calibration.usual_threshold - calibration.typical_score
            calibration.least_far_score = 2 * calibration.far_score - calibration.typical_score
            calibration.young_peak = greater(calibration.young_peak, calibration.usual_threshold)
            calibration.sheltered = LONGEST_REFRESH


@compiled
def rescale(m: ModelState) -> None:
    """Fold the sample into the scales. An anchored model only looks out for new features."""
    scales = m.scales
    for feature in range(m.features):
        count, was_in_use = gather(scales, feature), scales.scale[feature] > 0
        if m.is_anchored and was_in_use:
            continue
        if count:
            bulk = (0.0, 0.0, 0.0)
            if m.members > 1:
                bulk = measure_bulk(m.ensemble.shape, scales, count)
            share = fold_in(scales, feature, count)
            if m.members > 1:
                fold_in_bulk(m.ensemble.shape, scales, feature, bulk, share)
        if count or was_in_use:
            update_scale(scales, feature, m.bulk.machine.total_weight)
        if scales.scale[feature] > 0 and not was_in_use:
            _bring_into_use(m, feature)
    if m.is_anchored:
        return
    fix_space(scales, m.bulk.machine)
    if m.members > 1:
        density = m.ensemble.density.machine
        density.gamma = DENSITY_BANDWIDTH / max(scales.varying, 1)
        follow_scales(m.ensemble.shape, scales)
        if fix_taming(m.ensemble.shape, scales, density.gamma):
            discount_gross(m.ensemble.relations.calibration)
            discount_gross(m.ensemble.density.calibration)


@compiled
def rewhiten(m: ModelState) -> None:
    if m.members > 1:
        fix_whitening(m.ensemble.shape)
        m.ensemble.relations.machine.gamma = 1.0 / m.ensemble.shape.usual_length


@compiled
def place_thresholds(m: ModelState) -> None:
    m.rate = m.placed_for = m.alert_rate
    if m.rate_timed:
        m.rate = lesser(m.alert_rate * m.clock.elapsed / greater(m.clock.intervals, 1.0), HIGHEST_TIMED_RATE)
    m.rate = greater(m.rate, LOWEST_RATE)
    # Members that find the same records odd alert together, so each may use more than its even share.
    rate = m.rate * clamp(m.ensemble.overlap, 1.0, m.members) ** TAIL_OVERLAP / m.members if m.members > 1 else m.rate
    for number in range(m.members):
        own = member(m, number)
        machine = own.machine
        solver_error = SOLVER_JITTER * machine.tol
        scale_error = SCALE_JITTER / math.sqrt(machine.total_weight * max(m.scales.varying, 1))
        jitter = solver_error + ROUNDING + (number != BULK) * scale_error
        if not machine.is_radial:
            scale_error = (solver_error + scale_error) * machine.is_ball  # a plane has no plateau
            jitter = scale_error * square_radius(machine) + 1e-9 * abs(machine.level) / machine.mass
        wandering = 1.0 if number == BULK else m.bulk.calibration.correlation_time
        place_threshold(own.calibration, rate, jitter, scale_error, wandering)
        bound_threshold(own.calibration, m.is_anchored != 0)


@compiled
def schedule_refresh(m: ModelState) -> None:
    """A young model changes fast, so it is refreshed each time it grows by a quarter."""
    machine, scores = m.bulk.machine, m.bulk.calibration.seen
    age = lesser(machine.total_weight, scores) if scores else machine.total_weight
    longest = max(LONGEST_REFRESH, REFRESH_PER_POINT * machine.size)
    m.refresh_period = min(max(int(age / 4), SHORTEST_REFRESH, machine.size // 4), longest)
    m.scales.sampled = 0
