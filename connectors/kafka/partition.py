"""One input partition in our hands: its monitor, how far it has got, and what it has yet to deliver."""

import logging
import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

from kafka.structs import OffsetAndMetadata, TopicPartition

from stream_ocsvm import Monitor
from stream_ocsvm.monitoring.monitor import Outcome

from . import intake, outgoing
from .job import Job
from .layout import Pointer, SnapshotName
from .state_topic import SnapshotWriter

log = logging.getLogger(__name__)


def label(source: TopicPartition) -> str:
    return f"{source.topic}:{source.partition}"


@dataclass(eq=False)
class Partition:
    source: TopicPartition
    job: Job
    room: int
    monitor: Monitor
    writer: SnapshotWriter
    position: int  # the next offset for the monitor
    silent_until: int  # records before this offset have had their alerts delivered
    committed: OffsetAndMetadata | None

    snapshot: SnapshotName | None = None  # the one from which a replay leads here; None calls for one at once
    snapshot_offset: int = -1
    snapshot_time: float = field(default_factory=time.time)

    outbox: list[outgoing.Message] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)  # for the metrics, since the last commit
    refusal: str | None = None  # with `strict`, why we stop at `position`

    def __post_init__(self) -> None:
        self.bad_messages = intake.BadMessages(label(self.source))
        self._has_checked_names = False

    def take(self, messages: Sequence[Any]) -> None:
        replayed = bisect_left(messages, self.silent_until, key=attrgetter("offset"))
        if replayed:
            self._judge(*intake.parse(messages[:replayed])[:2])
            self.counts["replayed_records"] += replayed
        self.position = messages[-1].offset + 1
        if replayed < len(messages):
            self._take_new(messages[replayed:])

    def _judge(self, records: list[dict[str, Any]], messages: list[Any]) -> Outcome:
        keys = None
        if self.job.kafka.use_message_key:
            keys = [None if each.key is None else each.key.decode(errors="backslashreplace") for each in messages]
        origin = {"topic": self.source.topic, "partition": self.source.partition}
        return self.monitor.process(
            records,
            self.job.settings.emit,
            keys=keys,
            source=lambda index: origin | {"offset": messages[index].offset},
            identify=lambda index: outgoing.record_id(messages[index]),
        )

    def _take_new(self, messages: Sequence[Any]) -> None:
        evictions = self.monitor.evictions
        records, readable, bad = intake.parse(messages)
        outcome = self._judge(records, readable)
        self._check_names_once(has_records=bool(records))
        bad += [(readable[index], cause) for index, cause in outcome.rejected]
        flawed = [(readable[index], cause) for index, cause in outcome.flawed]

        if self.job.settings.strict and (bad or flawed):
            self.position, self.refusal = min((message.offset, cause) for message, cause in bad + flawed)
        else:
            self._set_aside(bad, flawed)
        self.outbox += [
            outgoing.alert(event, self.job.kafka.alert_topic, self.room)
            for event, index in zip(outcome.events, outcome.causes, strict=True)
            if readable[index].offset < self.position
        ]
        self.bad_messages.tally(messages, {message.offset for message, _ in bad})
        self.counts.update(
            records=len(messages),
            alerts=outcome.alerts,
            bad_records=len(bad),
            flawed_records=len(flawed),
            evictions=self.monitor.evictions - evictions,
        )

    def _set_aside(self, bad: list[tuple[Any, str]], flawed: list[tuple[Any, str]]) -> None:
        topic = self.job.kafka.dead_letter_topic
        for message, cause in sorted(bad, key=lambda problem: problem[0].offset):
            self.bad_messages.report(message.offset, cause, f"Set aside in {topic!r}" if topic else "Skipped")
            if topic:
                self.outbox.append(outgoing.dead_letter(message, cause, topic, self.room))
        for message, cause in flawed:
            self.bad_messages.report(message.offset, cause, "Judged without that value")

    def _check_names_once(self, has_records: bool) -> None:
        if has_records and not self._has_checked_names:
            self._has_checked_names = True
            for problem in self.monitor.name_problems():
                log.warning("%s: %s", label(self.source), problem.message)

    def jump_to(self, offset: int) -> None:
        """Go on from another offset with the models as they are."""
        self.silent_until = offset if offset <= self.position else self.silent_until
        self.position, self.snapshot = offset, None

    def is_snapshot_due(self, interval: float) -> bool:
        if self.refusal is not None:
            return False  # the monitor has seen records beyond `position`
        has_moved = self.position != self.snapshot_offset
        return self.snapshot is None or (has_moved and time.time() - self.snapshot_time >= interval)

    def write_snapshot(self) -> None:
        self.snapshot = self.writer.write(self.monitor, self.position)
        self.snapshot_offset, self.snapshot_time = self.position, time.time()
        self.counts["snapshots"] += 1

    def next_commit(self) -> OffsetAndMetadata:
        offset = max(self.position, self.silent_until)
        if self.snapshot is None:
            return OffsetAndMetadata(offset, "", -1)
        return Pointer(self.snapshot, self.writer.place, offset).as_commit()

    def matches(self, commit: OffsetAndMetadata | None) -> bool:
        """Whether `commit` is the last one that we made or found."""
        return commit is not None and self.committed is not None and commit[:2] == self.committed[:2]
