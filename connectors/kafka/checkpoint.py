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

    A crash before 3 leaves the old snapshot named and whole, and a zombie never gets past 3, so never to 4.
    After any error the caller must drop these partitions and take them over anew.
    """
    _commit(partitions, delivery)
    for partition in partitions:
        if partition.is_snapshot_due(snapshot_interval):
            partition.write_snapshot()
            _commit([partition], delivery)
            partition.writer.sweep()


def _commit(partitions: Sequence[Partition], delivery: Delivery) -> None:
    moved = [partition for partition in partitions if not partition.matches(partition.next_commit())]
    if moved:
        delivery.commit(moved)
    for partition in moved:
        partition.committed, partition.outbox = partition.next_commit(), []
