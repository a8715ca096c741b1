"""Everything one detector knows, and the batch of rows that compiled code works through."""

from stream_ocsvm.engine.runtime.structs import REAL, Array, Struct, array, integer, number

LAPLACIAN, RBF, LINEAR, POLY = range(4)
KERNELS = {"laplacian": LAPLACIAN, "rbf": RBF, "linear": LINEAR, "poly": POLY}

# What a model asks Python for. Compiled code cannot allocate, and rare work is clearer in NumPy.
NOTHING, MORE_FEATURES, MORE_SAMPLE, MORE_POINTS, WARM_START, NEW_NORMAL = range(6)

# What a job does: to each of its rows, or from RESCALE on to the model of its first row.
SCORE, EXPLAIN, LEARN, MONITOR, FIT, RESCALE, REBUILD, RESTORE, CALIBRATE, RECONSIDER = range(10)

TAIL_ROOM, DOUBTED_ROOM = 320, 4


class Model(Struct):
    features: int = integer()
    capacity: int = integer()
    sample_room: int = integer()
    episode_room: int = integer()
    request: int = integer(saved=False)

    # Parameters. A half-life, an adaptation time or a rate counts seconds if its `_timed` is set.
    kernel: int = integer(saved=False)
    is_ball: int = integer(saved=False)
    nu: float = number(saved=False)
    bound_per_weight: float = number(saved=False)
    fixed_gamma: float = number(saved=False)  # 0 takes it from the data
    degree: int = integer(saved=False)
    coef0: float = number(saved=False)
    budget: int = integer(saved=False)
    tol: float = number(saved=False)
    scales: int = integer(saved=False)
    warmup: int = integer(saved=False)
    half_life: float = number(saved=False)
    half_life_timed: int = integer(saved=False)
    growth: float = number(saved=False)  # of a new record's weight, per record
    adapt_after: float = number(saved=False)
    adapt_timed: int = integer(saved=False)
    alert_rate: float = number(saved=False)
    rate_timed: int = integer(saved=False)
    is_calibrated: int = integer(saved=False)

    # The stream's clock.
    records: int = integer()
    latest_time: float = number()
    late_run: int = integer()
    elapsed: float = number()  # over the latest `intervals` records
    intervals: float = number()
    random_state: int = integer()

    # The summary. It is empty during warm-up.
    size: int = integer()
    unit: float = number()  # the weight of a new record, which grows so that old ones fade
    total_weight: float = number()
    cheapest_merge: float = number()  # a lower bound
    refresh_period: int = integer()
    points: Array = array("f8", "features", "capacity")
    scaled: Array = array(REAL, "features", "capacity", saved=False)
    weight: Array = array("f8", "capacity")
    gap: Array = array(REAL, "capacity")  # a lower bound on the distance to the nearest other point

    # The dual, unnormalised: 0 ≤ alpha ≤ weight and Σ alpha = mass.
    mass: float = number()
    level: float = number()  # the gradient on the boundary, mass × ρ
    pivot: int = integer()  # a point that was a free support vector when last looked at
    alpha: Array = array("f8", "capacity")
    gradient: Array = array("f8", "capacity")
    self_kernel: Array = array(REAL, "capacity", saved=False)

    # Scaling. A point enters the kernel as (x - origin) × stretch.
    gamma: float = number()
    reach: float = number()
    sampled: int = integer()  # records offered to `sample` since the last refresh
    centre: Array = array("f8", "features")
    deviation: Array = array("f8", "features")
    evidence: Array = array("f8", "features")
    scale: Array = array("f8", "features")  # 0 until a feature has been seen often enough
    origin: Array = array("f8", "features")
    stretch: Array = array("f8", "features")

    # Calibration: the highest scores of two generations of records, in falling order.
    placed_for: float = number()  # the `alert_rate` of the threshold
    rate: float = number()  # the same, as a share of records
    threshold: float = number()  # the one in force: `usual_threshold`, or during a surge `surge_score`
    usual_threshold: float = number()
    surge_score: float = number()
    surge_floor: float = number()
    tail_floor: float = number()
    typical_score: float = number()
    far_score: float = number()
    generation: int = integer()  # its length in records
    young_count: int = integer()
    old_count: int = integer()
    young_tail: Array = array("f8", TAIL_ROOM)
    old_tail: Array = array("f8", TAIL_ROOM)
    tail: Array = array("f8", TAIL_ROOM, saved=False)  # both together

    # Holding back. An episode runs from a held record until the stream goes quiet.
    suspicion: float = number()
    surge: float = number()
    was_high: int = integer()
    excursion_credit: float = number()
    alert_credit: float = number()
    doubted_count: int = integer()
    doubted: Array = array("f8", DOUBTED_ROOM)  # scores of alerts that may be the start of a burst
    held_count: int = integer()
    held_span: float = number()
    quiet_span: float = number()
    episode_count: int = integer()
    episode_span: float = number()

    # Work space for the record at hand.
    values: Array = array("f8", "features", saved=False)
    query: Array = array(REAL, "features", saved=False)
    probe: Array = array(REAL, "features", saved=False)
    distance: Array = array(REAL, "capacity", saved=False)
    spare: Array = array(REAL, "capacity", saved=False)
    kernel_row: Array = array(REAL, "capacity", saved=False)

    # The large arrays come last, so that what every record touches lies close together.
    gram: Array = array(REAL, "capacity", "capacity", saved=False)
    sample: Array = array("f8", "sample_room", "features")
    column: Array = array("f8", "sample_room", saved=False)
    episode: Array = array("f8", "episode_room", "features")


class Job(Struct):
    room: int = integer()
    width: int = integer()
    count: int = integer()
    cursor: int = integer()  # the first row not yet done
    is_forgiving: int = integer()
    slack_below: Array = array("f8", "width")  # how far from the expected value is harmless
    slack_above: Array = array("f8", "width")
    models: Array = array("i8", "room")  # addresses
    times: Array = array("f8", "room")
    rows: Array = array("f8", "room", "width")
    interval: Array = array("f8", "room")
    score: Array = array("f8", "room")
    decision: Array = array("f8", "room")
    excess: Array = array("f8", "room")
    expected: Array = array("f8", "room", "width")
    share: Array = array("f8", "room", "width")
