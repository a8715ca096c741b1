"""Reads one of the daemon's own topics, outside the group."""

import time
from collections.abc import Iterable, Iterator

from kafka import KafkaConsumer, errors
from kafka.structs import TopicPartition

from .received import Received
from .settings import KafkaSettings


class Reader:
    """Its methods take and give partitions by number."""

    def __init__(self, settings: KafkaSettings, topic: str, patience: float, **options: int) -> None:
        self._topic, self._patience = topic, patience
        self._consumer = KafkaConsumer(**settings.reader_options() | {"fetch_max_wait_ms": 10} | options)

    def ends(self, numbers: Iterable[int]) -> dict[int, int]:
        partitions = [TopicPartition(self._topic, number) for number in numbers]
        ends = self._consumer.end_offsets(partitions, self._patience * 1000)
        return {partition.partition: end for partition, end in ends.items()}

    def between(self, starts: dict[int, int], ends: dict[int, int]) -> Iterator[Received]:
        """From each start, or from the earliest offset if that is gone, up to each end at least."""
        unread = {TopicPartition(self._topic, number): end for number, end in ends.items() if end > starts[number]}
        if not unread:
            return
        self._consumer.assign(list(unread))
        for partition in unread:
            self._consumer.seek(partition, starts[partition.partition])
        reached, deadline = None, 0.0
        while True:
            positions = {each: self._consumer.position(each, self._patience * 1000) or 0 for each in unread}
            if all(positions[each] >= end for each, end in unread.items()):
                return
            if positions != reached:
                reached, deadline = positions, time.monotonic() + self._patience
            elif time.monotonic() > deadline:
                raise errors.KafkaTimeoutError(f"no progress in reading the topic {self._topic!r}")
            for messages in self._consumer.poll(200).values():
                yield from messages

    def close(self) -> None:
        self._consumer.close()
