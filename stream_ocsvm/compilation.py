"""Builds the engine ahead of its first use."""

from .engine.context import aspects, surprise
from .engine.runtime.compiler import entry_point
from .engine.sensors import gauges
from .engine.series import evidence, readings
from .engine.waveforms import judging
from .model.driver import PRECISIONS, engine


def compile_engine() -> None:
    """Compile everything that any settings need, and cache it for this CPU. What is cached already is only loaded."""
    for precision in PRECISIONS:
        engine(precision)
    for program in (aspects, surprise, readings, evidence, gauges, judging):
        entry_point(program.run, "void(int64)")
