"""Opens a saved estimator."""

from stream_ocsvm.errors import SnapshotError
from stream_ocsvm.model.kinds import Estimator, from_snapshot
from stream_ocsvm.snapshots import container, files

from .monitor import Monitor


def load(path: files.PathLike) -> Estimator:
    """Open what an estimator's `save` wrote, or the snapshot of a monitor that holds a single model."""
    with container.decoding(files.read(path), str(path)) as saved:
        if saved["kind"] not in ("Monitor", "Key"):
            return from_snapshot(saved)

    monitor = Monitor.load(path)
    settings = monitor.settings
    if monitor.keys != [None] or settings.views != ("value",) or settings.counters or settings.window:
        raise SnapshotError(f"{path} holds a monitor with keys or time context. Open it with Monitor.load.")
    return monitor.estimator()
