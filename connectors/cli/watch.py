"""The stdin monitor: read, judge, write, and only then checkpoint, so that no alert is lost to a crash."""

import hashlib
import logging
import socket
import time
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING

from stream_ocsvm import InputError, Monitor, Outcome, SnapshotError, StreamOcsvmError
from stream_ocsvm.monitoring import Event
from stream_ocsvm.records import as_number

from ..control.commands import Command, CommandLog, Reply, apply, take_unwritten
from ..formats.batch import Batch, Scrape
from ..formats.inputs import Input, Polling
from ..http.backoff import Backoff
from ..http.settings import is_loopback
from ..pipeline import progress, storage
from ..pipeline.checkpoints import Checkpoints
from ..pipeline.feed import Feed
from ..pipeline.settings import Settings
from ..pipeline.stopping import Stop
from ..pipeline.unwatched import drop_unwatched
from ..sinks.outbox import Outbox
from ..sinks.output import CannotWrite, Output
from ..sinks.pager import Pager
from ..text.wording import counted, sentence

if TYPE_CHECKING:
    from ..control.sockets import Listener
    from .watch_status import WatchStatus

log = logging.getLogger(__name__)

DRAIN_SECONDS_WHEN_STOPPED = 2.0  # with a state to keep the rest; a supervisor that has sent SIGTERM will not wait long
SECONDS_AFTER_A_SCRAPE = 1.0  # of quiet, in which one that has all its series is judged
_UNREAD = "stdout"  # in `Monitor.position`: the bytes of the lines that the last run could not write


def _restore_numbers(events: list[Event], fields: list[str]) -> None:
    """A table's cells are all text, but whoever reads an alert's record wants its numbers as numbers."""
    for event in events:
        if record := event.get("record"):
            numbers = {name: as_number(record[name]) for name in fields if type(record.get(name)) is str}
            event["record"] = record | {name: number for name, number in numbers.items() if number is not None}


def _outbox(pager: Pager, monitor: Monitor, settings: Settings, polling: Polling | None) -> Outbox:
    """What is polled is known by its address, so that replicas give their alerts the same labels."""
    lines = CommandLog.of(monitor).unwritten
    if not polling:
        return pager.outbox(monitor, lines=lines)
    is_local = [is_loopback(target) for target in polling.targets]
    hostname = socket.gethostname() if any(is_local) else None  # localhost is another source on each machine
    source = repr((sorted(polling.targets), sorted(settings.query.items()), sorted(settings.series), hostname))
    stream = hashlib.blake2b(source.encode(), digest_size=5).hexdigest()
    is_of_this_machine = settings.scrape and all(is_local)
    return pager.outbox(monitor, stream, lines, hostname=hostname if is_of_this_machine else None, link=polling.link)


class _Trouble:
    """Something on this machine that fails, such as a full disk. It must not keep an incident from being paged."""

    def __init__(self, effect: str, relief: str) -> None:
        self.error: StreamOcsvmError | None = None
        self._effect, self._relief = effect, relief
        self._backoff, self._retry_at = Backoff(), 0.0

    def is_worth_a_try(self) -> bool:
        return time.monotonic() >= self._retry_at

    def note(self, error: StreamOcsvmError) -> None:
        if not self.error:
            log.error("%s %s", error, self._effect)
        self.error, self._retry_at = error, time.monotonic() + self._backoff.next_wait()

    def clear(self) -> None:
        if self.error:
            log.info("%s", self._relief)
            self.error, self._retry_at = None, 0.0
            self._backoff.reset()


class _Watch:
    def __init__(self, source: Input, settings: Settings, monitor: Monitor, stop: Stop, pager: Pager) -> None:
        self._source, self._settings, self._monitor, self._stop, self._pager = source, settings, monitor, stop, pager
        self._feed = Feed(monitor, settings.emit, settings.strict)
        self._output = Output(settings.style, stop.is_asked, shows_places=not source.polling)
        self._outbox = _outbox(pager, monitor, settings, source.polling)
        self._checkpoints = None
        if settings.state:
            self._checkpoints = Checkpoints(settings.state, settings.checkpoint_every, monitor, self._outbox)
        self._has_new_pages = False
        self._saving = _Trouble("Judging and paging go on, and the save is tried again.", "The state is saved again.")
        self._writing = _Trouble("Judging and paging go on.", "The results are written again.")

    def run(self, listener: "Listener | None", status: "WatchStatus | None") -> None:
        has_leftovers = self._outbox.pending or _UNREAD in self._monitor.position
        targets = self._source.polling.targets if self._source.polling else None
        try:
            self._write_leftovers()
            self._announce(dropped := drop_unwatched(self._monitor, self._settings, targets))
            self._read_all(listener, status)
            self._feed.finish(self._source, may_be_empty=bool(has_leftovers or dropped))
        except StreamOcsvmError as error:  # all before a fault of the input was written, so that is worth keeping
            self._wind_up(may_save=isinstance(error, InputError))
            raise
        if self._source.has_ended and not self._checkpoints:
            self._pass_on(self._feed.flush())
        elif self._source.has_ended and self._monitor.by_scrape:  # the next run goes on with what is not yet whole
            self._pass_on(self._feed.advance(at_least=SECONDS_AFTER_A_SCRAPE))
        if self._source.has_ended and not self._stop.by:  # Ctrl-C ends a pipe too, in the middle of its history
            self._outbox.catch_up()
        if status:
            status.stopping()
        if self._stop.by or self._output.is_closed:
            log.info("Stopped %s.", f"by {self._stop.by.name}" if self._stop.by else "because stdout was closed")
        self._feed.summarise(*self._source.summary())
        self._wind_up()
        if error_at_the_end := self._saving.error or self._writing.error:
            raise error_at_the_end

    def _read_all(self, listener: "Listener | None", status: "WatchStatus | None") -> None:
        def should_stop() -> bool:
            return self._stop.is_asked() or self._output.is_closed

        with progress.shown(self._source, "Watching") as show_progress:
            for batch in self._source.batches(self._monitor, should_stop, resumes=bool(self._checkpoints)):
                started = time.monotonic()
                self._take(batch)
                if self._is_time_to_save():
                    self._save()
                self._send()
                if listener:
                    listener.answer(self._obey)
                if status:
                    obstacles = [str(each.error) for each in (self._saving, self._writing) if each.error]
                    status.update(self._feed, self._checkpoints, batch, time.monotonic() - started, obstacles)
                show_progress(self._feed.records)

    def _take(self, batch: Batch) -> None:
        batch, outcome = self._feed.judge(batch, self._source.is_table)
        self._pass_on(outcome)
        polling = self._source.polling
        is_poll_over = polling and polling.is_between_polls and (batch.records or batch.scrape)
        if is_poll_over and self._monitor.by_scrape:
            self._pass_on(self._feed.flush())  # the last samples need not wait for the next poll to be judged
        if batch.scrape:
            self._announce(self._outage_lines(batch.scrape))
        if self._source.size is None and not (polling and polling.is_behind):  # the wall clock has a meaning
            if self._monitor.holds_records and not batch.records:
                self._pass_on(self._feed.advance())
            self._has_new_pages |= self._outbox.follow_pace(outcome)
        if self._source.advance(batch.end) or batch.records:
            self._note_change()
        self._feed.report(batch, outcome)

    def _pass_on(self, outcome: Outcome) -> None:
        polling = self._source.polling
        if self._source.is_table:
            _restore_numbers(outcome.events, self._monitor.fields)
        if polling and polling.is_backfilling:
            self._outbox.note_backfill(outcome)
        self._has_new_pages |= self._outbox.take(outcome.incidents)
        self._write(outcome.events)
        for line in outcome.incidents if self._settings.emit in ("alerts", "all") else ():
            if line["cause"] != "anomaly":  # no record alerts for it, so stdout does not show it
                log.warning("%s", sentence(line))
        if len(outcome.score):
            self._note_change()

    def _write(self, events: list[Event]) -> None:
        if self._will_be_judged_again():
            return
        try:
            if events:
                self._output.events(events)
            elif self._writing.error and self._writing.is_worth_a_try():
                self._output.write()
            else:
                self._output.check_reader()
                return
        except CannotWrite as error:
            if not self._pager.receivers:
                raise
            self._writing.note(error)
        else:
            self._writing.clear()

    def _will_be_judged_again(self) -> bool:
        """A file gives the results again that could not be written, as long as the state stays as it is."""
        return self._writing.error is not None and self._source.size is not None

    def _outage_lines(self, scrape: Scrape) -> list[Event]:
        if scrape.failure is None:
            return self._monitor.target_up(scrape.target, scrape.time)
        return self._monitor.target_down(scrape.target, scrape.failure, scrape.time) if scrape.is_down else []

    def _announce(self, lines: list[Event]) -> None:
        """Pass on incident lines that no record caused."""
        if not lines:
            return
        self._has_new_pages |= self._outbox.take(lines)
        if self._settings.emit in ("incidents", "updates"):
            self._write(lines)
        self._note_change()

    def _obey(self, command: Command) -> Reply:
        """The command is saved before anyone hears of it, so no crash can take back what it has said."""
        if not self._feed.names.may_be_stored():
            return Reply(command.id, "watch is still checking its field names. Try again shortly.", is_refused=True)
        reply = apply(command, self._monitor, keeps_lines=True)
        if reply.is_refused:
            return reply
        self._note_change()
        self._checkpoint()
        self._write_unwritten()
        log.info("%s", reply.message)
        if self._saving.error:
            return Reply(command.id, f"It is applied, but a restart would undo it. {self._saving.error}", True)
        return reply

    def _write_leftovers(self) -> None:
        if lines := self._monitor.position.pop(_UNREAD, None):
            with suppress(CannotWrite):  # they are kept, and the next lines meet the same error
                self._output.write(lines)
            self._note_change()
        self._write_unwritten()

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

    def _is_time_to_save(self) -> bool:
        if self._saving.error:
            return self._saving.is_worth_a_try()
        return bool(self._checkpoints and self._checkpoints.is_due(self._has_new_pages))

    def _save(self) -> bool:
        """Return whether the state is up to date."""
        return self._feed.is_worth_storing() and self._checkpoint()

    def _checkpoint(self) -> bool:
        if not self._checkpoints or self._will_be_judged_again():
            return False
        if unwritten := self._output.unwritten:
            self._monitor.position[_UNREAD] = unwritten
        elif self._monitor.position.pop(_UNREAD, None):
            self._note_change()
        try:
            self._checkpoints.save()
        except SnapshotError as error:
            self._saving.note(error)
            self._note_change()
            return False
        self._saving.clear()
        return True

    def _wind_up(self, may_save: bool = True) -> None:
        """Save first, since the wait for a dead receiver may be cut short."""
        is_saved = may_save and self._save()
        self._send()
        patience = self._settings.drain_timeout
        if self._stop.by and is_saved:
            patience = min(patience, DRAIN_SECONDS_WHEN_STOPPED)
        lost = "They are not saved." if self._checkpoints else "With --state they would be kept for the next run."
        if undelivered := self._pager.drain(patience):
            fate = "The next run sends them." if is_saved else lost
            log.warning("%s could not be delivered. %s", counted(undelivered, "page"), fate)
        if self._stop.by and (unwritten := self._output.unwritten.count(b"\n")):
            fate = "The next run writes them." if is_saved else lost
            log.warning("%s could not be written to stdout. %s", counted(unwritten, "line"), fate)
        if may_save and self._save() and self._checkpoints and self._checkpoints.count:
            self._checkpoints.finish()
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

            status = cleanup.enter_context(served(settings.http_host, settings.http_port, pager, source.polling))
        monitor = storage.starting_monitor(settings)
        if monitor.count:
            log.info("%s", monitor.describe_fields())
        if pager.receivers:
            log.info("Paging incidents to %s.", ", ".join(pager.receivers))
        if source.is_terminal:
            log.info("Reading from the terminal: type a record on each line, and Ctrl-D to end. See --help.")
        _Watch(source, settings, monitor, stop, pager).run(listener, status)
