"""A producer whose sends count only once the broker has acknowledged them."""

import threading
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from kafka import KafkaProducer, errors

from .client_options import PRODUCER
from .outgoing import Message
from .settings import KafkaSettings
from .topics import Topics

MOST_UNACKNOWLEDGED_BYTES = 8 << 20  # the client's own buffer has no bound


class Sender:
    def __init__(self, settings: KafkaSettings, topics: Topics, transactional_id: str | None = None) -> None:
        options = settings.producer_options()
        self.room, self._patience = topics.room, settings.patience
        options.setdefault("max_block_ms", int(self._patience * 1000))
        # The client refuses a delivery timeout below the request timeout, which it may have from the consumer.
        needed = 2 * PRODUCER.value("request_timeout_ms", options)
        options.setdefault("delivery_timeout_ms", max(PRODUCER.value("delivery_timeout_ms", options), needed))
        # The broker's limit applies to a whole batch.
        options["batch_size"] = min(PRODUCER.value("batch_size", options), topics.room)
        self.producer = KafkaProducer(**options, transactional_id=transactional_id)

    def send(self, messages: Iterable[Message]) -> list[int]:
        """Return their offsets when all are acknowledged, or raise."""
        offsets: list[int] = []
        futures, size = [], 0
        for message in messages:
            headers = list(message.headers)
            futures.append(self.producer.send(message.topic, message.value, message.key, headers, message.partition))
            size += message.size
            if size > MOST_UNACKNOWLEDGED_BYTES:
                offsets += self._await(futures)
                futures, size = [], 0
        return offsets + self._await(futures) if futures else offsets

    def _await(self, futures: list[Any]) -> list[int]:
        self.producer.flush(self._patience)
        return [future.get(self._patience).offset for future in futures]  # flush() does not raise for a failed send

    def close(self) -> None:
        """In the background, because the client cannot close until what it still holds is sent or has expired."""

        def close() -> None:
            with suppress(errors.KafkaError):
                self.producer.close()

        threading.Thread(target=close, name="closing producer", daemon=True).start()
