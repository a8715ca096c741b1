"""One input partition in our hands: its monitor, how far it has got, and what it has yet to deliver."""

import logging
import math
import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from operator import attrgetter
from typing import Any

import msgspec
from kafka.structs import OffsetAndMetadata, TopicPartition

from stream_ocsvm import Monitor, Outcome
from stream_ocsvm.monitoring import Event

from ..control.commands import Command, Reply, apply
from ..formats.batch import Batch
from ..pipeline.checks import BadRecord, Origin
from ..pipeline.feed import Feed
from ..pipeline.unwatched import drop_unwatched
from ..sinks.outbox import Outbox
from .configuration import Configuration
from .decoding import MessageDecoder
from .input_checks import KeyChurn, SplitKeys, UnreadableMessages
from .layout import VERSION, Manifest, Pointer, Receipt, SnapshotName, Step
from .messages import Message, Received, alert_message, dead_letter, name_of
from .schedule import Retention, Unstored
from .state_topic import SnapshotWriter
from .steps import StepLog

log = logging.getLogger(__name__)

IDLE_SECONDS = 0.9  # a little under the time between two turns of upkeep
LONGEST_IDLE_STEP = 3.0  # after a longer stall, the brokers may have been closed to producers too
IDLE_TICKS = 64  # in a second. Sums of these are exact, so a run of idle steps replays as one.

BACKGROUND_BYTES = 500_000  # a smaller snapshot is written before a fork would pay

LOT_BYTES = 2 << 20  # of messages that are decoded and judged together

_CLOCK = "clock"  # in `Monitor.position`: the wall clock as the monitor sees it
_OFFSET = attrgetter("offset")


@dataclass
class Progress:
    """How far a partition has got, and from where a new owner would get there again."""

    position: int  # the next offset for the monitor
    silent_until: int  # records before this offset have had their alerts delivered

    snapshot: SnapshotName | None = None
    replay_from: int = 0  # the snapshot's offset or, with none, that of the monitor's first record
    snapshot_time: float = field(default_factory=time.time)
    is_replayable: bool = True  # whether a replay from there leads here; if not, a snapshot is due at once

    paged_until: int | None = None
    paged_steps: int = 0
    receipt: Receipt | None = None

    @property
    def is_replaying(self) -> bool:
        return self.position < self.silent_until

    def restart_from(self, snapshot: SnapshotName | None, offset: int) -> None:
        """Let replays start at an offset: with this snapshot, or else with a new monitor."""
        self.snapshot, self.replay_from, self.snapshot_time = snapshot, offset, time.time()
        self.is_replayable = True
        if self.paged_until is not None and self.paged_until <= offset:
            self.paged_until = None  # the snapshot may hold pages that have not arrived


@dataclass(eq=False)
class Partition:
    source: TopicPartition
    topic_id: str | None
    configuration: Configuration
    monitor: Monitor
    has_own_keys: bool
    pages: Outbox
    writer: SnapshotWriter
    steps: StepLog
    decoder: MessageDecoder  # during a replay, that of the earlier owner
    origin: str | None  # of the stored models, if it began with any
    room: int
    retention: Retention
    progress: Progress
    committed: OffsetAndMetadata | None

    output: list[Message] = field(default_factory=list)  # goes out with the next commit
    counts: Counter[str] = field(default_factory=Counter)  # for the metrics, since the last commit
    refusal: BadRecord | None = None  # with `strict`, why we stop at this position

    def __post_init__(self) -> None:
        settings, dead_letters = self.configuration.settings, self.configuration.kafka.dead_letter_topic
        fate = f"Set aside in {dead_letters!r}" if dead_letters else "Skipped"
        self.name, self.unstored = name_of(self.source), Unstored()
        self.monitor.wall_clock = lambda: self.monitor.position.get(_CLOCK, 0.0)
        self.split_keys = SplitKeys(self.source)
        self._origin = Origin.of_partition(*self.source)
        self._feed = Feed(self.monitor, settings.emit, settings.strict, self._origin, fate)
        # Stored models have passed the check. Odd records after a takeover must not block what would have gone on.
        self._feed.names.is_settled = self._has_names_to_recheck = self.progress.snapshot is not None
        self.unreadable, self.churn = UnreadableMessages(self.name), KeyChurn(self.name)
        self._clock_read_at = time.monotonic()  # at the last messages, or when idle time was last passed on
        self._has_our_settings = False
        self._catch_up(-1)

    def take(self, messages: Sequence[Received]) -> None:
        """Judge them, or else replay a first part of them. `progress.position` then tells where to go on."""
        started = time.thread_time()
        if self.progress.is_replaying:
            self._replay(messages)
        else:
            for lot in _lots(messages):
                self._take_new(lot)
                if self.refusal:
                    break
        self.unstored.size += sum(len(message.value or b"") for message in messages)
        self.unstored.seconds += time.thread_time() - started
        self._clock_read_at = time.monotonic()

    def _decode(self, messages: Sequence[Received]) -> tuple[Batch, dict[str, Any]]:
        """Return the records, and what tells the monitor their keys and ids."""
        decoder = self.decoder
        batch = decoder.batch(messages, self.has_own_keys)
        self.unstored.records += len(batch.records)
        name, offsets = self.name, batch.lines

        def identify(index: int) -> str:
            place_in_message = index - bisect_left(offsets, offsets[index])
            return f"{name}:{offsets[index]}" + (f":{place_in_message}" if place_in_message else "")

        keys = decoder.keys(messages, batch) if self.configuration.kafka.use_message_key else None
        return batch, {"keys": keys, "identify": identify}

    def _replay(self, messages: Sequence[Received]) -> None:
        progress = self.progress
        while messages and progress.is_replaying:
            stops = (progress.silent_until, progress.paged_until, self.steps.next_offset)
            stop = min(offset for offset in stops if offset is not None and offset > progress.position)
            count = bisect_left(messages, stop, key=_OFFSET)
            for lot in _lots(messages[:count]):
                batch, options = self._decode(lot)
                self.pages.take(self._feed.replay(batch, **options).incidents)
                self.counts["replayed_records"] += len(lot)
                self.move_on_to(lot[-1].offset + 1)
            if messages := messages[count:]:
                self.move_on_to(stop)

    def move_on_to(self, offset: int) -> None:
        """No record before this offset is left to take."""
        before = self.progress.position
        self.progress.position = max(before, offset)
        self._catch_up(before)

    def jump_to(self, offset: int) -> None:
        """Go on from another offset with the models as they are."""
        progress = self.progress
        progress.silent_until = offset if offset <= progress.position else progress.silent_until
        progress.position, progress.is_replayable, progress.paged_until = offset, False, None
        self._catch_up(offset)

    def _catch_up(self, position_before: int) -> None:
        """Do again what the earlier owner did here besides judging records. New settings wait for all of that."""
        progress = self.progress
        if progress.paged_until is not None and position_before < progress.paged_until <= progress.position:
            self._repeat(self.steps.replay(progress.position, progress.paged_steps))
            self.pages.mark_delivered()
        self._repeat(self.steps.replay(progress.position if progress.is_replaying else math.inf))
        if not (progress.is_replaying or self._has_our_settings):
            self._take_our_settings()

    def _take_our_settings(self) -> None:
        """If they differ, a replay from the stored snapshot cannot go past here."""
        settings, is_changed = self.configuration.settings, self.decoder is not self.configuration.decoder
        self.decoder, self._has_our_settings = self.configuration.decoder, True
        if self.origin:
            is_changed |= self.monitor.would_change(settings.for_monitor(), self.origin)
            self.monitor.change_settings(settings.for_monitor(), self.origin)
        self._announce(lines := drop_unwatched(self.monitor, settings))
        self.pages.reconcile()
        self.progress.is_replayable &= not (is_changed or lines)

    def _repeat(self, steps: Iterable[Step]) -> None:
        for step in steps:
            self.monitor.position[_CLOCK] = step.clock
            if step.command:
                self.pages.take(apply(step.command, self.monitor).lines)
            elif step.idle:
                self.pages.take(self._advance(step).incidents)

    def _take_new(self, messages: Sequence[Received]) -> None:
        evictions = self.monitor.evictions
        batch, options = self._decode(messages)
        taken, outcome = self._feed.judge(batch, **options)
        self._recheck_names(outcome)
        self.split_keys.hear(outcome.table.keys or ())
        bad = self._feed.bad_records_in(taken, outcome)
        causes = {each.place: each.cause for each in reversed(bad) if each.is_skipped}
        if self.configuration.settings.strict and bad:
            self.refusal, self.progress.position = bad[0], bad[0].place
            self._pass_on(*_lines_before(self.progress.position, batch, outcome))
            return
        self.progress.position = messages[-1].offset + 1
        self._pass_on(outcome.events, outcome.incidents)
        self.pages.follow_pace(outcome)
        self._feed.report(taken, outcome)
        if causes and (topic := self.configuration.kafka.dead_letter_topic):
            letters = (message for message in messages if message.offset in causes)
            self.output += [dead_letter(each, causes[each.offset], topic, self.room) for each in letters]
        self.unreadable.see(messages, causes)
        self.counts.update(
            records=len(messages),
            alerts=outcome.alerts,
            bad_records=len(causes),
            flawed_records=sum(not each.is_skipped for each in bad),
            evictions=self.monitor.evictions - evictions,
        )

    def _recheck_names(self, outcome: Outcome) -> None:
        if self._has_names_to_recheck and outcome.table.consumed:
            self._has_names_to_recheck = False
            for problem in self.monitor.name_problems():
                log.warning("%s", self._origin.about(problem.message))

    def _pass_on(self, events: list[Event], incidents: list[Event]) -> None:
        topic = self.configuration.kafka.alert_topic
        self.output += [alert_message(event, topic, self.room) for event in events]
        self.pages.take(incidents)

    def _announce(self, lines: list[Event]) -> None:
        """Pass on incident lines that no record caused."""
        self._pass_on(lines if self.configuration.settings.emit in ("incidents", "updates") else [], lines)

    @property
    def may_be_idle(self) -> bool:
        """Whether it holds windows or scrapes that no record has come to close."""
        is_quiet = time.monotonic() - self._clock_read_at >= IDLE_SECONDS and not self.progress.is_replaying
        return is_quiet and self.monitor.holds_records and self.progress.snapshot is not None

    def pass_idle_time(self) -> None:
        """Let the wall clock stand in for records that have not come."""
        before, self._clock_read_at = self._clock_read_at, time.monotonic()
        step = self._step(idle=round(IDLE_TICKS * min(self._clock_read_at - before, LONGEST_IDLE_STEP)) / IDLE_TICKS)
        outcome = self._advance(step)
        self.steps.add(step, is_quiet=not (len(outcome.score) or outcome.incidents))
        self._pass_on(outcome.events, outcome.incidents)
        self.pages.follow_pace(outcome)
        self.counts["alerts"] += outcome.alerts

    def _step(self, idle: float = 0.0, command: Command | None = None) -> Step:
        return Step(self.progress.position, self.monitor.wall_clock(), idle, command)

    def _advance(self, step: Step) -> Outcome:
        return self.monitor.advance(step.idle, self.configuration.settings.emit, self._origin.source(step.offset - 1))

    def move_clock(self) -> None:
        """It matters only where it ends a pause, of a key whose records have no time."""
        before, now = self.monitor.wall_clock(), time.time()
        if now > before and not (self.progress.is_replaying or self.refusal):
            self.monitor.position[_CLOCK] = now
            if any(before < end <= now for end in self.monitor.pause_ends()):
                self.steps.add(self._step())

    def obey(self, command: Command) -> Reply:
        """The partition's own name stands for the model of its records without a key."""
        if command.key == self.name and command.key not in self.monitor.keys:
            command = msgspec.structs.replace(command, key=None)
        self.move_clock()
        reply = apply(command, self.monitor)
        self.progress.receipt = Receipt(command.id, not reply.is_refused)
        if not reply.is_refused:
            log.info("%s", self._origin.about(reply.message))
            self._announce(reply.lines)
            self.steps.add(self._step(command=command))
        return reply

    def note_delivered_pages(self) -> None:
        self.pages.follow_pace()
        if not (self.pages.pending or self.progress.is_replaying or self.refusal):
            self.progress.paged_until, self.progress.paged_steps = self.progress.position, self.steps.count

    def is_commit_urgent(self, may_gather_output: bool) -> bool:
        """An offset with no output can wait, since judging those records again repeats nothing."""
        return bool(self.refusal or (self.output and not may_gather_output)) or self._needs_snapshot()

    def _needs_snapshot(self) -> bool:
        """At once, since it is the first or since no replay would lead here."""
        progress, names = self.progress, self._feed.names
        if self.refusal is not None:
            return False  # the monitor may have seen a part of the refused message
        if not progress.is_replayable:
            return True
        if progress.snapshot is not None or progress.position == progress.replay_from:
            return False
        # A misspelt name, once stored, could not be put right.
        return not self.monitor.count or (names.records > 0 and names.may_be_stored())

    def _is_time_for_snapshot(self, replay_seconds: float) -> bool:
        age, interval = time.time() - self.progress.snapshot_time, self.configuration.kafka.snapshot_every
        if interval is not None:
            return age >= interval
        return replace(self.unstored, seconds=replay_seconds).is_worth_a_snapshot(self.writer.size, age, self.retention)

    def renew_snapshot(self, is_last: bool, replay_seconds: float) -> bool:
        """Write one if that is due. Return whether `progress` names another one now."""
        progress, writer = self.progress, self.writer
        has_news = progress.position != progress.replay_from or self.steps.latest is not None
        has_moved = has_news and progress.snapshot is not None and not self.refusal
        is_urgent = self._needs_snapshot() or (is_last and has_moved)
        if writer.is_busy and not is_urgent:
            return False
        try:
            if (written := writer.collect()) and not is_urgent:
                return self._restart_from(*written)
            if not (is_urgent or (has_moved and self._is_time_for_snapshot(replay_seconds))):
                return False
            if not is_urgent and writer.size >= BACKGROUND_BYTES:
                if writer.may_begin:
                    writer.begin(self.monitor, self._manifest())
                return False
        except OSError as error:
            log.warning("%s: a snapshot has failed in the background (%s), so judging waits for one.", self.name, error)
            if self.refusal:
                return False
        if progress.snapshot is None and not self.monitor.count:
            progress.restart_from(None, progress.position)  # a new monitor is as good, and binds no setting
            return True
        manifest = self._manifest()
        return self._restart_from(writer.write(self.monitor, manifest), manifest)

    def _restart_from(self, snapshot: SnapshotName, manifest: Manifest) -> bool:
        self.progress.restart_from(snapshot, manifest.offset)
        self.steps.forget(manifest.steps)
        self.counts["snapshots"] += 1
        return True

    def _manifest(self) -> Manifest:
        self.unstored = Unstored()
        self.steps.write()
        self.pages.store()
        return Manifest(
            offset=self.progress.position,
            written_at=time.time(),
            uses_message_key=self.configuration.kafka.use_message_key,
            header=self.monitor.dump_header(),
            models=[],
            topic_id=self.topic_id,
            has_own_keys=self.has_own_keys,
            receipt=self.progress.receipt,
            steps=self.steps.count,
            reading=self.decoder.reading,
        )

    def close(self) -> None:
        """It is no longer ours."""
        self.pages.close()
        self.writer.cancel()

    def next_commit(self) -> OffsetAndMetadata:
        progress = self.progress
        return Pointer(
            snapshot=progress.snapshot,
            state_partition=self.writer.place,
            offset=max(progress.position, progress.silent_until),
            stream_ocsvm=VERSION,
            state_offset=self.writer.first_offset,
            replay_from=None if progress.snapshot else progress.replay_from,
            paged_until=progress.paged_until,
            receipt=progress.receipt,
            log=self.steps.latest,
            paged_steps=progress.paged_steps,
            key_hashes=self.split_keys.sample,
        ).as_commit()

    def matches(self, commit: OffsetAndMetadata | None) -> bool:
        """Whether `commit` is the last one that we made or found."""
        return commit is not None and self.committed is not None and commit[:2] == self.committed[:2]


def _lots(messages: Sequence[Received]) -> Iterator[Sequence[Received]]:
    """A poll is bounded in packed bytes only, and its records would take far more memory than its text."""
    ends = list(accumulate(len(message.value or b"") for message in messages))
    start = 0
    while start < len(messages):
        stop = bisect_left(ends, ends[start] + LOT_BYTES)
        yield messages[start:stop]
        start = stop


def _lines_before(offset: int, batch: Batch, outcome: Outcome) -> tuple[list[Event], list[Event]]:
    """The events and the incident lines that messages before this offset caused."""
    first_left_out = bisect_left(batch.lines, offset)
    return (
        [line for line, cause in zip(outcome.events, outcome.causes, strict=True) if cause < first_left_out],
        [
            line
            for line, cause in zip(outcome.incidents, outcome.incident_causes, strict=True)
            if cause < first_left_out
        ],
    )
