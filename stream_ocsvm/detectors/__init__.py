"""The detectors. They are peers: each keeps the contract in contract.py, and the policy weighs their findings."""

from typing import Any

from .categories import Categories
from .contract import Detector
from .counts import Counts
from .dropouts import Dropouts
from .forecast import Forecast
from .reference import Reference
from .sensors import Sensors
from .series import SeriesDetector
from .tolerance import Tolerance
from .views import Views
from .waveforms import Waveforms

__all__ = ["DETECTORS", "Tolerance"]

DETECTORS: list[type[Detector[Any]]] = [
    Views,
    Forecast,
    SeriesDetector,
    Counts,
    Categories,
    Sensors,
    Waveforms,
    Reference,
    Dropouts,
]
