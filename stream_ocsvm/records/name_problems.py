"""Goes once nothing imports it."""

from .advice import OF_SERIES, name_problems

__all__ = ["OF_SERIES", "name_problems"]
