"""Says why a labelled event paged nobody: how far it went, which field led, and what held it back."""

from typing import NamedTuple

import numpy as np

from stream_ocsvm.detectors import Tolerance

from ..text.wording import counted, figure
from .history import Array, Details, Span
from .replay import Replay

MOST_ROWS = 1000  # of an event, around its peak, in which to look for the leading field


class Miss(NamedTuple):
    span: Span
    peak: float  # of its excess, or NaN
    lead: str | None
    why: list[str]

    @property
    def written_peak(self) -> str:
        """One just short of the threshold is not rounded up to it."""
        return "n/a" if np.isnan(self.peak) else figure(float(np.floor(100 * self.peak) / 100))


class _Lead(NamedTuple):
    field: str
    value: float
    expected: float
    low: float
    high: float

    def sentence(self) -> str:
        numbers = [figure(number) for number in self[1:]]
        if len(set(numbers)) < len(set(self[1:])):  # a small move on a large value
            numbers = [f"{number:.12g}" for number in self[1:]]
        return "{} is {}, expected {} (usually {} to {})".format(self.field, *numbers)


def _furthest_out(details: Details, rows: Array) -> _Lead | None:
    """The field that went furthest from what was expected, in widths of its band."""
    best, lead = 0.0, None
    for field in details.fields(rows):
        value, expected, low, high = series = details.series(field, rows)
        with np.errstate(all="ignore"):
            distance = np.nan_to_num(
                abs(value - expected) / np.where(value > expected, high - expected, expected - low)
            )
        if distance.max() > best:
            best, lead = distance.max(), _Lead(field, *series[:, distance.argmax()].tolist())
    return lead


def explained(replay: Replay, details: Details, span: Span) -> Miss:
    history, settings = replay.history, replay.feed.monitor.settings
    rows = history.by_key[span.owner][span.first : span.last + 1]
    excess = history.excess[rows]
    top = int(np.nan_to_num(excess, nan=-np.inf).argmax())
    lead = _furthest_out(details, rows[max(top - MOST_ROWS // 2, 0) : top + MOST_ROWS // 2])
    withheld = {details.withheld.get(row) for row in rows.tolist()}
    is_excused = lead is not None and Tolerance(settings).excuses(*lead[:3]) and not lead.low <= lead.value <= lead.high
    if alerts := int(history.alerts[rows].sum()):
        cause = f"Held back by --confirm {settings.confirm}: it had only {counted(alerts, 'alert')}."
    elif "tolerance" in withheld or is_excused:
        flags = " or ".join(f"--{name}" for name in ("tolerance", "direction") if getattr(settings, name))
        cause = f"Held back by {flags}, which allows a move like this."
    elif "floor" in withheld:
        cause = "Held back by the floor: its score passed the threshold, but no field moved far enough to matter."
    elif lead and lead.low <= lead.value <= lead.high:
        cause = "It stayed below the threshold, and every field stayed inside its band."
    else:
        cause = "It stayed below the threshold, which a higher --alert-rate would lower."
    return Miss(span, float(excess[top]), lead and lead.field, [cause, *([lead.sentence()] if lead else [])])
