"""Reads three kinds of gauge from a machine's sensors, against the operating mode that fits the row best.

    relations   the logarithm of the squared Mahalanobis distance from the mode's centre, for each known field
    offset      each field's distance from that centre, in the mode's deviations
    movement    the logarithm of each field's change from row to row, over what is usual in the mode

Each is smoothed, and has a usual value and a spread. A row's excess is that of the gauge nearest to its limit.
"""

import math

from stream_ocsvm.engine.runtime.clock import advance_clock
from stream_ocsvm.engine.runtime.compiler import compiled
from stream_ocsvm.engine.runtime.lowering import opener
from stream_ocsvm.engine.runtime.structs import Array, Struct, array, integer, number
from stream_ocsvm.engine.runtime.vectors import HUGE, add_multiple, clamp, dot, greater, lesser

RELATIONS, OFFSET, MOVEMENT = range(3)
RELATIONS_ROWS, OFFSET_ROWS, MOVEMENT_ROWS = 4.0, 10.0, 24.0  # over which each gauge is smoothed
WANDER_ROWS = 8.0  # over which a field that wanders is followed
MEMORY = 2000.0  # rows over which centres and spreads follow slow change
LEAST_SQUARE, LEAST_MOVEMENT = 0.05, 0.02  # added before the logarithms
LARGEST_MOVE = 8.0  # times the usual one, so that a single step is no rattle
# The spreads of plain noise, which a quiet stretch of history does not make smaller.
LEAST_SPREADS = 0.05, 1 / math.sqrt(2 * OFFSET_ROWS - 1), 0.12
HIGHEST_READING = 2.0  # times its limit, so that a gauge falls back soon after a gross fault
LARGEST_ERROR = 1e50  # deviations
PATH_WIDTH, PATH_SLACK = 4.0, 0.05  # in deviations; and the share of the way from the mode that is added to one
PATH_GAIN = 4.0  # squared deviations that a path must explain
LAPSE = 10.0  # times `adapt_after` without an alert, after which earlier ones are forgotten

NOTHING, WARM_UP, NEW_NORMAL, NEW_FIELD = range(4)  # what an `Operation` stops for


class Operation(Struct):
    """What is known of one machine. A field that has no deviation is not known yet."""

    width: int = integer()
    group: int = integer()  # fields are whitened in groups of so many
    modes: int = integer()
    factors: int = integer()  # modes × width
    paths: int = integer()
    room: int = integer()
    request: int = integer()
    latest_time: float = number()
    late_run: int = integer()
    rows: int = integer()  # that have been judged
    learned: float = number()  # rows that the spreads stand for
    held: float = number()  # alerts since the last new normal
    held_seconds: float = number()
    calm: float = number()  # rows since the last alert
    calm_seconds: float = number()
    on_path: float = number()  # rows for which it has been changing mode
    mode: int = integer()  # of the latest row
    kept: int = integer()  # rows that have gone into `recent`
    newcomers: int = integer()  # those of them that had a value for an unknown field

    centre: Array = array("f8", "modes", "width")
    deviation: Array = array("f8", "modes", "width")
    movement: Array = array("f8", "modes", "width")  # the mean change from row to row
    whitening: Array = array("f8", "factors", "group")  # for each mode and field, its part in each whitened coordinate
    volume: Array = array("f8", "modes")  # the logarithm of the covariance's determinant, less wandering fields
    last_used: Array = array("i8", "modes")

    # A path is a straight piece of the way from one mode to another.
    path_start: Array = array("f8", "paths", "width")
    path_end: Array = array("f8", "paths", "width")
    patience: Array = array("f8", "paths")  # rows that such a change of mode may take
    path_unit: Array = array("f8", "width")  # a field's widest deviation; 0 if it says nothing of the mode

    # A field that wanders is followed. If it has kept in step with a leader, it is expected to go where that goes.
    roam: Array = array("f8", "width")  # how far it went in its history; 0 if it does not wander
    leader: Array = array("i8", "width")
    gain: Array = array("f8", "width")  # its move for each of the leader's; 0 if it has none
    wander: Array = array("f8", "width")  # how far it is expected to be from its centre
    previous: Array = array("f8", "width")
    # By kind and field. The gauge of relations has the first place of its kind.
    reading: Array = array("f8", 3, "width")
    usual: Array = array("f8", 3, "width")
    spread: Array = array("f8", 3, "width")

    recent: Array = array("f8", "room", "width")  # a ring of rows that wait to be learned
    recent_number: Array = array("i8", "room")  # of each of those, among the rows that have been judged


class GaugeJob(Struct):
    room: int = integer()
    width: int = integer()
    group: int = integer()
    start: int = integer()  # the next row; the job stops after one whose operation has a request
    count: int = integer()
    warmup: int = integer()
    learns: int = integer()
    adapts: int = integer()  # whether it follows slow change
    adapt_rows: float = number()
    adapt_seconds: float = number()
    limit: Array = array("f8", 3)  # in spreads, by kind
    amount: Array = array("f8", "width")  # this and the next three are the tolerance
    share: Array = array("f8", "width")
    may_fall: Array = array("i8", "width")
    may_rise: Array = array("i8", "width")
    operations: Array = array("i8", "room")  # addresses
    times: Array = array("f8", "room")
    rows: Array = array("f8", "room", "width")

    row_number: Array = array("i8", "room")
    excess: Array = array("f8", "room")
    expected: Array = array("f8", "room", "width")
    deviation: Array = array("f8", "room", "width")
    # Of each field's most telling gauge: its kind and excess, what it saw, and what it expected.
    kind: Array = array("i8", "room", "width")
    blame: Array = array("f8", "room", "width")
    seen: Array = array("f8", "room", "width")
    due: Array = array("f8", "room", "width")
    total: Array = array("f8", 3, "width")  # sums of the gauges' values and squares over all rows, for calibrating
    total_square: Array = array("f8", 3, "width")

    error: Array = array("f8", "width")  # 0 where it does not count
    counts: Array = array("i8", "width")
    pull: Array = array("f8", "width")  # half the slope of the squared distance, along each field
    white: Array = array("f8", "group")
    basis: Array = array("f8", "group", "group")


open_job, open_operation = opener(GaugeJob), opener(Operation)


@compiled
def _is_excused(job: GaugeJob, field: int, error: float, expected: float) -> bool:
    is_harmless = (job.may_fall[field] != 0 and error < 0) or (job.may_rise[field] != 0 and error > 0)
    return is_harmless or abs(error) < job.amount[field] + job.share[field] * abs(expected)


@compiled
def _error(operation: Operation, mode: int, field: int, value: float) -> float:
    most = LARGEST_ERROR * operation.deviation[mode][field]
    return clamp(value - operation.centre[mode][field] - operation.wander[field], -most, most)


@compiled
def _whiten(job: GaugeJob, operation: Operation, mode: int, row: Array, is_choosing: bool) -> float:
    """Return the squared distance from a mode. A field that does not count takes the value that the others imply."""
    total, size = 0.0, operation.group
    for field in range(operation.width):
        is_known = math.isfinite(row[field]) and operation.deviation[mode][field] > 0
        error = _error(operation, mode, field, row[field]) if is_known else 0.0
        counts = is_known and not (
            operation.roam[field] > 0 if is_choosing else _is_excused(job, field, error, row[field] - error)
        )
        job.error[field], job.counts[field] = error if counts else 0.0, 1 if counts else 0
    for first in range(0, operation.width, size):
        stop, white, left_out = min(first + size, operation.width), job.white, 0
        for place in range(size):
            white[place] = 0.0
        for field in range(first, stop):
            add_multiple(white, job.error[field], operation.whitening[mode * operation.width + field], size)
        for field in range(first, stop):
            if not job.counts[field] and operation.deviation[mode][field] > 0:
                own, factors = job.basis[left_out], operation.whitening[mode * operation.width + field]
                for place in range(size):
                    own[place] = factors[place]
                for earlier in range(left_out):
                    other = job.basis[earlier]
                    add_multiple(own, -dot(own, other, size) / dot(other, other, size), other, size)
                if dot(own, own, size) > 0:
                    add_multiple(white, -dot(own, white, size) / dot(own, own, size), own, size)
                    left_out += 1
        total += dot(white, white, size)
        for field in range(first, stop):
            job.pull[field] = dot(white, operation.whitening[mode * operation.width + field], size)
    return total


@compiled
def _best_mode(job: GaugeJob, operation: Operation, row: Array) -> int:
    best, least = 0, HUGE
    for mode in range(operation.modes if operation.modes > 1 else 0):
        misfit = _whiten(job, operation, mode, row, True) + operation.volume[mode]
        for field in range(operation.width):  # where a field has wandered to is known for the latest mode only
            if operation.roam[field] > 0 and operation.path_unit[field] > 0 and math.isfinite(row[field]):
                misfit += (
                    lesser(abs(row[field] - operation.centre[mode][field]) / operation.path_unit[field], LARGEST_ERROR)
                    ** 2
                )
        if misfit < least:
            best, least = mode, misfit
    return best


@compiled
def _is_on(operation: Operation, path: int, mode: int, row: Array) -> bool:
    start, end, along, length = operation.path_start[path], operation.path_end[path], 0.0, 0.0
    for field in range(operation.width):
        if math.isfinite(row[field]) and operation.path_unit[field] > 0:
            step = (end[field] - start[field]) / operation.path_unit[field]
            along += step * (row[field] - start[field]) / operation.path_unit[field]
            length += step * step
    part, gain = clamp(along / length, 0.0, 1.0) if length > 0 else 0.0, 0.0
    for field in range(operation.width):
        if math.isfinite(row[field]) and operation.path_unit[field] > 0:
            unit, from_mode = operation.path_unit[field], row[field] - operation.centre[mode][field]
            from_path = row[field] - start[field] - part * (end[field] - start[field])
            if not abs(from_path) <= PATH_WIDTH * (unit + PATH_SLACK * abs(from_mode)):
                return False
            own = unit if operation.roam[field] > 0 else operation.deviation[mode][field]
            gain += (from_mode / own) ** 2 - (from_path / (own + PATH_SLACK * abs(from_mode))) ** 2
    return gain > PATH_GAIN


@compiled
def _is_changing_mode(operation: Operation, mode: int, row: Array) -> bool:
    """Whether the row is on a way between modes that is known, and has not been on it for too long."""
    patience = 0.0
    for path in range(operation.paths):
        if operation.patience[path] > patience and _is_on(operation, path, mode, row):
            patience = operation.patience[path]
    if not patience:
        operation.on_path = greater(0.75 * operation.on_path - 1, 0.0)
        return False
    operation.on_path += 1
    return operation.on_path <= patience


@compiled
def _turn(job: GaugeJob, operation: Operation, kind: int, field: int, value: float, rows: float) -> float:
    """Move a gauge towards a value, unless that is NaN. Return its distance from the usual reading, in limits."""
    reading, usual = operation.reading[kind][field], operation.usual[kind][field]
    if not math.isnan(value):
        reading += (value - reading) / rows
    reach = job.limit[kind] * greater(operation.spread[kind][field], LEAST_SPREADS[kind])
    shown = math.log(reading + LEAST_MOVEMENT) if kind == MOVEMENT else reading
    job.total[kind][field] += shown
    job.total_square[kind][field] += shown * shown
    most = HIGHEST_READING * reach
    operation.reading[kind][field] = reading if kind == MOVEMENT else clamp(reading, usual - most, usual + most)
    return (shown - usual) / reach


@compiled
def _blame(job: GaugeJob, index: int, field: int, kind: int, blame: float, seen: float, due: float) -> None:
    if blame > job.blame[index][field]:
        job.kind[index][field], job.blame[index][field] = kind, blame
        job.seen[index][field], job.due[index][field] = seen, due


@compiled
def _read_relations(job: GaugeJob, operation: Operation, index: int, is_changing: bool) -> float:
    row, mode = job.rows[index], operation.mode
    square, fields, largest = _whiten(job, operation, mode, row, False), 0, 0.0
    for field in range(operation.width):
        fields += job.counts[field]
    value = math.log(square / fields + LEAST_SQUARE) if fields else operation.usual[RELATIONS][0]
    excess = _turn(job, operation, RELATIONS, 0, math.nan if is_changing else value, RELATIONS_ROWS)
    if excess > 1:  # each field is blamed by how much putting it right would mend
        for field in range(operation.width):
            factors = operation.whitening[mode * operation.width + field]
            job.error[field] = job.pull[field] / dot(factors, factors, operation.group) if job.counts[field] else 0.0
            largest = greater(largest, job.error[field] * job.pull[field])
        for field in range(operation.width if largest > 0 else 0):
            blame = excess * job.error[field] * job.pull[field] / largest
            _blame(job, index, field, RELATIONS, blame, row[field], row[field] - job.error[field])
    return excess if largest > 0 else lesser(excess, 1.0)


@compiled
def _read_field(job: GaugeJob, operation: Operation, index: int, field: int, is_changing: bool) -> float:
    value, mode = job.rows[index][field], operation.mode
    deviation, usual_move = operation.deviation[mode][field], operation.movement[mode][field]
    error = _error(operation, mode, field, value)
    expected = operation.centre[mode][field] + operation.wander[field]
    job.expected[index][field], job.deviation[index][field] = expected, deviation

    before = operation.reading[OFFSET][field]
    offset = _turn(job, operation, OFFSET, field, math.nan if is_changing else error / deviation, OFFSET_ROWS)
    level = deviation * (before if is_changing else before + (error / deviation - before) / OFFSET_ROWS)
    is_excused = _is_excused(job, field, level, expected) or _is_excused(job, field, error, expected)
    offset = 0.0 if is_excused else abs(offset)
    # A gauge lags, so it names the row's own value where that is the further out.
    _blame(job, index, field, OFFSET, offset, value if abs(error) > abs(level) else expected + level, expected)

    move = lesser(abs(value - operation.previous[field]) / usual_move, LARGEST_MOVE)
    is_measured = usual_move > 0 and not is_changing and not math.isnan(operation.previous[field])
    movement = abs(_turn(job, operation, MOVEMENT, field, move if is_measured else math.nan, MOVEMENT_ROWS))
    moves = usual_move * operation.reading[MOVEMENT][field]
    # More or less movement is neither a rise nor a fall, so a direction excuses it.
    if (
        not usual_move
        or job.may_fall[field]
        or job.may_rise[field]
        or _is_excused(job, field, moves - usual_move, expected)
    ):
        movement = 0.0
    _blame(job, index, field, MOVEMENT, movement, moves, usual_move)
    return greater(offset, movement)


@compiled
def _follow(job: GaugeJob, operation: Operation, row: Array, is_judged: bool, is_new_mode: bool) -> None:
    """Move what is expected of the fields that wander. In each stay in a mode, each starts at its first value."""
    for field in range(operation.width):
        job.error[field] = math.nan
        if operation.roam[field] > 0 and math.isfinite(row[field]):
            error = _error(operation, operation.mode, field, row[field])
            reach = job.limit[OFFSET] * operation.deviation[operation.mode][field]  # or a glitch would carry it off
            if is_judged:
                job.error[field] = clamp(error, -reach, reach) / WANDER_ROWS
            else:
                job.error[field] = error if is_new_mode or math.isnan(operation.previous[field]) else 0.0
    for field in range(operation.width):
        if operation.roam[field] > 0:
            led = operation.gain[field] * job.error[operation.leader[field]]
            step = led if operation.gain[field] and not math.isnan(led) else job.error[field]
            if not math.isnan(step):
                most = HUGE if job.adapts else operation.roam[field]
                operation.wander[field] = clamp(operation.wander[field] + step, -most, most)


@compiled
def _learn_gauge(operation: Operation, kind: int, field: int, shown: float) -> None:
    error, spread = shown - operation.usual[kind][field], operation.spread[kind][field]
    operation.spread[kind][field] = math.sqrt(spread * spread + (error * error - spread * spread) / operation.learned)
    if kind != OFFSET:
        operation.usual[kind][field] += error / operation.learned


@compiled
def _learn(operation: Operation, row: Array) -> None:
    mode = operation.mode
    operation.learned = lesser(operation.learned + 1, MEMORY)
    _learn_gauge(operation, RELATIONS, 0, operation.reading[RELATIONS][0])
    for field in range(operation.width):
        if math.isfinite(row[field]) and operation.deviation[mode][field] > 0:
            reach = LARGEST_MOVE * operation.deviation[mode][field]
            operation.centre[mode][field] += clamp(_error(operation, mode, field, row[field]), -reach, reach) / MEMORY
            _learn_gauge(operation, OFFSET, field, operation.reading[OFFSET][field])
            _learn_gauge(operation, MOVEMENT, field, math.log(operation.reading[MOVEMENT][field] + LEAST_MOVEMENT))


@compiled
def _keep(operation: Operation, row: Array) -> None:
    place = operation.recent[operation.kept % operation.room]
    for field in range(operation.width):
        place[field] = row[field]
    operation.recent_number[operation.kept % operation.room] = operation.rows
    operation.kept += 1


@compiled
def _hold(job: GaugeJob, operation: Operation, row: Array, interval: float) -> None:
    if operation.calm > LAPSE * job.adapt_rows or operation.calm_seconds > LAPSE * job.adapt_seconds:
        operation.held = operation.held_seconds = 0.0
        operation.kept = operation.newcomers = 0
    operation.held += 1
    operation.held_seconds += interval if not operation.calm else 0.0
    operation.calm = operation.calm_seconds = 0.0
    _keep(operation, row)
    if operation.held >= job.adapt_rows or operation.held_seconds >= job.adapt_seconds:
        operation.request = NEW_NORMAL


@compiled
def _judge(job: GaugeJob, operation: Operation, index: int) -> None:
    row, interval = job.rows[index], advance_clock(operation, job.times[index])
    for field in range(operation.width):
        job.expected[index][field] = job.deviation[index][field] = math.nan
        job.blame[index][field] = 0.0
    if not operation.modes:
        job.excess[index] = math.nan
        if job.learns:
            _keep(operation, row)
            operation.request = WARM_UP if operation.kept >= job.warmup else NOTHING
        return

    mode = _best_mode(job, operation, row)
    is_changing, has_newcomer = _is_changing_mode(operation, mode, row), False
    is_new_mode, operation.mode = is_changing or mode != operation.mode, mode
    _follow(job, operation, row, False, is_new_mode)
    operation.rows += 1
    operation.last_used[mode] = job.row_number[index] = operation.rows
    excess = _read_relations(job, operation, index, is_changing)
    for field in range(operation.width):
        if math.isfinite(row[field]):
            if operation.deviation[mode][field] > 0:
                excess = greater(excess, _read_field(job, operation, index, field, is_changing))
            else:
                has_newcomer = True
            operation.previous[field] = row[field]
    job.excess[index] = greater(excess, 0.0)
    _follow(job, operation, row, True, is_new_mode)

    if not job.learns:
        if excess > 1:
            _keep(operation, row)  # an operator may accept it
        return
    if excess > 1 and job.adapt_rows > 0:
        _hold(job, operation, row, interval)
    else:
        operation.calm += 1
        operation.calm_seconds += interval
        if job.adapts and not is_changing:
            _learn(operation, row)
        if has_newcomer or excess > 1:
            _keep(operation, row)
    operation.newcomers += 1 if has_newcomer else 0
    if operation.newcomers >= job.warmup and not operation.request:
        operation.request = NEW_FIELD


def run(address: int) -> None:
    job = open_job(address, 0.0)
    while job.start < job.count:
        operation = open_operation(job.operations[job.start], 0.0)
        _judge(job, operation, job.start)
        job.start += 1
        if operation.request:
            return
