"""The monitor, and what it keeps for each key."""

from typing import TYPE_CHECKING, Any

from stream_ocsvm.lazy import attribute

if TYPE_CHECKING:
    from .checkpoints import CheckpointedMonitor
    from .incidents import SCHEMA_VERSION, Event
    from .outcome import Expectations, ModelWarning, Status
    from .wording import duration, explanation, figure, reasons

__all__ = [
    "SCHEMA_VERSION",
    "CheckpointedMonitor",
    "Event",
    "Expectations",
    "ModelWarning",
    "Status",
    "duration",
    "explanation",
    "figure",
    "reasons",
]
_HOMES = {
    "SCHEMA_VERSION": "incidents",
    "CheckpointedMonitor": "checkpoints",
    "Event": "incidents",
    "Expectations": "outcome",
    "ModelWarning": "outcome",
    "Status": "outcome",
    **dict.fromkeys(("duration", "explanation", "figure", "reasons"), "wording"),
}


def __getattr__(name: str) -> Any:
    return attribute(__name__, name, _HOMES)
