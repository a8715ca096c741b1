"""The socket beside a state file. A connection carries one command as a line of JSON, and then its reply."""

import hashlib
import logging
import os
import socket
import socketserver
import stat
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from queue import SimpleQueue

import msgspec

from .commands import Command, Reply

log = logging.getLogger(__name__)

LONGEST_ADDRESS, LONGEST_NAME = 100, 64  # bytes; the system allows a socket's path little more than a hundred
LONGEST_COMMAND = 1 << 22
SECONDS_TO_SEND = 10


def socket_path(state: Path) -> Path:
    target = state.resolve()
    name = os.fsencode(target.name)
    stem = target.name if len(name) <= LONGEST_NAME else hashlib.blake2b(name, digest_size=8).hexdigest()
    return target.with_name(f".{stem}.sock")


@contextmanager
def _address(path: Path) -> Iterator[str]:
    """A deep folder is reached through a descriptor, whose name is short."""
    if len(os.fsencode(path)) <= LONGEST_ADDRESS:
        yield str(path)
        return
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{folder}/{path.name}"
    finally:
        os.close(folder)


class _Connection(socketserver.StreamRequestHandler):
    timeout = SECONDS_TO_SEND
    server: "Listener"

    def handle(self) -> None:
        with suppress(OSError):  # the sender has gone, and will find out for itself what became of its command
            try:
                command = msgspec.json.decode(self.rfile.readline(LONGEST_COMMAND), type=Command)
            except (ValueError, msgspec.DecodeError, RecursionError):
                reply: Reply | None = Reply("", "That is not a command. Use stream-ocsvm control.", is_refused=True)
            else:
                reply = self.server.hand_over(command)
            if reply:
                self.wfile.write(msgspec.json.encode(reply) + b"\n")


class Listener(socketserver.ThreadingUnixStreamServer):
    """Threads take the commands in, and the main loop applies them between batches."""

    daemon_threads = True

    def __init__(self, address: str) -> None:
        super().__init__(address, _Connection, bind_and_activate=False)
        self._waiting: SimpleQueue[tuple[Command, SimpleQueue[Reply | None]]] = SimpleQueue()

    def hand_over(self, command: Command) -> Reply | None:
        replies: SimpleQueue[Reply | None] = SimpleQueue()
        self._waiting.put((command, replies))
        return replies.get()

    def answer(self, obey: Callable[[Command], Reply | None]) -> None:
        """Without a reply the connection just closes, and the sender tries again."""
        while not self._waiting.empty():
            command, replies = self._waiting.get()
            reply = None
            try:
                reply = obey(command)
            finally:
                replies.put(reply)


def _permit(path: Path, state: Path) -> None:
    """Only the owner may connect, and the state's group if that may write the state."""
    mode = 0o600
    with suppress(OSError):
        if (status := state.stat()).st_mode & stat.S_IWGRP:
            os.chown(path, -1, status.st_gid)
            mode = 0o660
    path.chmod(mode)


@contextmanager
def listening(state: Path) -> Iterator[Listener | None]:
    """The caller holds the state's lock, so a socket that is already there was left by a crash."""
    path, listener = socket_path(state), None
    with ExitStack() as cleanup:
        try:
            path.unlink(missing_ok=True)
            with _address(path) as address:
                server = cleanup.enter_context(Listener(address))
                server.server_bind()
            cleanup.callback(path.unlink, missing_ok=True)
            _permit(path, state)
            server.server_activate()  # only now can anyone connect
        except OSError as error:
            log.warning(
                "Cannot listen on %s (%s), so control works only once this run has ended.", path, error.strerror
            )
        else:
            listener = server
            threading.Thread(target=server.serve_forever, args=(0.05,), name="control", daemon=True).start()
            cleanup.callback(server.answer, lambda command: None)
            cleanup.callback(server.shutdown)
        yield listener


def ask(state: Path, command: Command, timeout: float) -> Reply | None:
    """Return None if nobody listens, or the listener went away. The command may have been applied all the same."""
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(timeout)
            with _address(socket_path(state)) as address:
                connection.connect(address)
            connection.sendall(msgspec.json.encode(command) + b"\n")
            with connection.makefile("rb") as stream:
                line = stream.readline()
    except (FileNotFoundError, ConnectionError, BlockingIOError):
        return None
    return msgspec.json.decode(line, type=Reply) if line.endswith(b"\n") else None
