"""How often settings will page for nothing."""

import math

from . import durations
from .resuming import afresh
from .settings import MonitorSettings
from .views import SURPRISE, WAVEFORM_VIEWS

DAY = 86_400
PAST_THE_FLOOR = 5e-6  # the share of plain noise that is large enough a surprise to alert, whatever the rate allows


def false_incidents_per_day(settings: MonitorSettings, keys: int = 1, interval: float | None = None) -> float | None:
    """Estimate them for normal streams whose false alerts come independently of each other.

    `interval` is the seconds between one key's records. The result is None if it is needed but unknown, and with
    `alert_rate=None`, which promises no rate. Nor does a waveform, whose rate falls as its model ages.
    """
    settings = afresh(settings)
    rate, interval = settings.alert_rate, settings.window_seconds() or interval
    needed, among = settings.confirmation()
    if rate is None or set(settings.views) <= set(WAVEFORM_VIEWS):
        return None
    if not interval:
        return keys * DAY * durations.per_second(rate) if isinstance(rate, str) and needed == 1 else None
    share = min(durations.per_second(rate) * interval, 0.5) if isinstance(rate, str) else rate
    if SURPRISE in settings.views:
        each = share / len(settings.views)
        share -= each - min(each, PAST_THE_FLOOR)
    openings = share * _chance_of_at_least(needed - 1, among - 1, share)  # for each record, while none is open
    close_after, is_timed = durations.amount(settings.close_after or math.inf)
    records_open = close_after / interval if is_timed else close_after
    return keys * DAY / interval * openings / (1 + openings * records_open) if openings else 0.0


def _chance_of_at_least(count: int, trials: int, share: float) -> float:
    def chance_of(exactly: int) -> float:
        ways = math.lgamma(trials + 1) - math.lgamma(exactly + 1) - math.lgamma(trials - exactly + 1)
        return math.exp(ways + exactly * math.log(share) + (trials - exactly) * math.log1p(-share))

    return sum(map(chance_of, range(count, trials + 1)))
