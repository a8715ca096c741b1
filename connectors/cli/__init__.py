"""The command line."""

from .commands import launch, main

__all__ = ["launch", "main"]
