"""When held records become normal, and how a model takes them in."""

import math
import warnings

import numpy as np

from stream_ocsvm.engine import state, tasks
from stream_ocsvm.engine.calibration import FIRST_GENERATION
from stream_ocsvm.engine.holding import FEWEST_HELD, RECURRING, UNUSED
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.engine.runtime.vectors import HUGE
from stream_ocsvm.engine.state import ModelState

from .driver import GrowingModel, maintain, member_scores, members_of, run_rows
from .warm_start import (
    LONGEST_WAIT,
    SAMPLE_ROOM,
    bounded,
    calibrate,
    note_extremes,
    shuffled,
    sound_scores,
    without_glitches,
)

CLEAR_STEP = 3.0  # times a feature's noise
LARGEST_NEXT_STEP = 3.0  # times the one before
STEP_MARGIN = 1.3  # from that step's score to the threshold, and from there to the far score
ACCEPTED_MARGIN = 1.5  # times how far the accepted records were from their expected values
HALF = SAMPLE_ROOM // 2
SHELTER = 16 * FIRST_GENERATION  # scores


def _medians(rows: Array) -> Array:
    with warnings.catch_warnings(action="ignore"):  # of a feature that none of the rows has
        return np.nanmedian(rows, axis=0)


def _usual_rows(model: ModelState) -> Array:
    """The latest records that were taken for normal."""
    rows = model.scales.sample
    has_value = np.isfinite(rows).any(axis=1)
    return rows[has_value] if has_value.any() else model.scales.centre[None].copy()


def _steps(model: ModelState, rows: Array) -> tuple[Array, Array]:
    """By feature, how far the rows lie from the usual ones, and how much those vary."""
    usual = _usual_rows(model)
    level = _medians(usual)
    return np.nan_to_num(_medians(rows) - level), np.nan_to_num(_medians(np.abs(usual - level)))


def _repeats_step(model: ModelState, step: Array) -> Array:
    before = model.holding.step
    return (np.sign(step) == np.sign(before)) & (np.abs(step) / LARGEST_NEXT_STEP <= np.abs(before))


def _latest_pattern(model: ModelState) -> Array:
    holding = model.holding
    return holding.rows[holding.pattern_of == holding.latest]


def is_due(model: ModelState) -> bool:
    """Whether the latest pattern has lasted, was accepted, was there from the start, or is the next step of a trend."""
    holding = model.holding
    pattern = holding.latest
    if holding.count[pattern] >= holding.adapt_records or holding.span[pattern] >= holding.adapt_seconds:
        return True
    if holding.in_a_row == holding.accepted_run:
        return True
    if holding.in_a_row == 1 and holding.occasions[pattern] == RECURRING:
        # It was there from the start: the warm-up missed it by chance, or took it for glitches.
        gap = (holding.last_record[pattern] - holding.first_record[pattern]) / (RECURRING - 1)
        wait = holding.first_record[pattern] - holding.regime_start
        return holding.least_gap <= gap <= model.warmup and wait <= LONGEST_WAIT * gap
    if holding.in_a_row == FEWEST_HELD and holding.is_trending.any():
        step, noise = _steps(model, _latest_pattern(model))
        has_moved = np.abs(step) / CLEAR_STEP > noise
        if not has_moved.any():
            # The usual rows may have taken the step too. It then shows only in which way the pattern lies.
            side = holding.above[pattern] - holding.below[pattern]
            step, has_moved = np.copysign(step, side), np.abs(side) == np.abs(side).max()
        return bool((_repeats_step(model, step) & (holding.is_trending > 0))[has_moved].all())
    return False


def with_pattern_learned(model: ModelState) -> ModelState:
    pattern, holding = model.holding.latest, model.holding
    share = 1.0 if holding.in_a_row >= holding.count[pattern] else 1 / holding.gap[pattern]
    # Records that come one at a time have a tail of their own, which the calibration must get to see whole.
    is_background = share < 0.5 and holding.occasions[pattern] > holding.count[pattern] / 2
    model = _with_rows_learned(model, _latest_pattern(model), share, is_background)
    holding = model.holding
    holding.pattern_of[holding.pattern_of == pattern] = UNUSED
    holding.span[pattern] = holding.dead_span[pattern] = 0
    holding.count[pattern] = holding.is_background[pattern] = is_background
    return model


def _padded(rows: Array, usual: Array) -> Array:
    """Make a few rows into `HALF`, by giving copies of them the noise of the usual records."""
    noise = np.resize(np.nan_to_num(usual - _medians(usual)), (HALF, rows.shape[1]))
    noise[: len(rows)] = 0
    return bounded(np.resize(rows, noise.shape) + noise)


def _note_shift(model: ModelState, rows: Array) -> None:
    """A feature trends if it takes the same step twice, or moves by steps alone as a coarse gauge does."""
    holding = model.holding
    step, noise = _steps(model, rows)
    # Part of a small shift gets in among the usual rows, and makes it look smaller still.
    moved, is_noiseless = np.abs(step) > noise, noise == 0
    step = np.copysign(np.maximum(np.abs(step), CLEAR_STEP * noise), step)
    holding.is_trending[moved] = (_repeats_step(model, step) | is_noiseless)[moved]
    holding.step[moved] = step[moved]
    holding.regime_start, holding.least_gap = model.clock.records, 0.0


def _rescale(model: ModelState, sample: Array, is_shift: bool, are_lone: bool) -> None:
    """A scale only widens here, or two regimes could take turns at making each other look odd for ever."""
    scales, holding = model.scales, model.holding
    centre, deviation, evidence = scales.centre.copy(), scales.deviation.copy(), scales.evidence.copy()
    seen = np.isfinite(sample).any(axis=0) & (scales.scale > 0)
    scales.evidence[seen] = scales.deviation[seen] = 0.0
    scales.sample, scales.sampled = sample, len(sample)
    shape = model.ensemble.shape if model.members > 1 else None
    moments = None if shape is None else (shape.mean.copy(), shape.moments.copy())
    bulk = (shape.edge.copy(), shape.mode_width.copy()) if shape is not None and are_lone else None
    maintain(model, tasks.RESCALE)
    if shape is not None and bulk is not None:  # lone records are a tail, which can be tamed only outside the bulk
        shape.edge, shape.mode_width = bulk
    scales.deviation = np.maximum.reduce([scales.deviation, deviation, np.abs(holding.step) * holding.is_trending])
    if is_shift:
        scales.evidence = np.minimum(evidence, FIRST_GENERATION)
    else:
        scales.centre, scales.evidence = centre, evidence
    scales.sampled = 0
    if shape is not None and is_shift:
        shape.extremes[:] = 0.0
    note_extremes(model, sample)
    maintain(model, tasks.RESCALE)
    if shape is not None and moments is not None and is_shift:  # the relations move along with the records
        shape.mean, shape.moments = moments
    maintain(model, tasks.REBUILD)


def _shelter(model: ModelState, dilution: float | None) -> None:
    """Keep what was normal from alerting before a new calibration has seen it again. Its scores rise by `dilution`."""
    for member in members_of(model):
        calibration = member.calibration
        calibration.sheltered = 0
        if dilution is not None and member.machine.is_radial and calibration.far_score < HUGE:
            calibration.sheltered = min(calibration.seen, SHELTER)
            calibration.least_threshold = calibration.usual_threshold + dilution
            calibration.least_far_score = calibration.far_score + dilution


def _expect_next_step(draft: GrowingModel, rows: Array) -> Array:
    """Keep the thresholds above a trend's next step, until the calibration has seen a few. Return its scores."""
    holding = draft.state.holding
    scores = member_scores(draft, bounded(rows + holding.step * holding.is_trending), tasks.SCORE)
    highest: Array = np.quantile(scores, 0.9, axis=1)
    for member, score in zip(members_of(draft.state), STEP_MARGIN * highest, strict=True):
        calibration = member.calibration
        calibration.sheltered = SHELTER * member.machine.is_radial
        calibration.least_threshold, calibration.least_far_score = score, STEP_MARGIN * score
    return highest


def _peaks_of(model: ModelState) -> Array:
    return np.array([max(each.calibration.young_peak, each.calibration.old_peak) for each in members_of(model)])


def recalibrate(model: ModelState) -> None:
    """Make the spaces and thresholds fit again, after features have been taken away."""
    _shelter(model, 0.0)
    model.is_anchored = model.scales.sampled = 0
    maintain(model, tasks.RESCALE)
    maintain(model, tasks.REBUILD)
    scores = member_scores(GrowingModel(model), _usual_rows(model), tasks.SCORE)
    scores = sound_scores(scores, model)
    calibrate(model, scores, np.maximum(_peaks_of(model), scores.max(axis=1)))


def _with_rows_learned(model: ModelState, rows: Array, share: float, are_lone: bool) -> ModelState:
    """Return a copy to which these rows, which make up `share` of the stream of late, are normal.

    They get that share of the summary's weight, up to a half, so the old normal stays normal until it fades.
    """
    model = model.resized()
    model.request = state.NOTHING
    usual, is_shift = _usual_rows(model), share > 0.5
    model.is_anchored = model.holding.in_a_row = model.holding.accepted_run = 0
    model.settling_from = model.clock.records
    rows, _ = without_glitches(rows[shuffled(len(rows))], model)
    step, noise = _steps(model, rows)
    model.holding.accepted[:, np.abs(step) > noise] = 0  # or the next such step would be tolerated too
    if is_shift:
        _note_shift(model, rows)
    founders, others = _padded(rows[::2], usual), _padded(rows[min(len(rows) - 1, 1) :: 2], usual)

    gain = 1.0 if is_shift else share / (1 - share)
    _shelter(model, None if is_shift else math.log1p(gain))

    sample = np.resize(usual, (SAMPLE_ROOM, model.features))
    taken = max(round(share * SAMPLE_ROOM), FEWEST_HELD)
    sample[:taken] = np.hstack([founders, others]).reshape(sample.shape)[:taken]
    _rescale(model, sample, is_shift, are_lone)

    draft, weight = GrowingModel(model), gain * model.bulk.machine.total_weight / SAMPLE_ROOM
    member_scores(draft, founders, tasks.FIT, weight)
    maintain(draft.state, tasks.REBUILD)
    new_scores, old_scores = (member_scores(draft, part, tasks.SCORE) for part in (others, usual))
    member_scores(draft, others, tasks.FIT, weight)
    if is_shift:
        scores = sound_scores(new_scores, model)
        peaks = scores.max(axis=1)
        if model.holding.is_trending.any():
            peaks = np.maximum(peaks, _expect_next_step(draft, others))
    else:
        old_scores = sound_scores(old_scores, model)
        in_proportion = np.arange(min(int(HALF / gain), SHELTER // 4)) % old_scores.shape[1]
        scores = np.hstack([new_scores, old_scores[:, in_proportion]])
        peaks = np.maximum(_peaks_of(model) + math.log1p(gain), -HUGE if are_lone else scores.max(axis=1))
    calibrate(draft.state, scores, peaks)
    return draft.state


def with_rows_tolerated(model: ModelState, rows: Array) -> ModelState:
    """Return a copy in which these rows alert no more, nor any that are off in the same way and not much further.

    Learning them would widen the scales over other faults, and would fade. So the features that are most to blame
    get a tolerance, until none of the rows alerts. Only if they go on are they learned, as a new normal.
    """
    draft = GrowingModel(model.resized())
    holding = draft.state.holding
    holding.accepted_run = holding.in_a_row and holding.in_a_row + SAMPLE_ROOM
    for _ in range(model.features):
        found = run_rows([draft], None, rows, tasks.EXPLAIN)
        if not (is_alert := found.decision < 0).any():
            break
        share, offset = found.share[is_alert], np.nan_to_num(bounded(rows) - found.expected)[is_alert]
        offset *= ACCEPTED_MARGIN * (share >= share.max(axis=1, keepdims=True) / 2)
        holding.accepted = np.maximum(holding.accepted, [-offset.min(axis=0), offset.max(axis=0)])
        holding.has_accepted = True
    return draft.state
