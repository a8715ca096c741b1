"""Shows on stderr how far a file has been read: a bar on a terminal, else a line now and then."""

import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..formats.inputs import Input

log = logging.getLogger(__name__)

SECONDS_BETWEEN_LINES = 5.0
SECONDS_BETWEEN_FRAMES = 0.1

Report = Callable[[int], None]  # takes the number of records so far


def _every(seconds: float, report: Report) -> Report:
    due = time.monotonic() + seconds

    def report_if_due(records: int) -> None:
        nonlocal due
        if (now := time.monotonic()) >= due:
            due = now + seconds
            report(records)

    return report_if_due


@contextmanager
def _bar(source: Input, verb: str) -> Iterator[Report]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    columns = (TextColumn(verb), BarColumn(), TaskProgressColumn(), TextColumn("{task.fields[records]:,} records"))
    console = Console(stderr=True, soft_wrap=True)
    with Progress(
        *columns,
        TimeRemainingColumn(),
        console=console,
        transient=True,
        auto_refresh=False,
        redirect_stdout=os.isatty(1),
    ) as bar:
        task = bar.add_task("", total=source.size, records=0)
        draw_if_due = _every(SECONDS_BETWEEN_FRAMES, lambda records: bar.refresh())

        def report(records: int) -> None:
            bar.update(task, completed=source.bytes_read, records=records)
            draw_if_due(records)

        yield report


@contextmanager
def shown(source: Input, verb: str) -> Iterator[Report]:
    size = source.size
    if not size:
        yield lambda records: None
    elif os.isatty(2):
        with _bar(source, verb) as report:
            yield report
    else:
        yield _every(
            SECONDS_BETWEEN_LINES,
            lambda records: log.info("%s: %d%%, %s records.", verb, 100 * source.bytes_read / size, f"{records:,}"),
        )
