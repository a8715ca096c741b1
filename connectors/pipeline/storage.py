"""Opens the files behind --model, --state and --output, with errors that name the flag."""

import glob
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from stream_ocsvm import Monitor, MonitorSettings, SnapshotError
from stream_ocsvm.monitoring import CheckpointedMonitor

from .settings import Settings

log = logging.getLogger(__name__)


def load(
    path: Path, settings: MonitorSettings | None = None, seed: Monitor | None = None, kind: type[Monitor] = Monitor
) -> Monitor:
    try:
        return kind.load(path, settings, seed)
    except OSError as error:
        raise SnapshotError(
            f"Cannot read {path}: {error.strerror}. Name a file that fit or --state has written."
        ) from None


def save(monitor: Monitor, path: Path) -> None:
    with saving(path):
        monitor.save(path)


@contextmanager
def saving(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SnapshotError(
            f"Cannot save {path}: {error.strerror}. Any earlier version is whole. Make room, or choose another path."
        ) from None


def starting_monitor(settings: Settings) -> Monitor:
    """The saved state if there is one, or else a new monitor. In both, new keys start from --model."""
    kind = CheckpointedMonitor if settings.state else Monitor
    # mktemp leaves an empty file, and a save never does.
    if not (settings.state and settings.state.exists() and settings.state.stat().st_size):
        return kind(settings.for_monitor(), load(settings.model) if settings.model else None)
    seed = None
    try:
        seed = load(settings.model) if settings.model else None
    except SnapshotError as error:
        log.warning("New keys will warm up by themselves. %s", error)
    monitor = load(settings.state, settings.for_monitor(), seed, kind)
    log.info("Resuming from %s%s.", settings.state, ", which takes precedence over --model" if settings.model else "")
    return monitor


class InUse(SnapshotError):
    """Another process may save to this path."""


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Keep other processes from saving to a path. The system lifts the lock if this one is killed."""
    from filelock import FileLock, Timeout  # slow to import, and a run without state needs none

    target = path.resolve()
    if target.exists() and not target.is_file():
        raise SnapshotError(f"Cannot save to {path}: it is not a file. Give a file's name.")
    if not target.parent.is_dir():
        raise SnapshotError(f"Cannot save to {path}: its folder does not exist. Create it, or choose another path.")
    lock_path = target.with_name(f".{target.name}.lock")  # a save replaces the file itself, and a lock on it with it
    lock = FileLock(lock_path, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise InUse(f"{path} is in use by another process. Stop that one, or choose another path.") from None
    except OSError as error:
        raise SnapshotError(f"Cannot save to {path}: {error.strerror}. Choose a folder you can write to.") from None
    try:
        for draft in target.parent.glob(f".{glob.escape(target.name)}.{'[0-9a-f]' * 8}.tmp"):  # left by kill -9
            draft.unlink(missing_ok=True)
        yield
    finally:
        lock_path.unlink(missing_ok=True)
        lock.release()
