"""Stdout, which carries results and nothing else."""

import os
import select
import sys
import time
from collections.abc import Callable, Iterable

from stream_ocsvm import StreamOcsvmError
from stream_ocsvm.monitoring import Event

from ..formats.json_lines import encode_event
from ..text.messages import printable_json
from ..text.wording import sentence

SECONDS_TO_READ_ON = 2.0  # that a reader has to take the rest, once the run is asked to stop
MOST_UNWRITTEN = 16 << 20  # bytes, while there is no room for them

_STDOUT, _STDERR = 1, 2


class CannotWrite(StreamOcsvmError):
    """The lines are kept, and go out before the next."""


class Output:
    """Nothing is buffered: what has been given is with the reader when the call returns, or else in `unwritten`."""

    def __init__(self, style: str, should_stop: Callable[[], bool] = bool, shows_places: bool = True) -> None:
        self._placeless: Event = {} if shows_places else {"source": {}, "last_source": {}}  # a poll has no lines
        self._is_terminal = os.isatty(_STDOUT)
        self._encoding = sys.stdout.encoding if self._is_terminal else "utf-8"
        self.is_text = style == "text" or (style == "auto" and self._is_terminal)
        self.is_closed = False
        self._should_stop = should_stop
        self._give_up_at: float | None = None
        self._lines, self._done = b"", 0  # those that are not wholly written, and how many of their bytes are

    @property
    def unwritten(self) -> bytes:
        """From the start of a line."""
        return self._lines[self._lines.rfind(b"\n", 0, self._done) + 1 :]

    def events(self, events: list[Event]) -> None:
        if events and self.is_text:
            self.lines(sentence(event | self._placeless) for event in events)
        elif events:
            self.write(printable_json(b"\n".join(map(encode_event, events))) + b"\n")

    def lines(self, lines: Iterable[str]) -> None:
        self.write("".join(f"{line}\n" for line in lines).encode(errors="backslashreplace"))

    def write(self, lines: bytes = b"") -> None:
        if len(self._lines) - self._done < MOST_UNWRITTEN:
            self._lines += lines
        try:
            if self._is_terminal:  # a progress bar stands in for sys.stdout, to keep these lines above itself
                text = self._lines.decode().encode(self._encoding, "backslashreplace").decode(self._encoding)
                print(text, end="", flush=True)
            elif not self._write_to_reader():
                return
        except (BrokenPipeError, ConnectionResetError):
            self.is_closed = True
        except OSError as error:
            raise CannotWrite(
                f"Cannot write the results: {error.strerror}. Make room, or send stdout somewhere else."
            ) from None
        self._lines, self._done = b"", 0

    def _write_to_reader(self) -> bool:
        """Return whether all is written. A signal cuts a blocked write short, and no later one may block."""
        while self._done < len(self._lines):
            if self._give_up_at is None and self._should_stop():
                self._give_up_at = time.monotonic() + SECONDS_TO_READ_ON
            is_ready = select.select([], [_STDOUT], [], 0.1)[1]
            if is_ready:
                end = self._done + select.PIPE_BUF if self._should_stop() else None
                self._done += os.write(_STDOUT, memoryview(self._lines)[self._done : end])
            elif self._give_up_at and time.monotonic() > self._give_up_at:
                _silence_stderr_on_the_same_pipe()
                return False
        return True

    def check_reader(self) -> None:
        """Notice that the reader has gone, without waiting for the next alert to fail."""
        poll = select.poll()
        poll.register(_STDOUT, 0)
        self.is_closed |= any(flags & (select.POLLERR | select.POLLHUP) for _, flags in poll.poll(0))


def _silence_stderr_on_the_same_pipe() -> None:
    """After 2>&1, the next message would block as well."""
    if sys.stderr and os.path.sameopenfile(_STDOUT, _STDERR):
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), _STDERR)
