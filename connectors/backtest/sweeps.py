"""Replays the input with other values of a setting, from the one that pages most to the one that pages least."""

import logging
from collections.abc import Callable
from typing import Any

import numpy as np

from stream_ocsvm import Monitor, MonitorSettings, Outcome
from stream_ocsvm.records import SampleColumns, Series

from ..formats.batch import Batch
from ..pipeline import storage
from ..pipeline.feed import Feed
from ..pipeline.settings import Settings
from ..text import messages
from .grading import Tally, tally
from .history import placed
from .replay import Replay, closed_incidents
from .spool import Spool

log = logging.getLogger(__name__)

Sweeps = dict[str, list[Tally]]
Rate = float | str | None
Tolerance = dict[str, float | str]

RATE_FACTORS = (10, 3, 1, 0.3, 0.1)
CONFIRMS = ("1/1", "2/3", "3/5", "5/10")
PERCENTAGES = ("5%", "10%", "25%")
TOLERANCE_FACTORS = (0.5, 1, 2)


def _scaled_rate(rate: float | str, factor: float) -> float | str:
    if isinstance(rate, float):
        return float(f"{rate * factor:.6g}")
    count, _, period = rate.partition("/")
    return f"{float(count) * factor:.9f}".rstrip("0").rstrip(".") + f"/{period}"


def _rates(settings: MonitorSettings) -> list[Rate]:
    own = settings.alert_rate
    if own is None:
        return [None, 0.01, 0.001, 0.0001]
    rates = [own if factor == 1 else _scaled_rate(own, factor) for factor in RATE_FACTORS]
    return [rate for rate in rates if rate == own or isinstance(rate, str) or rate < 0.5]


def _confirms(settings: MonitorSettings) -> list[str]:
    def strictness(confirm: str) -> tuple[int, int]:
        needed, among = confirm.split("/")
        return int(needed), -int(among)

    return sorted({*CONFIRMS, settings.confirm}, key=strictness)


def _scaled_amount(amount: float | str, factor: float) -> float | str:
    return f"{float(amount.removesuffix('%')) * factor:g}%" if isinstance(amount, str) else amount * factor


def _tolerances(settings: MonitorSettings) -> list[Tolerance]:
    own = settings.tolerance
    if not own:
        return [{"*": percentage} if percentage else {} for percentage in ("", *PERCENTAGES)]
    scaled = [{name: _scaled_amount(own[name], factor) for name in own} for factor in TOLERANCE_FACTORS]
    return [{}, *(tolerance for at, tolerance in enumerate(scaled) if tolerance not in scaled[:at])]


SWEEPS: dict[str, Callable[[MonitorSettings], list[Any]]] = {
    "alert_rate": _rates,
    "confirm": _confirms,
    "tolerance": _tolerances,
}


def spelt(value: Rate | Tolerance) -> str:
    """As its flag takes it."""
    if isinstance(value, dict):
        return ",".join(f"{name}={spelt(amount)}" for name, amount in value.items()) or "none"
    return np.format_float_positional(value, trim="-") if isinstance(value, float) else value or "none"


def _share_series(samples: SampleColumns, known: dict[tuple[Any, ...], Series]) -> None:
    """Each spooled batch has copies of its series, and the reader would study every copy anew."""
    same = {one: known.setdefault((one.key, one.counters, one.is_histogram), one) for one in set(samples.series)}
    samples.series = list(map(same.__getitem__, samples.series))


def _tried(first: Replay, spool: Spool[Batch], monitor: Monitor) -> Tally:
    """The rows are those of the first pass, since no swept setting changes how records are read."""
    feed, alerts, incidents = Feed(monitor, "incidents", is_strict=False), [], []

    def keep(outcome: Outcome) -> None:
        alerts.append(outcome.decision < 0)
        incidents.extend(closed_incidents(outcome))

    known: dict[tuple[Any, ...], Series] = {}
    for batch in spool:
        if isinstance(batch.records, SampleColumns):
            _share_series(batch.records, known)
        keep(feed.replay(batch, identify=str))
    keep(feed.flush())
    pages = placed(incidents + monitor.open_incidents(), first.history, monitor)
    return tally(first.history, first.truth, np.concatenate(alerts), pages)


def swept(first: Replay, settings: Settings, spool: Spool[Batch] | None) -> Sweeps:
    """Each setting's values with their figures. Without a spool, only the value that was used.

    Each value is a whole replay, since what alerts decides what is learned. One runs at a time, to spare memory.
    """
    own = first.feed.monitor.settings
    seed = storage.load(settings.model) if spool and settings.model else None
    sweeps: Sweeps = {}
    for name, values in SWEEPS.items():
        if spool:
            log.info("Trying other values of `%s`.", name)
        sweeps[name] = []
        for value in values(own):
            if value == getattr(own, name):
                sweeps[name].append({name: value} | first.tally)
            elif spool:
                with messages.library_muted():
                    tried = _tried(first, spool, Monitor(settings.for_monitor(), seed, **{name: value}))
                sweeps[name].append({name: value} | tried)
    return sweeps
