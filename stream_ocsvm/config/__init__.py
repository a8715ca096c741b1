"""Parameters and settings: their ranges, defaults and spellings."""

from . import durations
from .parameters import OrNone, Parameters, Span, describe, suggestion
from .settings import Emit, MonitorSettings, Names

__all__ = ["Emit", "MonitorSettings", "Names", "OrNone", "Parameters", "Span", "describe", "durations", "suggestion"]
