"""Notices that a scheduled job has not run.

A job that starts at a loose time is surprising neither when it runs nor when it does not, record by record. So
a jump that came at about this time on earlier days is awaited, and is missed once it is later than it ever was.
"""

import math

from stream_ocsvm.engine.runtime.compiler import compiled

from .forecaster import DAYS_AGO, EARLIER_DAYS, SLOT, SLOTS, SLOTS_A_DAY, Forecaster

LOOSEST = 6  # slots between two starts of one job
NOT_FOUND = SLOTS
FEWEST_DAYS = 3
LEAST_JUMP = 4.0  # times the field's mean change a record
MOST_CHANCE = 1e-5  # that jumps at random times look so regular
DAY_OFF = 30.0  # about how many more ways there are to look regular with a day off, and again with several
REPORTED_RECORDS = 3.0


@compiled
def _has_run(f: Forecaster, field: int, slot: int, size: float) -> bool:
    return bool(f.jumps[field][slot % SLOTS] / size >= 0.5)


@compiled
def _is_known(f: Forecaster, field: int, slot: int) -> bool:
    return not math.isnan(f.means[field][slot % SLOTS])


@compiled
def _nearest_run(f: Forecaster, field: int, slot: int, size: float) -> int:
    """Return how many slots after this one a jump of about that size came."""
    for distance in range(LOOSEST + 1):
        for late in (-distance, distance):
            if _has_run(f, field, slot + late, size):
                return late
    return NOT_FOUND


@compiled
def _is_lapsing(f: Forecaster, field: int, slot: int, size: float) -> bool:
    """Whether the job was left out twice in the last week, on days when it had run a week before."""
    lapses = 0
    for day in range(1, 8):
        then = slot - day * SLOTS_A_DAY
        if _is_known(f, field, then) and _nearest_run(f, field, then, size) == NOT_FOUND:
            before = then - 7 * SLOTS_A_DAY
            lapses += not _is_known(f, field, before) or _nearest_run(f, field, before, size) != NOT_FOUND
    return lapses > 1


@compiled
def await_job(f: Forecaster, field: int, movement: float) -> None:
    """If the slot that begins had a jump on this weekday, or else yesterday, work out when it is due today."""
    slot, size = f.slot[field], 0.0
    has_week = _is_known(f, field, slot - 7 * SLOTS_A_DAY)
    for days in (7, 14) if has_week else (1, 2):
        jump = f.jumps[field][(slot - days * SLOTS_A_DAY) % SLOTS]
        size = jump if abs(jump) > abs(size) else size
    if abs(size) <= max(LEAST_JUMP * movement, 2 * abs(f.job_size[field])):
        return
    earliest = latest = days = days_off = 0
    for day in range(EARLIER_DAYS):
        then = slot - DAYS_AGO[day] * SLOTS_A_DAY
        late = _nearest_run(f, field, then, size)
        days_off += late == NOT_FOUND and _is_known(f, field, then)
        if late != NOT_FOUND:
            earliest, latest = min(earliest, late), max(latest, late)
            days += 1
    if days >= FEWEST_DAYS:
        margin = 1 + (latest - earliest + 1) // 2
        f.job_size[field], f.job_days[field], f.job_spread[field] = size, days, latest - earliest + 1
        f.job_days_off[field] = days_off
        f.job_earliest[field], f.job_due[field] = slot + earliest - margin, slot + latest + margin


@compiled
def _could_be_chance(f: Forecaster, field: int, size: float) -> bool:
    runs = known = 0
    for slot in range(SLOTS):
        runs += _has_run(f, field, slot, size) and not _has_run(f, field, slot - 1, size)
        known += _is_known(f, field, slot)
    spread = max(f.job_spread[field], f.step[field] / SLOT)
    chance = (spread * runs / max(known, 1)) ** f.job_days[field] * DAY_OFF ** min(f.job_days_off[field], 2.0)
    return bool(chance > MOST_CHANCE)


@compiled
def check_job(f: Forecaster, field: int) -> None:
    """Once the awaited job is overdue, report it, unless it ran or records are missing."""
    size, earliest, due = f.job_size[field], f.job_earliest[field], f.job_due[field]
    if not size or earliest <= f.slot[field] <= due:
        return
    f.job_size[field] = 0.0
    if not 0 < due - earliest < SLOTS_A_DAY or not 0 < f.slot[field] - due <= LOOSEST + 1:
        return
    for slot in range(earliest, due + 1):
        if _has_run(f, field, slot, 0.5 * size) or not _is_known(f, field, slot):
            return
    if not _is_lapsing(f, field, (earliest + due) // 2, size) and not _could_be_chance(f, field, size):
        f.missed_size[field], f.missed_records[field] = size, REPORTED_RECORDS
