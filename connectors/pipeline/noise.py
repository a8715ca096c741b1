"""Says how many false incidents the settings imply, since the small rates of many keys add up."""

import logging
import statistics

from stream_ocsvm import Monitor, Outcome
from stream_ocsvm.config import false_incidents_per_day
from stream_ocsvm.records import Key

from ..text.dates import calendar_seconds
from ..text.wording import counted, duration
from .origin import Origin

log = logging.getLogger(__name__)

ROWS_OF_ONE_KEY = 3  # by then every key that reports as often has been seen
MOST_ROWS = 100_000
MANY_A_DAY = 10


class NoiseEstimate:
    def __init__(self, monitor: Monitor, origin: Origin) -> None:
        self._monitor, self._origin = monitor, origin
        self._times: dict[Key, list[object]] = {}
        self._rows = self._keys_told = 0
        self._step: float | None = None

    def follow(self, outcome: Outcome) -> None:
        """Speak once the time between a key's rows is known, and again whenever the keys have grown tenfold."""
        if self._step is None and self._rows < MOST_ROWS:
            self._learn_step(outcome)
            if self._step is not None:
                self._tell(self._step)
        elif self._step and len(self._monitor.keys) >= 10 * self._keys_told:
            self._tell(self._step)

    def _learn_step(self, outcome: Outcome) -> None:
        table, has_enough = outcome.table, False
        if table.times and table.times[0] is None and not self._times:
            self._rows = MOST_ROWS  # without times there is no telling how many records make a day
            return
        self._rows += len(table.times)
        for key, time in zip(table.keys or [None] * len(table.times), table.times, strict=True):
            times = self._times.setdefault(key, [])
            times.append(time)
            has_enough |= len(times) >= ROWS_OF_ONE_KEY and time != times[0]
        if has_enough:
            steps = [step for times in self._times.values() if (step := self._mean_step(times))]
            self._step, self._times = statistics.harmonic_mean(steps) if steps else 0.0, {}

    def _mean_step(self, times: list[object]) -> float | None:
        first, last = (calendar_seconds(time, self._monitor) for time in (times[0], times[-1]))
        return abs(last - first) / (len(times) - 1) if first and last and first != last else None

    def _tell(self, step: float) -> None:
        settings, keys = self._monitor.settings, len(self._monitor.keys)
        self._keys_told = max(keys, 1)
        if not step or not (a_day := false_incidents_per_day(settings, keys, step)):
            return
        rate = f"about {a_day:,.0f}" if a_day >= 10 else f"about {a_day:.2g}" if a_day >= 0.01 else "under 0.01"
        pace = f"a {'window' if settings.window else 'record'} every {duration(step)}"
        remedy = " For fewer, use --confirm 2/3 or a lower --alert-rate." if a_day >= MANY_A_DAY else ""
        stream = f"{counted(keys, 'key')}, each with {pace}" if keys > 1 else pace
        log.info("%s", self._origin.about(f"With {stream}, chance alone gives {rate} false incidents a day.{remedy}"))
