"""Streaming anomaly detection with an incremental one-class SVM."""

from typing import TYPE_CHECKING, Any

from . import old_pickles
from .errors import InputError, SettingsError, SettingsMismatch, SnapshotError, StreamOcsvmError
from .lazy import attribute

if TYPE_CHECKING:
    from .compilation import compile_engine
    from .config.settings import MonitorSettings
    from .features.transformer import TimeContext
    from .model.estimators import SVDD, Explanations, OneClassEnsemble, OneClassSVM, Verdicts
    from .monitoring.monitor import Monitor, load
    from .monitoring.outcome import Outcome

__version__ = "0.3.0"

old_pickles.install()

_HOMES = {
    "compile_engine": "compilation",
    "OneClassEnsemble": "model.estimators",
    "OneClassSVM": "model.estimators",
    "SVDD": "model.estimators",
    "Verdicts": "model.estimators",
    "Explanations": "model.estimators",
    "load": "monitoring.monitor",
    "Monitor": "monitoring.monitor",
    "Outcome": "monitoring.outcome",
    "MonitorSettings": "config.settings",
    "TimeContext": "features.transformer",
}

__all__ = [
    "SVDD",
    "Explanations",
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
