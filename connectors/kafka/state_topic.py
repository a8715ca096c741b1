"""Reads and writes the stored state of input partitions. See `layout` for its form."""

import io
import os
import secrets
import threading
import zlib
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from functools import partial
from itertools import count
from typing import BinaryIO, NamedTuple

import msgspec
from kafka.structs import TopicPartition

from stream_ocsvm import Monitor
from stream_ocsvm.snapshots import ForkedWriter

from .clients import Sender, TopicReader, in_background
from .layout import LOG, MANIFEST, ChunkKeys, Chunks, Entry, Manifest, Part, Pointer, SnapshotName, StateLog
from .messages import Message
from .settings import KafkaSettings

# A new owner reads from the oldest chunk in use. So a model is written again, changed or not, once this many messages
# for each live one, and a few more, have come after it. Writing and sweeping all the models takes two for each.
SPAN_PER_LIVE_CHUNK, SPARE_SPAN = 3, 256


class StateTopic:
    """Its reader connects when first needed, and is kept until `close`."""

    def __init__(self, settings: KafkaSettings, partitions: int) -> None:
        self._settings, self._partitions = settings, partitions
        self._reader: TopicReader | None = None
        self._holders: dict[bytes, int] | None = None  # by the prefix of their keys, which partition has live chunks

    def origin(self, source: TopicPartition) -> str:
        return f"The state of {source.topic}:{source.partition} in the topic {self._settings.state_topic!r}"

    def load(self, source: TopicPartition, pointer: Pointer | None) -> tuple[int, StateLog]:
        """Return the state partition of `source`, and what that holds of it."""
        if pointer and pointer.state_partition < self._partitions:
            state = self._read(source, pointer.state_partition, pointer.state_offset)
            if pointer.state_offset and not state.has_all(pointer):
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

    def _connected(self) -> TopicReader:
        if self._reader is None:
            settings = self._settings
            self._reader = TopicReader(
                settings, settings.state_topic, settings.patience, max_partition_fetch_bytes=8 << 20
            )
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


class _Background(NamedTuple):
    encoder: ForkedWriter
    sending: Future[None]
    manifest: Manifest


class SnapshotWriter:
    """Writes one owner's snapshots and log of one input partition, and removes what they make obsolete.

    `base` is the snapshot whose models the monitor was loaded from, if their parts may be used again.
    `turn` lets only one of a daemon's writers work in the background at a time.
    """

    def __init__(
        self,
        sender: Sender,
        topic: str,
        place: int,
        keys: ChunkKeys,
        found: StateLog,
        base: Manifest | None,
        turn: threading.Lock,
    ) -> None:
        self.place = place
        self._sender, self._topic, self._keys, self._turn = sender, topic, keys, turn
        self._chunks, self._sizes, self._end = found.chunks(), found.sizes, found.end
        self._models = dict(base.models) if base else {}
        epoch = 1 + max((part.snapshot.epoch for part in self._chunks), default=0)
        self._name = self._log_name = SnapshotName(epoch, secrets.token_hex(6), LOG)
        self._entry_numbers = count(MANIFEST + 1)
        self._background: _Background | None = None
        self.first_offset = self._first_unswept()
        self.size = sum(self._sizes.values())  # of the last snapshot's models

    def append(self, entry: Entry) -> Part:
        """It may be called while a snapshot is written in the background."""
        part = Part(self._log_name, next(self._entry_numbers))
        self._write_parts([self._whole(part, msgspec.msgpack.encode(entry))])
        return part

    def write(self, monitor: Monitor, manifest: Manifest) -> SnapshotName:
        """Write the models that changed and, once those are acknowledged, the manifest with its list of them."""
        changed = self._plan(monitor, manifest)
        self._write_parts(self._whole(part, monitor.dump_key(key)) for key, part in changed.items())
        self._write_manifest(manifest)
        return self._name

    def begin(self, monitor: Monitor, manifest: Manifest) -> None:
        """Do as `write` in the background: a forked process encodes the models, and a thread sends them."""

        def encode(pipe: BinaryIO) -> None:
            for key in changed:
                content = monitor.dump_key(key)
                pipe.writelines((len(content).to_bytes(8), content))

        def send() -> None:
            try:
                with pipe:
                    self._write_parts((part, pipe, int.from_bytes(pipe.read(8))) for part in changed.values())
                encoder.has_finished(waits=True)
                self._write_manifest(manifest)
            finally:
                self._turn.release()

        changed, (outlet, inlet) = self._plan(monitor, manifest), os.pipe()
        pipe = open(outlet, "rb")  # noqa: SIM115, since the thread closes it
        with open(inlet, "wb"):
            encoder = ForkedWriter(encode, inlet)
        self._turn.acquire()
        self._background = _Background(encoder, in_background(send), manifest)

    @property
    def may_begin(self) -> bool:
        return not self._turn.locked()

    @property
    def is_busy(self) -> bool:
        return self._background is not None and not self._background.sending.done()

    def collect(self) -> tuple[SnapshotName, Manifest] | None:
        """Wait for the snapshot that was begun, if any. `OSError` means that `write` must take its place."""
        background, self._background = self._background, None
        if background is None:
            return None
        background.sending.result()
        return self._name, background.manifest

    def cancel(self) -> None:
        """No commit will name the snapshot that was begun, and the next owner may not see all of it to sweep it."""

        def remove(sending: Future[None]) -> None:
            sending.exception()
            self._tombstone(part for part in list(self._chunks) if part.snapshot == self._name)

        if background := self._background:
            background.encoder.cancel()
            in_background(partial(remove, background.sending))

    def _plan(self, monitor: Monitor, manifest: Manifest) -> dict[str | None, Part]:
        """List every model in the manifest, and return those that have to be written."""
        name = self._name = self._name._replace(generation=self._name.generation + 1)
        outdated = monitor.take_changed_keys()
        self._models = {key: part for key, part in self._recent_models().items() if key not in outdated}
        unwritten = (key for key in monitor.keys if key not in self._models)
        changed = {key: Part(name, number) for number, key in enumerate(unwritten, MANIFEST + 1)}
        manifest.models = [(key, changed.get(key) or self._models[key]) for key in monitor.keys]
        return changed

    def _write_manifest(self, manifest: Manifest) -> None:
        self._write_parts([self._whole(Part(self._name, MANIFEST), msgspec.msgpack.encode(manifest))])
        self._models = dict(manifest.models)
        self.size = sum(self._sizes[part] for part in self._models.values())

    @staticmethod
    def _whole(part: Part, content: bytes) -> tuple[Part, BinaryIO, int]:
        return part, io.BytesIO(content), len(content)

    def sweep(self, log: Iterable[Part]) -> None:
        """Tombstone all but the last snapshot and the log after it. Safe only once a commit names that snapshot."""
        obsolete = self._chunks.keys() - {Part(self._name, MANIFEST), *self._models.values(), *log}
        self._tombstone(sorted(obsolete))
        self._sizes = {part: self._sizes[part] for part in self._models.values()}
        self.first_offset = self._first_unswept()

    def _tombstone(self, parts: Iterable[Part]) -> None:
        self._send(self._message(key, None) for part in parts for key in self._chunks.pop(part).keys)

    def _first_unswept(self) -> int:
        return min((chunks.offset for chunks in self._chunks.values()), default=self._end)

    def _recent_models(self) -> dict[str | None, Part]:
        live = sum(len(chunks.keys) for chunks in self._chunks.values())
        oldest = self._end - SPAN_PER_LIVE_CHUNK * live - SPARE_SPAN
        return {key: part for key, part in self._models.items() if self._chunks[part].offset >= oldest}

    def _write_parts(self, parts: Iterable[tuple[Part, BinaryIO, int]]) -> None:
        written: list[tuple[Part, bytes]] = []

        def messages() -> Iterator[Message]:  # one at a time, so that only a few models are in memory twice
            for part, stream, length in parts:
                self._sizes[part] = length
                for key, value in self._keys.split(part, stream, length, self._sender.room):
                    written.append((part, key))
                    yield self._message(key, value)

        offsets = self._send(messages())
        for (part, key), offset in zip(written, offsets, strict=True):
            self._chunks.setdefault(part, Chunks(offset, [])).keys.append(key)

    def _send(self, messages: Iterable[Message]) -> list[int]:
        offsets = self._sender.send(messages)
        self._end = max([self._end, *(offset + 1 for offset in offsets[-1:])])
        return offsets

    def _message(self, key: bytes, value: bytes | None) -> Message:
        return Message(self._topic, key, value, partition=self.place)
