"""Says why a labelled event paged nobody: how far it went, which field led, and what held it back."""

import shlex
from typing import NamedTuple

import numpy as np

from stream_ocsvm.detectors import Tolerance
from stream_ocsvm.monitoring import figure, reasons

from ..text.wording import counted
from .details import Details, Lead
from .history import Span
from .replay import Replay

MOST_ROWS = 1000  # of an event, around its peak, in which to look for the leading field

# What the detectors call each cause for which they withhold an alert. The one nearest to paging goes first.
_HELD_BACK = {
    "tolerance": "Held back by {flags}, which allows a move like this.",
    "brief": "Held back because it was too brief. A move must last for about a minute, or three scrapes.",
    "usual": "Held back because its key has lately moved as much. A higher --alert-rate lets more through.",
    "small": "Held back by the floor: the move is too small to matter. With --tolerance {metric}=0, any counts.",
    "floor": "Held back by the floor: its score passed the threshold, but no field moved far enough to matter.",
    "chance": "Held back because its windows had so few records that chance explains it. Try a longer --window.",
    "warmup": "Held back because this series was still warming up.",
}


class Miss(NamedTuple):
    span: Span
    peak: float  # of its excess, or NaN
    leads: list[str]  # the field that went furthest, if that is known
    why: list[str]

    @property
    def written_peak(self) -> str:
        """One just short of the threshold is not rounded up to it."""
        return "n/a" if np.isnan(self.peak) else figure(float(np.floor(100 * self.peak) / 100))


def _metric(lead: Lead) -> str:
    return lead.field.partition("{")[0]


def _sentence(details: Details, lead: Lead, by_scrape: bool) -> str:
    """In the words of an incident's reason."""
    reason = lead._asdict() | {"feature": lead.field, "aspect": "value"}
    if by_scrape:
        reason |= {"metric": _metric(lead), "rate": lead.field in details.rates}
    return reasons({"because": [reason]})[0]


def explained(replay: Replay, details: Details, span: Span) -> Miss:
    history, monitor = replay.history, replay.feed.monitor
    settings, rows = monitor.settings, history.by_key[span.owner][span.first : span.last + 1]
    excess = history.excess[rows]
    top = int(np.nan_to_num(excess, nan=-np.inf).argmax())
    lead = details.furthest_out(rows[max(top - MOST_ROWS // 2, 0) : top + MOST_ROWS // 2])
    is_inside = lead is not None and lead.low <= lead.value <= lead.high
    withheld = {details.withheld.get(row) for row in rows.tolist()}
    if lead and not is_inside and Tolerance(settings).excuses(*lead[:3]):  # then the score itself leaves the move out
        withheld.add("tolerance")
    if alerts := int(history.alerts[rows].sum()):
        cause = f"Held back by --confirm {settings.confirm}: it had only {counted(alerts, 'alert')}."
    elif causes := [words for cause, words in _HELD_BACK.items() if cause in withheld]:
        flags = " or ".join(f"--{name}" for name in ("tolerance", "direction") if getattr(settings, name))
        cause = causes[0].format(flags=flags, metric=shlex.quote(_metric(lead)) if lead else "NAME")
    elif is_inside:
        cause = "It stayed below the threshold, and every field stayed inside its band."
    else:
        cause = "It stayed below the threshold, which a higher --alert-rate would lower."
    why = [cause, _sentence(details, lead, monitor.by_scrape)] if lead else [cause]
    return Miss(span, float(excess[top]), [lead.field] if lead else [], why)
