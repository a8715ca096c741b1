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

from .driver import GrowingModel, maintain, member_scores, members_of
from .warm_start import SAMPLE_ROOM, are_glitches, bounded, calibrate, note_extremes, shuffled

LONGEST_WAIT = 6.0  # in its own gaps: a pattern that first came later than this was not there from the start
CLEAR_STEP = 3.0  # times a feature's noise
LARGEST_NEXT_STEP = 3.0  # times the one before
STEP_MARGIN = 1.3  # from that step's score to the threshold, and from there to the far score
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
    """Whether the latest pattern has lasted, was there from the start, or is the next step of a trend."""
    holding = model.holding
    pattern = holding.latest
    if holding.span[pattern] >= holding.adapt_after:
        return True
    if holding.in_a_row == 1 and holding.occasions[pattern] == RECURRING:
        # The warm-up was long enough to have seen it, and missed it only by chance.
        gap = (holding.last_record[pattern] - holding.first_record[pattern]) / (RECURRING - 1)
        wait = holding.first_record[pattern] - holding.regime_start - model.warmup
        return gap <= model.warmup and wait <= LONGEST_WAIT * gap
    if holding.in_a_row == FEWEST_HELD and holding.is_trending.any():
        step, noise = _steps(model, _latest_pattern(model))
        has_moved = np.abs(step) / CLEAR_STEP > noise
        if not has_moved.any():
            # The usual rows may have taken the step too. It then shows only in which way the pattern lies.
            side = holding.above[pattern] - holding.below[pattern]
            step, has_moved = np.copysign(step, side), np.abs(side) == np.abs(side).max()
        return bool((_repeats_step(model, step) & (holding.is_trending > 0))[has_moved].all())
    return False


def with_pattern_accepted(model: ModelState) -> ModelState:
    pattern, holding = model.holding.latest, model.holding
    share = 1.0 if holding.in_a_row >= holding.count[pattern] else 1 / holding.gap[pattern]
    # Records that come one at a time have a tail of their own, which the calibration must get to see whole.
    is_background = share < 0.5 and holding.occasions[pattern] > holding.count[pattern] / 2
    model = with_rows_accepted(model, _latest_pattern(model), share)
    holding = model.holding
    holding.pattern_of[holding.pattern_of == pattern] = UNUSED
    holding.span[pattern], holding.count[pattern], holding.is_background[pattern] = 0, is_background, is_background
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
    holding.regime_start = model.clock.records


def _rescale(model: ModelState, sample: Array, is_shift: bool) -> None:
    """A scale only widens here, or two regimes could take turns at making each other look odd for ever."""
    scales, holding = model.scales, model.holding
    centre, deviation, evidence = scales.centre.copy(), scales.deviation.copy(), scales.evidence.copy()
    seen = np.isfinite(sample).any(axis=0) & (scales.scale > 0)
    scales.evidence[seen] = scales.deviation[seen] = 0.0
    scales.sample, scales.sampled = sample, len(sample)
    shape = model.ensemble.shape if model.members > 1 else None
    moments = None if shape is None else (shape.mean.copy(), shape.moments.copy())
    maintain(model, tasks.RESCALE)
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


def _expect_next_step(draft: GrowingModel, rows: Array) -> None:
    """Keep the thresholds above a trend's next step, until the calibration has seen a few for itself."""
    holding = draft.state.holding
    if holding.is_trending.any():
        scores = member_scores(draft, bounded(rows + holding.step * holding.is_trending), tasks.SCORE)
        for member, score in zip(members_of(draft.state), STEP_MARGIN * np.quantile(scores, 0.9, axis=1), strict=True):
            calibration = member.calibration
            calibration.sheltered = SHELTER * member.machine.is_radial
            calibration.least_threshold, calibration.least_far_score = score, STEP_MARGIN * score


def recalibrate(model: ModelState) -> None:
    """Make the spaces and thresholds fit again, after features have been taken away."""
    _shelter(model, 0.0)
    model.scales.sampled = 0
    maintain(model, tasks.RESCALE)
    maintain(model, tasks.REBUILD)
    scores = member_scores(GrowingModel(model), _usual_rows(model), tasks.SCORE)
    calibrate(model, scores[:, ~are_glitches(scores, 0.0)])


def with_rows_accepted(model: ModelState, rows: Array, share: float) -> ModelState:
    """Return a copy to which these rows, which make up `share` of the stream of late, are normal.

    They get that share of the summary's weight, up to a half, so the old normal stays normal until it fades.
    """
    model = model.resized()
    model.request = state.NOTHING
    usual, is_shift = _usual_rows(model), share > 0.5
    model.holding.in_a_row = 0
    rows = bounded(rows)[shuffled(len(rows))]
    if is_shift:
        _note_shift(model, rows)
    founders, others = _padded(rows[::2], usual), _padded(rows[min(len(rows) - 1, 1) :: 2], usual)

    gain = 1.0 if is_shift else share / (1 - share)
    _shelter(model, None if is_shift else math.log1p(gain))

    sample = np.resize(usual, (SAMPLE_ROOM, model.features))
    taken = max(round(share * SAMPLE_ROOM), FEWEST_HELD)
    sample[:taken] = np.hstack([founders, others]).reshape(sample.shape)[:taken]
    _rescale(model, sample, is_shift)

    draft, weight = GrowingModel(model), gain * model.bulk.machine.total_weight / SAMPLE_ROOM
    member_scores(draft, founders, tasks.FIT, weight)
    maintain(draft.state, tasks.REBUILD)
    new_scores, old_scores = (member_scores(draft, part, tasks.SCORE) for part in (others, usual))
    member_scores(draft, others, tasks.FIT, weight)
    scores = new_scores[:, ~are_glitches(new_scores, 0.0)] if is_shift else new_scores
    if is_shift:
        _expect_next_step(draft, others)
    else:
        old_scores = old_scores[:, ~are_glitches(old_scores, 0.0)]
        in_proportion = np.arange(min(int(HALF / gain), SHELTER // 4)) % old_scores.shape[1]
        scores = np.hstack([scores, old_scores[:, in_proportion]])
    calibrate(draft.state, scores)
    return draft.state
