"""The container that saved models come in: versioned, checksummed, and free of code.

8 bytes    "SOCSVM\\r\\n"
4 bytes    the format version, big-endian
32 bytes   SHA-256 of the rest
the rest   a MessagePack map, whose "kind" says what it holds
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
from typing import Any

import msgspec

from stream_ocsvm.errors import SettingsMismatch, SnapshotError

FORMAT_VERSION = 1

_MAGIC = b"SOCSVM\r\n"
_HEADER = struct.Struct(">8sI32s")
_RESTORE_OR_RESTART = "Restore it from a backup, or move it away to start afresh."
_SIGNS_OF_DAMAGE = (ValueError, LookupError, TypeError, AttributeError, OverflowError, MemoryError, msgspec.DecodeError)
_ABANDONED_AFTER = 3600  # seconds

PathLike = str | os.PathLike[str]


def can_hold(text: str) -> bool:
    """False for text with half a surrogate pair, which `json.loads` can produce but UTF-8 cannot spell."""
    return text.isascii() or text.encode(errors="ignore").decode() == text


def encode(content: dict[str, Any]) -> bytes:
    body = msgspec.msgpack.encode(content)
    return _HEADER.pack(_MAGIC, FORMAT_VERSION, hashlib.sha256(body).digest()) + body


def read(path: PathLike) -> bytes:
    """Return a file's bytes, or only its first few if it is no snapshot, since it may then be of any size."""
    with open(path, "rb") as file:
        return file.read() if file.peek().startswith(_MAGIC) else file.read(_HEADER.size)


def _verified_body(data: bytes, origin: str) -> memoryview:
    if not data.startswith(_MAGIC) or len(data) < _HEADER.size:
        raise SnapshotError(
            f"{origin} is not a stream-ocsvm snapshot, or its start is damaged. Check the path, or move the file away."
        )
    _, version, checksum = _HEADER.unpack_from(data)
    if version > FORMAT_VERSION:
        raise SnapshotError(
            f"{origin} has format version {version}, newer than the {FORMAT_VERSION} that this release reads. "
            "Upgrade stream-ocsvm."
        )
    body = memoryview(data)[_HEADER.size :]
    if version < 1 or hashlib.sha256(body).digest() != checksum:
        raise SnapshotError(f"{origin} is damaged: its checksum does not match. {_RESTORE_OR_RESTART}")
    return body


@contextmanager
def decoding(data: bytes, origin: str) -> Iterator[dict[str, Any]]:
    """Yield a snapshot's content. Whatever fails to make sense of it is reported as damage."""
    body = _verified_body(data, origin)
    try:
        yield msgspec.msgpack.decode(body, type=dict[str, Any])
    except (SnapshotError, SettingsMismatch):
        raise
    except _SIGNS_OF_DAMAGE as error:
        raise SnapshotError(f"{origin} is damaged: {error!r}. {_RESTORE_OR_RESTART}") from error


def _remove_abandoned_drafts(target: Path) -> None:
    """A process that is killed while it writes leaves its draft behind."""
    with suppress(OSError):
        for draft in target.parent.glob(f".{glob.escape(target.name)}.{'[0-9a-f]' * 8}.tmp"):
            if time.time() - draft.stat().st_mtime > _ABANDONED_AFTER:
                draft.unlink()


def write(path: PathLike, data: bytes) -> None:
    """Replace a snapshot in one step, so that a crash leaves either the old one or the new.

    A file that this release could not load is left alone: it may be the only copy of something.
    """
    target = Path(path).resolve()
    exists = target.exists()
    if exists and not target.is_file():
        raise SnapshotError(f"Not overwriting {path}: it is a folder, a pipe or a device. Name a file.")
    if exists and (present := read(target)):
        _verified_body(present, f"Not overwriting {path}: it")
    elif not target.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "There is no folder for the snapshot; create it", str(target.parent))
    _remove_abandoned_drafts(target)
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}.tmp")
    try:
        with draft.open("xb") as file:
            if exists:
                shutil.copymode(target, draft)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    if os.name == "posix":  # the rename must survive a power cut too
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
