"""What the monitor hands back."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from stream_ocsvm.config import Emit
from stream_ocsvm.detectors.contract import Bands, Expectation, Findings, SeriesBands
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.records import Key, Problem, Table

from .incidents import Event
from .lines import RowEvent


@dataclass
class Outcome:
    """What came of a batch. The arrays have an entry for each row of `table`: a record, a window or a scrape."""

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
    series_bands: list[SeriesBands] | None = None  # in their place, by row, where rows are scrapes
    withheld: dict[int, tuple[float, str]] = field(default_factory=dict)  # as in `Findings`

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


class ModelWarning(NamedTuple):
    key: Key
    view: str
    kind: str
    message: str


class Expectations(NamedTuple):
    """Of a key's latest row."""

    labels: dict[str, str]
    excess: float
    fields: list[Expectation]


class OutcomeBuilder:
    def __init__(self, emit: Emit, wants_bands: bool) -> None:
        self.emit, self.wants_bands = emit, wants_bands
        self.read: list[Table] = []  # the tables of the batch's records
        self._judged: list[tuple[Table, Findings]] = []
        self._records: list[tuple[int, Event]] = []  # each line, after the index of the record that caused it
        self._incidents: list[tuple[int, bool, Event]] = []

    def add(self, table: Table, verdicts: Findings, records: dict[int, Event], incidents: list[RowEvent]) -> None:
        self._judged.append((table, verdicts))
        if records:
            self._records += zip(table.used[list(records)].tolist(), records.values(), strict=True)
        self._incidents += [(table.used.item(row), True, line) for row, line in incidents]

    def add_incident(self, record: int, line: Event) -> None:
        """Add a line that no verdict caused. It goes before those that did, at the same record."""
        self._incidents.append((record, False, line))

    def finish(self, width: int) -> Outcome:
        """`width` is that of the rows, if there were none."""
        judged = self._judged or [(Table.empty(width), Findings.unscored(0))]
        table, verdicts = judged[0] if len(judged) == 1 else _joined(judged)
        if len(self.read) != 1 or table is not self.read[0]:
            table.consumed, table.rejected, table.flawed = (
                sum(read.consumed for read in self.read),
                [problem for read in self.read for problem in read.rejected],
                [problem for read in self.read for problem in read.flawed],
            )
        alerts = sum(len(found.because) for _, found in judged)
        outcome = Outcome([], [], alerts, verdicts.score, verdicts.decision, table, verdicts.excess, [], [])
        outcome.bands, emitted = verdicts.bands if self.wants_bands else None, self._records
        outcome.withheld = verdicts.withheld
        if self.wants_bands and any(found.series_bands for _, found in judged):
            outcome.series_bands = [own for _, found in judged for own in found.series_bands or ()]
        if self._incidents or self.emit in ("incidents", "updates"):
            incidents = [(record, line) for record, _, line in sorted(self._incidents, key=itemgetter(0, 1))]
            outcome.incident_causes, outcome.incidents = [at for at, _ in incidents], [line for _, line in incidents]
            if self.emit in ("incidents", "updates"):
                emitted = [own for own in incidents if self.emit == "updates" or own[1]["type"] != "incident_updated"]
        if emitted:
            outcome.causes, outcome.events = [at for at, _ in emitted], [line for _, line in emitted]
        return outcome


def _joined(parts: Sequence[tuple[Table, Findings]]) -> tuple[Table, Findings]:
    table = Table.joined([table for table, _ in parts])
    found = Findings(*np.concatenate([(own.score, own.decision, own.excess) for _, own in parts], axis=1))
    for start, (_, own) in zip(accumulate((len(own.score) for _, own in parts), initial=0), parts, strict=False):
        found.withheld.update((start + row, told) for row, told in own.withheld.items())

    def widened(bands: Bands) -> Array:
        return np.pad(bands, ((0, 0), (0, 0), (0, table.rows.shape[1] - bands.low.shape[1])), constant_values=np.nan)

    if bands := [widened(own.bands) for _, own in parts if own.bands]:
        found.bands = Bands(*np.concatenate(bands, axis=1))
    return table, found
