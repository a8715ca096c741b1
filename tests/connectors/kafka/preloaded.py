"""Imported once by the fork server, which saves each daemon the seconds that imports and the engine take to load."""

import stream_ocsvm_connectors.cli
import stream_ocsvm_connectors.kafka  # noqa: F401

from stream_ocsvm import compile_engine

compile_engine()
