"""Goes once the monitor imports from `model` and `driver`."""

from .driver import Scores, run_rows
from .model import Model as Detector

__all__ = ["Detector", "Scores", "run_rows"]
