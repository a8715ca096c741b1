"""Goes once nothing imports it."""

from .tabulation import tabulate

__all__ = ["tabulate"]
