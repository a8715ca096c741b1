"""What the forecaster remembers of one series, and the batch of samples that it judges.

A value has three errors, called its tracks:

    JUMP        from the last few values
    DEPARTURE   from the baseline, which comes from the level, the trend and earlier days and weeks
    MOVEMENT    of the recent change from value to value, from what that usually is

Time is local, and is cut into slots of ten minutes and blocks of half an hour.
"""

from stream_ocsvm.engine.runtime.compiler import compiled
from stream_ocsvm.engine.runtime.structs import Array, Struct, array, integer, number
from stream_ocsvm.engine.runtime.vectors import greater, lesser

JUMP, DEPARTURE, MOVEMENT, TRACKS = range(4)
MISSED_JOB, DEAD = TRACKS, TRACKS + 1  # with the tracks, what can be odd about a value

# A habit is what a series has reached in several periods. The first are its bursts, down and up for each track.
BURST_LENGTH, LULL_LENGTH, HABITS = range(2 * TRACKS, 2 * TRACKS + 3)
TIMES = 3

SLOT, DAY = 600.0, 86400.0  # seconds
SLOTS_A_BLOCK, SLOTS_AN_HOUR, SLOTS_A_DAY = 3, 6, 144
SLOTS = 22 * SLOTS_A_DAY  # three weeks, and a day to look to either side

# A reference is what a forecast starts from: one of nine earlier days, a constant or a straight line.
DAYS_AGO = (1, 2, 3, 4, 5, 6, 7, 14, 21)
LAST_WEEK, EARLIER_DAYS = 6, 9
CONSTANT, LINE, REFERENCES = 9, 10, 11

BY_LEVEL, BY_TREND, BY_DAY, BY_WEEK, CANDIDATES = range(5)

FIRST_VALUES = 12  # the forecasts start from the median of these
USUAL = 3.0  # units: the half-width of the usual range
FAR = 5.0  # units: an error past this is no part of the noise
QUICK = 0.3  # the gain of the means that span a few values


class Forecaster(Struct):
    latest_time: float = number()
    late_run: int = integer()
    clock: float = number()  # seconds, and it only moves forward
    local_time: float = number()
    heard_at: float = number()  # on the clock
    step: float = number()  # the usual seconds between values

    # The latest values.
    seen: int = integer()
    previous: float = number()
    repeats: int = integer()  # of that value, in a row
    is_signed: int = integer()  # whether any value was negative
    quick_level: float = number()
    level_before_jump: float = number()
    jump_expires: float = number()  # on the clock
    departure: float = number()
    far_run: float = number()  # departures in a row that are no noise
    rise: float = number()  # the latest change
    movement: float = number()  # the recent size of its changes, at an average hour
    moves: float = number()  # how many there were
    lull: float = number()  # its length, as lulls.py measures it
    lull_seconds: float = number()
    level_before_lull: float = number()
    nothing_share: float = number()  # of the recent values
    share_before_lull: float = number()
    is_dead: int = integer()
    surprise: float = number()  # smoothed

    # The slot under way.
    slot: int = integer()
    slot_sum: float = number()
    slot_count: float = number()
    slot_jump: float = number()  # the largest, with its sign
    slot_peak: float = number()  # the largest departure that lasted
    baseline: float = number()  # in the middle of the slot
    slope: float = number()  # of the baseline, per slot
    fallback: float = number()  # the baseline without a season that was seen only once, or NaN if none was

    # What the baseline has learned.
    origin: float = number()  # the history is float32, so it is kept relative to this
    slots_seen: float = number()
    trend: float = number()  # per slot
    compared: float = number()  # slots in `candidate_error`

    # What the noise has learned.
    errors_seen: float = number()
    noise_since: float = number()  # on the clock
    noise_step: float = number()  # the step at which it was learned
    size: float = number()  # the usual distance from zero
    hour_count: float = number()
    is_hour_busy: int = integer()  # whether the value has changed in the hour under way
    busy_hours: float = number()
    inexperience: float = number()  # from 1, it falls as those add up
    change_rate: float = number()  # the share of values that are no repeat
    finest: float = number()  # the smallest change
    plateau: float = number()  # the latest value that repeated
    plateau_before: float = number()  # NaN if the step from there was a return
    grain: float = number()  # the usual size of a step from one plateau to the next
    steps: float = number()  # how much evidence there lately was of that
    odd_steps: int = integer()  # intervals in a row that are unlike `noise_step`
    usual_movement: float = number()
    period_began: float = number()  # on the clock
    timely_jump: float = number()
    budding_jump: float = number()  # what may prove to be on schedule, and so is no burst
    timely_departure: float = number()

    # An excursion is a stretch of surprising values, which may become the new normal.
    strain: float = number()
    excursion_records: float = number()
    excursion_seconds: float = number()
    excursion_level: float = number()
    excursion_movement: float = number()
    is_accepted: int = integer()
    shift: float = number()  # the latest that was adopted
    shift_expires: float = number()  # on the clock
    level_at_shift: float = number()
    movement_before_shift: float = number()
    doubt: float = number()  # the least unit of a departure, while the seasons predate a shift

    job_size: float = number()  # the jump that is awaited, or 0
    job_earliest: int = integer()  # slots
    job_due: int = integer()
    missed_size: float = number()
    missed_records: int = integer()  # that have yet to report it

    # The history is a ring of SLOTS, of which a young series has only the first part.
    first_slot: int = integer()
    learned_slot: int = integer()  # the one after its newest. It is the slot under way, except while frozen.
    slots_between: int = integer()  # that one and the sample before it, unless they are a gap
    slots: int = integer()
    blocks: int = integer()

    variance: Array = array("f8", TRACKS)
    hour_sum: Array = array("f8", TRACKS)  # of the square errors in the hour under way
    hour_scale: Array = array("f8", TRACKS)  # of its noise
    hour_share: Array = array("f4", 24, TRACKS)  # of `variance`
    hour_errors_seen: Array = array("f4", 24)
    period_peak: Array = array("f8", HABITS)
    habits: Array = array("f4", HABITS, TIMES)  # the highest peaks of earlier periods, in falling order
    accepted: Array = array("f8", 2 * TRACKS)  # errors, down and up for each track

    offset: Array = array("f8", REFERENCES)  # of the series from each reference
    astray: Array = array("f4", REFERENCES)  # slots for which a reference has been far off
    candidate: Array = array("f8", CANDIDATES)
    candidate_error: Array = array("f8", CANDIDATES)  # mean square
    first_values: Array = array("f8", FIRST_VALUES)

    means: Array = array("f4", "slots")  # NaN where there was no value
    jumps: Array = array("f4", "slots")
    peaks: Array = array("f4", "blocks")


class ForecastJob(Struct):
    room: int = integer()
    series: int = integer()
    count: int = integer()
    cursor: int = integer()  # the sample to begin at, and then the one that it stopped after
    is_frozen: int = integer()  # judge, and learn nothing
    pace: float = number()  # seconds between samples that have no time
    patience_seconds: float = number()  # an excursion is adopted once it has lasted this long,
    patience_records: float = number()  # and this many records
    addresses: Array = array("i8", "series")  # of the forecasters

    scratch: Array = array("f8", FIRST_VALUES)
    trial: Array = array("f8", CANDIDATES)
    weight: Array = array("f8", CANDIDATES)
    error: Array = array("f8", TRACKS)  # these three are of the sample at hand
    noise: Array = array("f8", TRACKS)
    units: Array = array("f8", TRACKS)  # the error, in units

    owners: Array = array("i8", "room")
    values: Array = array("f8", "room")
    times: Array = array("f8", "room")  # a series that has never had a time gets made-up ones
    offsets: Array = array("f8", "room")

    has_adopted: Array = array("i8", "room")
    surprise: Array = array("f8", "room")
    oddity: Array = array("i8", "room")  # a track, MISSED_JOB or DEAD
    oddness: Array = array("f8", "room")  # its error, in units
    expected: Array = array("f8", "room")
    low: Array = array("f8", "room")
    high: Array = array("f8", "room")
    movement: Array = array("f8", "room")  # these two only where that is the oddity
    usual_movement: Array = array("f8", "room")


@compiled
def clip(value: float, limit: float) -> float:
    clipped: float = greater(-limit, lesser(value, limit))
    return clipped


@compiled
def agreed(error: float, before: float) -> float:
    """The part of an error that the one before it shares, which is none of a glitch."""
    return clip(error, abs(before)) if error * before > 0 else 0.0


@compiled
def median(values: Array, count: int) -> float:
    """Sorts a handful of values. No branch depends on them, which is quicker than stopping early."""
    for end in range(1, count):
        moving = values[end]
        for place in range(end, 0, -1):
            values[place] = greater(values[place - 1], moving)
            moving = lesser(values[place - 1], moving)
        values[0] = moving
    return 0.5 * float(values[count // 2] + values[(count - 1) // 2])
