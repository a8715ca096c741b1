"""The stdin monitor: read, judge, write, and only then checkpoint, so that no alert is lost to a crash."""

import logging
import time
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING

from stream_ocsvm import InputError, Monitor, Outcome
from stream_ocsvm.monitoring import Event
from stream_ocsvm.records import as_number

from ..control.commands import Command, CommandLog, Reply, apply, take_unwritten
from ..formats.batch import Batch, Scrape
from ..formats.inputs import Input
from ..pipeline import progress, storage
from ..pipeline.checkpoints import Checkpoints
from ..pipeline.feed import Feed
from ..pipeline.settings import Settings
from ..pipeline.stopping import Stop
from ..sinks.output import Output
from ..sinks.pager import Pager
from ..text.wording import counted

if TYPE_CHECKING:
    from ..control.sockets import Listener
    from .watch_status import WatchStatus

log = logging.getLogger(__name__)

DRAIN_SECONDS_WHEN_STOPPED = 2.0  # with a state to keep the rest; a supervisor that has sent SIGTERM will not wait long


def _restore_numbers(events: list[Event], fields: list[str]) -> None:
    """A table's cells are all text, but whoever reads an alert's record wants its numbers as numbers."""
    for event in events:
        if record := event.get("record"):
            numbers = {name: as_number(record[name]) for name in fields if type(record.get(name)) is str}
            event["record"] = record | {name: number for name, number in numbers.items() if number is not None}


class _Watch:
    def __init__(self, source: Input, settings: Settings, monitor: Monitor, stop: Stop, pager: Pager) -> None:
        self._source, self._settings, self._monitor, self._stop, self._pager = source, settings, monitor, stop, pager
        self._feed = Feed(monitor, settings.emit, settings.strict)
        self._output = Output(settings.style)
        self._outbox = pager.outbox(monitor, lines=CommandLog.of(monitor).unwritten)
        self._checkpoints = None
        if settings.state:
            self._checkpoints = Checkpoints(settings.state, settings.checkpoint_every, monitor, self._outbox)
        self._has_new_pages = False

    def run(self, listener: "Listener | None", status: "WatchStatus | None") -> None:
        self._write_unwritten()
        if self._settings.scrape:
            self._announce(self._forget_other_targets())
        try:
            self._read_all(listener, status)
        except InputError:  # all before the fault was judged and written, so it is worth keeping
            self._wind_up()
            raise
        self._feed.finish(self._source)
        if self._source.has_ended and not self._checkpoints:  # with a state, the next run goes on with open windows
            self._pass_on(self._feed.flush())
        if self._source.has_ended and not self._stop.by:  # Ctrl-C ends a pipe too, in the middle of its history
            self._outbox.catch_up()
        if status:
            status.stopping()
        if self._stop.by or self._output.is_closed:
            log.info("Stopped %s.", f"by {self._stop.by.name}" if self._stop.by else "because stdout was closed")
        self._feed.summarise(*self._source.summary())
        self._wind_up()

    def _read_all(self, listener: "Listener | None", status: "WatchStatus | None") -> None:
        def should_stop() -> bool:
            return self._stop.is_asked() or self._output.is_closed

        with progress.shown(self._source, "Watching") as show_progress:
            for batch in self._source.batches(self._monitor, should_stop, resumes=bool(self._checkpoints)):
                started = time.monotonic()
                self._take(batch)
                if self._checkpoints and self._checkpoints.is_due(self._has_new_pages):
                    self._save()
                self._send()
                if listener and self._checkpoints:
                    listener.answer(partial(self._obey, self._checkpoints))
                if status:
                    status.update(self._feed, self._checkpoints, batch, time.monotonic() - started)
                show_progress(self._feed.records)

    def _take(self, batch: Batch) -> None:
        batch, outcome = self._feed.judge(batch, self._source.is_table)
        self._pass_on(outcome)
        if batch.scrape:
            self._announce(self._outage_lines(batch.scrape))
        if self._source.size is None:  # a live stream, for which the wall clock has a meaning
            if not batch.records and self._monitor.settings.window:
                self._pass_on(self._feed.advance())
            self._has_new_pages |= self._outbox.follow_pace(outcome)
        if self._source.advance(batch.end) or batch.records:
            self._note_change()
        self._feed.report(batch, outcome)

    def _pass_on(self, outcome: Outcome) -> None:
        if self._source.is_table:
            _restore_numbers(outcome.events, self._monitor.fields)
        self._output.events(outcome.events)
        if not outcome.events:
            self._output.check_reader()
        self._has_new_pages |= self._outbox.take(outcome.incidents)
        if len(outcome.score):
            self._note_change()

    def _outage_lines(self, scrape: Scrape) -> list[Event]:
        if scrape.failure is None:
            return self._monitor.target_up(scrape.target, scrape.time)
        return self._monitor.target_down(scrape.target, scrape.failure, scrape.time) if scrape.is_down else []

    def _forget_other_targets(self) -> list[Event]:
        """An address that has since been corrected would stay down for ever."""
        down = {line["key"] for line in self._monitor.open_incidents() if line["cause"] == "target_down"}
        return [line for target in sorted(down - {self._source.name}) for line in self._monitor.reset(target)]

    def _announce(self, lines: list[Event]) -> None:
        """Pass on incident lines that no record caused."""
        if not lines:
            return
        if self._settings.emit in ("incidents", "updates"):
            self._output.events(lines)
        self._has_new_pages |= self._outbox.take(lines)
        self._note_change()

    def _obey(self, checkpoints: Checkpoints, command: Command) -> Reply:
        """The command is saved before anyone hears of it, so no crash can take back what it has said."""
        if not self._feed.names.may_be_stored():
            return Reply(command.id, "watch is still checking its field names. Try again shortly.", is_refused=True)
        reply = apply(command, self._monitor, keeps_lines=True)
        if not reply.is_refused:
            checkpoints.has_changes = True
            checkpoints.save()
            self._write_unwritten()
            log.info("%s", reply.message)
        return reply

    def _write_unwritten(self) -> None:
        if lines := take_unwritten(self._monitor):
            self._announce(lines)
            self._save()
        self._send()

    def _send(self) -> None:
        self._outbox.send()
        self._has_new_pages = False

    def _note_change(self) -> None:
        if self._checkpoints:
            self._checkpoints.has_changes = True

    def _save(self) -> bool:
        """Return whether the state is up to date."""
        if not (self._checkpoints and self._feed.is_worth_storing()):
            return False
        self._checkpoints.save()
        return True

    def _wind_up(self) -> None:
        """Save first, since the wait for a dead receiver may be cut short."""
        is_saved = self._save()
        self._send()
        patience = self._settings.drain_timeout
        if undelivered := self._pager.drain(
            min(patience, DRAIN_SECONDS_WHEN_STOPPED) if self._stop.by and is_saved else patience
        ):
            fate = "The next run sends them." if is_saved else "With --state they would be kept for the next run."
            log.warning("%s could not be delivered. %s", counted(undelivered, "page"), fate)
        if self._save() and self._checkpoints and self._checkpoints.count:
            log.info("The state is saved in %s.", self._settings.state)


def run(source: Input, settings: Settings, stop: Stop) -> None:
    with ExitStack() as cleanup:
        pager = cleanup.enter_context(Pager(settings))
        listener = status = None
        if settings.state:
            from ..control.sockets import listening

            cleanup.enter_context(storage.sole_writer(settings.state))
            listener = cleanup.enter_context(listening(settings.state))
        if settings.http_port is not None:
            from .watch_status import served

            status = cleanup.enter_context(served(settings.http_host, settings.http_port, pager))
        monitor = storage.starting_monitor(settings)
        if monitor.count:
            log.info("%s", monitor.describe_fields())
        if pager.receivers:
            log.info("Paging incidents to %s.", ", ".join(pager.receivers))
        if source.is_terminal:
            log.info("Reading from the terminal: type a record on each line, and Ctrl-D to end. See --help.")
        _Watch(source, settings, monitor, stop, pager).run(listener, status)
