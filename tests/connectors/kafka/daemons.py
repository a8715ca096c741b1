"""The daemon as a real process."""

import json
import multiprocessing
import os
import re
import sys
import urllib.error
import urllib.request
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families
from stream_ocsvm_connectors.cli import launch

from .waiting import PATIENCE, wait_until

COMMAND = [sys.executable, "-m", "stream_ocsvm_connectors"]

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload([__name__, f"{__package__}.preloaded"])


def _toml(table, prefix=""):
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _toml(value, f"{prefix}{name}.")
        elif value is not None:
            yield f"{prefix}{name} = {json.dumps(value)}\n"


def _become_daemon(folder, arguments, variables, is_cold):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    for descriptor, name in ((1, "stdout"), (2, "stderr")):
        with open(name, "wb") as file:
            os.dup2(file.fileno(), descriptor)
    if is_cold:
        os.execv(COMMAND[0], [*COMMAND, *arguments])
    sys.argv[1:] = arguments
    sys.exit(launch())


class Daemon:
    """Runs in an empty folder of its own, so no two share anything but the broker.

    A cold one starts a new interpreter. A piped one writes to `pipe`, which the test must read or close.
    """

    def __init__(self, folder: Path, config, command, variables=None, is_cold=False, is_piped=False):
        folder.mkdir()
        (folder / "kafka.toml").write_text("".join(_toml(config)))
        self._log, self._output = folder / "stderr", folder / "stdout"
        self._log.touch()
        (os.mkfifo if is_piped else Path.touch)(self._output)
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("STREAM_OCSVM_")}
        arguments = [*map(str, command), "--config", "kafka.toml"]
        self.process = _FORKS.Process(
            target=_become_daemon, args=(folder, arguments, inherited | (variables or {}), is_cold)
        )
        self.process.start()
        self.pipe = self._output.open("rb") if is_piped else None

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    @property
    def output(self):
        return [json.loads(line) for line in self._output.read_bytes().splitlines()]

    def wait_for_log(self, pattern):
        return wait_until(lambda: re.search(pattern, self.log), self)

    def get(self, path):
        """Return the status and text of one of its HTTP routes."""
        address = self.wait_for_log(r"/readyz on (127\.0\.0\.1:\d+)")[1]
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            response = direct.open(f"http://{address}{path}", timeout=PATIENCE)
        except urllib.error.HTTPError as error:
            response = error
        except OSError as error:
            raise AssertionError(f"{error}\n{self.log}") from None
        with response:
            return response.status, response.read().decode()

    def metric(self, name):
        """The sum over its labels, or None if it has no sample."""
        families = text_string_to_metric_families(self.get("/metrics")[1])
        values = [each.value for family in families for each in family.samples if each.name == f"stream_ocsvm_{name}"]
        return sum(values) if values else None

    def partitions(self):
        """The numbers of those that it has loaded."""
        return re.findall(r'^stream_ocsvm_keys\{partition="(\d+)"', self.get("/metrics")[1], re.M)

    def wait_until_ready(self):
        wait_until(lambda: self.get("/readyz")[0] == 200, self)

    def signal(self, number):
        os.kill(self.process.pid, number)

    def exit_status(self):
        self.process.join(PATIENCE)
        return self.process.exitcode

    def last_words(self, status=1):
        """Wait for it to fail, and return its last error."""
        assert self.exit_status() == status, self.log
        assert "Traceback" not in self.log, self.log
        return self.log.splitlines()[-1].partition("error: ")[2]

    def stop(self):
        self.process.terminate()
        assert self.exit_status() == 0, self.log
        assert "Traceback" not in self.log, self.log

    def kill(self):
        self.process.kill()
        self.process.join()
