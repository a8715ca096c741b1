"""Takes a partition over: its commit, the snapshot that this names, its models, and the offset to go on from."""

import logging
import threading
from typing import Any

from kafka import KafkaConsumer
from kafka.structs import OffsetAndMetadata, TopicPartition

from stream_ocsvm import Monitor, SettingsMismatch, SnapshotError

from ..formats.telemetry.documents import has_own_keys
from ..sinks.pager import Pager
from .clients import Sender
from .configuration import Configuration
from .failures import Superseded
from .layout import ChunkKeys, Manifest, Pointer, StateLog
from .messages import name_of
from .partition import Partition, Progress
from .settings import CONSUMER, KafkaSettings
from .state_topic import SnapshotWriter, StateTopic
from .steps import StepLog
from .topics import Topics

log = logging.getLogger(__name__)


class Recovery:
    def __init__(
        self, configuration: Configuration, topics: Topics, consumer: Any, sender: Sender, pager: Pager
    ) -> None:
        self._configuration, self._kafka, self._topics = configuration, configuration.kafka, topics
        self._consumer, self._sender, self._pager = consumer, sender, pager
        self._turn = threading.Lock()
        self.offsets = Offsets(self._kafka)
        self.state_topic = StateTopic(self._kafka, topics.facts[self._kafka.state_topic].partitions)

    def close(self) -> None:
        self.offsets.close()
        self.state_topic.close()

    def _committed(self, source: TopicPartition) -> OffsetAndMetadata | None:
        return self._consumer.committed(source, metadata=True, timeout_ms=self._kafka.patience * 1000)

    def take_over(self, source: TopicPartition) -> Partition:
        commit = self._committed(source)
        pointer = Pointer.in_commit(commit)
        place, state = self.state_topic.load(source, pointer)
        name = pointer.snapshot if pointer else state.newest_whole()
        manifest = state.manifest(name) if name else None
        entries = state.entries(pointer.log if pointer else None, manifest)
        is_whole = entries is not None and (manifest is not None or name is None)
        if not is_whole and self._committed(source) != commit:
            raise Superseded("a newer snapshot has replaced the one that we were reading")

        monitor = self._stored_monitor(source, state, manifest, is_whole)
        loaded = manifest if monitor else None
        monitor = monitor or self._configuration.new_monitor()
        monitor.identity = monitor.identity or name_of(source)  # it goes into the ids of windows
        topic_id = self._topics.facts[source.topic].id
        progress = self.offsets.start(source, topic_id, commit, manifest, has_models=loaded is not None)
        progress.receipt = pointer.receipt if pointer else (loaded.receipt if loaded else None)
        if loaded:
            progress.snapshot, progress.snapshot_time = name, loaded.written_at
            # A snapshot that no commit names may be a zombie's, whose parts an earlier owner is free to sweep.
            progress.is_replayable = pointer is not None and loaded.topic_id == topic_id
        keys, base = ChunkKeys(self._kafka.group_id, source), loaded if pointer else None
        writer = SnapshotWriter(self._sender, self._kafka.state_topic, place, keys, state, base, self._turn)
        return Partition(
            source=source,
            topic_id=topic_id,
            configuration=self._configuration,
            monitor=monitor,
            has_own_keys=self._has_own_keys(monitor, loaded),
            pages=self._pager.outbox(monitor, f"{self._kafka.group_id}/{name_of(source)}"),
            writer=writer,
            steps=StepLog(
                entries if entries and (loaded or not name) else {}, loaded.steps if loaded else 0, writer.append
            ),
            decoder=self._configuration.decoder_for((loaded and loaded.reading) or self._configuration.decoder.reading),
            origin=self.state_topic.origin(source) if loaded else None,
            room=self._topics.room,
            retention=self._topics.retention[source.topic],
            progress=progress,
            committed=commit,
        )

    def _has_own_keys(self, monitor: Monitor, loaded: Manifest | None) -> bool:
        """Decided once for a state, so that every owner reads a message alike."""
        if loaded and loaded.has_own_keys is not None:
            return loaded.has_own_keys
        return self._kafka.use_message_key or has_own_keys(monitor)

    def _stored_monitor(
        self, source: TopicPartition, state: StateLog, manifest: Manifest | None, is_whole: bool
    ) -> Monitor | None:
        """None if there is nothing to go on from, or if the operator has agreed to do without it."""
        origin = self.state_topic.origin(source)
        try:
            state.require_known_version()
            if not is_whole:
                raise SnapshotError(
                    f"{origin} lacks all or part of the snapshot that the group's offset names. "
                    "Check kafka.state_topic, or restore that topic."
                )
            return self._restored(manifest, state, origin) if manifest and not manifest.is_blank else None
        except (SettingsMismatch, SnapshotError) as error:
            if self._kafka.unusable_state != "discard":
                raise type(error)(f'{error} To learn afresh, run once with kafka.unusable_state = "discard".') from None
            log.warning('Discarding learned state, as kafka.unusable_state = "discard" allows. %s', error)
            return None

    def _restored(self, manifest: Manifest, state: StateLog, origin: str) -> Monitor:
        configuration = self._configuration
        if manifest.uses_message_key != self._kafka.use_message_key:
            before = str(manifest.uses_message_key).lower()
            raise SettingsMismatch(f"{origin} was learned with kafka.use_message_key = {before}. Go back to that.")
        models = (state.take(part) for _, part in manifest.models)
        settings = configuration.settings.for_monitor()
        monitor = Monitor.restore(manifest.header, models, None, configuration.seed, origin)
        monitor.would_change(settings, origin)  # they apply after the replay, but a mismatch must show now
        # The monitor itself tells of an algorithm that it keeps, and of values that a preset has changed.
        told = {"algorithm", *settings.given()}
        if (monitor.by_scrape or monitor.settings.per_series) and not settings.preset:  # as telemetry gets by itself
            settings = settings.overridden(preset=monitor.settings.preset)
            told |= {"max_keys"} if monitor.by_scrape else set()
        afresh = dict(Monitor(settings, configuration.seed).settings)
        kept = [f"{name}={value!r}" for name, value in monitor.settings if value != afresh[name] and name not in told]
        if kept:
            log.warning("%s keeps %s. A stored setting changes only when you give a value.", origin, ", ".join(kept))
        return monitor


def _at(offset: int) -> Progress:
    return Progress(offset, silent_until=offset, replay_from=offset)


def _replaying(start: int, pointer: Pointer) -> Progress:
    return Progress(
        start, pointer.offset, None, start, paged_until=pointer.paged_until, paged_steps=pointer.paged_steps
    )


class Offsets:
    """Chooses the offset to go on from: for a new owner, and when the next record is gone.

    It has a client of its own, since the group's would ask behind a fetch that waits for records.
    """

    def __init__(self, settings: KafkaSettings) -> None:
        self._settings, self._client = settings, KafkaConsumer(**settings.reader_options())

    def close(self) -> None:
        self._client.close()

    def ends(self, sources: list[TopicPartition]) -> dict[TopicPartition, int]:
        return self._client.end_offsets(sources) if sources else {}

    def _earliest(self, source: TopicPartition) -> int:
        return self._client.beginning_offsets([source])[source]

    def _latest(self, source: TopicPartition) -> int:
        return self.ends([source])[source]

    def start(
        self,
        source: TopicPartition,
        topic_id: str | None,
        commit: OffsetAndMetadata | None,
        manifest: Manifest | None,
        has_models: bool,
    ) -> Progress:
        """`has_models` says whether those of the manifest were loaded."""
        name, pointer = name_of(source), Pointer.in_commit(commit)
        if commit and not pointer:
            if manifest and has_models:
                log.warning(
                    "%s: the group's offset was reset to %d. Keeping the %d models learned up to offset %d, "
                    "and going on from %d.",
                    name, commit.offset, len(manifest.models), manifest.offset, commit.offset,
                )  # fmt: skip
                return _at(commit.offset)
        elif manifest and topic_id and manifest.topic_id not in (None, topic_id):
            offset = self._earliest(source)
            log.warning(
                "%s: the topic was deleted and created anew. Keeping the models and going on from its start, %d; "
                "ids from there on may have been used before.",
                name, offset,
            )  # fmt: skip
            return _at(offset)
        elif manifest and has_models:
            return self._from_snapshot(name, pointer, manifest)
        elif pointer and pointer.replay_from is not None:
            log.info(
                "%s: no snapshot yet; replaying silently from %d to %d.", name, pointer.replay_from, pointer.offset
            )
            return _replaying(pointer.replay_from, pointer)
        elif pointer and manifest and manifest.is_blank:
            return _replaying(manifest.offset, pointer)
        return self._without_models(source, commit)

    @staticmethod
    def _from_snapshot(name: str, pointer: Pointer | None, manifest: Manifest) -> Progress:
        if pointer:
            log.info(
                "%s: loaded %d models at offset %d; replaying silently up to %d.",
                name, len(manifest.models), manifest.offset, pointer.offset,
            )  # fmt: skip
            return _replaying(manifest.offset, pointer)
        log.warning(
            "%s: the group's offset has expired or was deleted. Going on from the snapshot at offset %d, "
            "with its %d models; alerts after it may repeat.",
            name, manifest.offset, len(manifest.models),
        )  # fmt: skip
        return _at(manifest.offset)

    def _without_models(self, source: TopicPartition, commit: OffsetAndMetadata | None) -> Progress:
        if commit:
            log.info("%s: no stored models; starting at the group's offset, %d.", name_of(source), commit.offset)
            return _at(commit.offset)
        start = CONSUMER.value("auto_offset_reset", self._settings.consumer)
        offset = self._earliest(source) if start == "earliest" else self._latest(source)
        log.info("%s: new to this group; starting at the %s offset, %d.", name_of(source), start, offset)
        return _at(offset)

    def bridge_gap(self, partition: Partition, divergence: int | None = None) -> None:
        """Move a partition whose next record is gone to the nearest that is not, keeping its models."""
        source, progress = partition.source, partition.progress
        position, earliest = progress.position, self._earliest(source)
        if position < earliest:
            log.warning(
                "%s: offsets %d to %d are out of retention, and %d of them were never judged. Keeping the models "
                "and going on from %d. Raise the topic's retention to outlast such a pause.",
                name_of(source), position, earliest - 1, max(0, earliest - max(position, progress.silent_until)),
                earliest,
            )  # fmt: skip
            partition.jump_to(earliest)
        elif divergence is not None or position > self._latest(source):
            offset = earliest if divergence is None else divergence
            log.warning(
                "%s: the log no longer reaches offset %d, so it was truncated or created anew. Keeping the models "
                "and going on from %d; ids from there on may have been used before.",
                name_of(source), position, offset,
            )  # fmt: skip
            partition.jump_to(offset)
