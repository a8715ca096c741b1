"""The one way in for watch, fit and backtest: batches of records from a file, stdin or a scraped target."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from stream_ocsvm import SettingsError

from . import source
from .batch import Batch
from .settings import InputSettings

if TYPE_CHECKING:
    from stream_ocsvm import Monitor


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


@contextmanager
def opened(path: Path | None, settings: InputSettings) -> Iterator[Input]:
    """Open a file, stdin for None and "-", or the target that the settings name."""
    # The readers are imported here, so that --help and a missing file do not wait for them.
    if settings.scrape:
        if path is not None:
            raise SettingsError(f"Both a file ({path}) and --scrape are given. Keep one.")
        from .telemetry.scraping import ScrapeInput

        yield ScrapeInput(settings.scrape.get_secret_value(), settings)
        return
    with source.opened(path, settings.encoding) as lines:
        from .file_input import FileInput

        yield FileInput(lines, settings)
