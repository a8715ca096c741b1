"""Puts a record, or a summary's points, into each member's space.

bulk       each feature over its scale
relations  tamed and whitened
density    tamed, and stretched along the features that have narrow modes
"""

import math

from .geometry.scaling import scaled_value
from .geometry.taming import in_modes, tame, untame
from .geometry.whitening import imply, sharpened, whiten
from .runtime.compiler import compiled
from .runtime.structs import Array
from .runtime.vectors import HUGE, clamp
from .state import BULK, RELATIONS, Member, Model
from .svm.scoring import measure_query, query_score

SWEEPS = 8  # over a record's missing values, each of which is implied by all the rest


@compiled
def member(m: Model, number: int) -> Member:
    return m.bulk if number == BULK else m.ensemble.relations if number == RELATIONS else m.ensemble.density


@compiled
def place(m: Model, number: int) -> None:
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
def _imply_missing(m: Model, row: Array) -> None:
    shape, machine = m.ensemble.shape, m.ensemble.relations.machine
    for _ in range(SWEEPS):
        for feature in range(m.features):
            if shape.per_scale[feature] > 0 and not math.isfinite(row[feature]):
                imply(shape, feature)
    for feature in range(m.features):
        if shape.per_scale[feature] > 0 and not math.isfinite(row[feature]):
            machine.values[feature] = untame(shape, feature, shape.tamed[feature])


@compiled
def locate(m: Model, number: int, row: Array) -> bool:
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
def place_points(m: Model, number: int) -> None:
    machine = member(m, number).machine
    for i in range(machine.size):
        for feature in range(m.features):
            machine.values[feature] = machine.points[feature][i]
        place(m, number)
        for feature in range(m.features):
            machine.placed[feature][i] = machine.query[feature]
