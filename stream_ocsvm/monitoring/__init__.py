"""The monitor, and what it keeps for each key."""

from typing import TYPE_CHECKING, Any

from stream_ocsvm.lazy import attribute

if TYPE_CHECKING:
    from .incidents import SCHEMA_VERSION, Event
    from .monitor import Monitor, Outcome

__all__ = ["SCHEMA_VERSION", "Event", "Monitor", "Outcome"]

_HOMES = {"SCHEMA_VERSION": "incidents", "Event": "incidents", "Monitor": "monitor", "Outcome": "monitor"}


def __getattr__(name: str) -> Any:
    return attribute(__name__, name, _HOMES)
