"""What the daemon has been asked to do, checked and loaded before it connects."""

import logging
from dataclasses import dataclass
from typing import Self

from stream_ocsvm import Monitor, SettingsError

from ..pipeline import storage
from ..pipeline.settings import Settings
from .credentials import require_usable
from .decoding import MessageDecoder
from .layout import Reading
from .settings import KafkaSettings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Configuration:
    settings: Settings
    kafka: KafkaSettings
    seed: Monitor | None
    decoder: MessageDecoder

    @classmethod
    def checked(cls, settings: Settings, kafka: KafkaSettings) -> Self:
        require_usable(kafka.admin_options())
        seed = storage.load(settings.model) if settings.model else None
        configuration = cls(settings, kafka, seed, MessageDecoder(settings, kafka))
        key = configuration.new_monitor().settings.key
        if kafka.use_message_key and key is not None:
            raise SettingsError(
                f"kafka.use_message_key is on, but the settings or the starting model name the key field {key!r}. "
                "Keep one of the two."
            )
        if settings.state is not None:
            log.warning("The setting 'state' is ignored: the daemon keeps its state in %r.", kafka.state_topic)
        return configuration

    def new_monitor(self) -> Monitor:
        return Monitor(self.settings.for_monitor(), self.seed)

    def decoder_for(self, reading: Reading) -> MessageDecoder:
        if reading == self.decoder.reading:
            return self.decoder
        return MessageDecoder(self.settings.model_copy(update=reading._asdict()), self.kafka)

    def http_address(self) -> tuple[str, int] | None:
        """What [kafka] gives comes before the settings that `watch` has too."""
        port = self.settings.http_port if self.kafka.http_port is None else self.kafka.http_port
        host = self.kafka.http_host if "http_host" in self.kafka.model_fields_set else self.settings.http_host
        return None if port is None else (host, port)
