"""The monitor, and what it keeps for each key."""

from typing import TYPE_CHECKING, Any

from stream_ocsvm.lazy import attribute

if TYPE_CHECKING:
    from .health import ModelWarning
    from .incidents import SCHEMA_VERSION, Event
    from .monitor import Monitor
    from .outcome import Outcome, Status
    from .view_models import Bands

__all__ = ["SCHEMA_VERSION", "Bands", "Event", "ModelWarning", "Monitor", "Outcome", "Status"]

_HOMES = {
    "SCHEMA_VERSION": "incidents",
    "Bands": "view_models",
    "Event": "incidents",
    "ModelWarning": "health",
    "Monitor": "monitor",
    "Outcome": "outcome",
    "Status": "outcome",
}


def __getattr__(name: str) -> Any:
    return attribute(__name__, name, _HOMES)
