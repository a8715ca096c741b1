"""The short way from one dict into the engine, for `score_one` and `learn_one`."""

import math
import struct
from functools import partial
from typing import Any

from stream_ocsvm.engine.svm.state import Job
from stream_ocsvm.records.columns import Columns, Record
from stream_ocsvm.records.packing import NOT_PLAIN, values_getter

from .detector import Detector, finish
from .driver import engine


class OneRow:
    """A job of one row, kept ready for dicts that hold only known features, as numbers or None."""

    def __init__(self, detector: Detector, columns: Columns) -> None:
        self.detector, self.names, self.width = detector, dict.fromkeys(columns.order), len(columns.order)
        self.job = job = Job(room=1, width=self.width)
        job.count, job.models[0], job.times[0] = 1, detector.model.address, math.nan
        self.address = job.address
        self.run, self.marker = engine(detector.model.real)
        self.time: Any = job.times.data
        self.decision: Any = job.decision.data
        self.fill = partial(struct.Struct(f"{self.width}d").pack_into, job.rows.data, 0)
        self.values_of = values_getter(columns.order)

    def score(self, record: Record, task: int) -> float | None:
        """Run a task on the record and return its score, or None if the record is not of the plain kind."""
        # Other mappings, such as a defaultdict, can invent the keys that they are asked for.
        if type(record) is not dict or len(record) > self.width:
            return None
        try:
            self.fill(*self.values_of(record))
        except NOT_PLAIN:
            if not self._fill_with_gaps(record):
                return None
        score = self.run(self.address, task, self.marker)
        if score != score:  # NaN: the model has a request
            finish(self.job, task, [self.detector], None)
            return float(self.job.score[0])
        return score

    def _fill_with_gaps(self, record: dict[Any, Any]) -> bool:
        values = self.names | record
        try:  # an unknown name makes one value too many
            self.fill(*[math.nan if value is None else value for value in values.values()])
        except NOT_PLAIN:
            return False
        return True
