"""How long to wait before trying an outside service again."""

import random

FIRST_SECONDS, LONGEST_SECONDS = 0.5, 30.0


class Backoff:
    """Each wait is twice the last, up to a limit. Chance shortens it a little, so that replicas fall out of step."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._seconds = FIRST_SECONDS

    def next_wait(self) -> float:
        seconds, self._seconds = self._seconds, min(2 * self._seconds, LONGEST_SECONDS)
        return seconds * random.uniform(0.8, 1.0)
