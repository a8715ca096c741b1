"""What is known of a machine's scores, and of the records that are being held back."""

from stream_ocsvm.engine.runtime.structs import Array, Struct, array, integer, number

TAIL_ROOM = 320
PATTERNS = 8
UNUSED = -1  # the pattern of an empty row of the held sample


class Calibration(Struct):
    heaviest_shape: float = number(saved=False)  # of the Pareto distribution
    most_caution: float = number(saved=False)  # how much few scores may add to the threshold, as a share of it
    longest_correlation: float = number(saved=False)  # that is reckoned with, in records
    rate: float = number()  # the share of normal records that may score above the threshold
    threshold: float = number()  # the one in force: `usual_threshold`, or during a surge `surge_score`
    usual_threshold: float = number()
    far_score: float = number()
    tail_floor: float = number()

    # After a new normal, the threshold and the far score stay above these for `sheltered` more scores.
    least_threshold: float = number()
    least_far_score: float = number()
    sheltered: int = integer()

    # The body of the scores.
    seen: int = integer()
    typical_score: float = number()
    spread: float = number()  # the mean distance of a score from the typical one
    jump: float = number()  # and from the one before
    previous: float = number()
    recent: float = number()  # the mean of the last few, for a stream that wanders
    waiting: float = number()  # the latest score, which counts once the next record is not held; or NaN
    correlation_time: float = number()  # how many records make one independent score

    # The highest scores of two generations, in falling order. Only every `stride`-th score is offered.
    stride: int = integer()
    generation: int = integer()  # its length in offered scores
    young_count: int = integer()
    old_count: int = integer()
    young_tail: Array = array("f8", TAIL_ROOM)
    old_tail: Array = array("f8", TAIL_ROOM)
    tail: Array = array("f8", TAIL_ROOM, saved=False)  # both together

    # The evidence of two CUSUM tests that the stream is disturbed.
    run: float = number()
    surge: float = number()
    surge_score: float = number()
    surge_floor: float = number()
    was_high: int = integer()


class Holding(Struct):
    """Held records, grouped into patterns by the direction in which they lie from the centre."""

    features: int = integer()
    held_room: int = integer()
    adapt_after: float = number(saved=False)
    adapt_timed: int = integer(saved=False)

    latest: int = integer()  # the pattern of the latest held record
    in_a_row: int = integer()  # held records up to now
    span: Array = array("f8", PATTERNS)  # records or seconds held, to be compared with `adapt_after`
    count: Array = array("i8", PATTERNS)
    occasions: Array = array("i8", PATTERNS)  # runs of held records
    is_background: Array = array("i8", PATTERNS)  # accepted, so its lone records are no longer held
    first_record: Array = array("i8", PATTERNS)
    last_record: Array = array("i8", PATTERNS)
    gap: Array = array("f8", PATTERNS)  # the stream's records for each of the pattern's, of late
    last_age: Array = array("f8", PATTERNS)  # the model's, when the pattern was last seen
    below: Array = array("f8", PATTERNS, "features")  # the sum of its records' directions, by side
    above: Array = array("f8", PATTERNS, "features")
    pattern_of: Array = array("i8", "held_room")
    rows: Array = array("f8", "held_room", "features")

    regime_start: int = integer()  # the record at which the stream began, or last shifted for good
    step: Array = array("f8", "features")  # of the latest lasting shift, fading with the half-life
    is_trending: Array = array("i8", "features")

    direction: Array = array("f8", "features", saved=False)
