"""Decides when an open incident has something new to say."""

from dataclasses import dataclass
from typing import Any

WORSE = 3.0  # times the excess that was last announced
MEMORY = 20  # a key's records after which a field that led, or a level that was reached, is news again
CLEAR_LEAD = 2.0  # times the share of the field that led before
CLEAR_EXCESS = 1.5  # nearer the threshold, noise decides which field leads
STEADY_LEAD = 5  # alerts in a row that make up for a narrow lead


@dataclass
class News:
    """What an incident's lines have said so far. Positions count the key's records."""

    level: float  # the excess that was announced
    level_at: int  # when an alert last came near it
    leaders: dict[str, int]  # the fields that were announced, each with when it last led
    highest_since: float = 0.0  # the highest excess after `level_at`
    challenger: tuple[str, int] = ("", 0)  # another field, and the alerts in a row that it has led
    updates: int = 0

    def change(self, position: int, excess: float, because: list[dict[str, Any]]) -> str | None:
        """Take in an alert. Return "lead" or "worse" if it is news."""
        is_worse = self._is_worse(position, excess)
        if because and self._takes_lead(position, excess, because):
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

    def _takes_lead(self, position: int, excess: float, because: list[dict[str, Any]]) -> bool:
        leader = because[0]["feature"]
        former = max(self.leaders, key=self.leaders.__getitem__, default=leader)
        if leader == former or position - self.leaders.get(leader, -MEMORY - 1) <= MEMORY:
            self.leaders[leader], self.challenger = position, ("", 0)
            return False
        name, run = self.challenger
        self.challenger = leader, run + 1 if name == leader else 1
        # Only the first few causes are listed, so one that is not may have had as much as the last.
        unlisted = min(because[-1]["share"], 1 - sum(cause["share"] for cause in because))
        share = next((cause["share"] for cause in because if cause["feature"] == former), unlisted)
        is_clear = excess >= CLEAR_EXCESS and because[0]["share"] >= CLEAR_LEAD * share
        return is_clear or self.challenger[1] >= STEADY_LEAD
