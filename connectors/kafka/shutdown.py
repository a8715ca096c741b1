"""Turns SIGTERM and Ctrl-C into a request to stop, with a limit on how long stopping may take."""

import logging
import os
import signal
import threading
from contextlib import suppress
from queue import Empty, SimpleQueue

log = logging.getLogger(__name__)


def stop_on_signals(timeout: float) -> threading.Event:
    """Return an event that the first signal sets. A second signal, or the timeout, ends the process."""
    stop = threading.Event()
    signals: SimpleQueue[int] = SimpleQueue()  # unlike an event, safe to use in a signal handler

    def watch() -> None:
        log.info("Stopping on %s.", signal.Signals(signals.get()).name)
        stop.set()
        with suppress(Empty):
            signals.get(timeout=timeout)
        log.error("Stopped without a last snapshot. Nothing is lost: the next owner goes on from the last commit.")
        os._exit(1)  # the main thread is in a call that cannot be interrupted

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda number, _: signals.put(number))
    threading.Thread(target=watch, name="shutdown", daemon=True).start()
    return stop
