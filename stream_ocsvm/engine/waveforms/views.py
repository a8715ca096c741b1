"""A view of a signal: one-class SVMs on the curves, sizes or spectra of its stretches, and their threshold.

Each SVM has an RBF kernel and a hard margin. No point weighs much more than another, however often it is met, so
the summary spreads evenly over what it has seen. The kernel is about as wide as the gaps between points, and the
score is then close to the distance from the nearest one.

One machine holds the common shapes. Odd ones that have to be learned, as when an operator accepts them, go to a
second. They lie far apart, and would otherwise take the places that make the first one sharp.

Neighbouring stretches overlap, so their scores say little about the tail. The threshold rests on the highest
score of each block, which lasts a cycle or more.
"""

import math

from stream_ocsvm.engine.runtime.compiler import compiled
from stream_ocsvm.engine.runtime.structs import Array, Struct, array, dimension, integer, number, part
from stream_ocsvm.engine.runtime.vectors import HUGE, clamp, greater, lesser, nearest
from stream_ocsvm.engine.svm.kernels import build_gram, kernel_row, measure_distances
from stream_ocsvm.engine.svm.scoring import boundary_score, query_score
from stream_ocsvm.engine.svm.solver import recompute_gradient, solve
from stream_ocsvm.engine.svm.state import Machine
from stream_ocsvm.engine.svm.summary import LEAST_WEIGHT, learn_query

from .signal import Analyser, Signal, figures, spectrum, stretch

OF_CURVE, OF_SIZE, OF_SPECTRUM = range(3)  # the kinds of view

SHARPNESS = 4.0  # γ times the squared median gap between points
WIDTH_SLACK = 1.3  # by which that may be off before the kernel follows
MOST_WEIGHT = 4.0  # a point's, where an arrival has 1
RARE_REACH = 0.4  # of its distance from the common shapes, by which a stretch may differ from a rare one
PEAKS = 256  # blocks that the threshold remembers
LEAST_RATE = 1e-4  # as a share of the rate that was asked for
LEAST_SPREAD, MOST_SPREAD = 0.03, 1.0  # of the peaks, in usual peaks
RECENT = 16  # scores that are kept
PERSISTENCE = 0.125  # of its span, for which a stretch must stay odd. A fault does, and a slightly late peak does not.


def _sizes(features: int, capacity: int) -> dict[str, int]:
    return {"features": features, "capacity": capacity, "gram_room": capacity}


class View(Struct):
    features: int = integer()
    capacity: int = dimension()
    kind: int = integer()

    # In samples. The view judges every `hop`, and learns `lag` behind, or a stretch would match itself.
    span: float = number()
    hop: int = integer()
    lag: int = integer()
    block_size: int = integer()
    next_end: int = integer()
    block_end: int = integer()
    odd_at: int = integer()  # its last alert
    trusted_until: int = integer()  # all is learned, and nothing alerts
    calibrates_from: int = integer()
    young_until: int = integer()  # even what alerts is learned
    learns_until: int = integer()

    # A curve is divided by √(its own squared length + unit²), so what is far larger than the unit is compared
    # by its shape. A size's features are log(1 + figure / usual). A spectrum's are the logarithms by which
    # power + unit leaves the mask `low` to `high`.
    unit: float = number()
    low: Array = array("f8", "features")
    high: Array = array("f8", "features")
    usual: Array = array("f8", "features")
    finest: float = number()  # the least distance that tells two points apart
    fading: float = number()  # of the points' weights, in each block
    common: Machine = part(Machine, lambda features, capacity: _sizes(features, capacity))
    rare: Machine = part(Machine, lambda features, capacity: _sizes(features, max(capacity // 2, 2)))

    rate: float = number()  # the most chance that a normal sample starts an alert
    verdicts: int = integer()
    recent: Array = array("f8", RECENT)
    peak: float = number()
    pending_peak: float = number()  # of the block before, which an alert in this one would cast doubt on
    total: float = number()
    scores: int = integer()
    blocks: int = integer()
    peaks: Array = array("f8", PEAKS)
    means: Array = array("f8", PEAKS)
    typical: float = number()
    least_threshold: float = number()
    least_ratio: float = number()  # of the threshold to the usual peak
    threshold: float = number()

    # The latest verdict: what was seen, less its `level`, and the nearest common point.
    excess: float = number()
    level: float = number()
    seen: Array = array("f8", "features")
    normal: Array = array("f8", "features")

    # What was looked at last, in the signal's units and as a point.
    sight: Array = array("f8", "features", saved=False)
    point: Array = array("f8", "features", saved=False)
    common_distance: float = number(saved=False)


@compiled
def look(v: View, s: Signal, a: Analyser, end: int) -> float:
    """Make a point of what ends here. Return the stretch's mean, or NaN if a gap hides it."""
    if v.kind == OF_SPECTRUM:
        if not spectrum(s, a, end, v.sight):
            return math.nan
        for feature in range(v.features):
            power = v.sight[feature] + v.unit
            v.point[feature] = math.log(power / clamp(power, v.low[feature], v.high[feature]))
        return 0.0
    if v.kind == OF_SIZE:
        level = figures(s, end, int(v.span), v.sight)
        for feature in range(v.features):
            v.point[feature] = math.log1p(v.sight[feature] / v.usual[feature])
        return level
    level, square = stretch(s, end, v.span, v.sight, v.features), v.unit**2
    for feature in range(v.features):
        square += v.sight[feature] ** 2
    for feature in range(v.features):
        v.point[feature] = v.sight[feature] / math.sqrt(square)
    return level


@compiled
def _distance(m: Machine, point: Array, on_boundary: float) -> float:
    """Make the point the machine's query, and return its score as a distance."""
    scale = math.sqrt(m.gamma)
    for feature in range(m.features):
        m.values[feature], m.query[feature] = point[feature], point[feature] * scale
    if not m.size:
        return HUGE
    measure_distances(m, m.query, m.distance)
    kernel_row(m, m.query, m.distance, m.kernel_row)
    return math.sqrt(greater(query_score(m) - boundary_score(m) + on_boundary, 0.0) / m.gamma)


@compiled
def score(v: View) -> float:
    """On the boundary of the common shapes, it is half of the gap between them."""
    v.common_distance = distance = _distance(v.common, v.point, SHARPNESS / 4)
    if 0 < v.threshold < distance:
        return clamp(_distance(v.rare, v.point, 0.0) - RARE_REACH * distance, v.typical, distance)
    return distance


@compiled
def judge(v: View, distance: float, level: float, may_alert: bool) -> None:
    m = v.common
    is_known_oddity = distance <= v.typical < v.threshold < v.common_distance
    v.recent[v.verdicts % RECENT] = distance
    for back in range(min(int(PERSISTENCE * v.span / v.hop), RECENT, v.verdicts)):
        distance = lesser(distance, v.recent[(v.verdicts - back) % RECENT])
    v.verdicts += 1
    if not is_known_oddity:  # or a long stop would pull the threshold down
        v.peak, v.total, v.scores = greater(v.peak, distance), v.total + distance, v.scores + 1
    if may_alert and v.threshold > 0:
        v.excess, v.level = greater(distance - v.typical, 0.0) / (v.threshold - v.typical), level
        closest = nearest(m.distance, m.size)
        for feature in range(v.features):
            v.seen[feature], v.normal[feature] = v.sight[feature], m.points[feature][closest]


@compiled
def learn(v: View) -> None:
    """Learn the point that was scored last."""
    m = v.rare if 0 < v.threshold < v.common_distance and v.common.size else v.common
    closest = nearest(m.distance, m.size)
    if m.size and m.distance[closest] < m.gamma * v.finest**2:
        m.weight[closest] += 1.0
    else:
        learn_query(m, 1.0)
    for i in range(m.size):
        m.weight[i] = lesser(m.weight[i], MOST_WEIGHT)


@compiled
def place(m: Machine) -> None:
    """Put the points in the kernel's space."""
    scale = math.sqrt(m.gamma)
    for feature in range(m.features):
        for i in range(m.size):
            m.placed[feature][i] = m.points[feature][i] * scale
    build_gram(m)


@compiled
def _ranked(values: Array, count: int, rank: int) -> float:
    """The value that has `rank` others above it."""
    found = HUGE
    for i in range(count):
        above = 0
        for j in range(count):
            above += values[j] > values[i]
        found = lesser(found, values[i] if above <= rank else HUGE)
    return found


@compiled
def age(v: View, m: Machine) -> None:
    """Let the points fade by a block, and the kernel follow the gaps between them."""
    for i in range(m.size):
        m.weight[i] = greater(m.weight[i] * v.fading, LEAST_WEIGHT)
    m.cheapest_merge = 0.0
    gap = _ranked(m.gap, m.size, m.size // 2) / m.gamma if m.size > 1 else 0.0
    gamma = SHARPNESS / greater(gap, v.finest**2)
    if m.size and not 1 / WIDTH_SLACK < gamma / m.gamma < WIDTH_SLACK:
        m.gamma = gamma
        place(m)
        recompute_gradient(m)
        solve(m)


@compiled
def place_threshold(v: View) -> None:
    """Go on from the highest peaks with an exponential tail, whose scale is that of the peaks' upper half.

    The rate falls as the view ages. A fixed one would page every few minutes at thousands of records a second.
    """
    count = min(v.blocks, PEAKS)
    if not count:
        return
    rate = v.rate * greater(count / v.blocks, LEAST_RATE)
    expected = lesser(rate * v.block_size, 0.25) * count  # of so many blocks, those that may alert
    usual = _ranked(v.peaks, count, count // 2)
    spread = (_ranked(v.peaks, count, count // 4) - usual) / math.log(2.0)
    spread = clamp(spread, LEAST_SPREAD * usual, MOST_SPREAD * usual)
    tail = _ranked(v.peaks, count, int(expected)) + spread * math.log((int(expected) + 1) / expected)
    v.typical = lesser(_ranked(v.means, count, count // 2), usual)
    v.threshold = greater(tail, greater(v.least_ratio * usual, v.least_threshold))


@compiled
def calibrate(v: View, is_normal: bool) -> None:
    """Take in the block before this one. `is_normal` is said of both."""
    if is_normal and v.pending_peak > 0 and v.scores:
        v.peaks[v.blocks % PEAKS], v.means[v.blocks % PEAKS] = v.pending_peak, v.total / v.scores
        v.blocks += 1
        place_threshold(v)
    v.pending_peak = v.peak if is_normal else 0.0
