"""Drives the compiled forecaster for a batch of rows."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_ocsvm.config import durations
from stream_ocsvm.config.settings import PACE
from stream_ocsvm.engine.context import surprise
from stream_ocsvm.engine.context.forecaster import FIRST_RECORDS, TRACKS, Forecaster, ForecastJob
from stream_ocsvm.engine.runtime.compiler import entry_point
from stream_ocsvm.engine.runtime.structs import Array

FEWEST_TO_ADOPT = 20  # records, however far apart they are
LARGEST_KEPT_JOB = 1 << 18  # bytes


class Forecasts(NamedTuple):
    """The first two are by row, and the others by row and field. `ForecastJob` describes them."""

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
    movement_factor: Array


def widened(forecaster: Forecaster | None, width: int) -> Forecaster:
    """Return a key's forecaster, or a new one, with room for `width` fields."""
    if forecaster is None:
        forecaster = Forecaster()
        forecaster.latest_time = math.nan
    return forecaster.resized(width=width, tracks=TRACKS * width) if forecaster.width < width else forecaster


def check(forecaster: Forecaster, width: int) -> None:
    """Compiled code takes the sizes on trust, and turns `seen` and the time into indices."""
    seen = forecaster.seen
    are_counts = ((seen >= 0) & (seen == np.floor(seen))).all() and math.isfinite(forecaster.local_time)
    if forecaster.width > width or forecaster.tracks != TRACKS * forecaster.width or not are_counts:
        raise ValueError("its forecasts do not fit its fields")


def forget(forecaster: Forecaster, columns: Sequence[int]) -> None:
    """Leave these fields as if they had never had a value."""
    gone = [column for column in columns if column < forecaster.width]
    for name, field in Forecaster.fields.items():
        if field.shape and gone:
            getattr(forecaster, name).reshape(forecaster.width, -1)[gone] = 0


def accept(forecaster: Forecaster) -> bool:
    """Have each field that is now away from its forecast adopted there. Return whether there is one."""
    is_away = (forecaster.excursion_records > 0) & (forecaster.seen > FIRST_RECORDS)
    forecaster.is_accepted[is_away] = 1
    return bool(is_away.any())


class ForecastMaker:
    def __init__(self, adapt_after: float | str | None) -> None:
        patience, is_timed = durations.amount(math.inf if adapt_after is None else adapt_after)
        self._patience = (patience, FEWEST_TO_ADOPT) if is_timed else (0.0, patience)
        self._kept: tuple[ForecastJob, Forecasts] | None = None

    def _job_for(self, count: int, width: int) -> tuple[ForecastJob, Forecasts]:
        """A job is costly to set up, so a small one is kept for the next batch."""
        if self._kept and self._kept[0].room >= count and self._kept[0].width == width:
            return self._kept
        job = ForecastJob(room=1 << (count - 1).bit_length(), width=width)
        job.pace = PACE
        job.patience_seconds, job.patience_records = map(float, self._patience)
        made = job, Forecasts(*(getattr(job, name) for name in Forecasts._fields))
        if job.plan.size <= LARGEST_KEPT_JOB:
            self._kept = made
        return made

    def apply(
        self,
        forecasters: Sequence[Forecaster],
        owners: Array,
        rows: Array,
        seconds: Array | None,
        offsets: Array | None,
    ) -> Forecasts:
        """Judge and learn each row by `forecasters[owners[row]]`. The result is valid until the next call."""
        count, width = rows.shape
        job, forecasts = self._job_for(count, width)
        job.count = count
        job.forecasters[:count] = np.array([forecaster.address for forecaster in forecasters])[owners]
        job.offsets[:count] = 0.0 if offsets is None else offsets
        job.rows[:count] = rows
        forecasts.times[:count] = np.nan if seconds is None else seconds
        entry_point(surprise.run, "void(int64)")(job.address)
        return forecasts if count == job.room else Forecasts(*(column[:count] for column in forecasts))
