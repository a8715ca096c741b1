"""Writes from a forked copy of this process, so that a large snapshot neither pauses it nor doubles its memory."""

import gc
import os
import signal
import warnings
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import BinaryIO, NoReturn

LONGEST_SECONDS = 3600
_UNEXPLAINED = 255  # as an exit status; the others are values of errno


class ForkedWriter:
    """Runs `write(file)` on memory as it is now. `write` must take no lock that another thread may hold."""

    def __init__(self, write: Callable[[BinaryIO], object], descriptor: int) -> None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # of such locks
            self._pid = os.fork()
        if not self._pid:
            _run(write, descriptor)
        self.cancel = weakref.finalize(self, _kill, self._pid)

    def has_finished(self, waits: bool = False) -> bool:
        """Raise `OSError` if it has failed. Once it has ended, do not ask again."""
        try:
            pid, status = os.waitpid(self._pid, 0 if waits else os.WNOHANG)
        except ChildProcessError:  # SIGCHLD is ignored, so only what it wrote can tell how it went
            pid, status = self._pid, 0
        if not pid:
            return False
        self.cancel.detach()
        if code := os.waitstatus_to_exitcode(status):
            cause = os.strerror(code) if 0 < code < _UNEXPLAINED else f"Its writer ended with status {code}"
            raise OSError(code, cause)
        return True


def _run(write: Callable[[BinaryIO], object], descriptor: int) -> NoReturn:
    code = _UNEXPLAINED
    try:
        gc.disable()  # a collection would touch, and so copy, every page of objects
        # If the parent is killed, its locks, ports and pipes must be free at once.
        os.closerange(0, descriptor)
        os.closerange(descriptor + 1, os.sysconf("SC_OPEN_MAX"))
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(LONGEST_SECONDS)
        with open(descriptor, "wb") as file:
            write(file)
        code = 0
    except OSError as error:
        code = error.errno or _UNEXPLAINED
    finally:
        os._exit(code)


def _kill(pid: int) -> None:
    with suppress(ProcessLookupError, ChildProcessError):
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
