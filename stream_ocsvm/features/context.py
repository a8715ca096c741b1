"""Drives the compiled context features for a batch of rows."""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from stream_ocsvm.config.views import WORDING, Aspect
from stream_ocsvm.engine.context import aspects
from stream_ocsvm.engine.context.memory import VALUE, Context, ContextJob
from stream_ocsvm.engine.runtime.compiler import entry_point
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.records.schema import covers

__all__ = ["Context", "ContextMaker", "copy_context", "export_context", "restore_context"]

LARGEST_KEPT_JOB = 1 << 18  # bytes


def export_context(context: Context | None) -> dict[str, Any] | None:
    return None if context is None else context.export()


def restore_context(saved: dict[str, Any] | None) -> Context | None:
    return None if saved is None else Context.restore(saved)


def copy_context(context: Context | None) -> Context | None:
    return None if context is None else context.resized()


class ContextMaker:
    def __init__(self, wanted: Sequence[Aspect], counters: Sequence[str]) -> None:
        self.aspects = list(dict.fromkeys(wanted))
        self._counters = counters
        self._kinds = [list(WORDING).index(aspect.kind) for aspect in self.aspects]
        sizes = (
            aspects.cells_needed(kind, aspect.horizon) for kind, aspect in zip(self._kinds, self.aspects, strict=True)
        )
        *self._first_cells, self._cell_count = accumulate(sizes, initial=0)
        self._job: ContextJob | None = None
        self._fields: list[str] = []
        self.is_needed = bool(counters) or any(kind != VALUE for kind in self._kinds)

    def positions(self, view: Sequence[Aspect]) -> list[int]:
        return [self.aspects.index(aspect) for aspect in view]

    def is_counter(self, field: str) -> bool:
        return any(covers(counter, field) for counter in self._counters)

    def widened(self, context: Context | None, width: int) -> Context:
        """Return a key's context, or a new one, with room for `width` fields."""
        if context is None:
            context = Context(cell_count=self._cell_count)
            context.latest_time = math.nan
        known = context.width
        if known < width:
            context = context.resized(width=width)
            context.reading[known:] = math.nan
        return context

    def forget(self, context: Context, columns: Sequence[int]) -> None:
        """Leave these fields as if they had never had a value."""
        gone = [column for column in columns if column < context.width]
        for past in (context.heard_at, context.seen, context.previous, context.largest, context.cells):
            past[gone] = 0
        context.reading[gone] = math.nan

    def check(self, context: Context, width: int) -> None:
        if context.cell_count != self._cell_count or context.width > width or (context.seen < 0).any():
            raise ValueError("its time context does not fit its views")

    def _job_for(self, count: int, fields: Sequence[str]) -> ContextJob:
        """A job is costly to set up, so a small one is kept for the next batch."""
        if self._job is not None and self._job.room >= count and self._fields == list(fields):
            return self._job
        width, depth = len(fields), len(self.aspects)
        job = ContextJob(room=1 << (count - 1).bit_length(), width=width, aspects=depth, outputs=width * depth)
        job.kind[:], job.first_cell[:] = self._kinds, self._first_cells
        job.horizon[:] = [aspect.horizon for aspect in self.aspects]
        job.is_timed[:] = [aspect.is_timed for aspect in self.aspects]
        job.is_counter[:] = [self.is_counter(field) for field in fields]
        if job.plan.size <= LARGEST_KEPT_JOB:
            self._job, self._fields = job, list(fields)
        return job

    def apply(
        self, contexts: Sequence[Context], owners: Array, rows: Array, seconds: Array | None, fields: Sequence[str]
    ) -> tuple[Array, Array]:
        """Return the rows with counters as rates, and their aspects by row, field and aspect.

        Both are valid until the next call.
        """
        count, width = rows.shape
        job = self._job_for(count, fields[:width])
        job.count = count
        job.contexts[:count] = np.array([context.address for context in contexts])[owners]
        job.times[:count] = np.nan if seconds is None else seconds
        job.rows[:count] = rows
        entry_point(aspects.run, "void(int64)")(job.address)
        return job.rows[:count], job.features[:count].reshape(count, width, len(self.aspects))
