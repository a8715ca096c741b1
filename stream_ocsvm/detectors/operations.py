"""Learns how a machine operates from a stretch of rows: a history, a warm-up, or alerts that become a new normal.

Each function returns a copy, so an interrupt cannot leave half of what was learned.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from stream_ocsvm.engine.runtime.compiler import entry_point
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.engine.sensors import gauges
from stream_ocsvm.engine.sensors.gauges import MOVEMENT, OFFSET, RELATIONS, GaugeJob, Operation

from .modes import APART, FEWEST_ROWS, MOST_MODES, Mode, filled, find_modes

GROUP = 128  # fields that are whitened together
HELD_ROOM, MOST_ROOM = 1024, 1 << 20  # rows that can wait to be learned: alerts, and a warm-up
LEAST_SHRINKAGE = 1e-6
FOLDS = 8
WANDERING, SMOOTH = 0.15, 0.3  # the shares of a field's variance: over this between quarters, under this between rows
FEWEST_ON_THE_MOVE = 256  # alerts that can show a field to wander
IN_STEP = 0.95  # the least correlation with a leader, once any trend is taken out of both
ROAM = 3.0  # deviations of a field's history
MOST_PATHS, PIECES = 128, 8  # and how many make up one change of mode
SHORTEST_EXCURSION = 4  # rows; what leaves a mode and is back sooner is a glitch
WIDE_SPREAD = 0.5  # of a new field's gauges, which narrow as they learn

Path = tuple[Array, Array, float]  # its start, its end, and the rows that the change of mode may take


def group_size(width: int) -> int:
    return min(max(width, 1), GROUP)


def blank(width: int, room: int) -> Operation:
    operation = Operation(width=width, group=group_size(width), room=room)
    operation.previous[:] = operation.recent[:] = operation.latest_time = math.nan
    return operation


def is_sound(operation: Operation, most_fields: int) -> bool:
    """Whether the numbers by which compiled code indexes a stored operation are in range."""
    width, modes = operation.width, operation.modes
    return (
        width <= most_fields
        and (operation.factors, operation.group) == (modes * width, group_size(width))
        and 0 <= operation.mode < max(modes, 1)
        and operation.kept >= 0
        and bool(((operation.leader >= 0) & (operation.leader < width)).all())
    )


def waiting(operation: Operation, first: float = 0, last: float = math.inf) -> Array:
    """The rows of the ring that have these numbers, oldest first."""
    places = np.arange(max(operation.kept - operation.room, 0), operation.kept) % operation.room
    numbers = operation.recent_number[places]
    return operation.recent[places[(first <= numbers) & (numbers <= last)]]


def widened(old: Operation, width: int) -> Operation:
    return _reshaped(old, width, list(range(old.modes)), 0)


def _reshaped(old: Operation, width: int, modes: list[int], more_modes: int) -> Operation:
    """Keep these modes, and make room for more."""
    count, group = len(modes) + more_modes, group_size(width)
    new = old.resized(width=width, group=group, modes=count, factors=count * width)
    new.whitening[:] = new.movement[:] = 0.0
    factors = old.whitening.reshape(old.modes, old.width, old.group)[modes]
    new.whitening.reshape(count, width, group)[: len(modes), : old.width, : old.group] = factors
    for name in ("centre", "deviation", "movement"):
        getattr(new, name)[: len(modes), : old.width] = getattr(old, name)[modes]
    new.volume[: len(modes)], new.last_used[: len(modes)] = old.volume[modes], old.last_used[modes]
    new.previous[old.width :] = new.recent[:, old.width :] = math.nan
    new.mode = min(old.mode, max(count - 1, 0))
    return new


def with_fields(old: Operation, rows: Array) -> Operation:
    """Add the fields that these rows have and the modes lack, as the same in every mode and related to no other."""
    new = old.resized()
    new.request = new.newcomers = 0
    for field in np.flatnonzero(~old.deviation.any(axis=0) & np.isfinite(rows).any(axis=0)):
        values = filled(rows[np.isfinite(rows[:, field]), field : field + 1])
        modes = find_modes(values)
        kept = values[np.sort(np.concatenate([mode.rows for mode in modes])), 0]
        centre, deviation = kept.mean(), max(kept.std(), modes[0].deviation.item())
        new.centre[:, field] = new.path_start[:, field] = new.path_end[:, field] = centre
        new.deviation[:, field] = new.path_unit[field] = deviation
        new.whitening[field :: new.width, field % GROUP] = 1 / deviation
        new.movement[:, field], new.reading[MOVEMENT, field] = abs(np.diff(kept)).sum() / len(kept), 1.0
        offsets = _smoothed(np.r_[0, kept - centre], gauges.OFFSET_ROWS) / deviation
        new.spread[OFFSET, field] = max(np.sqrt(np.mean(offsets**2)), WIDE_SPREAD)
        new.spread[MOVEMENT, field] = WIDE_SPREAD
        if _wander(kept[:, None] - centre).item():
            new.roam[field], new.wander[field], new.path_unit[field] = ROAM * deviation, kept[-1] - centre, 0.0
    return new


def without(old: Operation, fields: Sequence[int]) -> Operation:
    new = old.resized()
    for field in (field for field in fields if field < new.width):
        first = field - field % GROUP
        for factors in new.whitening.reshape(new.modes, new.width, new.group):
            factors[first : first + GROUP] = _marginal(factors[first : first + GROUP], field - first)
        for by_field in (new.centre, new.deviation, new.movement, new.path_start, new.path_end):
            by_field[:, field] = 0.0
        new.path_unit[field] = new.roam[field] = new.wander[field] = new.gain[field] = 0.0
        new.gain[new.leader == field] = new.reading[OFFSET, field] = new.usual[MOVEMENT, field] = 0.0
        new.previous[field] = new.recent[:, field] = math.nan
    return new


def extended(old: Operation, rows: Array) -> Operation:
    """Make the modes that these rows show, and the ways between them, normal too."""
    is_first, history = not old.modes, filled(rows)
    old = old if is_first else with_fields(old, rows)
    # A field that these rows lack stays as it is in the latest mode.
    lacking = np.flatnonzero(np.isnan(history[0]) & old.deviation.any(axis=0))
    if len(lacking):
        history[:, lacking] = (old.centre[old.mode] + old.wander)[lacking]
    modes = find_modes(history) if is_first or len(rows) >= FEWEST_ROWS else []
    stays = sorted(np.argsort(-old.last_used, kind="stable")[: MOST_MODES - len(modes)].tolist())
    new, mode_of = _reshaped(old, old.width, stays, len(modes)), np.full(len(history), -1)
    for number, mode in enumerate(modes, len(stays)):
        mode_of[mode.rows] = number
        new.centre[number], new.last_used[number] = mode.centre, old.rows
        if len(lacking):
            mode.deviation[lacking] = old.deviation[old.mode, lacking]
    inside = np.flatnonzero(mode_of >= 0)
    centres, relations = new.centre[mode_of[inside]], np.zeros(len(inside))
    errors = np.nan_to_num(history[inside] - centres)
    if modes:
        if is_first or len(rows) >= FEWEST_ON_THE_MOVE:
            # A field that was on the move through a whole new normal is followed, however noisy it is.
            _find_wanderers(new, errors, SMOOTH if is_first else 1.0)
        for stay in np.split(errors, np.flatnonzero(np.diff(mode_of[inside])) + 1):
            followed = _followed(new, stay)
            stay -= followed[:-1]  # as the gauges see it
        new.mode, new.wander = mode_of[inside[-1]], followed[-1]
    for number, mode in enumerate(modes, len(stays)):
        own = mode_of[inside] == number
        relations[own] = _shape(new, number, mode, errors[own], rows)
    new = _with_paths(new, history, mode_of, keeps_glitches=not modes)
    if is_first:
        _calibrate(new, rows[inside], mode_of[inside[0]], relations)
    new = new.resized(room=max(HELD_ROOM, old.room))
    new.request = new.kept = new.newcomers = 0
    new.held = new.held_seconds = new.on_path = 0.0
    new.reading[RELATIONS, 0], new.reading[OFFSET], new.reading[MOVEMENT] = new.usual[RELATIONS, 0], 0.0, 1.0
    return new


def _smoothed(values: Array, rows: float) -> Array:
    """The running mean that a gauge would show, starting from the first value."""
    weights = (1 - 1 / rows) ** np.arange(round(12 * rows))
    return np.convolve(values - values[0], weights / weights.sum())[: len(values)] + values[0]


def _wander(errors: Array, noise: float = SMOOTH) -> Array:
    """Which fields move smoothly and do not soon come back, as a temperature does."""
    if len(errors) < FEWEST_ROWS:
        return np.zeros(errors.shape[1], bool)
    variance, between_rows = errors.var(axis=0), np.diff(errors, axis=0).var(axis=0) / 2
    between_quarters = np.var([quarter.mean(axis=0) for quarter in np.array_split(errors, 4)], axis=0)
    return (between_quarters > WANDERING * variance) & (between_rows < noise * variance)


def _find_wanderers(operation: Operation, errors: Array, noise: float) -> None:
    """Give each a leader if what is left of it beside that does not wander. The least noisy fields lead."""
    fields = np.flatnonzero(_wander(errors, noise) & (operation.roam == 0))
    if not len(fields):
        return
    own = errors[:, fields] - errors[:, fields].mean(axis=0)
    operation.roam[fields] = ROAM * own.std(axis=0)
    ramp = np.linspace(-1, 1, len(own))[:, None]
    swings = own - ramp * (ramp.T @ own) / (ramp**2).sum()  # any two trends would seem to be in step
    swings /= np.maximum(np.linalg.norm(swings, axis=0), 1e-9 * np.linalg.norm(own, axis=0))
    leaders: list[int] = []
    for place in np.argsort(np.diff(own, axis=0).var(axis=0) / own.var(axis=0), kind="stable").tolist():
        closeness = abs(swings[:, place] @ swings[:, leaders[:GROUP]])
        if leaders and closeness.max() > IN_STEP:
            leader = leaders[closeness.argmax()]
            gain = own[:, place] @ own[:, leader] / (own[:, leader] @ own[:, leader])
            if not _wander(own[:, [place]] - gain * own[:, [leader]]).item():
                operation.leader[fields[place]], operation.gain[fields[place]] = fields[leader], gain
                continue
        leaders.append(place)


def _followed(operation: Operation, errors: Array) -> Array:
    """How far each field is taken to have wandered before each row, and after the last."""
    followed = np.zeros((len(errors) + 1, errors.shape[1]))
    for field in np.flatnonzero(operation.roam):
        followed[:, field] = _smoothed(np.r_[errors[0, field], errors[:, field]], gauges.WANDER_ROWS)
    return np.where(operation.gain != 0, operation.gain * followed[:, operation.leader], followed)


def _whitening(errors: Array, deviation: Array) -> Array:
    """Return each field's part in each whitened coordinate of its group. Few rows show only strong relations."""
    count, width = errors.shape
    factors = np.zeros((width, group_size(width)))
    for first in range(0, width, GROUP):
        own = first + np.flatnonzero(deviation[first : first + GROUP])
        standard = errors[:, own] / deviation[own]
        shrinkage = min(max((len(own) / max(count, 1)) ** 3, LEAST_SHRINKAGE), 1.0)
        correlation = (1 - shrinkage) * standard.T @ standard / max(count, 1)
        np.fill_diagonal(correlation, np.maximum(correlation.diagonal() * (1 + LEAST_SHRINKAGE) + shrinkage, 1.0))
        factors[np.ix_(own, own - first)] = np.linalg.inv(np.linalg.cholesky(correlation)).T / deviation[own, None]
    return factors


def _marginal(factors: Array, field: int) -> Array:
    """Return the whitening of a group's other fields, as if it had never had this one."""
    known = np.flatnonzero(factors.any(axis=1))
    others, result = known[known != field], np.zeros_like(factors)
    scale = np.linalg.norm(factors[known], axis=1, keepdims=True)  # the fields' units may be far apart
    covariance = np.linalg.inv((factors[known] / scale) @ (factors[known] / scale).T)
    cholesky = np.linalg.cholesky(covariance[np.ix_(known != field, known != field)])
    result[np.ix_(others, others)] = np.linalg.inv(cholesky).T * scale[known != field]
    return result


def _squares(errors: Array, factors: Array) -> Array:
    groups = [slice(first, first + GROUP) for first in range(0, errors.shape[1], GROUP)]
    return np.sum([((errors[:, group] @ factors[group]) ** 2).sum(axis=1) for group in groups], axis=0)


def _shape(operation: Operation, number: int, mode: Mode, errors: Array, rows: Array) -> Array:
    """Give a mode its deviations and relations. Return what the gauge of those would be fed for each of its rows.

    That comes from relations fitted without the row's own stretch, since they fit their own rows too well.
    """
    deviation, known = mode.deviation.copy(), np.flatnonzero(mode.deviation)
    for field in known:
        values = rows[mode.rows, field]
        moves = abs(np.diff(values[np.isfinite(values)]))
        # The movement of a field that seldom moves says nothing, and one step of a coarse one is no jump.
        if np.count_nonzero(moves) * gauges.MOVEMENT_ROWS > len(moves):
            operation.movement[number, field] = moves.mean()
        if operation.roam[field] and moves.any():
            deviation[field] = max(np.sqrt(np.mean(errors[:, field] ** 2)), moves[moves > 0].min() / 2)
    folds = np.array_split(np.arange(len(errors)), FOLDS)
    squares = [_squares(errors[fold], _whitening(np.delete(errors, fold, axis=0), deviation)) for fold in folds]
    per_field = np.concatenate(squares) / max(len(known), 1)
    misfit = max(float(np.median(per_field)), 1.0)
    factors = _whitening(errors, deviation) / math.sqrt(misfit)
    operation.deviation[number] = deviation
    operation.whitening[number * operation.width : (number + 1) * operation.width] = factors
    return np.log(per_field / misfit + gauges.LEAST_SQUARE)


def _paths(history: Array, mode_of: Array, centres: Array, unit: Array, keeps_glitches: bool) -> list[Path]:
    """Return the straight pieces of the slowest way that the rows took between each two modes."""
    inside, scale = np.flatnonzero(mode_of >= 0), np.where(unit > 0, unit, np.inf)

    def nearest(row: int) -> int:
        return int(np.nansum(((centres - history[row]) / scale) ** 2, axis=1).argmin())

    ends, modes = np.r_[-1, inside, len(history)], np.r_[nearest(0), mode_of[inside], nearest(-1)]
    between = np.diff(ends) - 1
    longest: dict[tuple[int, int], int] = {}
    is_way = (np.diff(modes) != 0) | (between >= (1 if keeps_glitches else SHORTEST_EXCURSION))
    for gap in np.flatnonzero(is_way).tolist():
        way = modes[gap], modes[gap + 1]
        longest[way] = max(longest.get(way, gap), gap, key=between.item)
    paths: list[Path] = []
    for (origin, goal), gap in longest.items():
        points = np.nan_to_num(np.vstack([centres[origin], history[ends[gap] + 1 : ends[gap + 1]], centres[goal]]))
        travelled = np.r_[0, np.linalg.norm(np.diff(points, axis=0) / scale, axis=1).cumsum()]
        corners = travelled.searchsorted(np.linspace(0, travelled[-1], PIECES + 1)[1:-1])
        patience = 2.0 * between[gap] + gauges.OFFSET_ROWS * bool(between[gap]) + 1
        paths += [(*piece, patience) for piece in pairwise(points[np.unique([0, *corners, len(points) - 1])])]
    return paths


def _with_paths(operation: Operation, history: Array, mode_of: Array, keeps_glitches: bool) -> Operation:
    """Also set what tells the modes apart."""
    wanders, wide = operation.roam > 0, operation.roam / ROAM
    is_telling = np.ptp(operation.centre, axis=0) > 2 * APART * wide
    operation.path_unit = np.where(wanders, wide * is_telling, operation.deviation.max(axis=0))
    steady = np.flatnonzero(operation.deviation.all(axis=0) & ~wanders)
    factors = operation.whitening.reshape(operation.modes, operation.width, operation.group)
    operation.volume = -2 * np.log(abs(factors[:, steady, steady % GROUP])).sum(axis=1)
    known = zip(operation.path_start, operation.path_end, operation.patience, strict=True)
    paths = [*known, *_paths(history, mode_of, operation.centre, operation.path_unit, keeps_glitches)][-MOST_PATHS:]
    new = operation.resized(paths=len(paths))
    if paths:
        new.path_start[:], new.path_end[:], new.patience[:] = zip(*paths, strict=True)
    return new


def _calibrate(operation: Operation, rows: Array, first_mode: int, relations: Array) -> None:
    """Find each gauge's usual reading and spread, by reading the rows that are in a mode."""
    trial = operation.resized()
    trial.spread[:], trial.reading[MOVEMENT], trial.previous[:], trial.wander[:] = 1e6, 1.0, math.nan, 0.0
    trial.mode, trial.request = first_mode, gauges.NOTHING
    job = GaugeJob(room=min(len(rows), HELD_ROOM), width=trial.width, group=trial.group)
    job.limit[:], job.operations[:], job.times[:], job.adapts = 1e3, trial.address, math.nan, True
    for start in range(0, len(rows), job.room):
        piece = rows[start : start + job.room]
        job.start, job.count, job.rows[: len(piece)] = 0, len(piece), piece
        entry_point(gauges.run, "void(int64)")(job.address)
    counts = np.maximum(np.isfinite(rows).sum(axis=0), 1)
    operation.usual[MOVEMENT] = job.total[MOVEMENT] / counts
    operation.spread = np.sqrt(np.maximum(job.total_square / counts - operation.usual**2, 0.0))
    shown = _smoothed(np.r_[relations.mean(), relations], gauges.RELATIONS_ROWS)
    operation.usual[RELATIONS, 0], operation.spread[RELATIONS, 0] = shown.mean(), shown.std()
    operation.learned, operation.previous, operation.mode = min(len(rows), gauges.MEMORY), trial.previous, trial.mode
