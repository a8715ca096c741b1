"""From raw records to rows of numbers, with their keys and times."""

from stream_ocsvm.config.parameters import MAX_FEATURES

from .columns import Columns, Record, as_record
from .gathering import flatten
from .history import History, HistoryBuilder
from .name_problems import NameProblem, name_problems
from .names import any_covers, covers, listed, matches, setting_for
from .packing import NOT_PLAIN, values_getter
from .per_key import PerKey
from .reader import RecordReader
from .samples import Sample
from .schema import MAX_NAMES, TIME_NAMES, Schema, as_number
from .table import NO_RECORD, READ_BATCH, Key, Problem, Table
from .times import TimeReader, epoch_seconds, plain, uniform_seconds
from .uniform import UniformRecords

__all__ = [
    "MAX_FEATURES",
    "MAX_NAMES",
    "NOT_PLAIN",
    "NO_RECORD",
    "READ_BATCH",
    "TIME_NAMES",
    "Columns",
    "History",
    "HistoryBuilder",
    "Key",
    "NameProblem",
    "PerKey",
    "Problem",
    "Record",
    "RecordReader",
    "Sample",
    "Schema",
    "Table",
    "TimeReader",
    "UniformRecords",
    "any_covers",
    "as_number",
    "as_record",
    "covers",
    "epoch_seconds",
    "flatten",
    "listed",
    "matches",
    "name_problems",
    "plain",
    "setting_for",
    "uniform_seconds",
    "values_getter",
]
