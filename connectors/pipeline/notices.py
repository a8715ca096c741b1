"""What a run says on stderr so that neither its silence nor its noise comes as a surprise."""

import logging
import statistics
from collections.abc import Sequence

from stream_ocsvm import Monitor, Outcome
from stream_ocsvm.config import WAVEFORM_VIEWS, false_incidents_per_day
from stream_ocsvm.monitoring import duration
from stream_ocsvm.records import Key, Table

from ..text.dates import calendar_seconds
from ..text.wording import counted
from .checks import Origin

log = logging.getLogger(__name__)

ROWS_OF_ONE_KEY = 4  # three steps, so one is usual even after a pause and its catching up
MOST_ROWS = 100_000
MANY_A_DAY = 10
# For records that are at least so many seconds apart.
_PRESET_HINTS = {
    10.0: "--preset metrics, which learns each field's trend, day and week",
    0.1: "--preset sensors for a machine, or --preset metrics for a service",
    0.0: "--preset waveforms for a signal, or --window 10s for a log of events",
}


class WarmUp:
    """Tells when warm-up starts and ends, since a run that cannot alert yet looks like one with nothing to say."""

    def __init__(self, monitor: Monitor, origin: Origin) -> None:
        self._monitor, self._origin = monitor, origin
        self._has_begun = self._is_warming = False
        self._warm_at_first = {key for own in (monitor, monitor.seed) if own for key in own.keys if own.is_warm(key)}

    def _has_keys(self) -> bool:
        return self._monitor.keys not in ([], [None])

    def _length(self) -> str:
        settings = self._monitor.settings
        if self._monitor.by_scrape:  # its forecasts take a few more to begin
            return f"{counted(settings.warmup, 'scrape')} or so"
        if set(settings.views) <= set(WAVEFORM_VIEWS):
            return "dozen cycles or so"
        return counted(settings.warmup, "window" if settings.window else "record")

    def follow(self, outcome: Outcome, places: Sequence[int]) -> None:
        if not self._has_begun:
            self._has_begun = True
            # A model that is warming up gives no verdict, which shows as a decision of 0. Nor does a counter at first.
            first_key = outcome.table.keys[0] if outcome.table.keys else None
            self._is_warming = outcome.decision[0] == 0 and self._warm_at_first.isdisjoint({first_key, None})
            if self._is_warming:
                whose = "each key's" if self._has_keys() else "the"
                log.info("%s", self._origin.about(f"Warming up: no alerts during {whose} first {self._length()}."))
        if self._is_warming and len(judged := outcome.decision.nonzero()[0]):
            self._is_warming = False
            who = "The first key is warm" if self._has_keys() else "Warm-up is over"
            has_place = places and not self._monitor.by_scrape
            start = f"{self._origin.unit} {places[outcome.table.used[judged[0]]]}" if has_place else "here"
            log.info("%s", self._origin.about(f"{who}: judging from {start} on."))

    def warn_if_unfinished(self) -> None:
        keys = self._monitor.keys
        if cold := sum(not self._monitor.is_warm(key) for key in keys):
            log.warning(
                "The input ended during warm-up%s, so nothing there could alert. Warm-up takes %s: send more, "
                "lower --warmup, or start from a model that fit has made.",
                f" for {cold:,} of {counted(len(keys), 'key')}" if self._has_keys() else "", self._length(),
            )  # fmt: skip


class NoiseEstimate:
    """Says how many false incidents the settings imply, since the small rates of many keys add up.

    Like the choice of a preset, that follows from the time between records.
    """

    def __init__(self, monitor: Monitor, origin: Origin) -> None:
        self._monitor, self._origin = monitor, origin
        self._times: dict[Key, list[object]] | None = {}  # until the step is known
        self._rows = self._keys_told = 0
        self._step: float | None = None
        self._is_new = not (monitor.count or monitor.seed)

    def follow(self, outcome: Outcome) -> None:
        """Speak once the time between a key's rows is known, and again whenever the keys have grown tenfold."""
        if self._monitor.by_scrape:  # it alerts by a rule of its own, and not at the alert rate
            return
        self._rows += len(outcome.score)
        if self._times is not None:
            self._learn_step(outcome.table, self._times)
        # Listing the keys takes a step for each, so it is done once in as many rows.
        if self._step and self._rows >= self._keys_told:
            self._rows, keys = 0, len(self._monitor.keys)
            if keys >= 10 * self._keys_told:
                self._tell(keys, self._step)

    def _learn_step(self, table: Table, seen: dict[Key, list[object]]) -> None:
        has_enough = False
        for key, time in zip(table.keys or [None] * len(table.times), table.times, strict=True):
            times = seen.setdefault(key, [])
            times.append(time)
            has_enough |= len(times) >= ROWS_OF_ONE_KEY and (time is None or time != times[0])
        if has_enough or self._rows >= MOST_ROWS:
            # Without times there is no step, and no telling how many records make a day.
            steps = [step for times in seen.values() if (step := self._usual_step(times))]
            self._step, self._times = statistics.harmonic_mean(steps) if steps else None, None
            if self._step:
                self._hint_at_a_preset(self._step)

    def _hint_at_a_preset(self, step: float) -> None:
        settings = self._monitor.settings
        if self._is_new and not (settings.preset or settings.window) and settings.views == ("value",):
            hint = next(hint for shortest, hint in _PRESET_HINTS.items() if step >= shortest)
            message = (
                f"Records come every {duration(step)}, but each is judged by itself. For a time series, try {hint}."
            )
            log.info("%s", self._origin.about(message))

    def _usual_step(self, times: list[object]) -> float | None:
        """The middle one of three stretches, since the first may hold a pause, as while the engine compiles."""
        length = max((len(times) - 1) // 3, 1)
        steps = [self._mean_step(times[start : start + length + 1]) for start in range(0, len(times) - length, length)]
        return statistics.median_low([step or 0.0 for step in steps] or [0.0]) or self._mean_step(times)

    def _mean_step(self, times: list[object]) -> float | None:
        first, last = (calendar_seconds(time, self._monitor) for time in (times[0], times[-1]))
        return abs(last - first) / (len(times) - 1) if first and last and first != last else None

    def _tell(self, keys: int, step: float) -> None:
        settings, self._keys_told = self._monitor.settings, max(keys, 1)
        # False alerts that come in runs, as they do on a smooth stream, get past any --confirm.
        most = false_incidents_per_day(settings.overridden(confirm="1/1"), keys, step)
        fewest = false_incidents_per_day(settings, keys, step)
        if not most or fewest is None:
            return
        pace = f"a {'window' if settings.window else 'record'} every {duration(step)}"
        stream = f"{counted(keys, 'key')}, each with {pace}" if keys > 1 else pace
        estimate = f"{_roughly(most)} false incidents a day"
        if fewest < most:
            estimate = f"at most {estimate} ({_roughly(fewest)} if false alerts come one at a time)"
        remedy = " For fewer, lower --alert-rate, which holds for each key." if most >= MANY_A_DAY else ""
        if "surprise" in settings.views:  # its alert rate is only a ceiling
            estimate = f"{_roughly(most)} false incidents a day from noise alone"
            remedy = " Real metrics give more; --confirm and --tolerance cut those."
        log.info("%s", self._origin.about(f"With {stream}, expect {estimate}.{remedy}"))


def _roughly(count: float) -> str:
    return f"about {count:,.0f}" if count >= 10 else f"about {count:.2g}" if count >= 0.01 else "under 0.01"
