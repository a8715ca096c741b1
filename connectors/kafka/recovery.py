"""Decides where a new owner of a partition starts, and with which models."""

import logging
from typing import Any

from kafka.structs import OffsetAndMetadata, TopicPartition

from stream_ocsvm import Monitor, SettingsMismatch, SnapshotError

from .client_options import CONSUMER
from .failures import Superseded
from .job import Job
from .layout import Manifest, Pointer, StateLog
from .partition import Partition, label
from .state_topic import SnapshotWriter, StateTopic

log = logging.getLogger(__name__)


class Recovery:
    def __init__(self, job: Job, consumer: Any, state_topic: StateTopic) -> None:
        self._job, self._consumer, self._state_topic = job, consumer, state_topic

    def committed(self, source: TopicPartition) -> OffsetAndMetadata | None:
        return self._consumer.committed(source, metadata=True, timeout_ms=self._job.kafka.patience * 1000)

    def take_over(self, source: TopicPartition) -> Partition:
        commit = self.committed(source)
        pointer = Pointer.in_commit(commit)
        places = self._state_topic.places(source)
        if pointer and pointer.state_partition in places:
            places = [pointer.state_partition]
        place, state = self._state_topic.read(source, places)
        name = pointer.snapshot if pointer else state.newest_whole()
        manifest = state.manifest(name) if name else None
        if pointer and manifest is None and self.committed(source) != commit:
            raise Superseded("a newer snapshot has replaced the one that we were reading")

        monitor = self._monitor(source, state, manifest, is_expected=pointer is not None)
        loaded = manifest if monitor else None
        position, silent_until = self._offsets(source, commit, pointer, loaded)
        # A snapshot that no commit names may be a zombie's, whose parts an earlier owner is free to sweep.
        writer = SnapshotWriter(self._state_topic, source, place, state, base=loaded if pointer else None)
        room = self._state_topic.topics.room
        monitor = monitor or self._job.new_monitor()
        partition = Partition(source, self._job, room, monitor, writer, position, silent_until, commit)
        if pointer and loaded:
            partition.snapshot = name
            partition.snapshot_offset, partition.snapshot_time = loaded.offset, loaded.written_at
        return partition

    def _monitor(
        self, source: TopicPartition, state: StateLog, manifest: Manifest | None, is_expected: bool
    ) -> Monitor | None:
        """None if there is nothing to go on from, or if the operator has agreed to do without it."""
        origin = self._state_topic.origin(source)
        try:
            state.require_known_version()
            if manifest is None and is_expected:
                raise SnapshotError(
                    f"{origin} lacks all or part of the snapshot that the group's offset names. "
                    "Check kafka.state_topic, or restore that topic."
                )
            return self._restored(manifest, state, origin) if manifest else None
        except (SettingsMismatch, SnapshotError) as error:
            if manifest and not manifest.models:
                log.info("%s holds no model yet, so it is replaced. %s", origin, error)
            elif self._job.kafka.unusable_state == "discard":
                log.warning('Discarding learned state, as kafka.unusable_state = "discard" allows. %s', error)
            else:
                raise type(error)(f'{error} To learn afresh, run once with kafka.unusable_state = "discard".') from None
            return None

    def _restored(self, manifest: Manifest, state: StateLog, origin: str) -> Monitor:
        if manifest.uses_message_key != self._job.kafka.use_message_key:
            before = str(manifest.uses_message_key).lower()
            raise SettingsMismatch(f"{origin} was learned with kafka.use_message_key = {before}. Go back to that.")
        models = (state.content(part) for _, part in manifest.models)
        monitor = Monitor.restore(manifest.header, models, self._job.settings, self._job.seed, origin)
        afresh = dict(self._job.new_monitor().settings)
        if kept := [f"{name}={value!r}" for name, value in monitor.settings if value != afresh[name]]:
            log.warning("%s keeps %s. A stored setting changes only when you give a value.", origin, ", ".join(kept))
        return monitor

    def _offsets(
        self, source: TopicPartition, commit: Any, pointer: Pointer | None, loaded: Manifest | None
    ) -> tuple[int, int]:
        """Return the offset to read from, and the offset to give alerts from."""
        name = label(source)
        if loaded and pointer:
            log.info(
                "%s: loaded %d models at offset %d; replaying silently up to %d.",
                name, len(loaded.models), loaded.offset, pointer.offset,
            )  # fmt: skip
            return loaded.offset, pointer.offset
        if loaded and commit:
            log.warning(
                "%s: the group's offset was reset to %d. Keeping the %d models learned up to offset %d, "
                "and going on from %d.",
                name, commit.offset, len(loaded.models), loaded.offset, commit.offset,
            )  # fmt: skip
            return commit.offset, commit.offset
        if loaded:
            log.warning(
                "%s: the group's offset has expired or was deleted. Going on from the snapshot at offset %d, "
                "with its %d models; alerts after it may repeat.",
                name, loaded.offset, len(loaded.models),
            )  # fmt: skip
            return loaded.offset, loaded.offset
        if commit:
            log.info("%s: no stored models; starting at the group's offset, %d.", name, commit.offset)
            return commit.offset, commit.offset
        start = CONSUMER.value("auto_offset_reset", self._job.kafka.consumer)
        look_up = self._consumer.beginning_offsets if start == "earliest" else self._consumer.end_offsets
        offset = look_up([source])[source]
        log.info("%s: new to this group; starting at the %s offset, %d.", name, start, offset)
        return offset, offset

    def bridge_gap(self, partition: Partition, divergence: int | None = None) -> None:
        """Move a partition whose next record is gone to the nearest that is not, keeping its models."""
        source, position = partition.source, partition.position
        earliest = self._consumer.beginning_offsets([source])[source]
        if position < earliest:
            log.warning(
                "%s: offsets %d to %d are out of retention, and %d of them were never judged. Keeping the models "
                "and going on from %d. Raise the topic's retention to outlast such a pause.",
                label(source), position, earliest - 1, max(0, earliest - max(position, partition.silent_until)),
                earliest,
            )  # fmt: skip
            partition.jump_to(earliest)
        elif divergence is not None or position > self._consumer.end_offsets([source])[source]:
            offset = earliest if divergence is None else divergence
            log.warning(
                "%s: the log no longer reaches offset %d, so it was truncated or created anew. Keeping the models "
                "and going on from %d; ids from there on may have been used before.",
                label(source), position, offset,
            )  # fmt: skip
            partition.jump_to(offset)
