"""Fits a model to a batch of rows, and calibrates it on their scores."""

import numpy as np

from stream_ocsvm.engine import state, tasks
from stream_ocsvm.engine.calibration import BODY_CLIP, FEWEST_SCORES, MOST_SCORES
from stream_ocsvm.engine.holding import RECURRING, UNUSED
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.engine.runtime.vectors import HUGE
from stream_ocsvm.engine.scaling import CLIP
from stream_ocsvm.engine.shape import EXTREMES
from stream_ocsvm.engine.state import ModelState

from .driver import CELLS_PER_JOB, GrowingModel, maintain, member_scores, members_of

SAMPLE_ROOM = 128
SCALING_ROWS = 4096
LONGEST_WAIT = 6.0  # in its own gaps: by chance, a pattern stays away no longer
GLITCH = 4.0, 64.0  # times as far from the usual as all but a few others: with a short tail, and with the longest
REPEATS_POWER = 0.75  # at 1, repeats would earn no caution at all
TAIL_SHARE = 0.02  # of the scores, which are left out of the first estimate of their body
UNSCORED_ROWS = 1024  # or a quarter of the rows: the first ones meet a model that knows too little


def shuffled(count: int) -> Array:
    return np.random.RandomState(0).permutation(count)  # the one generator whose stream NumPy keeps fixed


def bounded(rows: Array) -> Array:
    return np.where(np.isfinite(rows), rows.clip(-HUGE, HUGE), np.nan)


def _at(ranked: Array, ranks: Array) -> Array:
    return ranked[np.arange(len(ranked)), ranks][:, None]


def _medians(series: Array) -> Array:
    """Of each row, or of a sample of a long one. NumPy's own are far slower, and every new key needs these."""
    if series.shape[1] > SCALING_ROWS:
        series = series.take(np.random.RandomState(0).randint(series.shape[1], size=SCALING_ROWS), axis=1)
    ranked, count = np.sort(series), (series == series).sum(axis=1)
    return (_at(ranked, (count - 1) // 2) + _at(ranked, count // 2)) / 2


def _are_glitches(distances: Array, rate: float) -> Array:
    """In each row, mark the few distances from the usual that are far larger than the rest: history is rarely spotless.

    What comes more often than that is the stream's own. As for a scale, only distances above zero count.
    """
    few = np.minimum(max(RECURRING, int(2 * rate * distances.shape[1])), (distances > 0).sum(axis=1) // 6)
    top = -1 - 4 * few.max()
    ranked = np.sort(np.partition(np.fmax(distances, 0.0), top)[:, top:])
    edge, inner = _at(ranked, -1 - few), _at(ranked, -1 - 4 * few)
    with np.errstate(over="ignore", invalid="ignore"):  # a long tail goes on growing as it does from `inner` to `edge`
        return distances > edge * ((edge / inner) ** 2).clip(*GLITCH)


def without_glitches(rows: Array, model: ModelState) -> tuple[Array, int]:
    """Return the rows with their glitches as missing values, and the most that one feature had.

    A model that is to learn everything keeps them.
    """
    rows, most, width = bounded(rows), 0, max(CELLS_PER_JOB // len(rows), 1)
    for start in range(0, rows.shape[1] if model.holding.adapt_records else 0, width):
        series = rows.T[start : start + width].copy()
        is_glitch = _are_glitches(np.abs(series - _medians(series)), model.alert_rate)
        rows.T[start : start + width][is_glitch], most = np.nan, max(most, int(is_glitch.sum(axis=1).max()))
    return rows[~np.isnan(rows).all(axis=1)] if most else rows, most


def _are_sound(scores: Array, model: ModelState) -> Array:
    """Mark the rows that are glitches to no member, as those are that break a relation."""
    if not scores.size:
        return np.zeros(0, bool)
    return np.asarray(~_are_glitches(scores - _medians(scores), model.alert_rate).any(axis=0))


def sound_scores(scores: Array, model: ModelState) -> Array:
    return scores[:, _are_sound(scores, model)]


def note_extremes(model: ModelState, rows: Array) -> None:
    """Let the tails be tamed before these rows are learned, and not only after."""
    if model.members == 1:
        return
    shape, distance = model.ensemble.shape, np.nan_to_num(rows - model.scales.centre)
    by_side = zip((-distance, distance), shape.extremes.reshape(2, EXTREMES, -1), strict=True)
    shape.extremes = np.vstack([-np.sort(-np.vstack(side), axis=0)[:EXTREMES] for side in by_side])


def _restlessness(model: ModelState, rows: Array) -> float:
    """How far a row lies from the one before, in its distances from the centre: √2 for independent rows."""
    scales, in_use = model.scales, model.scales.scale > 0
    z = ((rows[:, in_use] - scales.centre[in_use]) / scales.scale[in_use]).clip(-CLIP, CLIP)
    jumps, distances = (np.abs(part[np.isfinite(part)]) for part in (np.diff(z, axis=0), z))
    return float(jumps.mean() / distances.mean()) if len(jumps) and distances.any() else 0.0


def _bodies(scores: Array) -> tuple[Array, Array]:
    """Each member's typical score and spread. As in the running estimate, clipping keeps common anomalies out."""
    for _ in range(6):
        typical = scores.mean(axis=1, keepdims=True)
        spread = np.abs(scores - typical).mean(axis=1, keepdims=True)
        scores = np.minimum(scores, typical + BODY_CLIP * spread)
    return typical.ravel(), spread.ravel()


def _peaks(in_order: Array) -> Array:
    """For each member, the highest score that lasted for three records."""
    return np.minimum.reduce([in_order[:, :-2], in_order[:, 1:-1], in_order[:, 2:]]).max(axis=1, initial=-HUGE)


def calibrate(model: ModelState, scores: Array, peaks: Array, restlessness: float | None = None) -> None:
    """Start the calibration afresh from each member's scores, which are in no order, and the highest that lasts.

    `restlessness` tells how closely the records followed one another. Without it they do so as before.
    """
    calibrations = [member.calibration for member in members_of(model)]
    ratios = [restlessness or (each.jump / each.spread if each.spread else 0.0) for each in calibrations]
    maintain(model, tasks.RECONSIDER)
    maintain(model, tasks.CALIBRATE, scores)
    for calibration, peak in zip(calibrations, peaks, strict=True):
        calibration.young_peak = calibration.old_peak = peak
    if scores.shape[1] >= FEWEST_SCORES:
        floors = np.sort(scores)[:, [-1 - max(int(TAIL_SHARE * scores.shape[1]), 3)]]
        for own, ratio, typical, spread in zip(calibrations, ratios, *_bodies(np.minimum(scores, floors)), strict=True):
            own.typical_score, own.spread, own.jump = typical, spread, ratio * spread
        if model.members > 1 and (high := (scores > floors).sum(axis=0)).any():
            model.ensemble.overlap, model.ensemble.high_records = high[high > 0].mean(), min(high.sum(), FEWEST_SCORES)
    maintain(model, tasks.RECONSIDER)
    maintain(model, tasks.REBUILD)


def _measurements(rows: Array) -> Array:
    """Number the rows by measurement. A gauge that is read more often than it is measured repeats each for a while."""
    is_same = ((rows[1:] == rows[:-1]) | (np.isnan(rows[1:]) & np.isnan(rows[:-1]))).all(axis=1)
    starts = np.flatnonzero(np.r_[True, ~is_same])
    lengths = np.diff(starts, append=len(rows))
    # One step shows no rhythm. A run that is longer than most is an idle spell, and counts as many.
    usual = int(np.median(lengths)) if len(lengths) > 2 else 1
    is_first = (np.arange(len(rows)) - np.repeat(starts, lengths)) % usual == 0
    return np.cumsum(is_first) - 1


def warm_started(untrained: ModelState, rows: Array) -> ModelState:
    """Return a model that has learned the rows, each of which has a value."""
    rows, glitches = without_glitches(rows, untrained)
    sample = rows[shuffled(len(rows))[:SCALING_ROWS]]
    model = untrained.resized(sample_room=max(len(sample), SAMPLE_ROOM), held_room=SAMPLE_ROOM)
    model.request = state.NOTHING
    model.holding.pattern_of[:], model.scales.sample[:] = UNUSED, np.nan
    model.scales.sample[: len(sample)], model.scales.sampled = sample, len(sample)
    maintain(model, tasks.RESCALE)
    model.scales.evidence *= len(rows) / len(sample)
    model.scales.sampled, model.refresh_period = 0, SAMPLE_ROOM // 2
    note_extremes(model, sample)
    maintain(model, tasks.RESCALE)

    capacity = min(model.bulk.machine.budget, state.FIRST_CAPACITY)
    draft = GrowingModel(model.resized(sample_room=SAMPLE_ROOM, capacity=capacity))
    # In random order, a measurement's score before it is learned is an out-of-sample score. Its repeats get the same.
    measurement = _measurements(rows)
    turn = shuffled(measurement[-1] + 1).argsort()[measurement]
    order, room = turn.argsort(kind="stable"), max(CELLS_PER_JOB // rows.shape[1], 64)
    parts = [member_scores(draft, rows[order[at : at + room]], tasks.FIT).copy() for at in range(0, len(rows), room)]
    first_scored = max(min(len(rows) // 4, UNSCORED_ROWS) + 1, len(rows) - MOST_SCORES)
    model, all_scores = draft.state, np.hstack(parts).take(turn[order].searchsorted(turn[order[first_scored:]]), axis=1)
    is_sound = _are_sound(all_scores, model)
    scores = all_scores.compress(is_sound, axis=1)
    peaks = _peaks(scores.take(order[first_scored:][is_sound].argsort(), axis=1))
    with np.errstate(over="ignore"):
        # Repeats look like wandering, but their scores already allow for most of that.
        repeats = len(rows) / (measurement[-1] + 1)
        calibrate(model, scores, peaks, _restlessness(model, rows[-SCALING_ROWS:]) * repeats**REPEATS_POWER)
    # What was left out as glitches may yet turn out to be the stream's own.
    glitches = max(glitches, int((~is_sound).sum()))
    model.holding.regime_start, model.holding.least_gap = model.clock.records, len(rows) / (LONGEST_WAIT + 2 * glitches)
    return model
