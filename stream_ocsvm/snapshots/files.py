"""Reads snapshots from files, and replaces them so that a crash leaves either the old one or the new."""

import errno
import glob
import os
import secrets
import shutil
import time
from contextlib import suppress
from pathlib import Path

from stream_ocsvm.errors import SnapshotError

from . import container

_ABANDONED_AFTER = 3600  # seconds

PathLike = str | os.PathLike[str]


def read(path: PathLike) -> bytes:
    """Return a file's bytes, or only its first few if it is no snapshot, since it may then be of any size."""
    with open(path, "rb") as file:
        return file.read() if file.peek().startswith(container.MAGIC) else file.read(container.HEADER.size)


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
        container.verified_version(present, f"Not overwriting {path}: it")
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
