"""Finds and reads the stored state of input partitions. See `layout` for its form."""

import zlib

from kafka.structs import TopicPartition

from .layout import ChunkKeys, Pointer, StateLog
from .reader import Reader
from .settings import KafkaSettings


class StateTopic:
    """Its reader connects when first needed, and is kept until `close`."""

    def __init__(self, settings: KafkaSettings, partitions: int) -> None:
        self._settings, self._partitions = settings, partitions
        self._reader: Reader | None = None
        self._holders: dict[bytes, int] | None = None  # by the prefix of their keys, which partition has live chunks

    def origin(self, source: TopicPartition) -> str:
        return f"The state of {source.topic}:{source.partition} in the topic {self._settings.state_topic!r}"

    def load(self, source: TopicPartition, pointer: Pointer | None) -> tuple[int, StateLog]:
        """Return the state partition of `source`, and what that holds of it."""
        if pointer and pointer.state_partition < self._partitions:
            state = self._read(source, pointer.state_partition, pointer.state_offset)
            if pointer.state_offset and pointer.snapshot and not state.manifest(pointer.snapshot):
                state = self._read(source, pointer.state_partition)  # a restored copy has other offsets
            return pointer.state_partition, state
        home = (zlib.crc32(source.topic.encode()) + source.partition) % self._partitions
        state = self._read(source, home)
        # Widening the state topic moves the homes.
        holder = home if state.chunks() else self._find_holders().get(self._keys(source).prefix, home)
        return holder, state if holder == home else self._read(source, holder)

    def close(self) -> None:
        """Also forget where the chunks lie, since other owners may write more."""
        if self._reader:
            self._reader.close()
        self._reader = self._holders = None

    def _keys(self, source: TopicPartition) -> ChunkKeys:
        return ChunkKeys(self._settings.group_id, source)

    def _connected(self) -> Reader:
        if self._reader is None:
            settings = self._settings
            self._reader = Reader(settings, settings.state_topic, settings.patience, max_partition_fetch_bytes=8 << 20)
        return self._reader

    def _read(self, source: TopicPartition, place: int, start: int = 0) -> StateLog:
        state, reader = StateLog(self._keys(source), self.origin(source)), self._connected()
        ends = reader.ends([place])
        for message in reader.between({place: start}, ends):
            state.add(message.offset, message.key, message.value)
        state.end = ends[place]
        return state

    def _find_holders(self) -> dict[bytes, int]:
        """One pass over the whole topic serves all the partitions of an assignment."""
        if self._holders is None:
            reader, places = self._connected(), range(self._partitions)
            live: dict[bytes, int] = {}
            for message in reader.between(dict.fromkeys(places, 0), reader.ends(places)):
                if message.value is None:
                    live.pop(message.key or b"", None)
                elif message.key:
                    live[message.key] = message.partition
            self._holders = {ChunkKeys.prefix_of(key): place for key, place in live.items()}
        return self._holders
