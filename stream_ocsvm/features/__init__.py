"""What the models see of a stream: its time context, its windows and its categories."""

from .intake import Intake

__all__ = ["Intake"]
