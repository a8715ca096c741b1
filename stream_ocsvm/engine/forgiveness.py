"""Scores an explained record again as if each value that is within its slack had been a normal one."""

import math

from .explanation import is_judged, normalise
from .members import locate, member
from .runtime.compiler import compiled
from .runtime.structs import Array
from .runtime.vectors import lesser
from .state import BULK, RELATIONS, Job, Model
from .svm.scoring import boundary_score, nearest_normal_point


@compiled
def _is_slack(job: Job, index: int, feature: int) -> bool:
    offset, own = job.rows[index][feature] - job.expected[index][feature], min(index, job.slack_rows - 1)
    return -job.slack_below[own][feature] <= offset <= job.slack_above[own][feature]


@compiled
def forgive(m: Model, job: Job, index: int, explainer: int) -> None:
    """Lower the members' scores, and take the blame off the forgiven values. The record is then no longer located.

    The bulk takes a value from the nearest normal point, since with whole numbers the expected value
    can lie where no record ever does. The other members fill it in as they would a missing one.
    """
    row: Array = job.rows[index]
    culprits = 0
    for feature in range(m.features):
        if _is_slack(job, index, feature):
            job.share[index][feature] = 0.0
        else:
            culprits += is_judged(m, row, feature)
    normalise(job.share[index], m.features)
    donor = nearest_normal_point(m.bulk.machine)
    for number in range(m.members):
        for feature in range(m.features):
            normal = m.bulk.machine.points[feature][donor] if number == BULK else math.nan
            if number == explainer == RELATIONS:  # with its partners missing, no feature could break a relation
                normal = job.expected[index][feature]
            m.forgiven[feature] = normal if _is_slack(job, index, feature) else row[feature]
        own = member(m, number)
        most = own.score
        if not culprits:
            most = lesser(most, own.calibration.threshold if m.is_calibrated else boundary_score(own.machine))
        locate(m, number, m.forgiven)
        own.score = lesser(own.score, most)
