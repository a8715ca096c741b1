"""The one way in for watch, fit and backtest: batches of records from a file, stdin, exporters or queries."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from . import source
from .batch import Batch
from .settings import InputSettings

if TYPE_CHECKING:
    from prometheus_client.core import Metric

    from stream_ocsvm import Monitor
    from stream_ocsvm.monitoring import Event


class Input(Protocol):
    @property
    def name(self) -> str:
        """For messages. It holds no secret."""

    @property
    def status(self) -> os.stat_result | None: ...

    @property
    def size(self) -> int | None:
        """In bytes, if the input is a file."""

    @property
    def bytes_read(self) -> int: ...

    @property
    def has_ended(self) -> bool: ...

    @property
    def is_terminal(self) -> bool: ...

    @property
    def is_table(self) -> bool:
        """Whether every value is text, and the first record already has every field there will be."""

    @property
    def may_be_empty(self) -> bool:
        """Whether having no record is in order, as for a log that has not grown since the last run."""

    @property
    def polling(self) -> "Polling | None":
        """What more there is to know of an input that is polled."""

    def batches(
        self,
        monitor: "Monitor",
        should_stop: Callable[[], bool] = bool,
        resumes: bool = False,
        label: str | None = None,
    ) -> Iterator[Batch]:
        """Yield batches, and an empty one during a pause, so that the caller has its turn.

        With `resumes`, the lines that `monitor.position` counts as judged are left out.
        `label` names a field that the caller takes out, so it does not count toward the limit of features.
        """

    def advance(self, line: int) -> bool:
        """Note in `monitor.position` that all is judged through a line. Return whether that changed it."""

    def summary(self) -> list[str]:
        """What the closing message should add, such as "2 of 40 scrapes failed"."""


class Polling:
    """The base of the inputs that ask for their records. What it says holds for the batch that was last yielded."""

    status = size = None
    bytes_read = 0
    has_ended = is_terminal = is_table = False
    may_be_empty = True

    targets: Sequence[str] = ()  # every name that a batch's `scrape` can have
    is_between_polls = True  # no more samples will come for the times so far, so they can be judged at once
    is_behind = False  # it is reading the past, so the wall clock says nothing of its records
    is_backfilling = False  # that past is from before the first start, and pages nobody
    share_done: float | None = None  # of a long stretch of the past

    @property
    def polling(self) -> "Polling":
        return self

    def link(self, line: "Event") -> str | None:
        """The address of a chart of what an incident is about. It holds no secret."""
        return None

    def collect(self) -> "Iterable[Metric]":
        """Its own metrics. Any thread may ask."""
        return ()


@contextmanager
def opened(path: Path | None, settings: InputSettings) -> Iterator[Input]:
    """Open a file, or stdin for None and "-"."""
    with source.opened(path, settings.encoding) as lines:
        from .file_input import FileInput  # here, so that --help and a missing file do not wait for the readers

        yield FileInput(lines, settings)
