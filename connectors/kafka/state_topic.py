"""Reads and writes the snapshots of input partitions. See `layout` for their form."""

import secrets
import time
import zlib
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import msgspec
from kafka import KafkaConsumer, errors
from kafka.structs import TopicPartition

from stream_ocsvm import Monitor
from stream_ocsvm.records.batches import Key

from .client_options import CONSUMER
from .layout import MANIFEST, Layout, Manifest, Part, SnapshotName, StateLog
from .outgoing import Message
from .sender import Sender
from .settings import KafkaSettings
from .topics import Topics


class StateTopic:
    def __init__(self, settings: KafkaSettings, topics: Topics, sender: Sender) -> None:
        self.settings, self.topics, self.sender = settings, topics, sender

    def origin(self, source: TopicPartition) -> str:
        return f"The state of {source.topic}:{source.partition} in the topic {self.settings.state_topic!r}"

    def places(self, source: TopicPartition) -> list[int]:
        """All state partitions, the one meant for `source` first. That one changes if the topic is widened."""
        count = self.topics.state_partitions
        home = zlib.crc32(source.topic.encode()) + source.partition
        return [(home + step) % count for step in range(count)]

    def read(self, source: TopicPartition, places: list[int]) -> tuple[int, StateLog]:
        """Return the first of the state partitions that holds anything of `source`, and what it holds."""
        layout = Layout(self.settings.group_id, source)
        states = {place: StateLog(layout, self.origin(source)) for place in places}
        options = CONSUMER.options(self.settings.admin_options()) | {"fetch_max_wait_ms": 100}
        with closing(KafkaConsumer(**options, max_partition_fetch_bytes=8 << 20)) as reader:
            for some in filter(None, (places[:1], places[1:])):  # the rest all at once, and only if need be
                for message in self._messages(reader, some):
                    states[message.partition].add(message.key, message.value)
                for place in some:
                    if states[place].chunks():
                        return place, states[place]
        return places[0], states[places[0]]

    def _messages(self, reader: KafkaConsumer, places: list[int]) -> Iterator[Any]:
        """All that these state partitions hold now."""
        topic, patience = self.settings.state_topic, self.settings.patience
        ends = reader.end_offsets([TopicPartition(topic, place) for place in places])
        unread = {partition: end for partition, end in ends.items() if end}
        if not unread:
            return
        reader.assign(list(unread))
        reader.seek_to_beginning()
        reached, deadline = None, 0.0
        while True:
            positions = {each: reader.position(each, timeout_ms=patience * 1000) or 0 for each in unread}
            if all(positions[each] >= end for each, end in unread.items()):
                return
            if positions != reached:
                reached, deadline = positions, time.monotonic() + patience
            elif time.monotonic() > deadline:
                raise errors.KafkaTimeoutError(f"no progress in reading the topic {topic!r}")
            for messages in reader.poll(200).values():
                yield from messages


class SnapshotWriter:
    """Writes one owner's snapshots of one input partition, and removes what they make obsolete."""

    def __init__(
        self, topic: StateTopic, source: TopicPartition, place: int, found: StateLog, base: Manifest | None
    ) -> None:
        self.place = place
        self._topic, self._layout = topic, Layout(topic.settings.group_id, source)
        self._chunks = found.chunks()
        self._models: dict[Key, Part] = dict(base.models) if base else {}
        epoch = 1 + max((part.snapshot.epoch for part in self._chunks), default=0)
        self._name = SnapshotName(epoch, secrets.token_hex(6), 0)

    def write(self, monitor: Monitor, offset: int) -> SnapshotName:
        """Write the models that changed and, once those are acknowledged, the manifest."""
        name = self._name = self._name._replace(generation=self._name.generation + 1)
        unwritten = monitor.take_changed_keys() | (set(monitor.keys) - self._models.keys())
        changed = {key: Part(name, number) for number, key in enumerate(unwritten, MANIFEST + 1)}
        self._topic.sender.send(
            message for key, part in changed.items() for message in self._messages(part, monitor.dump_key(key))
        )
        self._models = {key: changed.get(key) or self._models[key] for key in monitor.keys}
        uses_message_key = self._topic.settings.use_message_key
        manifest = Manifest(offset, time.time(), uses_message_key, monitor.dump_header(), list(self._models.items()))
        self._topic.sender.send(self._messages(Part(name, MANIFEST), msgspec.msgpack.encode(manifest)))
        return name

    def sweep(self) -> None:
        """Tombstone all that the last snapshot does not use. Safe only once a commit names that snapshot."""
        obsolete = self._chunks.keys() - {Part(self._name, MANIFEST), *self._models.values()}
        keys = [key for part in sorted(obsolete) for key in self._chunks.pop(part)]
        self._topic.sender.send(self._message(key, None) for key in keys)

    def _messages(self, part: Part, content: bytes) -> Iterator[Message]:
        for key, value in self._layout.split(part, content, self._topic.topics.room):
            self._chunks.setdefault(part, []).append(key)
            yield self._message(key, value)

    def _message(self, key: bytes, value: bytes | None) -> Message:
        return Message(self._topic.settings.state_topic, key, value, partition=self.place)
