"""What every detector does, and what it hands back.

A detector is shared by all keys, and keeps what it learns of each in a state of its own making. It never sees another
detector's findings. Its verdicts must not depend on how rows are batched, nor on a state being stored and restored.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from stream_ocsvm.config.settings import MonitorSettings
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.gathering.gatherer import Gatherer, Rows
from stream_ocsvm.model.model import Model
from stream_ocsvm.records import History, Key

from .tolerance import Tolerance

MOST_REASONS = 3
LEAST_SHARE = 0.05  # of any reason but the first

State = TypeVar("State")
Reason = dict[str, Any]  # an entry of a line's `because`


class Bands(NamedTuple):
    """By row and field, in the fields' own units. NaN where nothing is expected yet."""

    value: Array  # as it is watched, so a counter's rate
    expected: Array
    low: Array
    high: Array


class SeriesBands(NamedTuple):
    """The same for one scrape, by series."""

    series: list[str]  # as reasons name them
    bands: Bands
    is_rate: Array


class Expectation(NamedTuple):
    """A field's latest value, and what was expected of it."""

    name: str
    labels: dict[str, str]  # its own, beside those of its key
    value: float
    expected: float
    low: float
    high: float


class Objection(NamedTuple):
    """A test that a row has failed."""

    excess: float  # 1 at the test's limit
    reason: Reason  # the policy adds its share


class Condition(NamedTuple):
    """Something that holds from one row to another, and is an incident although no row alerts for it."""

    row: int
    cause: str  # "drift" or "silence"
    subject: str  # tells it from the key's other conditions of that cause
    because: list[Reason] | None  # None where it ends
    outcome: str = "recovered"


@dataclass(slots=True)
class Findings:
    """A detector either scores each row, or tests it and lists the objections. Some do both."""

    score: Array  # high is unusual
    decision: Array  # negative is an alert, and 0 is no verdict
    excess: Array  # 0 for a typical row and 1 at the threshold; NaN is no verdict
    because: dict[int, list[Reason]] = field(default_factory=dict)  # by row that alerts
    evidence: dict[int, Any] = field(default_factory=dict)  # likewise, plain data for `accept`
    adapted: set[int] = field(default_factory=set)  # rows at which a change became the new normal
    ended: dict[int, str] = field(default_factory=dict)  # the outcome of an anomaly that is over just before a row
    withheld: dict[int, tuple[float, str]] = field(default_factory=dict)  # by row: its excess, and why it is no alert
    bands: Bands | None = None
    series_bands: list[SeriesBands] | None = None  # by row, where rows are scrapes
    objections: dict[int, list[Objection]] = field(default_factory=dict)
    conditions: list[Condition] = field(default_factory=list)

    @classmethod
    def unscored(cls, count: int) -> "Findings":
        return cls(np.zeros(count), np.zeros(count), np.full(count, np.nan))

    @classmethod
    def of_conditions(cls, count: int, conditions: list[Condition]) -> "Findings | None":
        """For a detector that scores nothing. None if there are none."""
        return replace(cls.unscored(count), conditions=conditions) if conditions else None

    def withdraw(self, row: int, cause: str) -> None:
        """Put a row that alerted just on the threshold, because of "tolerance" or "chance"."""
        self.withheld[row] = self.excess.item(row), cause
        del self.because[row]
        self.score[row] += self.decision[row]
        self.decision[row], self.excess[row] = 0.0, 1.0


def lowest(found: Sequence[Findings]) -> Findings:
    """Take each row's verdict and reasons from the lowest decision. Its evidence is a list, with an entry for each."""
    first = found[0]
    if len(found) == 1:
        first.evidence = {row: [own] for row, own in first.evidence.items()}
        return first
    answers = np.array([(own.score, own.decision, own.excess) for own in found])
    deciding = np.where(np.isnan(answers[:, 2]), np.inf, answers[:, 1]).argmin(axis=0)
    score, decision, excess = answers[deciding, :, np.arange(len(deciding))].T.copy()
    joined = Findings(score, decision, excess, bands=next((own.bands for own in found if own.bands), None))
    for number, own in enumerate(found):
        joined.because.update((row, reasons) for row, reasons in own.because.items() if deciding[row] == number)
        for row, evidence in own.evidence.items():
            joined.evidence.setdefault(row, [None] * len(found))[number] = evidence
        for row, objections in own.objections.items():
            joined.objections.setdefault(row, []).extend(objections)
        joined.adapted |= own.adapted
        joined.ended |= own.ended
        joined.withheld |= own.withheld
        joined.conditions += own.conditions
    return joined


def reason(feature: str, aspect: str, value: float, expected: float, text: str) -> Reason:
    return {"feature": feature, "aspect": aspect, "value": value, "expected": expected, "text": text}


def percent(share: float) -> str:
    return "under 0.0001%" if 0 < share < 1e-6 else f"{100 * share:.{3 if share > 0.95 else 2}g}%"


def figure(value: float) -> str:
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e15 else f"{value:.3g}"


def of_rate(aspect: str) -> str:
    """Word an aspect for a counter, whose rate is what is watched."""
    return aspect.replace("value", "rate") if "value" in aspect else f"rate's {aspect}"


class Detector(ABC, Generic[State]):
    name: ClassVar[str]  # under which its states are stored

    def __init__(self, settings: MonitorSettings, gatherer: Gatherer[Any]) -> None:
        self.settings, self.gatherer = settings, gatherer
        self.fields = gatherer.fields  # by column of the rows. It grows, and a column may pass to another field.
        self.tolerance = Tolerance(settings)

    @classmethod
    @abstractmethod
    def is_wanted(cls, settings: MonitorSettings, gatherer: Gatherer[Any]) -> bool:
        """Whether a monitor with these settings, and with rows of this kind, has this detector."""

    @abstractmethod
    def start(self, key: Key) -> State:
        """Return the state of a key that has learned nothing."""

    @abstractmethod
    def judge(self, rows: Rows, states: Sequence[State], wants_bands: bool) -> Findings | None:
        """Judge each row and then, unless the settings are `frozen`, learn it. `states` go with `rows.keys`.

        A detector that scores nothing may return None when it has found nothing, which is quicker.
        """

    def study(self, rows: Rows, states: Sequence[State]) -> None:
        """Learn the next rows of a history that is taken to be normal."""

    def fit(self, state: State, history: History) -> None:
        """Learn one key's whole history at once, after `study` has seen it. A detector needs one of the two."""

    @abstractmethod
    def is_warm(self, state: State) -> bool:
        """Whether it can alert."""

    @abstractmethod
    def accept(self, state: State, evidence: Sequence[Any]) -> None:
        """Make the key's open or latest incident normal. `evidence` is a sample of what it gave with those alerts."""

    def accept_condition(self, state: State, cause: str, subject: str) -> None:
        """Make one of the conditions that it has reported normal."""

    def forget(self, state: State, columns: Sequence[int]) -> None:
        """Drop all that was learned of these fields. A column that gets values again starts afresh."""

    def retire(self, state: State) -> None:
        """Note that the key has been unheard for `expire_after`. It may drop what it will not need again."""

    @abstractmethod
    def export(self, state: State) -> Any:
        """Return the state as plain data that msgspec can encode."""

    @abstractmethod
    def restore(self, saved: Any) -> State:
        """The reverse, under this detector's settings. Raise ValueError if the data contradict themselves."""

    @abstractmethod
    def borrow(self, state: State, is_same_key: bool) -> State:
        """Return a copy of a seed's state for a new key: that of the same key, or else of records without one."""

    def expectations(self, state: State) -> list[Expectation]:
        """Those of the key's latest row."""
        return []

    def models(self, state: State) -> Iterable[tuple[str, Model, list[str]]]:
        """Its one-class SVMs that can serve as estimators, each with its view and the names of its features."""
        return ()

    def support_vectors(self, state: State) -> int:
        return sum(model.support_vectors for _, model, _ in self.models(state))

    def periods(self, state: State) -> dict[str, float | None]:
        """In records, of the fields in which it has looked for a cycle."""
        return {}

    def warnings(self, state: State) -> Iterable[tuple[str, str, str]]:
        """The view, kind and wording of whatever keeps it from alerting as the settings ask."""
        return ()
