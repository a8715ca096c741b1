"""Goes once nothing imports it."""

from .names import flatten

__all__ = ["flatten"]
