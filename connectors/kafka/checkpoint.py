"""The commit order, on which every guarantee rests."""

from collections.abc import Sequence

from .delivery import Delivery
from .partition import Partition


def checkpoint(partitions: Sequence[Partition], delivery: Delivery, snapshot_interval: float) -> None:
    """Make progress durable. Each step begins only when the broker has acknowledged the one before.

    1. Alerts and dead letters, then their offsets, which still name the old snapshot.
    2. If a snapshot is due: the models that changed, then the manifest.
    3. The same offset again, now naming the new snapshot.
    4. Tombstones for all that the new snapshot does not use.
    5. The same offset again, now saying that a new owner need not read what has been swept.

    A crash before 3 leaves the old snapshot named and whole, and a zombie never gets past 3, so never to 4.
    What no replay would do again, such as a command, skips 1: its lines go with 3. Pages follow their commit.
    After any error the caller must drop these partitions and take them over anew.
    """
    _commit([partition for partition in partitions if partition.progress.is_replayable], delivery)
    for partition in partitions:
        if partition.is_snapshot_due(snapshot_interval):
            partition.write_snapshot()
            _commit([partition], delivery)
            partition.writer.sweep()
            _commit([partition], delivery)
        if not partition.progress.is_replaying:
            partition.pages.send()


def _commit(partitions: Sequence[Partition], delivery: Delivery) -> None:
    moved = [partition for partition in partitions if not partition.matches(partition.next_commit())]
    if moved:
        delivery.commit(moved)
    for partition in moved:
        partition.committed, partition.output = partition.next_commit(), []
