"""Ways to run the command line and to read what it wrote."""

import json
import os
import pty
import select
import subprocess
import sys
import termios
import time
from contextlib import suppress
from dataclasses import dataclass

COMMAND = (sys.executable, "-m", "stream_ocsvm_connectors")
PATIENCE = 90  # seconds until a test counts as hung; long enough for the engine to compile


@dataclass
class Result:
    out: str
    err: str

    @property
    def events(self):
        return [json.loads(line) for line in self.out.splitlines()]

    @property
    def lines(self):
        return [event["source"]["line"] for event in self.events]

    @property
    def verdicts(self):
        verdicts = [(event["alert"], event["score"], event["decision"]) for event in self.events]
        assert any(score for _, score, _ in verdicts), "nothing was judged, so a comparison would prove nothing"
        return verdicts


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)


class Tap:
    """Collects what comes out of a pipe or a terminal."""

    def __init__(self, descriptor):
        self._descriptor, self._data = descriptor, b""

    def _read(self):
        assert select.select([self._descriptor], [], [], PATIENCE)[0], f"nothing more came after {self._data[-500:]}"
        part = b""
        with suppress(OSError):  # how a terminal ends
            part = os.read(self._descriptor, 1 << 16)
        self._data += part
        return part

    def until(self, text):
        while text.encode() not in self._data:
            assert self._read(), f"{text!r} never came in {self._data[-2000:]}"
        return self._data.decode(errors="replace")

    def all(self):
        while self._read():
            pass
        return self._data.decode()


class Process(subprocess.Popen):
    """`on_terminal` names the streams that go to a pseudo-terminal, whose screen is `terminal`."""

    def __init__(self, arguments, on_terminal=(), **streams):
        self._keyboard, device = pty.openpty()
        termios.tcsetwinsize(device, (40, 160))
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | streams
        streams |= dict.fromkeys(on_terminal, device)
        super().__init__([*COMMAND, *map(str, arguments)], env=os.environ | {"TERM": "xterm"}, **streams)
        os.close(device)
        self.terminal = Tap(self._keyboard)
        self.out, self.err = (pipe and Tap(pipe.fileno()) for pipe in (self.stdout, self.stderr))

    def send(self, text):
        self.stdin.write(text.encode())
        self.stdin.flush()

    def type(self, text):
        os.write(self._keyboard, text.encode())

    def result(self, code=0):
        result = Result("" if not self.stdout or self.stdout.closed else self.out.all(), self.err.all())
        assert self.wait(PATIENCE) == code, result.err
        assert "Traceback" not in result.err
        return result

    def __exit__(self, *exception):
        self.kill()
        os.close(self._keyboard)
        with suppress(BrokenPipeError):
            super().__exit__(*exception)
