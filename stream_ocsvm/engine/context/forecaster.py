"""What the forecaster remembers of one key's fields, and the batch of rows that it judges.

Each field is forecast in three ways, called its tracks:

    JUMP        the value, from the last few records
    DEPARTURE   the value, from its level and trend and from earlier days and weeks
    MOVEMENT    the logarithm of its mean change from record to record, from what that usually is

Time is local, and is cut into slots of ten minutes, blocks of half an hour, hours and quarters of a day.
"""

from stream_ocsvm.engine.runtime.structs import Array, Struct, array, integer, number

JUMP, DEPARTURE, MOVEMENT, TRACKS = range(4)
MISSED_JOB = TRACKS  # with the tracks, what can be odd about a value

HOUR, DAY, WEEK = 3600.0, 86400.0, 604800.0
SLOT = 600.0  # seconds: the history has one entry for each
SLOTS_A_BLOCK, SLOTS_AN_HOUR, SLOTS_A_QUARTER, SLOTS_A_DAY = 3, 6, 36, 144
SLOTS = 22 * SLOTS_A_DAY  # three weeks, and a day to look to either side
BLOCKS, QUARTERS = SLOTS // SLOTS_A_BLOCK, 28

# A reference is what a forecast starts from: one of nine earlier days, a constant or a straight line.
DAYS_AGO = (1, 2, 3, 4, 5, 6, 7, 14, 21)
LAST_WEEK, EARLIER_DAYS = 6, 9
CONSTANT, LINE, REFERENCES = 9, 10, 11

BY_LEVEL, BY_TREND, BY_DAY, BY_WEEK, CANDIDATES = range(5)

FIRST_RECORDS = 12  # a field's forecasts start from the median of these
USUAL = 3.0  # units: the half-width of the usual range
FAR = 5.0  # units: an error past this is no part of the noise


class Forecaster(Struct):
    width: int = integer()
    tracks: int = integer()  # TRACKS × width
    latest_time: float = number()
    late_run: int = integer()
    clock: float = number()  # seconds, and it only moves forward
    local_time: float = number()

    seen: Array = array("f8", "width")
    first_values: Array = array("f8", "width", FIRST_RECORDS)
    heard_at: Array = array("f8", "width")  # on the clock
    step: Array = array("f8", "width")  # the usual seconds between values
    previous: Array = array("f8", "width")
    lowest: Array = array("f8", "width")
    surprise: Array = array("f8", "width")  # smoothed

    quick_level: Array = array("f8", "width")
    level_before_jump: Array = array("f8", "width")
    jump_expires: Array = array("f8", "width")  # on the clock

    movement: Array = array("f8", "width")
    lasting_movement: Array = array("f8", "width")
    creep: Array = array("f8", "width")  # tiny steps in a row, with their sign
    usual_movement: Array = array("f8", "width")

    # The slot under way, and the history. That is float32, so it is kept relative to `origin`.
    slot: Array = array("i8", "width")
    slot_sum: Array = array("f8", "width")
    slot_count: Array = array("f8", "width")
    slots_seen: Array = array("f8", "width")
    origin: Array = array("f8", "width")
    means: Array = array("f4", "width", SLOTS)  # NaN where there was no value
    jumps: Array = array("f4", "width", SLOTS)  # each slot's largest, with its sign

    offset: Array = array("f8", "width", REFERENCES)  # of the field from each reference
    astray: Array = array("f8", "width", REFERENCES)  # slots for which a reference has been far off
    trend: Array = array("f8", "width")  # per slot
    candidate: Array = array("f8", "width", CANDIDATES)
    candidate_error: Array = array("f8", "width", CANDIDATES)  # mean square
    compared: Array = array("f8", "width")  # slots in those means
    baseline: Array = array("f8", "width")  # in the middle of the slot
    baseline_slope: Array = array("f8", "width")
    leeway: Array = array("f8", "width")  # how far the baseline would move without a season seen only once

    square_error: Array = array("f8", "tracks")
    errors_seen: Array = array("f8", "tracks")
    far_run: Array = array("f8", "tracks")
    burst_peak: Array = array("f8", "tracks")  # of that run, or NaN if it has lasted too long
    hour_sum: Array = array("f8", "tracks")  # of the square errors in the hour under way
    hour_count: Array = array("f8", "tracks")
    hour_share: Array = array("f4", "tracks", 24)  # of `square_error`, in each hour of the day
    hour_errors_seen: Array = array("f4", "tracks", 24)
    block_peaks: Array = array("f4", "tracks", BLOCKS)  # the largest error
    quarter_peaks: Array = array("f4", "tracks", 2 * QUARTERS)  # down and up, of those at no usual time
    timely_reach: Array = array("f8", "tracks")
    daily_reach: Array = array("f8", "tracks", 2)
    resolution: Array = array("f8", "width")  # the smallest change so far
    small_changes: Array = array("f8", "width")  # how many of about that size there were lately

    job_size: Array = array("f8", "width")  # the jump that is awaited, or 0
    job_earliest: Array = array("i8", "width")  # slots
    job_due: Array = array("i8", "width")
    job_spread: Array = array("f8", "width")
    job_days: Array = array("f8", "width")
    job_days_off: Array = array("f8", "width")
    missed_size: Array = array("f8", "width")
    missed_records: Array = array("f8", "width")  # that have yet to report it

    # An excursion is a stretch of surprising values, which may become the new normal.
    strain: Array = array("f8", "width")
    excursion_records: Array = array("f8", "width")
    excursion_seconds: Array = array("f8", "width")
    excursion_level: Array = array("f8", "width")
    excursion_movement: Array = array("f8", "width")
    is_accepted: Array = array("f8", "width")
    shift: Array = array("f8", "width")  # the latest that was adopted
    shift_expires: Array = array("f8", "width")
    level_at_shift: Array = array("f8", "width")
    shift_share: Array = array("f8", "width")  # of the level before it
    doubt: Array = array("f8", "width")  # the least unit of a departure, while the seasons predate a shift


class ForecastJob(Struct):
    room: int = integer()
    width: int = integer()
    count: int = integer()
    pace: float = number()  # seconds between records that have no time
    patience_seconds: float = number()  # an excursion is adopted once it has lasted this long,
    patience_records: float = number()  # and this many records
    forecasters: Array = array("i8", "room")  # addresses
    times: Array = array("f8", "room")  # a key that has never had a time gets made-up ones
    offsets: Array = array("f8", "room")
    rows: Array = array("f8", "room", "width")
    scratch: Array = array("f8", FIRST_RECORDS)
    trial: Array = array("f8", CANDIDATES)
    weight: Array = array("f8", CANDIDATES)

    has_adopted: Array = array("i8", "room")
    surprise: Array = array("f8", "room", "width")
    oddity: Array = array("i8", "room", "width")  # a track, or MISSED_JOB
    oddness: Array = array("f8", "room", "width")  # its error, in units
    expected: Array = array("f8", "room", "width")
    low: Array = array("f8", "room", "width")
    high: Array = array("f8", "room", "width")
    movement: Array = array("f8", "room", "width")  # these three only where that is the oddity
    usual_movement: Array = array("f8", "room", "width")
    movement_factor: Array = array("f8", "room", "width")  # its usual range is this many times less or more
