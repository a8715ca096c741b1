"""What is known of the features' scales, tails and relations."""

from stream_ocsvm.engine.runtime.structs import Array, Struct, array, integer, number

BELOW, ABOVE = 0, 1  # the sides of a feature's centre
EXTREMES = 3  # kept for each side, so that two glitches do not make a heavy tail
QUANTILES = 17  # evenly spaced, by which the width of a mode is measured
BLOCK = 128  # features that are whitened together, which keeps the cost linear in their number


class Scales(Struct):
    features: int = integer()
    sample_room: int = integer()
    divides: int = integer(saved=False)  # by the deviation; otherwise every scale is 1
    fixed_gamma: float = number(saved=False)  # 0 takes it from the data

    centre: Array = array("f8", "features")
    deviation: Array = array("f8", "features")
    evidence: Array = array("f8", "features")
    scale: Array = array("f8", "features")  # 0 until a feature has been seen often enough
    varying: int = integer()  # features in use that have a deviation

    # A point enters the first machine's kernel as (x - origin) × stretch.
    origin: Array = array("f8", "features")
    stretch: Array = array("f8", "features")
    reach: float = number()

    random_state: int = integer()
    sampled: int = integer()  # records offered to `sample` since the last refresh
    sample: Array = array("f8", "sample_room", "features")
    column: Array = array("f8", "sample_room", saved=False)


class Shape(Struct):
    """The geometry of the ensemble's other members. Lengths are in the user's units unless noted."""

    features: int = integer()
    block_size: int = integer()

    mode_width: Array = array("f8", "features")
    edge: Array = array("f8", 2, "features")  # how far nine values in ten stay from their median, by side
    extremes: Array = array("f8", 2 * EXTREMES, "features")  # the furthest from the centre, by side and rank

    # Fixed between refreshes. A tamed value counts scales from the centre, and past `knee` grows by `power`.
    centre: Array = array("f8", "features")
    per_scale: Array = array("f8", "features")  # 0 for a feature that is not in use
    knee: Array = array("f8", 2, "features")
    power: Array = array("f8", 2, "features")
    inside: Array = array("f8", 2, "features")  # how far the bulk reaches, in scales
    per_mode: Array = array("f8", "features")  # from a tamed value to the density machine's space
    used: int = integer()  # up to the last feature in use; columns after it must not change how sums round
    whitened_mean: Array = array("f8", "features")
    whitener: Array = array("f8", "features", "block_size")  # row f: what a unit of f adds to its block's coordinates
    usual_length: float = number()  # the mean square of a whitened record

    # The moments of the tamed values.
    weight: float = number()
    mean: Array = array("f8", "features")
    moments: Array = array("f8", "features", "block_size")

    # The record at hand, and work space.
    tamed: Array = array("f8", "features", saved=False)
    whitened: Array = array("f8", "features", saved=False)
    spare: Array = array("f8", "features", saved=False)
    factor: Array = array("f8", "block_size", "block_size", saved=False)
    quantiles: Array = array("f8", QUANTILES, saved=False)
