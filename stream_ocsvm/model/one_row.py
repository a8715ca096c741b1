"""The short way from one dict into the engine, for `score_one` and `learn_one`."""

import math
import struct
from functools import partial
from typing import Any

from stream_ocsvm.engine.state import DECISION, SCORE, Model
from stream_ocsvm.records.columns import Columns, Record
from stream_ocsvm.records.packing import NOT_PLAIN, values_getter

from .detector import Detector
from .driver import OpenJob, engine


class OneRow:
    """A job of one row, kept ready for dicts that hold only known features, as numbers or None."""

    def __init__(self, detector: Detector, columns: Columns) -> None:
        self.detector, self.names, self.width = detector, dict.fromkeys(columns.order), len(columns.order)
        self.opened = opened = OpenJob(1, self.width)
        opened.times[0] = math.nan
        self.address = opened.address
        self.model: Model | None = None  # the one whose address is in the job, kept alive by this
        self.run, self.marker = engine(detector.model.real)
        self.time: Any = opened.times.data
        self.decision: Any = opened.results[DECISION].data
        self.fill = partial(struct.Struct(f"{self.width}d").pack_into, opened.rows.data, 0)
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
        model = self.detector.model
        if model is not self.model:
            self.model = None
            self.opened.models[0] = model.address
            self.model = model
        score = self.run(self.address, task, 0, self.marker)
        if score == score:
            return score
        # NaN: the model has a request, which came either after the row or before it.
        is_done, self.model = self.opened.job.cursor, None
        self.detector.serve(self.width)
        if not is_done:
            self.opened.run(task, [self.detector], None)
        return float(self.opened.results[SCORE, 0])

    def _fill_with_gaps(self, record: dict[Any, Any]) -> bool:
        values = self.names | record
        try:  # an unknown name makes one value too many
            self.fill(*[math.nan if value is None else value for value in values.values()])
        except NOT_PLAIN:
            return False
        return True
