"""Where records come from, in the words of that kind of input."""

from dataclasses import dataclass, field
from typing import Any, Self


@dataclass(frozen=True)
class Origin:
    """A record's place is a number: by default its line, and in a partition its offset."""

    name: str = ""  # tells this input from others that are read beside it
    unit: str = "line"
    noun: str = "line"  # what stands at a place
    shared: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of_partition(cls, topic: str, partition: int) -> Self:
        return cls(f"{topic}:{partition}", "offset", "message", {"topic": topic, "partition": partition})

    def source(self, place: int) -> dict[str, Any]:
        """The `source` of an output line."""
        return {**self.shared, self.unit: place}

    def describe(self, place: int) -> str:
        """The start of a sentence about a place."""
        return f"{self.name} {self.unit} {place}" if self.name else f"{self.unit.capitalize()} {place}"

    def about(self, message: str) -> str:
        """A message about the whole input."""
        return f"{self.name}: {message}" if self.name else message


LINES = Origin()
