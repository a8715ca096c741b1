"""Everything that is not a result goes to stderr, through `logging`, as plain text."""

import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from stream_ocsvm.config import MonitorSettings

LOGGERS = ("stream_ocsvm", "stream_ocsvm_connectors")

# Control characters, and those that break a line or reverse its direction.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_SETTING = re.compile(f"`({'|'.join(MonitorSettings.model_fields)})(?:=([^`]*))?`")


def with_flags(text: str) -> str:
    """The library knows no flags: where it says `ignore=row`, a user here needs --ignore row."""
    return _SETTING.sub(lambda match: f"--{match[1].replace('_', '-')} {match[2] or ''}".rstrip(), text)


def printable(text: object) -> str:
    """Spell out whatever a terminal would obey rather than show."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(text))


def printable_json(lines: bytes) -> bytes:
    """The same for JSON, in its own escapes, so that it means what it did."""
    if lines.isascii():
        return lines
    spelt = (_UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", line) for line in lines.decode().split("\n"))
    return "\n".join(spelt).encode()


class _Stderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        label = "" if record.levelno <= logging.INFO else f"{record.levelname.lower()}: "
        # Looked up each time, because a progress bar swaps sys.stderr to keep messages above itself.
        if sys.stderr is None:  # it was closed, and print would take stdout instead
            return
        with suppress(OSError):  # nobody is left to tell
            print(label + printable(with_flags(record.getMessage())), file=sys.stderr, flush=True)


@contextmanager
def shown_on_stderr() -> Iterator[None]:
    handler = _Stderr()
    loggers = [logging.getLogger(name) for name in LOGGERS]
    for logger in loggers:
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeHandler(handler)
            logger.setLevel(logging.NOTSET)


@contextmanager
def library_muted() -> Iterator[None]:
    """For work on which the library has nothing to tell that the user does not know."""
    logger = logging.getLogger(LOGGERS[0])
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)
