"""Streaming anomaly detection with an incremental one-class SVM."""

from typing import TYPE_CHECKING, Any

from . import moved
from .errors import InputError, SettingsError, SettingsMismatch, SnapshotError, StreamOcsvmError
from .lazy import attribute

if TYPE_CHECKING:
    from .compilation import compile_engine
    from .config.settings import MonitorSettings
    from .features.transformer import TimeContext
    from .model.ensemble import OneClassEnsemble
    from .model.estimators import SVDD, OneClassSVM, Verdicts
    from .monitoring.loading import load
    from .monitoring.monitor import Monitor
    from .monitoring.outcome import Outcome

__version__ = "0.3.0"

moved.install()

_HOMES = {
    "compile_engine": "compilation",
    "OneClassEnsemble": "model.ensemble",
    "OneClassSVM": "model.estimators",
    "SVDD": "model.estimators",
    "Verdicts": "model.estimators",
    "load": "monitoring.loading",
    "Monitor": "monitoring.monitor",
    "Outcome": "monitoring.outcome",
    "MonitorSettings": "config.settings",
    "TimeContext": "features.transformer",
}

__all__ = [
    "SVDD",
    "InputError",
    "Monitor",
    "MonitorSettings",
    "OneClassEnsemble",
    "OneClassSVM",
    "Outcome",
    "SettingsError",
    "SettingsMismatch",
    "SnapshotError",
    "StreamOcsvmError",
    "TimeContext",
    "Verdicts",
    "compile_engine",
    "load",
]


def __getattr__(name: str) -> Any:
    return attribute(__name__, name, _HOMES)


def __dir__() -> list[str]:
    return __all__
