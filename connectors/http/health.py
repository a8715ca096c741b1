"""Liveness and readiness."""

import time

UNREADY_AFTER_SECONDS = 10
DEAD_AFTER_SECONDS = 600  # longer than any wait for a broker, so that an outage is no reason to restart


class Health:
    def __init__(self) -> None:
        self.report(["Starting"])

    def report(self, obstacles: list[str]) -> None:
        """Called on each turn of the main loop, with whatever stands in the way of readiness."""
        self._obstacles, self._reported_at = obstacles, time.monotonic()

    def _stall(self, limit: float) -> list[str]:
        seconds = time.monotonic() - self._reported_at
        return [f"No progress for {seconds:.0f} s"] if seconds > limit else []

    def against_liveness(self) -> list[str]:
        return self._stall(DEAD_AFTER_SECONDS)

    def against_readiness(self) -> list[str]:
        return self._obstacles + self._stall(UNREADY_AFTER_SECONDS)
