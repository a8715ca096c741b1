"""Three weeks of a series, and what they show to be scheduled: errors that come at this time, and jobs that must.

Each slot keeps its mean and its largest jump, and each block the largest departure that lasted.
"""

import math

from stream_ocsvm.engine.runtime.compiler import compiled
from stream_ocsvm.engine.runtime.vectors import greater, lesser

from .forecaster import (
    DAYS_AGO,
    DEPARTURE,
    EARLIER_DAYS,
    LAST_WEEK,
    SLOT,
    SLOTS,
    SLOTS_A_BLOCK,
    SLOTS_A_DAY,
    Forecaster,
    ForecastJob,
    median,
)

LOOSEST = 6  # slots between two starts of one job
MISSED_RECORDS = 3  # that report a missed job, so that it can be confirmed
NOT_FOUND = SLOTS
MOST_CHANCE = 1e-5  # that jumps at random times look as regular as a job
DAY_OFF = 30.0  # about how many more ways there are to look regular with a day off, and again with several


@compiled
def place_of(f: Forecaster, slot: int) -> int:
    return (slot - f.first_slot) % SLOTS


@compiled
def mean_at(f: Forecaster, slot: int) -> float:
    place = place_of(f, slot)
    return float(f.means[place]) if place < f.slots else math.nan


@compiled
def _jump_at(f: Forecaster, slot: int) -> float:
    place = place_of(f, slot)
    return float(f.jumps[place]) if place < f.slots else 0.0


@compiled
def earlier(f: Forecaster, slot: int, day: int) -> int:
    """The same time on an earlier day. A frozen history has no new days, so its last days and weeks stand in."""
    if f.slot > f.learned_slot:
        period = SLOTS_A_DAY * (7 if day >= LAST_WEEK else 1)
        slot -= (f.slot - f.learned_slot) // period * period
    return slot - DAYS_AGO[day] * SLOTS_A_DAY


@compiled
def _write(f: Forecaster, slot: int, mean: float, jump: float, peak: float) -> None:
    place = place_of(f, slot)
    if place < f.slots:
        f.means[place], f.jumps[place] = mean, jump
        block = place // SLOTS_A_BLOCK
        f.peaks[block] = greater(f.peaks[block], peak) if place % SLOTS_A_BLOCK else peak


@compiled
def record_slot(f: Forecaster, mean: float) -> None:
    _write(f, f.slot, mean, f.slot_jump, f.slot_peak)
    for back in range(1, f.slots_between + 1):  # a straight line from the sample before
        place = place_of(f, f.slot - back)
        if place < f.slots:
            f.means[place] += (mean - f.means[place]) * (1.0 - back / (f.slots_between + 1))


@compiled
def make_way(f: Forecaster, slot: int, mean: float) -> None:
    """Drop the oldest history up to this slot. Those that lie between two samples get the last one's mean for now."""
    passed = slot - f.learned_slot
    f.slots_between = passed - 1 if passed * SLOT <= 2 * f.step + SLOT and passed < SLOTS else 0
    if passed < SLOTS:  # a leap past the whole history is more likely a wrong date than a gap
        between = mean if f.slots_between else math.nan
        for later in range(1, passed + 1):
            _write(f, f.learned_slot + later, between if later < passed else math.nan, 0.0, 0.0)
    f.learned_slot = slot


@compiled
def forget_peaks(f: Forecaster, least: float) -> None:
    """Keep only the jumps and departures that stood out from a noise that no longer holds."""
    for place in range(f.slots):
        f.jumps[place] *= abs(f.jumps[place]) > least
    for block in range(f.blocks):
        f.peaks[block] *= f.peaks[block] > least


@compiled
def _recurring(job: ForecastJob, f: Forecaster, is_jump: bool) -> tuple[float, float]:
    """The error reached near this time on three earlier days or in two earlier weeks, and that reached on two days."""
    near = 1 if f.step < 1.5 * SLOTS_A_BLOCK * SLOT else 2  # blocks, so that a job may start a record early or late
    first = second = third = 0.0
    for day in range(EARLIER_DAYS):
        place, peak = place_of(f, earlier(f, f.slot, day) - near * SLOTS_A_BLOCK) // SLOTS_A_BLOCK, 0.0
        for _ in range(2 * near + 1):
            if place < f.blocks and is_jump:
                for slot in range(SLOTS_A_BLOCK):
                    peak = greater(peak, abs(f.jumps[SLOTS_A_BLOCK * place + slot]))
            elif place < f.blocks:
                peak = greater(peak, f.peaks[place])
            place = place + 1 if SLOTS_A_BLOCK * (place + 1) < SLOTS else 0
        third, second = greater(third, lesser(second, peak)), greater(second, lesser(first, peak))
        first = greater(first, peak)
        job.scratch[max(day - LAST_WEEK, 0)] = peak
    return float(greater(third, median(job.scratch, EARLIER_DAYS - LAST_WEEK))), second


@compiled
def recall_timely_reach(job: ForecastJob, f: Forecaster) -> None:
    f.timely_jump, f.budding_jump = _recurring(job, f, True)
    f.timely_departure = _recurring(job, f, False)[0]


# A job that starts at a loose time is surprising neither when it runs nor when it does not, value by value. So a
# jump that came at about this time on earlier days is awaited, and is missed once it is later than it ever was.


@compiled
def _has_run(f: Forecaster, slot: int, size: float) -> bool:
    return _jump_at(f, slot) / size >= 0.5


@compiled
def _is_known(f: Forecaster, slot: int) -> bool:
    return not math.isnan(mean_at(f, slot))


@compiled
def _nearest_run(f: Forecaster, slot: int, size: float) -> int:
    """Return how many slots after this one a jump of about that size came."""
    for distance in range(LOOSEST + 1):
        for late in (-distance, distance):
            if _has_run(f, slot + late, size):
                return late
    return NOT_FOUND


@compiled
def _earlier_runs(f: Forecaster, slot: int, size: float) -> tuple[int, int, int, int]:
    """Return on how many earlier days a job ran near this time and on how many not, and its first and last start."""
    days = days_off = 0
    earliest, latest = LOOSEST, -LOOSEST
    for day in range(EARLIER_DAYS):
        then = earlier(f, slot, day)
        late = _nearest_run(f, then, size)
        days_off += late == NOT_FOUND and _is_known(f, then)
        if late != NOT_FOUND:
            earliest, latest = min(earliest, late), max(latest, late)
            days += 1
    return days, days_off, earliest, latest


@compiled
def await_job(f: Forecaster, least: float) -> None:
    """If the slot that begins had a jump on this weekday, or else yesterday, work out when it is due today."""
    size, nearest = 0.0, LAST_WEEK if _is_known(f, earlier(f, f.slot, LAST_WEEK)) else 0
    for day in (nearest, nearest + 1):
        jump = _jump_at(f, earlier(f, f.slot, day))
        size = jump if abs(jump) > abs(size) else size
    if abs(size) > max(least, 2 * abs(f.job_size)):
        days, _, earliest, latest = _earlier_runs(f, f.slot, size)
        if days >= 3:
            margin = 1 + (latest - earliest + 1) // 2
            f.job_size, f.job_earliest, f.job_due = size, f.slot + earliest - margin, f.slot + latest + margin


@compiled
def _is_lapsing(f: Forecaster, slot: int, size: float) -> bool:
    """Whether the job was left out twice in the last week, on days when it had run a week before."""
    lapses = 0
    for day in range(LAST_WEEK + 1):
        then = earlier(f, slot, day)
        if _is_known(f, then) and _nearest_run(f, then, size) == NOT_FOUND:
            before = then - 7 * SLOTS_A_DAY
            lapses += not _is_known(f, before) or _nearest_run(f, before, size) != NOT_FOUND
    return lapses > 1


@compiled
def _could_be_chance(f: Forecaster, slot: int, size: float) -> bool:
    days, days_off, earliest, latest = _earlier_runs(f, slot, size)
    runs = known = 0
    for other in range(f.first_slot, f.first_slot + f.slots):
        runs += _has_run(f, other, size) and not _has_run(f, other - 1, size)
        known += _is_known(f, other)
    spread = max(latest - earliest + 1.0, f.step / SLOT)
    return bool((spread * runs / max(known, 1)) ** days * DAY_OFF ** min(days_off, 2) > MOST_CHANCE)


@compiled
def _is_missed(f: Forecaster, size: float, earliest: int, due: int) -> bool:
    if not 0 < due - earliest < SLOTS_A_DAY or not 0 < f.slot - due <= LOOSEST + 1:
        return False
    for slot in range(earliest, due + 1):
        if _has_run(f, slot, 0.5 * size) or not _is_known(f, slot):
            return False
    middle = (earliest + due) // 2
    return not (_is_lapsing(f, middle, size) or _could_be_chance(f, middle, size))


@compiled
def check_job(f: Forecaster) -> None:
    """Once the awaited job is overdue, have the next records report it, unless it ran or values are missing."""
    size = f.job_size
    if not size or f.job_earliest <= f.slot <= f.job_due:
        return
    # A job that did not start has no end to miss.
    is_excused = size * f.missed_size < 0 or abs(size) < 2 * f.accepted[2 * DEPARTURE + (size < 0)]
    f.job_size = 0.0
    if not is_excused and _is_missed(f, size, f.job_earliest, f.job_due):
        f.missed_size, f.missed_records = size, MISSED_RECORDS
    elif not f.missed_records:
        f.missed_size = 0.0
