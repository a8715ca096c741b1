"""The settings of the command line, for programs that import them."""

from .pipeline.settings import Settings

__all__ = ["Settings"]
