"""Streaming anomaly detection with an incremental one-class SVM."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import InputError, SettingsError, SettingsMismatch, SnapshotError, StreamOcsvmError

if TYPE_CHECKING:
    from .config.settings import MonitorSettings
    from .features.transformer import TimeContext
    from .model.estimators import SVDD, OneClassSVM, Verdicts
    from .monitoring.loading import load
    from .monitoring.monitor import Monitor, Outcome

__version__ = "0.1.0"

# Imported on first use, so that a program which only wants the errors or settings does not wait for Numba.
_HOMES = {
    "OneClassSVM": "model.estimators",
    "SVDD": "model.estimators",
    "Verdicts": "model.estimators",
    "load": "monitoring.loading",
    "Monitor": "monitoring.monitor",
    "Outcome": "monitoring.monitor",
    "MonitorSettings": "config.settings",
    "TimeContext": "features.transformer",
}

__all__ = [
    "SVDD",
    "InputError",
    "Monitor",
    "MonitorSettings",
    "OneClassSVM",
    "Outcome",
    "SettingsError",
    "SettingsMismatch",
    "SnapshotError",
    "StreamOcsvmError",
    "TimeContext",
    "Verdicts",
    "load",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
