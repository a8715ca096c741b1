"""Saves a snapshot of many keys a part at a time, and only the parts that have changed.

New parts and a new index go at the end of the file and are synced. Only then is the head pointed at that index, by one
write within one disk sector. A crash before it leaves the old snapshot, with a tail that nothing points to.
"""

import os
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Generic, TypeVar

from stream_ocsvm.errors import SnapshotError

from . import container, files
from .files import Span

MOST_GROWTH = 2  # a file is written afresh before it is this many times the size of its live parts

Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True)
class Journal(Generic[Key]):
    """A file as we last wrote or read it."""

    path: Path
    stamp: files.Stamp
    head: bytes
    spans: dict[Key, Span]

    @classmethod
    def found(cls, file: files.SnapshotFile, keys: Sequence[Key]) -> "Journal[Key] | None":
        """Take over a file that has been read, given the key of each part after the first."""
        return (
            cls(file.path, file.stamp, file.head, dict(zip(keys, file.spans[1:], strict=True))) if file.spans else None
        )

    def is_untouched(self) -> bool:
        with suppress(OSError), self.path.open("rb") as file:
            return files.stamp_of(os.fstat(file.fileno())) == self.stamp and file.read(len(self.head)) == self.head
        return False

    def has_room(self, kept: Collection[Span], keys: Iterable[Key]) -> bool:
        """Whether to append. A file with another name too may be someone's backup, which must not change."""
        status = self.path.stat()
        live = sum(self.spans[key][1] for key in keys if key in self.spans)
        renewed = live - sum(length for _, length in kept)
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
            head, spans = _write(draft, first, keys, dump, {})
    else:
        kept = {key: before.spans[key] for key in keys if key not in changed and key in before.spans}
        if before.path == target and before.has_room(kept.values(), keys):
            with target.open("r+b") as file:
                head, spans = _write(file, first, keys, dump, kept)
                files.sync(file)
        else:
            with before.path.open("rb") as old, files.replacing(path, is_ours=before.path == target) as draft:
                head, spans = _write(draft, first, keys, lambda key: _copy(old, kept.get(key)) or dump(key), {})
    return Journal(target, files.stamp_of(target.stat()), head, spans)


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
) -> tuple[bytes, dict[Key, Span]]:
    """Add the parts that the file lacks, and then commit. Return its head, and where each key's part lies."""

    def append(part: bytes) -> Span:
        return file.tell(), file.write(part)

    file.seek(max(file.seek(0, os.SEEK_END), files.HEAD_SIZE))
    spans = {key: kept.get(key) or append(dump(key)) for key in keys}
    head = files.journal_head(append(container.encode({"kind": "Index", "spans": [append(first), *spans.values()]})))
    files.sync(file)
    file.seek(0)
    file.write(head)
    return head, spans
