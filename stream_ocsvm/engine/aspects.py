"""Causal features of a field's recent past. Each depends only on its record and earlier ones."""


from .lowering import opener
from .structs import Array, Struct, array, integer, number

VALUE, MEAN, SPREAD, CHANGE, LAG, SETTLED, DAILY, WEEKLY = range(8)

DAY = 86_400.0
DAILY_SLOTS, WEEKLY_SLOTS = 48, 168
SEASONS_REMEMBERED = 4.0


class Context(Struct):
    """What is remembered of one key's fields."""

    width: int = integer()
    cell_count: int = integer()
    latest_time: float = number()
    late_run: int = integer()
    clock: float = number()
    heard_at: Array = array("f8", "width")  # on that clock
    seen: Array = array("i8", "width")
    previous: Array = array("f8", "width")
    reading: Array = array("f8", "width")  # a counter's latest, or NaN
    cells: Array = array("f8", "width", "cell_count")  # each aspect has a stretch of a field's cells


class ContextJob(Struct):
    room: int = integer()
    width: int = integer()
    aspects: int = integer()
    outputs: int = integer()  # width × aspects
    count: int = integer()
    kind: Array = array("i8", "aspects")
    horizon: Array = array("f8", "aspects")
    is_timed: Array = array("i8", "aspects")
    first_cell: Array = array("i8", "aspects")
    is_counter: Array = array("i8", "width")
    contexts: Array = array("i8", "room")  # addresses
    times: Array = array("f8", "room")
    rows: Array = array("f8", "room", "width")  # counters are turned into rates in place
    features: Array = array("f8", "room", "outputs")


def cells_needed(kind: int, horizon: float) -> int:
    sizes = {VALUE: 0, MEAN: 2, SPREAD: 2, SETTLED: 12, DAILY: 3 + 2 * DAILY_SLOTS, WEEKLY: 3 + 2 * WEEKLY_SLOTS}
    return sizes.get(kind, int(horizon))


open_job, open_context = opener(ContextJob), opener(Context)


def run(address: int) -> None:
    pass
