"""How state is stored, and how older formats are brought up to date."""

from .forking import ForkedWriter
from .journal import is_snapshot_due

__all__ = ["ForkedWriter", "is_snapshot_due"]
