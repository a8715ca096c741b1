"""Says how many false incidents the settings imply, since the small rates of many keys add up."""

import logging
import statistics

from stream_ocsvm import Monitor, Outcome
from stream_ocsvm.config import false_incidents_per_day
from stream_ocsvm.records import Key, Table

from ..text.dates import calendar_seconds
from ..text.wording import counted, duration
from .origin import Origin

log = logging.getLogger(__name__)

ROWS_OF_ONE_KEY = 4  # three steps, so one is usual even after a pause and its catching up
MOST_ROWS = 100_000
MANY_A_DAY = 10


class NoiseEstimate:
    def __init__(self, monitor: Monitor, origin: Origin) -> None:
        self._monitor, self._origin = monitor, origin
        self._times: dict[Key, list[object]] | None = {}  # until the step is known
        self._rows = self._keys_told = 0
        self._step: float | None = None

    def follow(self, outcome: Outcome) -> None:
        """Speak once the time between a key's rows is known, and again whenever the keys have grown tenfold."""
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
