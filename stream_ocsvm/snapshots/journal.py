"""Saves a snapshot a part at a time, and only the parts that have changed, and keeps a log after it.

New parts and a new index go at the end of the file and are synced. Only then is the head pointed at that index, by one
write within one disk sector. A crash before it leaves the old snapshot and bytes that nothing points to.
An entry of the log is added in the same two steps.
"""

import os
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO, Generic, TypeVar

from stream_ocsvm.errors import SnapshotError

from . import container, files
from .files import Span
from .forking import ForkedWriter

MOST_GROWTH = 2  # a file is written afresh before it is this many times the size of its live parts

# What snapshots may cost for each record. It also bounds a replay: to about 1,000 scrapes, if every series varies.
SNAPSHOT_BYTES_PER_RECORD = 32
LONGEST_REPLAY_SECONDS = 60

Key = TypeVar("Key", bound=Hashable)


def is_snapshot_due(size: int, records: int, seconds: float) -> bool:
    """Given the bytes of the last snapshot, the records that a restart would judge again, and how long they took."""
    return records * SNAPSHOT_BYTES_PER_RECORD >= size or seconds >= LONGEST_REPLAY_SECONDS


@dataclass(frozen=True)
class Journal(Generic[Key]):
    """A file as we last wrote or read it."""

    path: Path
    stamp: files.Stamp
    head: bytes
    spans: dict[Key, Span]
    tail: Span
    size: int  # of the snapshot's parts
    log_size: int = 0

    @classmethod
    def found(cls, file: files.SnapshotFile, keys: Sequence[Key]) -> "Journal[Key] | None":
        """Take over a file that has been read, given the key of each part after the first."""
        if not file.spans:
            return None
        spans, sizes = dict(zip(keys, file.spans[1:], strict=True)), (_size(file.spans), _size(file.log))
        return cls(file.path, file.stamp, file.head, spans, file.tail, *sizes)

    @property
    def takes_log(self) -> bool:
        """A file of an earlier format does not."""
        return self.head == files.journal_head(self.tail)

    def is_ours_at(self, path: files.PathLike) -> bool:
        """Whether its log can go on. Bytes past the tail do not matter: an entry that failed leaves some."""
        with suppress(OSError), open(path, "rb") as file:
            status = os.fstat(file.fileno())
            is_same = files.stamp_of(status)[:2] == self.stamp[:2] and file.read(len(self.head)) == self.head
            return is_same and status.st_nlink == 1 and status.st_size >= sum(self.tail)
        return False

    def appended(self, *entries: bytes) -> "Journal[Key]":
        added = b"".join(map(files.framed, entries))
        tail = self.tail[0], self.tail[1] + len(added)
        with self.path.open("r+b") as file:
            file.seek(sum(self.tail))
            file.write(added)
            head = _commit(file, tail)
            files.sync(file)
        stamp, log_size = files.stamp_of(self.path.stat()), self.log_size + len(added)
        return replace(self, stamp=stamp, head=head, tail=tail, log_size=log_size)

    def is_untouched(self) -> bool:
        with suppress(OSError), self.path.open("rb") as file:
            return files.stamp_of(os.fstat(file.fileno())) == self.stamp and file.read(len(self.head)) == self.head
        return False

    def has_room(self, kept: Collection[Span], keys: Iterable[Key]) -> bool:
        """Whether to append. A file with another name too may be someone's backup, which must not change."""
        status = self.path.stat()
        live = sum(self.spans[key][1] for key in keys if key in self.spans)
        renewed = live - _size(kept)
        return status.st_size + renewed < MOST_GROWTH * live and status.st_nlink == 1 and os.access(self.path, os.W_OK)


def save(
    path: files.PathLike,
    first: bytes,
    keys: Sequence[Key],
    dump: Callable[[Key], bytes],
    before: Journal[Key] | None,
    changed: Collection[Key],
) -> Journal[Key]:
    """Save `first` and each key's part. Those that have not `changed` are taken from the file saved `before`."""
    target = Path(path).resolve()
    if before is None or not before.is_untouched():
        with files.replacing(path) as draft:
            written = _write(draft, first, keys, dump, {})
    else:
        kept = {key: before.spans[key] for key in keys if key not in changed and key in before.spans}
        if before.path == target and before.has_room(kept.values(), keys):
            with target.open("r+b") as file:
                written = _write(file, first, keys, dump, kept)
                files.sync(file)
        else:
            with before.path.open("rb") as old, files.replacing(path, is_ours=before.path == target) as draft:
                written = _write(draft, first, keys, lambda key: _copy(old, kept.get(key)) or dump(key), {})
    return Journal(target, files.stamp_of(target.stat()), *written)


class Rewrite(Generic[Key]):
    """A new snapshot that a forked process writes beside a journal, whose log meanwhile goes on."""

    def __init__(
        self, old: Journal[Key], first: Callable[[], bytes], keys: Sequence[Key], dump: Callable[[Key], bytes]
    ) -> None:
        self._keys, self._covered = keys, sum(old.tail)
        with ExitStack() as replacing:
            self._draft = replacing.enter_context(files.replacing(old.path, is_ours=True))
            self._writer = ForkedWriter(lambda file: _write(file, first(), keys, dump, {}), self._draft.fileno())
            self._replacing = replacing.pop_all()

    def is_written(self) -> bool:
        return self._writer.has_finished()

    def finish(self, old: Journal[Key]) -> Journal[Key]:
        """Give it the entries that have come since it was begun, and put it in the old file's place."""
        with self._replacing:
            with files.opened(old.path) as file:
                later = [file.read(span) for span in file.log if span[0] > self._covered]
            with files.opened(self._draft.name) as file:
                new = Journal.found(file, self._keys)
            assert new is not None
            new = new.appended(*later)
        return replace(new, path=old.path, stamp=files.stamp_of(old.path.stat()))

    def cancel(self) -> None:
        self._writer.cancel()
        self._replacing.__exit__(InterruptedError, InterruptedError(), None)  # which removes the draft


def _size(spans: Iterable[Span]) -> int:
    return sum(length for _, length in spans)


def _copy(file: BinaryIO, span: Span | None) -> bytes | None:
    """Return a part, unless it has spoilt on the disk."""
    if span is not None:
        file.seek(span[0])
        with suppress(SnapshotError):
            container.verified_version(part := file.read(span[1]), "A part")
            return part
    return None


def _write(
    file: BinaryIO, first: bytes, keys: Sequence[Key], dump: Callable[[Key], bytes], kept: dict[Key, Span]
) -> tuple[bytes, dict[Key, Span], Span, int]:
    """Add the parts that the file lacks, and then commit. Return what a `Journal` knows of its content."""

    def append(part: bytes) -> Span:
        return file.tell(), file.write(part)

    file.seek(max(file.seek(0, os.SEEK_END), files.HEAD_SIZE))
    spans = {key: kept.get(key) or append(dump(key)) for key in keys}
    listed = [append(first), *spans.values()]
    tail = append(files.framed(container.encode({"kind": "Index", "spans": listed})))
    return _commit(file, tail), spans, tail, _size(listed)


def _commit(file: BinaryIO, tail: Span) -> bytes:
    files.sync(file)
    file.seek(0)
    file.write(head := files.journal_head(tail))
    return head
