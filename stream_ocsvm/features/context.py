"""Gives a batch of rows its time context: the aspects of each field's past, and its forecasts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from stream_ocsvm.config.views import SURPRISE, WORDING, Aspect
from stream_ocsvm.engine.context import aspects
from stream_ocsvm.engine.context.memory import VALUE, AspectJob, Past
from stream_ocsvm.engine.runtime.compiler import entry_point
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.records import covers

from . import forecasts
from .forecasts import LARGEST_KEPT_JOB, Forecaster, ForecastMaker, Forecasts

__all__ = ["Context", "ContextMaker", "Features", "copy_context", "export_context", "restore_context"]


@dataclass(slots=True)
class Context:
    """What is remembered of one key."""

    past: Past
    forecasters: list[Forecaster] = field(default_factory=list)  # by field, if surprise is among the aspects


class Features(NamedTuple):
    values: Array  # by row and field, with counters as rates
    aspects: Array  # by row, field and aspect
    forecasts: Forecasts | None  # if surprise is among the aspects
    seconds: Array | None  # the rows' times, which the forecaster makes up if there are none


def export_context(context: Context | None) -> dict[str, Any] | None:
    if context is None:
        return None
    return {"past": context.past.export(), "forecasters": [one.export() for one in context.forecasters]}


def restore_context(saved: dict[str, Any] | None) -> Context | None:
    if saved is None:
        return None
    return Context(Past.restore(saved["past"]), list(map(forecasts.restored, saved["forecasters"])))


def copy_context(context: Context | None) -> Context | None:
    if context is None:
        return None
    return Context(context.past.resized(), [one.resized() for one in context.forecasters])


class ContextMaker:
    """`adapt_after` is when a forecaster adopts a change. One that is `frozen` learns nothing."""

    def __init__(
        self, wanted: Sequence[Aspect], counters: Sequence[str], adapt_after: float | str | None, frozen: bool = False
    ) -> None:
        self.aspects = list(dict.fromkeys(wanted))
        self._counters = counters
        names = [aspect.kind for aspect in self.aspects]
        self._surprise = names.index(SURPRISE) if SURPRISE in names else None
        self._kinds = [VALUE if name == SURPRISE else list(WORDING).index(name) for name in names]
        sizes = (
            aspects.cells_needed(kind, aspect.horizon) for kind, aspect in zip(self._kinds, self.aspects, strict=True)
        )
        *self._first_cells, self._cell_count = accumulate(sizes, initial=0)
        self._forecast_maker = ForecastMaker(adapt_after, frozen)
        self._job: AspectJob | None = None
        self._fields: list[str] = []
        self._uses_past = bool(counters) or any(kind != VALUE for kind in self._kinds)
        self.is_needed = self._uses_past or self._surprise is not None

    def positions(self, view: Sequence[Aspect]) -> list[int]:
        return [self.aspects.index(aspect) for aspect in view]

    def is_counter(self, name: str) -> bool:
        return any(covers(counter, name) for counter in self._counters)

    def widened(self, context: Context | None, width: int) -> Context:
        """Return a key's context, or a new one, with room for `width` fields."""
        if context is None:
            context = Context(Past(cell_count=self._cell_count))
            context.past.latest_time = math.nan
        known = context.past.width
        if known < width:
            past = context.past.resized(width=width)
            past.reading[known:] = math.nan
            context.past = past
        while self._surprise is not None and len(own := context.forecasters) < width:
            own.append(forecasts.blank(beside=own[0] if own else None))
        return context

    def forget(self, context: Context, columns: Sequence[int]) -> None:
        """Leave these fields as if they had never had a value."""
        past = context.past
        gone = [column for column in columns if column < past.width]
        for memory in (past.heard_at, past.seen, past.previous, past.largest, past.cells):
            memory[gone] = 0
        past.reading[gone] = math.nan
        for column in gone if context.forecasters else ():
            context.forecasters[column] = forecasts.blank(beside=context.forecasters[column])

    def check(self, context: Context, width: int) -> None:
        past = context.past
        if past.cell_count != self._cell_count or past.width > width or (past.seen < 0).any():
            raise ValueError("its time context does not fit its views")
        if len(context.forecasters) not in (0, past.width):
            raise ValueError("its forecasts do not fit its fields")

    def _job_for(self, count: int, fields: Sequence[str]) -> AspectJob:
        """A job is costly to set up, so a small one is kept for the next batch."""
        if self._job is not None and self._job.room >= count and self._fields == list(fields):
            return self._job
        width, depth = len(fields), len(self.aspects)
        job = AspectJob(room=1 << (count - 1).bit_length(), width=width, aspects=depth, outputs=width * depth)
        job.kind[:], job.first_cell[:] = self._kinds, self._first_cells
        job.horizon[:] = [aspect.horizon for aspect in self.aspects]
        job.is_timed[:] = [aspect.is_timed for aspect in self.aspects]
        job.is_counter[:] = [self.is_counter(name) for name in fields]
        if job.plan.size <= LARGEST_KEPT_JOB:
            self._job = None  # so that an interrupt cannot pair the old job with the new fields
            self._fields, self._job = list(fields), job
        return job

    def _recall(
        self,
        contexts: Sequence[Context],
        owners: Array,
        rows: Array,
        seconds: Array | None,
        offsets: Array | None,
        fields: Sequence[str],
    ) -> tuple[Array, Array]:
        """Return the rows with counters as rates, and their aspects but for surprise."""
        if not self._uses_past:
            return rows, rows[:, :, None].repeat(len(self.aspects), axis=2)
        count, width = rows.shape
        job = self._job_for(count, fields[:width])
        job.count = count
        job.pasts[:count] = np.array([context.past.address for context in contexts])[owners]
        job.times[:count] = np.nan if seconds is None else seconds
        job.offsets[:count] = 0.0 if offsets is None else offsets
        job.rows[:count] = rows
        entry_point(aspects.run, "void(int64)")(job.address)
        return job.rows[:count], job.features[:count].reshape(count, width, len(self.aspects))

    def apply(
        self,
        contexts: Sequence[Context],
        owners: Array,
        rows: Array,
        seconds: Array | None,
        offsets: Array | None,
        fields: Sequence[str],
    ) -> Features:
        """Give each row its context from `contexts[owners[row]]`. The result is valid until the next call."""
        values, found = self._recall(contexts, owners, rows, seconds, offsets, fields)
        if self._surprise is None:
            return Features(values, found, None, seconds)
        width = values.shape[1]
        forecasters = [forecaster for context in contexts for forecaster in context.forecasters[:width]]
        when = [None if column is None else column[:, None] for column in (seconds, offsets)]
        places = np.arange(width) if len(contexts) == 1 else owners[:, None] * width + np.arange(width)
        made = self._forecast_maker.apply(forecasters, places, values, *when)
        found[:, :, self._surprise] = made.surprise
        return Features(values, found, made, made.times[:, 0] if width else seconds)
