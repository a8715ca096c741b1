"""From raw records to rows of numbers, with their keys and times."""

from stream_ocsvm.config.parameters import MAX_FEATURES

from .gathering import flatten
from .history import History
from .name_problems import NameProblem
from .names import covers, matches, setting_for
from .samples import Sample
from .schema import MAX_NAMES, TIME_NAMES, as_number
from .table import NO_RECORD, READ_BATCH, Key, Problem, Table
from .times import TimeReader, epoch_seconds, plain
from .uniform import UniformRecords

__all__ = [
    "MAX_FEATURES",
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
    "TimeReader",
    "UniformRecords",
    "as_number",
    "covers",
    "epoch_seconds",
    "flatten",
    "matches",
    "plain",
    "setting_for",
]
