"""Turns Ctrl-C, SIGTERM and SIGHUP into a request to stop, so that a batch is never cut in half."""

import logging
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from queue import SimpleQueue
from types import FrameType

log = logging.getLogger(__name__)

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Stop:
    def __init__(self) -> None:
        self.by: signal.Signals | None = None
        self._asked = threading.Event()

    def is_asked(self) -> bool:
        return self.by is not None

    def wait(self, seconds: float) -> None:
        """Sleep, but wake when asked to stop."""
        self._asked.wait(seconds)

    def wake(self) -> None:
        self._asked.set()


def _abandon(last_words: str) -> None:
    log.error("%s", last_words)
    os._exit(1)  # the main thread is in a call that cannot be interrupted


@contextmanager
def on_signals(timeout: float | None = None, last_words: str | None = None) -> Iterator[Stop]:
    """The same signal again ends the process at once, and so does taking longer than `timeout` to stop.

    With `last_words` the process then logs them and exits with 1. Without, it dies of the signal.
    """
    stop, finished = Stop(), threading.Event()
    requests: SimpleQueue[bool] = SimpleQueue()  # unlike an event, safe to use in a signal handler

    def ask(number: int, frame: FrameType | None) -> None:
        if stop.by == number:  # the run is stuck, perhaps on a reader that does not read
            if last_words:
                _abandon(last_words)
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        stop.by = signal.Signals(number)
        requests.put(True)

    def supervise() -> None:
        if requests.get():
            stop.wake()
            if not finished.wait(timeout):
                _abandon(last_words or f"Did not stop within {timeout} s.")

    # nohup ignores SIGHUP on purpose.
    wanted = [one for one in _SIGNALS if one != signal.SIGHUP or signal.getsignal(one) != signal.SIG_IGN]
    before = {number: signal.signal(number, ask) for number in wanted}
    threading.Thread(target=supervise, name="stopping", daemon=True).start()
    try:
        yield stop
    finally:
        finished.set()
        requests.put(False)
        for number, handler in before.items():
            signal.signal(number, handler)
