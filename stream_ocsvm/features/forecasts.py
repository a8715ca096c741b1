"""A forecaster for each series: how to start, store and correct one, and how samples go through them."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from stream_ocsvm.config import durations
from stream_ocsvm.config.parameters import AUTO
from stream_ocsvm.config.settings import PACE
from stream_ocsvm.engine.context import surprise
from stream_ocsvm.engine.context.forecaster import (
    DEPARTURE,
    FIRST_VALUES,
    JUMP,
    MOVEMENT,
    SLOTS,
    SLOTS_A_BLOCK,
    SLOTS_A_DAY,
    USUAL,
    Forecaster,
    ForecastJob,
)
from stream_ocsvm.engine.runtime.compiler import entry_point
from stream_ocsvm.engine.runtime.structs import Array

__all__ = ["ForecastMaker", "Forecaster", "Forecasts", "accept", "after_constant", "blank", "inherited", "restored"]

FEWEST_TO_ADOPT = 20  # records, however far apart they are
LARGEST_KEPT_JOB = 1 << 18  # bytes
HISTORY_SIZES = (SLOTS_A_DAY, 3 * SLOTS_A_DAY, 9 * SLOTS_A_DAY, SLOTS)  # slots, as a series grows older
ACCEPTED_MARGIN = 1.25  # the same thing again is never quite the same size

Place = int | tuple[int, int]
Evidence = Sequence[float]  # what was odd about a sample, and its error


class Forecasts(NamedTuple):
    """By sample. `ForecastJob` describes them."""

    values: Array
    times: Array
    has_adopted: Array
    oddity: Array
    surprise: Array
    oddness: Array
    expected: Array
    low: Array
    high: Array
    movement: Array
    usual_movement: Array

    def movement_band(self, at: Place) -> tuple[float, float, float, float]:
        """Return the recent movement, the usual one and its usual range, for a sample of which that is the oddity."""
        moves, usual = self.movement.item(at), self.usual_movement.item(at)
        factor = math.exp(USUAL * self.evidence(at)[1] / self.oddness.item(at))
        return moves, usual, usual / factor, usual * factor

    def evidence(self, at: Place) -> Evidence:
        """What `accept` needs of a sample that alerted."""
        oddity = self.oddity.item(at)
        if oddity == MOVEMENT:
            moves, usual = self.movement.item(at), self.usual_movement.item(at)
            return [oddity, 2 * (moves - usual) / (moves + usual)]
        return [oddity, self.values.item(at) - self.expected.item(at)]


def blank(beside: Forecaster | None = None) -> Forecaster:
    """Return a forecaster that has seen nothing. It keeps the time of the one that it stands beside."""
    forecaster = Forecaster()
    forecaster.latest_time = math.nan
    for name in ("latest_time", "late_run", "clock", "local_time") if beside else ():
        setattr(forecaster, name, getattr(beside, name))
    return forecaster


def after_constant(value: float, count: int, first_time: float, last_time: float) -> Forecaster:
    """Return the forecaster of a series that has had this one value so far. The times may be NaN."""
    forecaster, told = blank(), min(count, FIRST_VALUES)
    step = (last_time - first_time) / max(count - 1, 1)
    times = last_time - step * np.arange(told)[::-1]
    ForecastMaker(None).apply([forecaster], np.zeros(told, np.intp), np.full(told, value), times, None)
    if count > told:
        # It is sure that the series stands still, but learns quickly how it moves.
        forecaster.seen, forecaster.repeats = count, count - 1
    return forecaster


def inherited(forecaster: Forecaster) -> Forecaster:
    """Return a forecaster for a new series that should behave like this one, but has no part in its present trouble."""
    heir = forecaster.resized()
    heir.quick_level = heir.previous = heir.baseline
    heir.movement, heir.jump_expires = heir.usual_movement, -math.inf
    heir.departure = heir.far_run = heir.lull = heir.lull_seconds = heir.surprise = heir.strain = 0.0
    heir.excursion_records = heir.excursion_seconds = heir.job_size = 0.0
    heir.is_dead = heir.is_accepted = heir.missed_records = 0
    return heir


def restored(saved: dict[str, Any]) -> Forecaster:
    """Compiled code takes the sizes on trust, and turns `seen` into an index."""
    forecaster = Forecaster.restore(saved)
    has_history = forecaster.slots == SLOTS_A_BLOCK * forecaster.blocks <= SLOTS
    has_history &= forecaster.slots_between < SLOTS
    slots = (forecaster.slot, forecaster.learned_slot, forecaster.first_slot, forecaster.job_earliest)
    if not (has_history and 0 <= forecaster.seen < 1 << 48 and max(map(abs, slots)) < 1 << 48):
        raise ValueError("a forecaster's counts contradict each other")
    return forecaster


def accept(forecaster: Forecaster, evidence: Iterable[Evidence]) -> None:
    """Make errors like these usual from now on. If the series is still away from its forecast, it is adopted there."""
    found = np.array(list(evidence)).reshape(-1, 2)
    accepted = forecaster.accepted.reshape(-1, 2)
    for is_up in (0, 1):
        oddities, errors = found[(found[:, 1] > 0) == is_up].T
        sizes, is_movement = ACCEPTED_MARGIN * abs(errors), oddities == MOVEMENT
        reached = np.sort(sizes[~is_movement])[::-1]
        # What only one value reached is accepted of lone values only, so a glitch opens no door.
        lasted = reached[min(len(reached) // 4 + 1, len(reached)) :].max(initial=0.0)
        alone = reached.max(initial=0.0)
        reach = {JUMP: alone, DEPARTURE: lasted, MOVEMENT: sizes[is_movement].max(initial=0.0)}
        for track, size in reach.items():
            accepted[track, is_up] = max(accepted[track, is_up], size) if size else accepted[track, is_up]
    forecaster.is_accepted = forecaster.excursion_records > 0


def _grow(forecaster: Forecaster) -> None:
    """Give the history more room. The object stays the same, and changes in one step."""
    known, place = forecaster.slots, (forecaster.learned_slot - forecaster.first_slot) % SLOTS
    slots = next((size for size in HISTORY_SIZES if size > max(known, place)), SLOTS)
    grown = forecaster.resized(slots=slots, blocks=slots // SLOTS_A_BLOCK)
    grown.means[known:] = math.nan
    forecaster.__dict__ = grown.__dict__


class _OpenJob(NamedTuple):
    """A job with its arrays at hand, in the shape of a batch."""

    job: ForecastJob
    made: Forecasts
    addresses: Array
    owners: Array
    offsets: Array


class ForecastMaker:
    """`adapt_after` is when a change is adopted. If `frozen`, samples are judged and nothing is learned."""

    def __init__(self, adapt_after: float | str | None, frozen: bool = False) -> None:
        adapt_after = "1d" if adapt_after == AUTO else adapt_after  # a forecaster always keeps time
        patience, is_timed = durations.amount(math.inf if adapt_after is None else adapt_after)
        self._patience = (patience, FEWEST_TO_ADOPT) if is_timed else (0.0, patience)
        self._is_frozen = frozen
        self._kept: _OpenJob | None = None

    def _job_for(self, shape: tuple[int, ...], series: int) -> _OpenJob:
        """A job is costly to set up, so a small one is kept for the next batch."""
        kept, count = self._kept, math.prod(shape)
        if kept and kept.owners.shape == shape and len(kept.addresses) == series:
            return kept
        if kept and kept.job.room >= count and kept.job.series >= series:
            job = kept.job
        else:
            job = ForecastJob(room=count, series=series)
            job.pace, job.is_frozen = PACE, self._is_frozen
            job.patience_seconds, job.patience_records = map(float, self._patience)
        names = (*Forecasts._fields, "owners", "offsets")
        *made, owners, offsets = (getattr(job, name)[:count].reshape(shape) for name in names)
        opened = _OpenJob(job, Forecasts(*made), job.addresses[:series], owners, offsets)
        if job.plan.size <= LARGEST_KEPT_JOB:
            self._kept = opened
        return opened

    def apply(
        self,
        forecasters: Sequence[Forecaster],
        owners: Array,
        values: Array,
        seconds: Array | None,
        offsets: Array | None,
    ) -> Forecasts:
        """Judge and then learn each value by `forecasters[its owner]`, in order.

        The other arrays are broadcast to the shape of `values`. The result has it too, and lasts until the next call.
        """
        count = values.size
        job, made, addresses, job_owners, job_offsets = self._job_for(values.shape, len(forecasters))
        addresses[:] = [forecaster.address for forecaster in forecasters]
        job_owners[...], job_offsets[...] = owners, 0.0 if offsets is None else offsets
        made.values[...], made.times[...] = values, np.nan if seconds is None else seconds
        job.count, job.cursor = count, 0
        run = entry_point(surprise.run, "void(int64)")
        run(job.address)
        while job.cursor < count:
            owner = job_owners.item(job.cursor)
            _grow(forecasters[owner])
            addresses[owner] = forecasters[owner].address
            job.cursor += 1
            run(job.address)
        return made
