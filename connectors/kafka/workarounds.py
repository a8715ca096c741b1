"""Mends faults of kafka-python. Nothing else in the daemon touches the client's private members.

Version 3.0.13 needs every one of these, and pyproject.toml allows no other minor version. To see whether a later one
can do without one, take it out and run `make test test-slow`.
"""

import logging
import secrets
import ssl
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from kafka import errors
from kafka.consumer.fetcher import Fetcher
from kafka.coordinator.assignors.sticky.sticky_assignor import StickyPartitionAssignor
from kafka.coordinator.assignors.sticky.user_data import StickyAssignorUserData
from kafka.net.compat import KafkaNetClient
from kafka.net.inet import create_connection
from kafka.net.manager import KafkaConnectionManager
from kafka.net.transport import KafkaSSLTransport, KafkaTCPTransport
from kafka.structs import TopicPartition

from .failures import DaemonError
from .messages import Received, uncompressed, unpack, within_limit


@cache
def install() -> None:
    """Patch the client for this whole process."""
    KafkaConnectionManager.__init__ = _passing_settings_on(KafkaConnectionManager.__init__)
    KafkaConnectionManager._build_transport = _timing_handshake_out(KafkaConnectionManager._build_transport)
    KafkaNetClient.await_ready = _false_if_unreachable(KafkaNetClient.await_ready)
    Fetcher.PartitionRecords._unpack_records = _unpack_records
    for transport in (KafkaTCPTransport, KafkaSSLTransport):
        transport._sock_recv = _keeping_last_bytes(transport._sock_recv)


def _passing_settings_on(initialise: Callable[..., None]) -> Callable[..., None]:
    """The client keeps these two from its metadata requests, so a deleted topic would come back with defaults."""

    def patched(manager: Any, net: Any, **options: Any) -> None:
        initialise(manager, net, **options)
        manager.cluster.config.update(allow_auto_create_topics=False, retry_backoff_ms=options["retry_backoff_ms"])

    return patched


def _timing_handshake_out(build_transport: Callable[..., Any]) -> Callable[..., Any]:
    """The client waits for ever for a peer that takes the connection and never answers its TLS greeting."""

    async def patched(manager: Any, node: Any, timeout_at: float | None = None) -> Any:
        if not manager.ssl_enabled:
            return await build_transport(manager, node, timeout_at)
        net, config = manager._net, manager.config
        connection = await create_connection(
            net, node.host, node.port, config["socket_options"], proxy_url=config["proxy_url"], timeout_at=timeout_at
        )
        transport = KafkaSSLTransport(net, connection, host=node.host, **config)
        try:
            await _shake_hands(net, transport._sock, timeout_at)
        except (OSError, errors.KafkaTimeoutError) as error:
            transport._sock.close()
            raise errors.KafkaConnectionError(f"TLS handshake failed: {error}") from None
        return transport

    return patched


async def _shake_hands(net: Any, connection: ssl.SSLSocket, timeout_at: float | None) -> None:
    while True:
        try:
            return connection.do_handshake()
        except ssl.SSLWantReadError:
            await net.wait_read(connection, timeout_at)
        except ssl.SSLWantWriteError:
            await net.wait_write(connection, timeout_at)


def _false_if_unreachable(await_ready: Callable[..., bool]) -> Callable[..., bool]:
    """When this raises for a dead coordinator, the producer drops the request, and its transaction never ends."""

    def patched(client: Any, node: Any, timeout_ms: float) -> bool:
        try:
            return await_ready(client, node, timeout_ms)
        except errors.KafkaConnectionError:
            time.sleep(0.05)  # the producer asks for the coordinator again at once
            return False

    return patched


def _keeping_last_bytes(receive: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """The client drops bytes that arrive with the close, as a refused login does. It will see the close again."""

    def patched(transport: Any) -> Any:
        data, error = receive(transport)
        return data, None if data else error

    return patched


def _unpack_records(fetch: Any, source: TopicPartition, batches: Any, *deserializers: None) -> Iterator[Received]:
    """The client's own raises, at every attempt, for a header name that is not UTF-8, and for a transaction
    marker that compaction has emptied. It is also slower.
    """
    for batch in batches:
        if not batch.validate_crc():
            raise DaemonError(
                f"{source.topic}:{source.partition} offset {batch.base_offset}: a batch fails its checksum. "
                "If a restart meets it again, the broker's copy is damaged: let another replica lead, "
                "or move the group's offset past it."
            )
        for message in _messages_in(batch, fetch, source):
            fetch.next_fetch_offset = message.offset + 1
            yield message
        if batch.magic == 2:
            fetch.next_fetch_offset = max(fetch.fetch_offset, batch.next_offset)
    fetch.drain()


def _messages_in(batch: Any, fetch: Any, source: TopicPartition) -> list[Received]:
    if batch.magic < 2:  # written before Kafka 0.11, with neither headers nor transactions
        return [
            within_limit(Received(source.topic, source.partition, each.offset, each.key, each.value)) for each in batch
        ]
    fetch.leader_epoch = batch.leader_epoch
    fetch._consume_aborted_transactions_up_to(batch.last_offset)
    if batch.is_control_batch:
        if any(marker.abort for marker in batch):
            fetch.aborted_producer_ids.discard(batch.producer_id)
        return []
    if fetch._is_batch_aborted(batch):
        return []
    try:
        data, codec = bytes(batch._buffer[batch._pos :]), batch.compression_type
        return unpack(source, batch.base_offset, batch.records_count, uncompressed(data, codec) if codec else data)
    except MemoryError:
        raise
    except Exception as error:  # each codec has errors of its own
        defect = f"its batch cannot be unpacked ({error!s:.100})"
        offsets = range(batch.base_offset, batch.next_offset)
        return [Received(source.topic, source.partition, offset, None, None, (), defect) for offset in offsets]


class RebalancingAssignor(StickyPartitionAssignor):  # type: ignore[misc]
    """The broker gives a follower its old assignment back unless it joins with other metadata than before.

    A static member that has dropped a topic would refuse that assignment and ask again for ever.
    """

    def metadata(self, topics: Any) -> Any:
        subscription = super().metadata(topics)
        before = subscription.user_data.previous_assignment if subscription.user_data else []
        subscription.user_data = StickyAssignorUserData([*before, (secrets.token_hex(4), [])], self.generation)
        return subscription


def await_metadata(consumer: Any, topics: Collection[str], seconds: float) -> None:
    """A leader that joins before it has heard of its topics assigns nothing, and then rebalances once more."""
    deadline = time.monotonic() + seconds
    while not consumer._cluster.topics() >= set(topics) and time.monotonic() < deadline:
        consumer._cluster.request_update()
        time.sleep(0.01)


def rebalance(consumer: Any) -> None:
    """A restarted static member gets its old assignment, whatever topics or partitions have come since, and as
    leader it stops watching for more. The client has no public way to ask for a new assignment.
    """
    consumer._cluster.request_update()
    consumer._coordinator.request_rejoin()


def broker_count(admin: Any) -> int:
    """The client's `describe_cluster` raises `KeyError` for the answer of a broker before 3.7."""
    return len(admin._manager.cluster.brokers())


def forget_coordinators(admin: Any) -> None:
    """The admin client would go on asking a group's first coordinator after that has moved."""
    admin._manager.cluster._coordinators.clear()


def transaction_error(producer: Any, raised: BaseException) -> BaseException:
    """The broker's reason for failing a transaction, which the client hides in a plain `KafkaError`."""
    error = (type(raised) is errors.KafkaError and producer._transaction_manager.last_error) or raised
    return next((cause for cause in error.args if isinstance(cause, errors.KafkaError)), error)


class _ErrorListener(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.errors: list[BaseException] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.errors.extend(argument for argument in record.args or () if isinstance(argument, BaseException))


@contextmanager
def overhearing_errors() -> Iterator[list[BaseException]]:
    """The client raises a bare timeout when it cannot connect, and tells each attempt's error only to its log."""
    listener, logger = _ErrorListener(), logging.getLogger("kafka")
    logger.addHandler(listener)
    try:
        yield listener.errors
    finally:
        logger.removeHandler(listener)
