"""The stdin monitor: read, judge, write, and only then checkpoint, so that no alert is lost to a crash."""

import logging
import time
from contextlib import nullcontext

from stream_ocsvm import InputError, Monitor
from stream_ocsvm.monitoring.incidents import Event
from stream_ocsvm.records.schema import as_number

from ..formats.batch import Batch
from ..formats.bookmarks import Bookmark
from ..formats.reader import Reader
from ..formats.source import Source
from ..pipeline import progress, storage
from ..pipeline.feed import Feed
from ..pipeline.settings import Settings
from ..pipeline.stopping import Stop
from ..sinks.output import Output

log = logging.getLogger(__name__)


def _restore_numbers(events: list[Event], fields: list[str]) -> None:
    """A table's cells are all text, but whoever reads an alert's record wants its numbers as numbers."""
    for event in events:
        if record := event.get("record"):
            numbers = {name: as_number(record[name]) for name in fields if name in record}
            event["record"] = record | {name: number for name, number in numbers.items() if number is not None}


class _Watch:
    def __init__(self, source: Source, settings: Settings, monitor: Monitor, stop: Stop) -> None:
        self._source, self._settings, self._monitor, self._stop = source, settings, monitor, stop
        self._bookmark = Bookmark(source, monitor.position) if settings.state else None
        self._resumes_after = self._bookmark.resumes_after if self._bookmark else 0
        self._reader = Reader(source, settings, monitor, self._bookmark.lines_before if self._bookmark else 0)
        self._feed = Feed(monitor, settings.emit, settings.strict)
        self._output = Output(settings.style)
        self._is_unsaved = False
        self._saved_at = time.monotonic()

    def run(self) -> None:
        try:
            self._read_all()
        except InputError:  # all before the fault was judged and written, so it is worth keeping
            self._save()
            raise
        self._feed.finish(self._source, may_be_empty=self._resumes_after > 0)
        is_saved = self._save()
        if self._stop.by or self._output.is_closed:
            log.info("Stopped %s.", f"by {self._stop.by.name}" if self._stop.by else "because stdout was closed")
        self._feed.summarise()
        if is_saved:
            log.info("The state is saved in %s.", self._settings.state)

    def _read_all(self) -> None:
        chunks = self._source.chunks(lambda: self._stop.is_asked() or self._output.is_closed)
        with progress.shown(self._source, "Watching") as show_progress:
            for batch in self._reader.batches(self._bookmark.following(chunks) if self._bookmark else chunks):
                self._take(batch)
                show_progress(self._feed.records)
                if time.monotonic() - self._saved_at >= self._settings.checkpoint_every:
                    self._save()

    def _take(self, batch: Batch) -> None:
        if self._resumes_after and not self._feed.records:
            batch = batch.between(self._resumes_after, batch.end)
        batch, outcome = self._feed.judge(batch, self._reader.is_table)
        if self._reader.is_table:
            _restore_numbers(outcome.events, self._monitor.fields)
        self._output.events(outcome.events)
        if not outcome.events:
            self._output.check_reader()
        if self._bookmark:
            self._is_unsaved |= self._bookmark.advance(batch.end)
        self._feed.report(batch, outcome)

    def _save(self) -> bool:
        """Return whether the state holds this run's records. A misspelt name in it could not be put right later."""
        if not (self._settings.state and self._feed.records and self._feed.names.is_settled):
            return False
        if self._is_unsaved:
            storage.save(self._monitor, self._settings.state)
        self._is_unsaved, self._saved_at = False, time.monotonic()
        return True


def run(source: Source, settings: Settings, stop: Stop) -> None:
    with storage.sole_writer(settings.state) if settings.state else nullcontext():
        monitor = storage.starting_monitor(settings)
        if monitor.count:
            log.info("%s", monitor.describe_fields())
        if source.is_terminal:
            log.info("Reading from the terminal: type a record on each line, and Ctrl-D to end. See --help.")
        _Watch(source, settings, monitor, stop).run()
