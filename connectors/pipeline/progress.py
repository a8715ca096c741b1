"""Shows on stderr how far a file or a backfill has been read: a bar on a terminal, else a line now and then."""

import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..formats.inputs import Input

log = logging.getLogger(__name__)

SECONDS_BETWEEN_LINES = 5.0
SECONDS_BETWEEN_FRAMES = 0.1


class _Lines:
    interval = SECONDS_BETWEEN_LINES

    def __init__(self, verb: str) -> None:
        self._verb = verb

    def show(self, share: float, records: int) -> None:
        log.info("%s: %d%%, %s records.", self._verb, 100 * share, f"{records:,}")

    def close(self) -> None:
        pass


class _Bar:
    interval = SECONDS_BETWEEN_FRAMES

    def __init__(self, verb: str) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

        self._bar = Progress(
            TextColumn(verb),
            BarColumn(),
            TaskProgressColumn(),
            TextColumn("{task.fields[records]:,} records"),
            TimeRemainingColumn(),
            console=Console(stderr=True, soft_wrap=True),
            transient=True,
            auto_refresh=False,
            redirect_stdout=os.isatty(1),
        )
        self._task = self._bar.add_task("", total=1, records=0)
        self._bar.start()

    def show(self, share: float, records: int) -> None:
        self._bar.update(self._task, completed=share, records=records, refresh=True)

    def close(self) -> None:
        self._bar.stop()


def _share_done(source: Input) -> float | None:
    """None for a live stream, which has no end."""
    if source.polling:
        return source.polling.share_done
    return source.bytes_read / source.size if source.size else None


@contextmanager
def shown(source: Input, verb: str) -> Iterator[Callable[[int], None]]:
    """Yield a function to call after each batch, with the number of records so far."""
    display: _Bar | _Lines | None = None
    due = 0.0

    def report(records: int) -> None:
        nonlocal display, due
        share, now = _share_done(source), time.monotonic()
        if share is None:
            if display:
                display.close()
            display = None
        elif not display:
            display = (_Bar if os.isatty(2) else _Lines)("Reading history" if source.polling else verb)
            due = now + display.interval
        elif now >= due:
            due = now + display.interval
            display.show(share, records)

    report(0)
    try:
        yield report
    finally:
        if display:
            display.close()
