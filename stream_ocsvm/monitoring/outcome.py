"""What the monitor hands back."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.records import Problem, Table

from .incidents import Event
from .view_models import Bands


@dataclass
class Outcome:
    """What came of a batch. The arrays have an entry for each row of `table`: a usable record, or a window."""

    events: list[Event]
    causes: list[int]  # for each event, the index of the record that caused it
    alerts: int
    score: Array
    decision: Array
    table: Table
    excess: Array = field(default_factory=lambda: np.empty(0))
    incidents: list[Event] = field(default_factory=list)  # every line about an incident, whatever is emitted
    incident_causes: list[int] = field(default_factory=list)
    bands: Bands | None = None

    @property
    def rejected(self) -> list[Problem]:
        """The index and cause of each record that could not be used."""
        return self.table.rejected

    @property
    def flawed(self) -> list[Problem]:
        """The same for records that were judged, but with a value that had to count as missing."""
        return self.table.flawed


class Status(NamedTuple):
    open_incidents: list[Event]
    warm_keys: int
    warming_keys: int


def joined(parts: Sequence[Outcome]) -> Outcome:
    """Return the outcomes of consecutive tables as one."""
    table = Table.joined([part.table for part in parts])
    return Outcome(
        [event for part in parts for event in part.events],
        [cause for part in parts for cause in part.causes],
        sum(part.alerts for part in parts),
        np.concatenate([part.score for part in parts]),
        np.concatenate([part.decision for part in parts]),
        table,
        np.concatenate([part.excess for part in parts]),
        [event for part in parts for event in part.incidents],
        [cause for part in parts for cause in part.incident_causes],
        _joined_bands([part.bands for part in parts if part.bands], table.rows.shape[1]),
    )


def _joined_bands(parts: list[Bands], width: int) -> Bands | None:
    def widened(bands: Bands) -> Array:
        return np.pad(bands, ((0, 0), (0, 0), (0, width - bands.low.shape[1])), constant_values=np.nan)

    return Bands(*np.concatenate([widened(bands) for bands in parts], axis=1)) if parts else None
