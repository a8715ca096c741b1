"""Reads snapshots from files, and replaces them so that a crash leaves either the old one or the new.

A file is one container, or a journal: a head that points to a tail. The tail has an index, which lists where the
snapshot's containers lie, and then the log of what has happened since.
"""

import errno
import glob
import hashlib
import os
import secrets
import shutil
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from stream_ocsvm.errors import SnapshotError

from . import container

PathLike = str | os.PathLike[str]
Span = tuple[int, int]  # offset and length
Stamp = tuple[int, ...]

_JOURNAL = b"\xc1"  # the one byte that MessagePack never uses
_POINTER = struct.Struct(">cQQ")  # that byte, and the span of the tail
HEAD_SIZE = container.HEADER.size + _POINTER.size
_LENGTH = struct.Struct(">Q")  # before each container of the tail
_ABANDONED_AFTER = 3600  # seconds


def journal_head(tail: Span) -> bytes:
    pointer = _POINTER.pack(_JOURNAL, *tail)
    return container.header(hashlib.sha256(pointer).digest()) + pointer


def framed(part: bytes) -> bytes:
    return _LENGTH.pack(len(part)) + part


def stamp_of(status: os.stat_result) -> Stamp:
    """What changes when anyone writes, replaces or links a file."""
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class SnapshotFile:
    """An open file. `first` is its only container, or the first of a journal, and has yet to be verified."""

    def __init__(self, file: BinaryIO, path: PathLike, origin: str) -> None:
        self.path, self._file, self._origin = Path(path).resolve(), file, origin
        self.first = self.head = file.read(HEAD_SIZE)
        self._status = os.fstat(file.fileno())
        self.stamp = stamp_of(self._status)
        self.spans: list[Span] = []  # of a journal's containers
        self.tail: Span = (0, 0)
        self.log: list[Span] = []
        container.read_header(self.head, origin)  # what is no snapshot may be of any size, so this comes first
        if not self.head.startswith(_JOURNAL, container.HEADER.size):
            self.first += file.read()
            return
        version = container.verified_version(self.head, origin)
        self.tail = _POINTER.unpack(self.head[-_POINTER.size :])[1:]
        listed, *self.log = self._frames() if version >= 3 else [self.tail]
        with container.decoding(self.read(listed), origin) as index:
            self.spans = [(offset, length) for offset, length in index["spans"]]
            self.first = self.read(self.spans[0])

    def _frames(self) -> Iterator[Span]:
        offset, end = self.tail[0], sum(self.tail)
        while offset < end:
            (length,) = _LENGTH.unpack(self.read((offset, _LENGTH.size)))
            offset += _LENGTH.size + length
            if offset > end:
                raise container.damage(self._origin, "an entry runs past the end of its log")
            yield offset - length, length

    def read(self, span: Span) -> bytes:
        offset, length = span
        if offset + length > self._status.st_size:
            raise container.damage(self._origin, "its end is missing")
        self._file.seek(offset)
        return self._file.read(length)

    def rest(self) -> Iterator[bytes]:
        return map(self.read, self.spans[1:])

    def verify(self) -> None:
        container.verified_version(self.first, self._origin)
        for part in map(self.read, self.spans[1:] + self.log):
            container.verified_version(part, self._origin)


@contextmanager
def opened(path: PathLike, origin: str | None = None) -> Iterator[SnapshotFile]:
    with open(path, "rb") as file:
        yield SnapshotFile(file, path, origin or str(path))


def read(path: PathLike) -> bytes:
    """Return a file's only container, or the first of a journal."""
    with opened(path) as file:
        return file.first


def write(path: PathLike, data: bytes) -> None:
    with replacing(path) as draft:
        draft.write(data)


@contextmanager
def replacing(path: PathLike, is_ours: bool = False) -> Iterator[BinaryIO]:
    """Yield a draft, which then takes the file's place in one step.

    Unless it `is_ours`, a file that this release could not load is left alone: it may be the only copy of something.
    """
    target = Path(path).resolve()
    exists = target.exists()
    if exists and not target.is_file():
        raise SnapshotError(f"Not overwriting {path}: it is a folder, a pipe or a device. Name a file.")
    if exists and not is_ours and target.stat().st_size:
        with opened(target, f"Not overwriting {path}: it") as present:
            present.verify()
    elif not target.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "There is no folder for the snapshot; create it", str(target.parent))
    _remove_abandoned_drafts(target)
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}.tmp")
    try:
        with draft.open("xb") as file:
            if exists:
                shutil.copymode(target, draft)
            yield file
            sync(file)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    if os.name == "posix":  # the rename must survive a power cut too
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def sync(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())


def _remove_abandoned_drafts(target: Path) -> None:
    """A process that is killed while it writes leaves its draft behind."""
    with suppress(OSError):
        for draft in target.parent.glob(f".{glob.escape(target.name)}.{'[0-9a-f]' * 8}.tmp"):
            if time.time() - draft.stat().st_mtime > _ABANDONED_AFTER:
                draft.unlink()
