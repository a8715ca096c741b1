"""Stdout, which carries results and nothing else."""

import os
import select
import sys
from collections.abc import Iterable

from stream_ocsvm import StreamOcsvmError
from stream_ocsvm.monitoring import Event

from ..formats.json_lines import encode_event
from ..text.wording import sentence

_STDOUT = 1


class Output:
    """Nothing is buffered: what has been given is with the reader when the call returns."""

    def __init__(self, style: str) -> None:
        self._is_terminal = os.isatty(_STDOUT)
        self._encoding = sys.stdout.encoding if self._is_terminal else "utf-8"
        self.is_text = style == "text" or (style == "auto" and self._is_terminal)
        self.is_closed = False

    def events(self, events: list[Event]) -> None:
        if events and self.is_text:
            self.lines(map(sentence, events))
        elif events:
            self._write(b"\n".join(map(encode_event, events)) + b"\n")

    def lines(self, lines: Iterable[str]) -> None:
        self._write("".join(f"{line}\n" for line in lines).encode(errors="backslashreplace"))

    def _write(self, data: bytes) -> None:
        try:
            if self._is_terminal:  # a progress bar stands in for sys.stdout, to keep these lines above itself
                text = data.decode().encode(self._encoding, "backslashreplace").decode(self._encoding)
                print(text, end="", flush=True)
                return
            rest = memoryview(data)
            while rest:
                select.select([], [_STDOUT], [])  # the reader may have made the pipe non-blocking
                rest = rest[os.write(_STDOUT, rest) :]
        except (BrokenPipeError, ConnectionResetError):
            self.is_closed = True
        except OSError as error:
            raise StreamOcsvmError(
                f"Cannot write the results: {error.strerror}. Make room, or send stdout somewhere else."
            ) from None

    def check_reader(self) -> None:
        """Notice that the reader has gone, without waiting for the next alert to fail."""
        poll = select.poll()
        poll.register(_STDOUT, 0)
        self.is_closed |= any(flags & (select.POLLERR | select.POLLHUP) for _, flags in poll.poll(0))
