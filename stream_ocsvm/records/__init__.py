"""From raw records to rows of numbers, with their keys and times."""

from stream_ocsvm.config.parameters import MAX_FEATURES

from .advice import NameProblem, name_problems
from .allocation import ColumnAllocator
from .columns import Columns, Record, as_record
from .names import MAX_NAMES, any_covers, covers, flatten, folded, listed, matches, setting_for
from .numbers import NOT_PLAIN, as_number, values_getter
from .reader import RecordReader
from .samples import Sample, SampleColumns, Series
from .schema import TIME_NAMES, Schema
from .scrapes import ScrapeReader
from .table import NO_RECORD, READ_BATCH, History, HistoryBuilder, Key, Problem, Table, taken
from .tabulation import UniformRecords
from .times import ParsedTimes, TimeReader, as_iso, epoch_seconds, looks_like_time, plain, uniform_seconds

__all__ = [
    "MAX_FEATURES",
    "MAX_NAMES",
    "NOT_PLAIN",
    "NO_RECORD",
    "READ_BATCH",
    "TIME_NAMES",
    "ColumnAllocator",
    "Columns",
    "History",
    "HistoryBuilder",
    "Key",
    "NameProblem",
    "ParsedTimes",
    "Problem",
    "Record",
    "RecordReader",
    "Sample",
    "SampleColumns",
    "Schema",
    "ScrapeReader",
    "Series",
    "Table",
    "TimeReader",
    "UniformRecords",
    "any_covers",
    "as_iso",
    "as_number",
    "as_record",
    "covers",
    "epoch_seconds",
    "flatten",
    "folded",
    "listed",
    "looks_like_time",
    "matches",
    "name_problems",
    "plain",
    "setting_for",
    "taken",
    "uniform_seconds",
    "values_getter",
]
