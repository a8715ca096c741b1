"""Builds the engine ahead of its first use."""

from .features.context import compile_context
from .model.driver import PRECISIONS, engine


def compile_engine() -> None:
    """Compile everything that any settings need, and cache it for this CPU. What is cached already is only loaded."""
    for precision in PRECISIONS:
        engine(precision)
    compile_context()
