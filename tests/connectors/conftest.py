import os
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from stream_ocsvm_connectors.cli import main

from tests.connectors.commands import Process, Result
from tests.connectors.receivers import Alertmanager, Hook


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@contextmanager
def _as_stdin(data):
    Path("stdin").write_bytes(data.encode() if isinstance(data, str) else data)
    before = os.dup(0)
    with open("stdin", "rb") as file:
        os.dup2(file.fileno(), 0)
    try:
        yield
    finally:
        os.dup2(before, 0)
        os.close(before)


@pytest.fixture
def run(folder, capfd):
    """Runs a command line in this process, which spares a test the seconds that imports take."""

    def run(*arguments, stdin="", code=0):
        with _as_stdin(stdin):
            exit_code = main(list(map(str, arguments)))
        result = Result(*capfd.readouterr())
        assert exit_code == code, result.err
        return result

    return run


@pytest.fixture
def start(folder):
    """Starts a command line as a process of its own."""
    with ExitStack() as cleanup:
        yield lambda *arguments, **streams: cleanup.enter_context(Process(arguments, **streams))


@pytest.fixture
def hook():
    with Hook() as server:
        yield server


@pytest.fixture
def alertmanager(program, tmp_path, monkeypatch):
    monkeypatch.setenv("STREAM_OCSVM_MIN_FIRING", "1ms")  # it notifies at once, so no end need be held back
    with Hook() as notified, Alertmanager(program("prometheus-alertmanager", "alertmanager"), tmp_path, notified) as it:
        yield it
