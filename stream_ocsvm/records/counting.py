"""Goes once nothing imports it."""

from .advice import CountingCheck

__all__ = ["CountingCheck"]
