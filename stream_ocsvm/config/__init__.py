"""Parameters and settings: their ranges, defaults and spellings."""

from . import durations
from .false_incidents import false_incidents_per_day
from .parameters import MAX_FEATURES, OrNone, Parameters, Span, describe, suggestion
from .settings import Emit, MonitorSettings, Names, pairs
from .views import WAVEFORM_VIEWS

__all__ = [
    "MAX_FEATURES",
    "WAVEFORM_VIEWS",
    "Emit",
    "MonitorSettings",
    "Names",
    "OrNone",
    "Parameters",
    "Span",
    "describe",
    "durations",
    "false_incidents_per_day",
    "pairs",
    "suggestion",
]
