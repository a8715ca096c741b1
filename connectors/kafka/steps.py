"""What happens to a partition's monitor between its records: commands, idle time, and the end of a pause.

The input topic cannot tell a new owner of these, so they are logged in the state topic, and replayed with the records.
"""

from collections import deque
from collections.abc import Callable, Iterator, Mapping

from .layout import Entry, Part, Step


class StepLog:
    """`entries` are those that the commit names, oldest first, and `count` is of the steps that the snapshot has."""

    def __init__(self, entries: Mapping[Part, Entry], count: int, write: Callable[[Entry], Part]) -> None:
        self.count = count  # of the steps that the monitor has taken, not counting those that are unwritten
        self._write = write
        self._ends = {part: entry.first + len(entry.steps) for part, entry in entries.items()}
        self._ahead = deque(step for entry in entries.values() for step in entry.steps[max(0, count - entry.first) :])
        self._unwritten: list[Step] = []
        self._is_last_quiet = False

    @property
    def parts(self) -> list[Part]:
        """Of the entries that the snapshot lacks."""
        return list(self._ends)

    @property
    def latest(self) -> Part | None:
        return next(reversed(self._ends), None)

    @property
    def next_offset(self) -> int | None:
        """At which a replay has a step to take."""
        return self._ahead[0].offset if self._ahead else None

    def replay(self, offset: float, count: int | None = None) -> Iterator[Step]:
        """Yield the steps up to an offset, or only as many as bring the total to `count`."""
        while self._ahead and self._ahead[0].offset <= offset and (count is None or self.count < count):
            self.count += 1
            yield self._ahead.popleft()

    def add(self, step: Step, is_quiet: bool = False) -> None:
        """A quiet step is idle time in which nothing was judged. A run of those is one step, however long it lasts."""
        if is_quiet and self._is_last_quiet and self._unwritten[-1].offset == step.offset:
            step.idle += self._unwritten.pop().idle
        self._unwritten.append(step)
        self._is_last_quiet = is_quiet

    def write(self, position: int | None = None) -> None:
        """Before a snapshot, or before a commit of `position`, which can do without a quiet step at that offset."""
        steps = self._unwritten
        if steps and not (len(steps) == 1 and self._is_last_quiet and steps[0].offset == position):
            part = self._write(Entry(self.latest, self.count, steps))
            self.count = self._ends[part] = self.count + len(steps)
            self._unwritten, self._is_last_quiet = [], False

    def forget(self, count: int) -> None:
        """A snapshot has taken the place of so many steps."""
        self._ends = {part: end for part, end in self._ends.items() if end > count}
