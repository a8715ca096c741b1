"""How snapshots lie in the state topic, and how a committed offset names one.

    message key       JSON: [group, topic, partition, epoch, owner, generation, part, chunk]
    message value     1 byte of layout version, 4 bytes (big-endian) that count the part's chunks, a slice of the part
    part 0            the manifest, in MessagePack
    parts 1, 2, ...   the models that changed since the snapshot before
    generation 0      no snapshot: each part is an `Entry` of the log of steps, in MessagePack
    commit metadata   JSON: a `Pointer`

No key is ever written twice, except by its tombstone. So neither compaction nor a zombie can change a snapshot.

Version 2 added the pointer that names no snapshot, and version 3 the log of steps. The fields that came with them have
defaults. So earlier versions are read as they are, and one snapshot may have parts of several.
"""

import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO, NamedTuple

import msgspec
from kafka.structs import OffsetAndMetadata, TopicPartition

from stream_ocsvm import SnapshotError

from ..control.commands import Command
from ..formats.settings import Format

VERSION = 3
MANIFEST = 0  # as the number of a part
LOG = 0  # as a generation

_CHUNK_HEADER = struct.Struct(">BI")


class SnapshotName(NamedTuple):
    epoch: int  # one more than that of any earlier owner
    owner: str  # random, since a zombie may work out the same epoch
    generation: int  # counts this owner's snapshots


class Part(NamedTuple):
    snapshot: SnapshotName
    number: int


class Receipt(NamedTuple):
    """For the latest command that a partition has dealt with."""

    command: str
    is_applied: bool


class Reading(NamedTuple):
    """The settings that decide which records a message has."""

    format: Format
    series: tuple[str, ...]


class Step(msgspec.Struct, omit_defaults=True):
    """With neither idle time nor a command, it only sets the clock."""

    offset: int  # of the record that it comes before
    clock: float  # the wall clock, as the monitor sees it
    idle: float = 0.0  # seconds, for `Monitor.advance`
    command: Command | None = None


class Entry(msgspec.Struct):
    previous: Part | None  # None if a snapshot has all the steps before
    first: int  # counts the steps before
    steps: list[Step]


class Manifest(msgspec.Struct, omit_defaults=True):
    offset: int  # of the first record that the models have not seen
    written_at: float
    uses_message_key: bool
    header: bytes
    models: list[tuple[str | None, Part]]  # by key; one that has not changed is a part of an older snapshot
    topic_id: str | None = None  # of the input topic in which `offset` lies
    has_own_keys: bool | None = None  # see `MessageReader.records`
    receipt: Receipt | None = None
    steps: int = 0  # counts those that the models have taken
    reading: Reading | None = None

    @property
    def is_blank(self) -> bool:
        """Version 1 stored a snapshot even before the first record. Its settings bind nobody."""
        return not self.models and self.has_own_keys is None


class Pointer(msgspec.Struct, frozen=True, omit_defaults=True):
    snapshot: SnapshotName | None
    state_partition: int
    offset: int  # repeats the commit's, so that a tool which moves the offset but keeps the metadata is noticed
    stream_ocsvm: int  # the layout's version
    state_offset: int = 0  # every chunk before this offset of the state partition has its tombstone
    replay_from: int | None = None  # where a new monitor starts, while there is no snapshot
    paged_until: int | None = None  # the pages of the snapshot, and of the records before this offset, have arrived
    receipt: Receipt | None = None
    log: Part | None = None  # the latest entry, unless the snapshot has all its steps
    paged_steps: int = 0  # with `paged_until`: the pages of so many steps have arrived too
    key_hashes: tuple[int, ...] = ()  # for `SplitKeys`; no recovery needs them

    def as_commit(self) -> OffsetAndMetadata:
        return OffsetAndMetadata(self.offset, msgspec.json.encode(self).decode(), -1)

    @staticmethod
    def in_commit(commit: OffsetAndMetadata | None) -> "Pointer | None":
        """None unless a daemon made this commit."""
        with suppress(msgspec.DecodeError):
            pointer = msgspec.json.decode((commit and commit.metadata) or "", type=Pointer)
            if commit and pointer.offset == commit.offset:
                return pointer
        return None


class ChunkKeys:
    """The message keys of one group and input partition."""

    def __init__(self, group: str, source: TopicPartition) -> None:
        self._scope = (group, source.topic, source.partition)
        self.prefix = msgspec.json.encode(self._scope)[:-1] + b","

    def key(self, part: Part, chunk: int) -> bytes:
        return msgspec.json.encode((*self._scope, *part.snapshot, part.number, chunk))

    @staticmethod
    def prefix_of(key: bytes) -> bytes:
        return key.rsplit(b",", 5)[0] + b","

    def split(self, part: Part, stream: BinaryIO, length: int, room: int) -> Iterator[tuple[bytes, bytes]]:
        """Yield the keys and values for a stream's next bytes, each pair at most `room` bytes, until it ends."""
        size = room - len(self.key(part, length)) - _CHUNK_HEADER.size
        starts = range(0, length, size)
        for chunk, start in enumerate(starts):
            if not (content := stream.read(min(size, length - start))):
                return
            yield self.key(part, chunk), _CHUNK_HEADER.pack(VERSION, len(starts)) + content


class Chunks(NamedTuple):
    """Where a part lies."""

    offset: int  # of the first
    keys: list[bytes]


class StateLog:
    """What is left of one input partition's chunks after compaction, whether or not the broker has done it yet."""

    def __init__(self, keys: ChunkKeys, origin: str) -> None:
        self._keys, self._origin = keys, origin
        self._values: dict[bytes, bytes] = {}
        self._offsets: dict[bytes, int] = {}
        self.sizes: dict[Part, int] = {}  # of the parts that have been taken
        self.end = 0  # the offset up to which the state partition has been read

    def add(self, offset: int, key: bytes | None, value: bytes | None) -> None:
        if key is None or not key.startswith(self._keys.prefix):
            return
        if value is None:
            self._values.pop(key, None)
            self._offsets.pop(key, None)
        else:
            self._values[key] = value
            self._offsets.setdefault(key, offset)

    def chunks(self) -> dict[Part, Chunks]:
        """Of each part, whole or not."""
        parts: dict[Part, Chunks] = {}
        for key, offset in self._offsets.items():
            with suppress(msgspec.DecodeError):
                *_, epoch, owner, generation, number, _ = msgspec.json.decode(
                    key, type=tuple[str, str, int, int, str, int, int, int]
                )
                part = Part(SnapshotName(epoch, owner, generation), number)
                parts.setdefault(part, Chunks(offset, [])).keys.append(key)
        return parts

    def require_known_version(self) -> None:
        newest = max((value[0] for value in self._values.values() if value), default=VERSION)
        if newest > VERSION:
            raise SnapshotError(
                f"{self._origin} has layout version {newest}, newer than the {VERSION} that this release reads. "
                "Upgrade stream-ocsvm."
            )

    def _chunk_values(self, part: Part) -> list[bytes]:
        """Empty unless all are there."""
        first = self._values.get(self._keys.key(part, 0), b"")
        count = _CHUNK_HEADER.unpack_from(first)[1] if len(first) >= _CHUNK_HEADER.size else 0
        values = [self._values.get(self._keys.key(part, chunk)) for chunk in range(min(count, len(self._values) + 1))]
        return [] if None in values else list(filter(None, values))

    def content(self, part: Part) -> bytes:
        return b"".join(memoryview(value)[_CHUNK_HEADER.size :] for value in self._chunk_values(part))

    def take(self, part: Part) -> bytes:
        """Return a part and let go of its chunks, since one may be most of the memory that there is."""
        content, chunk = self.content(part), 0
        while self._values.pop(self._keys.key(part, chunk), None):
            chunk += 1
        self.sizes[part] = len(content)
        return content

    def manifest(self, name: SnapshotName) -> Manifest | None:
        """None unless the whole snapshot is there."""
        with suppress(msgspec.DecodeError):
            manifest = msgspec.msgpack.decode(self.content(Part(name, MANIFEST)), type=Manifest)
            if all(self._chunk_values(part) for _, part in manifest.models):
                return manifest
        return None

    def entries(self, latest: Part | None, manifest: Manifest | None) -> dict[Part, Entry] | None:
        """The log from a snapshot up to an entry, oldest first. None unless it is all there."""
        found, taken = {}, manifest.steps if manifest else 0
        while latest and latest not in found:
            try:
                entry = found[latest] = msgspec.msgpack.decode(self.content(latest), type=Entry)
            except msgspec.DecodeError:
                return None
            latest = entry.previous if entry.first > taken else None
        return dict(reversed(found.items()))

    def has_all(self, pointer: Pointer) -> bool:
        manifest = self.manifest(pointer.snapshot) if pointer.snapshot else None
        return (manifest is not None or not pointer.snapshot) and self.entries(pointer.log, manifest) is not None

    def newest_whole(self) -> SnapshotName | None:
        names = sorted((part.snapshot for part in self.chunks() if part.number == MANIFEST), reverse=True)
        return next(filter(self.manifest, names), None)
