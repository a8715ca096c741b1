import os
import shutil
import signal

import pytest


def pytest_configure():
    # Under nohup, children would inherit an ignored SIGHUP. A handler they do not inherit.
    if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: None)


@pytest.fixture(autouse=True)
def no_settings_from_the_shell(monkeypatch):
    for name in list(os.environ):
        if name.upper().startswith("STREAM_OCSVM_"):
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def program():
    """Finds a system program. Without it the test is skipped, except in CI."""

    def find(*names):
        if path := next(filter(None, map(shutil.which, names)), None):
            return path
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{names[0]} is not installed")

    return find
