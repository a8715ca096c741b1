"""The loop over one field's records, and the other tasks that Python sets."""

import math

from stream_ocsvm.engine.runtime.compiler import compiled
from stream_ocsvm.engine.runtime.lowering import opener
from stream_ocsvm.engine.runtime.structs import Array, Struct, array, integer, number, part
from stream_ocsvm.engine.runtime.vectors import NO_SHIFT

from .signal import SPECTRUM_SPAN, Analyser, Signal, append
from .views import OF_SPECTRUM, View, age, calibrate, judge, learn, look, place, place_threshold, score

JUDGE, LOOK, RESTORE, RECONSIDER = range(4)
WHAT_IS_TRUSTED, WHILE_YOUNG, WHAT_IS_NORMAL, EVERYTHING = range(4)  # is learned; each includes those before it
ROWS, MOST_VIEWS = 1024, 5
SCATTER = 7919  # a prime, to spread the learned stretches over all phases even if the period is a multiple of the hop
STRIKING = 2.0  # as an excess


class WaveformJob(Struct):
    task: int = integer()
    learns: int = integer()
    signal: int = integer()  # addresses
    view_count: int = integer()
    views: Array = array("i8", MOST_VIEWS)

    # JUDGE takes rows from `row` on. It stops after one that alerts, or that brings the signal's count to `due`.
    row: int = integer()
    rows: int = integer()
    due: int = integer()
    values: Array = array("f8", ROWS)
    times: Array = array("f8", ROWS)
    excess: Array = array("f8", ROWS)

    # LOOK gives the score of what the first view sees before `end`.
    end: int = integer()
    result: float = number()
    analyser: Analyser = part(Analyser)


open_job, open_signal, open_view = opener(WaveformJob), opener(Signal), opener(View)


@compiled
def _is_echo(v: View, s: Signal, end: int) -> bool:
    """Whether a spectrum would only tell of a striking stretch that was brief or has passed."""
    is_lasting = end - s.struck_at <= v.hop and end - s.struck_since > v.span / 2
    is_older = v.odd_at >= end - v.hop and end - s.struck_since < v.span  # it was alerting before that
    return end - s.struck_at < v.span and not is_lasting and not is_older


@compiled
def _step(job: WaveformJob, v: View, s: Signal) -> None:
    """Judge what ends at the view's next hop, and learn what came a lag before."""
    end = v.next_end
    v.next_end, v.excess = end + v.hop, math.nan
    is_echo = v.kind == OF_SPECTRUM and _is_echo(v, s, end)
    level = look(v, s, job.analyser, end) if v.common.size and not is_echo else math.nan
    if not math.isnan(level):
        judge(v, score(v), level, end > v.trusted_until)
    if v.excess > 1:
        v.odd_at = end
        if v.kind != OF_SPECTRUM:
            s.odd_at = end
            if v.excess > STRIKING:
                s.struck_at, s.struck_since = end, s.struck_since if end - s.struck_at < SPECTRUM_SPAN else end

    odd_at, learned = max(v.odd_at, s.odd_at), end - v.lag - end // v.hop * SCATTER % v.hop
    is_trusted = job.learns == EVERYTHING or end <= v.trusted_until
    takes_all = is_trusted or (job.learns >= WHILE_YOUNG and end <= v.young_until)
    learns = takes_all or (job.learns >= WHAT_IS_NORMAL and end <= v.learns_until)
    if (takes_all or (learns and odd_at < learned - v.span)) and not math.isnan(look(v, s, job.analyser, learned)):
        score(v)
        learn(v)

    if end >= v.block_end:
        if learns:
            is_normal = is_trusted or odd_at < end - 2 * v.block_size
            calibrate(v, is_normal and end - v.block_size >= v.calibrates_from)
            for machine in (v.common, v.rare):
                age(v, machine)
        v.block_end, v.peak, v.total, v.scores = end + v.block_size, 0.0, 0.0, 0


def run(address: int) -> None:
    job = open_job(address, 0.0)
    s, row = open_signal(job.signal, 0.0), -1  # a first round with no row serves views that were set back
    while job.task == JUDGE:
        highest = math.nan
        for index in range(job.view_count):
            v = open_view(job.views[index], NO_SHIFT)
            while v.next_end <= s.count:
                _step(job, v, s)
            highest = v.excess if v.excess > highest or math.isnan(highest) else highest
        if row >= 0 and not s.missing:
            job.excess[row] = highest
            if highest > 1 or s.count >= job.due:
                return
        if job.row == job.rows:
            return
        row, job.row = job.row, job.row + 1
        job.excess[row] = math.nan
        append(s, job.values[row], job.times[row])

    v = open_view(job.views[0], NO_SHIFT)
    if job.task == LOOK:
        job.result = math.nan if math.isnan(look(v, s, job.analyser, job.end)) else score(v)
    elif job.task == RESTORE:
        for machine in (v.common, v.rare):
            place(machine)
    else:
        place_threshold(v)
