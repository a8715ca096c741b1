"""The short way from one dict into the engine, for `score_one` and `learn_one`."""

import struct
from operator import itemgetter
from typing import Any

from .columns import Columns, Record
from .detector import Detector, finish
from .engine.state import Job
from .jobs import engine


class OneRow:
    """A job of one row, kept ready for records that have exactly the known features, all numbers."""

    def __init__(self, detector: Detector, columns: Columns) -> None:
        self.detector, self.width = detector, len(columns.order)
        self.job = job = Job(room=1, width=self.width)
        job.count, job.models[0] = 1, detector.model.address
        self.run, self.marker = engine(detector.model.real)
        self.row = job.rows.data
        self.time: Any = job.times.data
        self.pack_into = struct.Struct(f"{self.width}d").pack_into
        first = columns.order[0]
        self.values_of = itemgetter(*columns.order) if self.width > 1 else lambda record: (record[first],)

    def score(self, record: Record, task: int) -> float | None:
        """Run a task on the record and return its score, or None if the record is not of the plain kind."""
        # Other mappings, such as a defaultdict, can invent the keys that they are asked for.
        if type(record) is not dict or len(record) != self.width:
            return None
        try:
            self.pack_into(self.row, 0, *self.values_of(record))
        except (KeyError, struct.error, OverflowError):
            return None
        score = self.run(self.job.address, task, self.marker)
        if score != score:  # NaN: the model has a request
            finish(self.job, task, [self.detector], None)
            return float(self.job.score[0])
        return score
