"""Takes a partition over: its commit, the snapshot that this names, and the models in that."""

import logging
from typing import Any

from kafka.structs import OffsetAndMetadata, TopicPartition

from stream_ocsvm import Monitor, SettingsMismatch, SnapshotError

from ..formats.telemetry.documents import has_own_keys
from ..sinks.pager import Pager
from .configuration import Configuration
from .failures import Superseded
from .layout import ChunkKeys, Manifest, Pointer, StateLog
from .offsets import Offsets
from .partition import Partition, label
from .sender import Sender
from .snapshot_writer import SnapshotWriter
from .state_topic import StateTopic
from .topics import Topics

log = logging.getLogger(__name__)


class Recovery:
    def __init__(
        self, configuration: Configuration, topics: Topics, consumer: Any, sender: Sender, pager: Pager
    ) -> None:
        self._configuration, self._kafka, self._topics = configuration, configuration.kafka, topics
        self._consumer, self._sender, self._pager = consumer, sender, pager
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
        if name and manifest is None and self._committed(source) != commit:
            raise Superseded("a newer snapshot has replaced the one that we were reading")

        monitor = self._stored_monitor(source, state, manifest, is_expected=name is not None)
        loaded = manifest if monitor else None
        monitor = monitor or self._configuration.new_monitor()
        monitor.identity = monitor.identity or label(source)  # it goes into the ids of windows
        topic_id = self._topics.facts[source.topic].id
        progress = self.offsets.start(source, topic_id, commit, manifest, has_models=loaded is not None)
        progress.receipt = pointer.receipt if pointer else (loaded.receipt if loaded else None)
        if loaded:
            progress.snapshot, progress.snapshot_time = name, loaded.written_at
            # A snapshot that no commit names may be a zombie's, whose parts an earlier owner is free to sweep.
            progress.is_replayable = pointer is not None and loaded.topic_id == topic_id
        keys, base = ChunkKeys(self._kafka.group_id, source), loaded if pointer else None
        return Partition(
            source=source,
            topic_id=topic_id,
            configuration=self._configuration,
            monitor=monitor,
            has_own_keys=self._has_own_keys(monitor, loaded),
            pages=self._pager.outbox(monitor, f"{self._kafka.group_id}/{label(source)}"),
            writer=SnapshotWriter(self._sender, self._kafka.state_topic, place, keys, state, base),
            room=self._topics.room,
            progress=progress,
            committed=commit,
        )

    def _has_own_keys(self, monitor: Monitor, loaded: Manifest | None) -> bool:
        """Decided once for a state, so that every owner reads a message alike."""
        if loaded and loaded.has_own_keys is not None:
            return loaded.has_own_keys
        return self._kafka.use_message_key or has_own_keys(monitor)

    def _stored_monitor(
        self, source: TopicPartition, state: StateLog, manifest: Manifest | None, is_expected: bool
    ) -> Monitor | None:
        """None if there is nothing to go on from, or if the operator has agreed to do without it."""
        origin = self.state_topic.origin(source)
        try:
            state.require_known_version()
            if manifest is None and is_expected:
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
        models = (state.content(part) for _, part in manifest.models)
        settings = configuration.settings.for_monitor()
        monitor = Monitor.restore(manifest.header, models, settings, configuration.seed, origin)
        # The monitor itself tells of an algorithm that it keeps, and of values that a preset has changed.
        afresh, told = dict(configuration.new_monitor().settings), {"algorithm", *settings.given()}
        kept = [f"{name}={value!r}" for name, value in monitor.settings if value != afresh[name] and name not in told]
        if kept:
            log.warning("%s keeps %s. A stored setting changes only when you give a value.", origin, ", ".join(kept))
        return monitor
