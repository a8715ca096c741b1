"""Imported once by the fork server, which saves each daemon the seconds that imports and the engine take to load."""

import stream_ocsvm_connectors.cli  # noqa: F401
from stream_ocsvm_connectors.kafka.job import Job
from stream_ocsvm_connectors.kafka.settings import KafkaSettings
from stream_ocsvm_connectors.pipeline.settings import Settings

Job(Settings.model_construct(), KafkaSettings.model_construct(), None).load_engine()
