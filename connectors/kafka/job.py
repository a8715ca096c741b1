"""What the daemon has been asked to do, checked and loaded before it connects."""

import logging
from dataclasses import dataclass
from typing import Self

import numpy as np

from stream_ocsvm import Monitor, MonitorSettings, SettingsError

from ..pipeline import storage
from ..pipeline.settings import Settings
from .certificates import require_usable_certificates
from .settings import KafkaSettings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    settings: Settings
    kafka: KafkaSettings
    seed: Monitor | None

    @classmethod
    def checked(cls, settings: Settings, kafka: KafkaSettings) -> Self:
        require_usable_certificates(kafka.admin_options())
        job = cls(settings, kafka, storage.load(settings.model) if settings.model else None)
        key = job.new_monitor().settings.key
        if kafka.use_message_key and key is not None:
            raise SettingsError(
                f"kafka.use_message_key is on, but the settings or the starting model name the key field {key!r}. "
                "Keep one of the two."
            )
        if settings.state is not None:
            log.warning("The setting 'state' is ignored: the daemon keeps its state in %r.", kafka.state_topic)
        return job

    def new_monitor(self) -> Monitor:
        return Monitor(self.settings, self.seed)

    def load_engine(self) -> None:
        """Judge some scratch records, so that compiling does not hold up a group that we have joined."""
        ours = self.new_monitor().settings
        needs_context = ours.views != ("value",) or ours.counters
        scratch = MonitorSettings.checked(
            **ours.model_dump(include={"algorithm", "kernel", "nu", "tol"}),
            views=("value", "mean:2") if needs_context else ("value",),
            warmup=16,
        )
        logging.disable(logging.INFO)  # or the monitor would announce the scratch field
        try:
            Monitor(scratch).process([{"x": value} for value in np.sin(np.arange(64)).tolist()])
        finally:
            logging.disable(logging.NOTSET)
