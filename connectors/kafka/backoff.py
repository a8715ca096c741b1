"""How long to wait before trying again."""

import random

FIRST_SECONDS, LONGEST_SECONDS = 0.5, 30.0


class Backoff:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._seconds = FIRST_SECONDS

    def next_wait(self) -> float:
        seconds, self._seconds = self._seconds, min(2 * self._seconds, LONGEST_SECONDS)
        return seconds * random.uniform(0.8, 1.2)
