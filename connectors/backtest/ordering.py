"""Turns round a history that has its newest row first, as databases and dashboards often export it."""

import logging
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_ocsvm import Monitor, MonitorSettings
from stream_ocsvm.records import RecordReader, Sample, TimeReader

from ..formats.batch import Batch, Record
from ..formats.inputs import Input
from ..text import messages
from .spool import spooling

log = logging.getLogger(__name__)

RECORDS_TO_TRY, STEPS_TO_TRY = 20_000, 64  # at the start of the input, whichever comes first
LEAST_BACKWARD = 0.8  # of those steps. Where one key's rows follow another's, time steps the other way between them.

_AT_A_TIME = 128


def _times(records: Sequence[Record], reader: RecordReader) -> list[Any]:
    if isinstance(records[0], Sample):  # a counter that runs backward in time gives the reader no rows
        return [record.get("timestamp") for record in records]
    with messages.library_muted():
        return [time for table in reader.read(records) for time in table.times]


def _changes(seconds: NDArray[Any]) -> list[float]:
    return [step for step in np.diff(seconds).tolist() if step]


def _steps(batches: Iterator[Batch], settings: MonitorSettings, taken: list[Batch]) -> list[float]:
    """Return the first changes of time from one record to the next. The batches that it reads go into `taken`."""
    reader, clock = RecordReader(settings), TimeReader(settings.time_format, settings.zone())
    seconds, count = np.empty(0), 0
    for batch in batches:
        taken.append(batch)
        for start in range(0, len(batch.records), _AT_A_TIME):
            more = clock.read_many(_times(batch.records[start : start + _AT_A_TIME], reader), {})[0]
            seconds, count = np.append(seconds, more[np.isfinite(more)]), count + _AT_A_TIME
            if not len(seconds) or count >= RECORDS_TO_TRY or np.count_nonzero(np.diff(seconds)) >= STEPS_TO_TRY:
                return _changes(seconds)
    return _changes(seconds)


class OldestFirst:
    """An input whose records come in reverse if its times run backward. They keep their line numbers."""

    def __init__(self, source: Input) -> None:
        self._source = source
        self.name, self.status, self.size, self.polling = source.name, source.status, source.size, source.polling
        self.is_terminal, self.advance, self.summary = source.is_terminal, source.advance, source.summary
        self._share_done: float | None = None  # of the way back

    @property
    def bytes_read(self) -> int:
        return int(self._source.bytes_read * (1 if self._share_done is None else self._share_done))

    @property
    def has_ended(self) -> bool:
        return self._source.has_ended and self._share_done in (None, 1)

    @property
    def is_table(self) -> bool:
        return self._source.is_table

    @property
    def may_be_empty(self) -> bool:
        return self._source.may_be_empty

    def batches(
        self, monitor: Monitor, should_stop: Callable[[], bool] = bool, resumes: bool = False, label: str | None = None
    ) -> Iterator[Batch]:
        rest, first = self._source.batches(monitor, should_stop, resumes, label), list[Batch]()
        steps = [] if self.polling else _steps(rest, monitor.settings, first)
        if len(steps) < 2 or np.mean(np.less(steps, 0)) < LEAST_BACKWARD:
            yield from chain(first, rest)
            return
        log.info("%s has its newest row first, so it is read from the end.", self.name)
        with spooling("turn them round", "sort the file with its oldest row first") as spool:
            for batch in chain(first, rest):
                spool.append(batch)
            for count in range(1, len(spool) + 1):
                batch, self._share_done = spool[-count], count / len(spool)
                yield Batch(list(batch.records)[::-1], list(batch.lines)[::-1], batch.bad, batch.end)
