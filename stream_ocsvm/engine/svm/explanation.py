"""Why a record is odd: the values that normal records near it have, and each feature's share."""

import math

from stream_ocsvm.engine.runtime.compiler import compiled
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.engine.runtime.vectors import FAR, decay, dot, lesser, nearest

from .kernels import scaled_value
from .scoring import boundary_score, keep_normal_distances, locate, query_score
from .state import Job, Model

SHARPNESS = 2.0  # the kernel is raised to this power, so that separate clusters do not blend


@compiled
def _weigh_normal_points(m: Model) -> float:
    """Fill `spare` with each normal point's say in what is expected of the query, and return their sum."""
    keep_normal_distances(m)
    say, size = m.spare, m.size
    closest = nearest(say, size)
    least = say[closest]
    for i in range(size):
        say[i] = lesser(SHARPNESS * (say[i] - least), FAR)
    decay(say, say[closest], say, size)
    total = 0.0
    for i in range(size):
        say[i] = say[i] * m.weight[i] if say[i] > 1e-30 else 0.0
        total += say[i]
    return total


@compiled
def _share_out(m: Model, row: Array, expected: Array, share: Array) -> None:
    total = 0.0
    for feature in range(m.features):
        residual = 0.0
        if math.isfinite(row[feature]) and m.scale[feature] > 0:
            residual = scaled_value(m, feature, m.values[feature]) - scaled_value(m, feature, expected[feature])
        share[feature] = residual * residual
        total += share[feature]
    for feature in range(m.features):
        share[feature] = share[feature] / total if total > 0 else 0.0


@compiled
def explain(m: Model, row: Array, expected: Array, share: Array) -> None:
    """Explain the located query. A share is the feature's part of the squared, scaled residual."""
    total = _weigh_normal_points(m)
    for feature in range(m.features):
        is_known = m.scale[feature] > 0 and total > 0
        expected[feature] = dot(m.points[feature], m.spare, m.size) / total if is_known else math.nan
    _share_out(m, row, expected, share)


@compiled
def _is_slack(job: Job, index: int, feature: int) -> bool:
    residual = job.rows[index][feature] - job.expected[index][feature]
    return -job.slack_below[feature] <= residual <= job.slack_above[feature]


@compiled
def forgiven_score(m: Model, job: Job, index: int) -> float:
    """Score an explained row again, with each value that is within its slack made a normal one.

    That value comes from the nearest normal point. The expected value is an average, and with whole
    numbers it can lie where no record ever does.
    """
    row, share = job.rows[index], job.share[index]
    keep_normal_distances(m)
    donor = nearest(m.spare, m.size)
    forgiven, culprits = share, 0  # the shares are worked out again below, so their space is free
    for feature in range(m.features):
        is_slack = _is_slack(job, index, feature)
        forgiven[feature] = m.points[feature][donor] if is_slack else row[feature]
        culprits += not is_slack and math.isfinite(row[feature]) and m.scale[feature] > 0
    locate(m, forgiven)
    score = query_score(m)
    for feature in range(m.features):
        forgiven[feature] = math.nan if _is_slack(job, index, feature) else row[feature]
    _share_out(m, forgiven, job.expected[index], share)
    locate(m, row)
    return score if culprits else lesser(score, boundary_score(m))
