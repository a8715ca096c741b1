"""The daemon's log on stderr: one line for each message, as text or JSON, with secrets struck out."""

import logging
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

import orjson

from ..text import messages


class _Lines(logging.Formatter):
    def __init__(self, is_json: bool, secrets: Collection[str]) -> None:
        super().__init__()
        self._is_json, self._secrets = is_json, sorted(secrets, key=len, reverse=True)

    def format(self, record: logging.LogRecord) -> str:
        message = record.getMessage()
        if record.exc_info:
            message += f"\n{self.formatException(record.exc_info)}"
        for secret in self._secrets:
            message = message.replace(secret, "***")
        message, level = messages.printable(messages.with_flags(message)), record.levelname.lower()
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        if self._is_json:
            return orjson.dumps({"time": time, "level": level, "logger": record.name, "message": message}).decode()
        return f"{time} {level}: {message}"


@contextmanager
def daemon_log(log_format: str, level: str, secrets: Collection[str]) -> Iterator[None]:
    handler = logging.StreamHandler()
    handler.setFormatter(_Lines(log_format == "json", secrets))
    wanted: dict[str | None, tuple[logging.Handler, str]] = dict.fromkeys(messages.LOGGERS, (handler, level.upper()))
    # The client logs each retry as an error, and at its own debug level whole requests, credentials and all.
    wanted["kafka"] = (handler, "INFO") if level == "debug" else (logging.NullHandler(), "WARNING")
    before = [(logger, logger.handlers, logger.level) for logger in map(logging.getLogger, wanted)]
    for name, (own_handler, own_level) in wanted.items():
        logging.getLogger(name).handlers = [own_handler]
        logging.getLogger(name).setLevel(own_level)
    try:
        yield
    finally:
        for logger, handlers, old_level in before:
            logger.handlers = handlers
            logger.setLevel(old_level)
