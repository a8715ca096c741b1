"""Goes once nothing imports it."""

from .numbers import NOT_PLAIN, values_getter

__all__ = ["NOT_PLAIN", "values_getter"]
