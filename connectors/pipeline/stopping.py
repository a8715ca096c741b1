"""Turns Ctrl-C and SIGTERM into a request to stop, so that a batch is never cut in half."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import FrameType

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@dataclass
class Stop:
    by: signal.Signals | None = None

    def is_asked(self) -> bool:
        return self.by is not None


@contextmanager
def on_signals() -> Iterator[Stop]:
    stop = Stop()

    def ask(number: int, frame: FrameType | None) -> None:
        if stop.by == number:  # asked twice: the run is stuck, perhaps on a reader that does not read
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        stop.by = signal.Signals(number)

    # nohup ignores SIGHUP on purpose.
    wanted = [one for one in _SIGNALS if one != signal.SIGHUP or signal.getsignal(one) != signal.SIG_IGN]
    before = {number: signal.signal(number, ask) for number in wanted}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
