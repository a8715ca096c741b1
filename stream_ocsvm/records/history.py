"""Goes once nothing imports it."""

from .table import HistoryBuilder

__all__ = ["HistoryBuilder"]
