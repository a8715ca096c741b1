"""Finds the operating modes in a stretch of a machine's history: the places where it dwells."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from stream_ocsvm.engine.runtime.structs import Array

MOST_MODES = 16
FEWEST_ROWS = 32  # of a mode
SHORTEST_STAY = 16  # rows, on average; values that flicker more quickly are noise
VALLEY = 20.0  # how many times thinner the values must be between two modes than in both
MOST_QUANTILES = 256
OUTLYING = 8.0  # robust deviations
MEDIAN_DISTANCE = 0.675  # from the median, in deviations of Gaussian noise
TRIMMINGS = 4
MOST_LONE_STAYS = 4
APART = 4.0  # deviations of each, by which two modes must differ in some field
CONSTANT_SHARE, CONSTANT_DEVIATION = 1e-3, 1e-9  # a field that never changes is given the larger
LARGEST_VALUE = 1e100  # so that squares stay finite


class Mode(NamedTuple):
    """A field that had no value has a deviation of 0."""

    rows: Array  # the numbers of those that are in it
    centre: Array
    deviation: Array


def filled(history: Array) -> Array:
    """Return a copy in which a missing value is the one before it, or else the first. An empty field is NaN."""
    is_known = np.isfinite(history)
    rows = history.clip(-LARGEST_VALUE, LARGEST_VALUE)
    for field in np.flatnonzero(~is_known.all(axis=0)):
        latest = np.maximum.accumulate(np.where(is_known[:, field], np.arange(len(rows)), 0))
        rows[:, field] = rows[np.maximum(latest, is_known[:, field].argmax()), field]
    rows[:, ~is_known.any(axis=0)] = np.nan
    return rows


def find_modes(history: Array) -> list[Mode]:
    """The largest comes first. Glitches, and rows on the way from one mode to another, are in none.

    `history` has been `filled`.
    """
    resolution = np.array([_resolution(values) for values in history.T])
    cells: list[Array] = []
    waiting = [np.arange(len(history))]
    while waiting:
        rows = waiting.pop(0)
        is_above = _split(history, rows, resolution) if len(cells) + len(waiting) + 1 < MOST_MODES else None
        if is_above is None:
            cells.append(rows)
        else:
            waiting += [rows[~is_above], rows[is_above]]
    modes = [_core(history, rows, resolution) for rows in cells]
    # A signal that wanders has valleys too, but what lies on either side of them touches.
    while pair := next(
        (pair for pair in combinations(range(len(modes)), 2) if _touch(*map(modes.__getitem__, pair))), ()
    ):
        first, second = pair
        cells[first] = np.union1d(cells[first], cells.pop(second))
        modes[first] = _core(history, cells[first], resolution)
        del modes[second]
    # If many were visited just once, others will keep coming: they are points of one range, such as that of a speed.
    once = [number for number, mode in enumerate(modes) if np.diff(mode.rows).max(initial=0) < SHORTEST_STAY]
    if len(once) > MOST_LONE_STAYS:
        whole = _core(history, np.sort(np.concatenate([cells[number] for number in once])), resolution)
        modes = [whole, *(mode for number, mode in enumerate(modes) if number not in once)]
    return sorted(modes, key=lambda mode: -len(mode.rows))


def _touch(one: Mode, other: Mode) -> bool:
    return bool((abs(one.centre - other.centre) <= APART * (one.deviation + other.deviation)).all())


def _resolution(values: Array) -> float:
    """The smallest step of a field that has more than two values. A step between only two may be a change of mode."""
    steps = abs(np.diff(values))
    steps = steps[steps > 0]
    is_flag = len(np.unique(values)) <= 2 and len(steps) * SHORTEST_STAY < len(values)
    return 0.0 if is_flag or len(steps) < 2 or np.isnan(values[0]) else float(np.partition(steps, 1)[1])


def _split(history: Array, rows: Array, resolution: Array) -> Array | None:
    """Cut at the deepest valley in any one field's values. Return which rows are above it, if there is one."""
    stride = max(FEWEST_ROWS // 4, len(rows) // MOST_QUANTILES)
    best, deepest = None, VALLEY
    for field in range(history.shape[1]) if len(rows) >= 2 * FEWEST_ROWS else ():
        values = history[rows, field]
        quantiles = np.sort(values)[::stride]
        # The spacing of quantiles is the inverse of the density. That of a peak is taken over four of them.
        spacing, peaks = np.diff(quantiles), (quantiles[4:] - quantiles[:-4]) / 4 + resolution[field] / 10
        if len(peaks) < 6 or not spacing.any() or np.isnan(values[0]):
            continue
        below, above = np.minimum.accumulate(peaks)[:-5], np.minimum.accumulate(peaks[::-1])[::-1][5:]
        depth = spacing[4:-4] / np.maximum(np.maximum(below, above), 1e-9 * spacing.max())
        if depth.max() > deepest:
            is_above = values > quantiles[4 + depth.argmax()] + spacing[4 + depth.argmax()] / 2
            stays = np.count_nonzero(np.diff(is_above)) // 2 + 1
            if min(is_above.sum(), (~is_above).sum()) >= SHORTEST_STAY * stays:
                best, deepest = is_above, depth.max()
    return best


def _is_typical(values: Array, rows: Array, resolution: float) -> Array:
    distance = abs(values - np.median(values))
    is_outlying = distance > OUTLYING * max(np.median(distance) / MEDIAN_DISTANCE, resolution / 2)
    # Brief excursions that keep coming in the midst of a stay are part of the field's noise.
    starts, stops = np.flatnonzero(np.diff(np.r_[False, is_outlying, False])).reshape(-1, 2).T
    spans = np.r_[rows, np.inf][stops] - np.r_[-np.inf, rows][starts] - 1
    brief = spans[(spans == stops - starts) & (spans < SHORTEST_STAY)]
    is_noise = len(brief) >= max(FEWEST_ROWS // 4, len(rows) / 200) and 2 * brief.sum() > is_outlying.sum()
    return ~is_outlying | is_noise


def _core(history: Array, rows: Array, resolution: Array) -> Mode:
    """Trim again and again, since a machine that settles slowly makes its mode seem wide at first."""
    fewest = len(rows) / 4
    for _ in range(TRIMMINGS):
        is_inside = np.all(
            [_is_typical(history[rows, field], rows, own) for field, own in enumerate(resolution)], axis=0
        )
        if is_inside.all() or is_inside.sum() < fewest:
            break
        rows = rows[is_inside]
    centre, deviation = (
        np.array([of(history[rows, field]) for field in range(history.shape[1])]) for of in (np.mean, np.std)
    )
    constant = np.maximum(CONSTANT_SHARE * abs(centre), CONSTANT_DEVIATION)
    is_constant = deviation <= 1e-9 * constant
    deviation = np.maximum(np.where(is_constant, constant, deviation), resolution / 4)
    return Mode(rows, np.nan_to_num(centre), np.nan_to_num(deviation))
