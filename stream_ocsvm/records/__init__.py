"""From raw records to rows of numbers, with their keys and times."""

from .batches import READ_BATCH, flatten
from .names import covers, matches, setting_for
from .samples import Sample
from .schema import MAX_NAMES, TIME_NAMES, NameProblem, as_number
from .table import NO_RECORD, History, Key, Problem, Table
from .times import epoch_seconds, plain

__all__ = [
    "MAX_NAMES",
    "NO_RECORD",
    "READ_BATCH",
    "TIME_NAMES",
    "History",
    "Key",
    "NameProblem",
    "Problem",
    "Sample",
    "Table",
    "as_number",
    "covers",
    "epoch_seconds",
    "flatten",
    "matches",
    "plain",
    "setting_for",
]
