"""Everything one model knows, and the job of rows that compiled code works through."""

from .calibration import Calibration
from .holding import Holding
from .runtime.structs import Array, Struct, array, dimension, integer, number, part
from .scaling import Scales
from .shape import BLOCK, Shape
from .svm.state import Machine

# A model's members. A single machine has only the first.
BULK, RELATIONS, DENSITY = range(3)
RELATIONS_BUDGET = 32  # whitened records make one round cloud, which few points describe
FIRST_CAPACITY = 128  # points; a larger budget gets its room as it is needed

# What a model asks Python for. Compiled code cannot allocate, and rare work is clearer in NumPy.
NOTHING, MORE_FEATURES, MORE_SAMPLE, MORE_POINTS, WARM_START, REVIEW = range(6)

# The rows of a job's results.
SCORE, DECISION, EXCESS, INTERVAL = range(4)


class Member(Struct):
    features: int = dimension()
    capacity: int = dimension()
    gram_room: int = dimension()
    score: float = number(saved=False)  # of the record at hand
    calibration: Calibration = part(Calibration)
    machine: Machine = part(Machine)


def _relations(features: int, capacity: int, **_: int) -> dict[str, int]:
    capacity = min(capacity, RELATIONS_BUDGET)
    return {"features": features, "capacity": capacity, "gram_room": capacity}


class Ensemble(Struct):
    """What an ensemble has and a single machine has not."""

    features: int = dimension()
    capacity: int = dimension()
    others_weight: float = number()  # of the other members' scores, against the first's
    overlap: float = number()  # how many members find a record high when any does
    high_records: float = number()  # that the overlap was averaged over
    shape: Shape = part(Shape, lambda features, **_: {"features": features, "block_size": max(min(features, BLOCK), 1)})
    relations: Member = part(Member, _relations)
    density: Member = part(Member)


class Clock(Struct):
    records: int = integer()
    latest_time: float = number()
    late_run: int = integer()
    age: float = number()  # in half-lives
    # These three cover the same recent records.
    intervals: float = number()
    elapsed: float = number()
    alerts: float = number()


class ModelState(Struct):
    members: int = dimension()
    features: int = integer()
    capacity: int = dimension()
    sample_room: int = dimension()
    held_room: int = dimension()
    request: int = integer(saved=False)
    is_warm: int = integer(saved=False)

    # Parameters. A half-life or a rate counts seconds if its `_timed` is set.
    warmup: int = integer(saved=False)
    half_life: float = number(saved=False)
    half_life_timed: int = integer(saved=False)
    growth: float = number(saved=False)  # of a new record's weight, per record
    alert_rate: float = number(saved=False)
    rate_timed: int = integer(saved=False)
    longest_gap: float = number(saved=False)  # the most seconds that one interval adds to the pace
    is_calibrated: int = integer(saved=False)
    anchors: int = integer(saved=False)  # it is to follow no change, however slow

    placed_for: float = number()  # the `alert_rate` of the thresholds
    rate: float = number()  # the same, as a share of records
    unit: float = number()  # the weight of a new record, which grows so that old ones fade
    refresh_period: int = integer()
    is_anchored: int = integer()  # its spaces and summaries are final
    settling_from: int = integer()  # the record at which it last took in a new feature or a new normal

    corrected: Array = array("f8", "features", saved=False)  # the record at hand, with its tolerated values made normal
    clock: Clock = part(Clock)
    bulk: Member = part(Member, lambda capacity, **others: others | {"capacity": capacity, "gram_room": capacity})
    ensemble: Ensemble = part(Ensemble, lambda members, **others: others if members > 1 else None)
    scales: Scales = part(Scales)
    holding: Holding = part(Holding)


class Job(Struct):
    room: int = integer()
    width: int = integer()
    slack_rows: int = integer()  # none, one for all rows, or one for each
    count: int = integer()
    cursor: int = integer()  # after a stop, the first row not yet done
    asking: int = integer()  # and the row whose model has a request
    weight: float = number()  # of each row that is fitted, in records
    slack_below: Array = array("f8", "slack_rows", "width")  # how far from the expected value is harmless
    slack_above: Array = array("f8", "slack_rows", "width")
    models: Array = array("i8", "room")  # addresses
    times: Array = array("f8", "room")
    rows: Array = array("f8", "room", "width")
    results: Array = array("f8", 4, "room")
    member_scores: Array = array("f8", 3, "room")
    expected: Array = array("f8", "room", "width")
    share: Array = array("f8", "room", "width")
