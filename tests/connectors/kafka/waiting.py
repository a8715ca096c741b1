"""Tests wait on conditions, never for a set time."""

import time

PATIENCE = 180  # seconds; only a failing test waits this long


def wait_until(condition, *daemons, pause=0.02):
    """Return the condition's first true value. Fails early, with its log, if one of the daemons ends."""
    deadline = time.monotonic() + PATIENCE
    while True:
        are_alive = all(daemon.process.is_alive() for daemon in daemons)
        if value := condition():
            return value
        assert are_alive and time.monotonic() < deadline, "\n".join(["gave up", *(daemon.log for daemon in daemons)])
        time.sleep(pause)
