"""What is remembered of one key's recent past, and the batch of rows that is given its context."""

from stream_ocsvm.engine.runtime.structs import Array, Struct, array, integer, number

VALUE, MEAN, SPREAD, DEVIATION, CHANGE, LAG, SETTLED, DAILY, WEEKLY = range(9)


class Past(Struct):
    width: int = integer()
    cell_count: int = integer()
    latest_time: float = number()
    late_run: int = integer()
    clock: float = number()
    heard_at: Array = array("f8", "width")  # on that clock
    seen: Array = array("i8", "width")
    previous: Array = array("f8", "width")
    largest: Array = array("f8", "width")
    reading: Array = array("f8", "width")  # a counter's latest, or NaN
    cells: Array = array("f8", "width", "cell_count")  # each aspect has a stretch of a field's cells


class AspectJob(Struct):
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
    pasts: Array = array("i8", "room")  # addresses
    times: Array = array("f8", "room")
    offsets: Array = array("f8", "room")  # of local time from UTC
    rows: Array = array("f8", "room", "width")  # counters are turned into rates in place
    features: Array = array("f8", "room", "outputs")
