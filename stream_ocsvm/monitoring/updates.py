"""Decides when an open incident has something new to say: it is much worse, or another field leads it."""

from dataclasses import dataclass
from typing import Any

WORSE = 3.0  # times the excess that was last announced
MEMORY = 20  # a key's records after which a field that led, or a level that was reached, is news again

# Fields that are equally odd take turns to lead by chance. So a lead is news only if it is one of these.
SUDDEN = 1.5  # times the largest part of the excess that any field has had lately
FADING = 0.997  # of that largest part, with each alert
CLEAR, CLEAR_RUN = 0.75, 3  # that share, and that many alerts in a row
LASTING_RUN = 6  # that many alerts in a row, and twice as many after each such update


@dataclass
class News:
    """What an incident's lines have said so far. Positions count the key's records."""

    level: float  # the excess that was announced
    level_at: int  # when an alert last came near it
    leaders: dict[str, int]  # the fields that were announced, each with when it last led
    largest_part: float  # of the excess, that one field has had lately
    highest_since: float = 0.0  # the highest excess after `level_at`
    challenger: tuple[str, int] = ("", 0)  # another field, and the alerts in a row that it has led
    lasting_run: int = LASTING_RUN
    updates: int = 0

    @classmethod
    def of_opening(cls, position: int, excess: float, because: list[dict[str, Any]]) -> "News":
        return cls(excess, position, {cause["feature"]: position for cause in because[:1]}, excess)

    def change(self, position: int, excess: float, because: list[dict[str, Any]]) -> str | None:
        """Take in an alert. Return "lead" or "worse" if it is news."""
        is_worse = self._is_worse(position, excess)
        if because and self._takes_lead(position, excess, because[0]["feature"], because[0]["share"], is_worse):
            return "lead"
        return "worse" if is_worse else None

    def announce(self, position: int, excess: float, because: list[dict[str, Any]]) -> None:
        self.updates += 1
        self.level, self.level_at, self.highest_since = max(self.level, excess), position, 0.0
        recent = {name: led for name, led in self.leaders.items() if position - led <= MEMORY}
        self.leaders = recent | {cause["feature"]: position for cause in because[:1]}

    def _is_worse(self, position: int, excess: float) -> bool:
        if position - self.level_at > MEMORY:  # it has eased, so a second fault like the first is news too
            self.level, self.level_at, self.highest_since = self.highest_since or self.level, position, 0.0
        if excess * WORSE > self.level:
            self.level_at, self.highest_since = position, 0.0
        else:
            self.highest_since = max(self.highest_since, excess)
        return excess >= WORSE * self.level

    def _takes_lead(self, position: int, excess: float, leader: str, share: float, is_worse: bool) -> bool:
        is_sudden = is_worse or excess * share >= SUDDEN * self.largest_part
        self.largest_part = max(excess * share, self.largest_part * FADING)
        former = max(self.leaders, key=self.leaders.__getitem__, default=leader)
        if leader == former or position - self.leaders.get(leader, -MEMORY - 1) <= MEMORY:
            self.leaders[leader], self.challenger = position, ("", 0)
            return False
        run = self.challenger[1] + 1 if self.challenger[0] == leader else 1
        self.challenger = leader, run
        if is_sudden or (share >= CLEAR and run >= CLEAR_RUN):
            return True
        if is_lasting := run >= self.lasting_run:
            self.lasting_run *= 2
        return is_lasting
