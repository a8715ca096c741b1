"""Keeps anomalies out of the model, until they have lasted long enough to be the new normal."""

import math

from stream_ocsvm.engine.runtime.compiler import compiled
from stream_ocsvm.engine.runtime.structs import Array
from stream_ocsvm.engine.runtime.vectors import HUGE, greater, lesser
from stream_ocsvm.engine.svm.sampling import offer
from stream_ocsvm.engine.svm.state import DOUBTED_ROOM, NEW_NORMAL, RBF, Model

from .calibration import SURGING, choose_threshold, observe, tail_share

SUSPICIOUS, MOST_SUSPICION = 4.0, 12.0
EXCURSION_ALLOWANCE = 3.0  # times the alert rate: how much of a stream may be runs of alerts that are its own
QUIET_SHARE = 1 / 25  # of `adapt_after`: the shortest lull that ends an episode
QUIET_GAPS = 15.0  # a trickle has lulls of its own, so one must be this many of its usual gaps
FEWEST_HELD = 10  # a gap in time counts for so little that at least this many records are held
PARTIAL_SHIFT_SPAN, PARTIAL_SHIFT_SHARE = 1.5, 0.15
TRACE_ROOM = 10.0  # traces that must fit between the tail's floor and the threshold


@compiled
def should_hold(m: Model, score: float, decision: float) -> bool:
    """Hold a record far past the threshold, and every alert during a run of them or a surge."""
    is_alert = score > m.threshold
    m.suspicion = lesser(m.suspicion + 1.0, MOST_SUSPICION) if is_alert else greater(m.suspicion - 1.0, 0.0)
    is_suspect = score > m.far_score or m.suspicion >= SUSPICIOUS or m.surge >= SURGING
    return m.adapt_after > 0 and is_alert and decision < 0 and is_suspect


@compiled
def may_leave_trace(m: Model, score: float) -> bool:
    """Whether a held record may be learned all the same, so that a repeat ranks below what is wholly new.

    Only a lone one may, on the credit of `calibrate_on`, and only if a repeat would still be far out. The
    weight that it takes from the other points raises their scores, which must not make them alert.
    """
    is_lone = m.suspicion < SUSPICIOUS and m.surge < SURGING
    is_due = is_lone and m.alert_credit >= 1 and m.kernel <= RBF and m.nu > 0
    has_room = TRACE_ROOM * m.unit < (m.threshold - m.tail_floor) * m.mass
    return is_due and has_room and m.unit / m.mass + math.exp(-score) < math.exp(-m.far_score)


@compiled
def _resolve_doubt(m: Model) -> None:
    """An alert reaches the calibration only once it is known not to have begun a burst.

    Three such scores in a short tail would lift the threshold over the next burst.
    """
    if m.suspicion == 0:
        for i in range(m.doubted_count):
            observe(m, m.doubted[i])
    if m.suspicion == 0 or m.suspicion == MOST_SUSPICION:
        m.doubted_count = 0


@compiled
def calibrate_on(m: Model, score: float, is_held: bool) -> None:
    """Show a score to the calibration, which stands still during a surge.

    Some held records are the alerts that a normal stream is due. Without them the tail would be cut
    off and the threshold would creep down, so a few are let in, on a credit that `rate` refills.
    """
    if m.surge >= SURGING:
        return
    _resolve_doubt(m)
    is_excursion = m.suspicion >= SUSPICIOUS and score <= m.far_score
    if not is_held:
        refill = EXCURSION_ALLOWANCE * m.rate
        m.excursion_credit = lesser(m.excursion_credit + refill, refill * m.generation)
        m.alert_credit = greater(-2.0, lesser(m.alert_credit + m.rate - (score > m.threshold), 2.0))
        if score > m.threshold and m.adapt_after > 0 and m.doubted_count < DOUBTED_ROOM:
            m.doubted[m.doubted_count] = score
            m.doubted_count += 1
        else:
            observe(m, score)
    elif is_excursion and m.excursion_credit >= 1:
        m.excursion_credit -= 1
        observe(m, score)
    elif m.alert_credit >= 1:
        m.alert_credit -= 1
        observe(m, lesser(score, m.threshold + (m.threshold - m.tail_floor) / 3))


@compiled
def watch_for_surge(m: Model, score: float) -> None:
    """Lower the threshold while scores in the top third of the tail far outnumber the rest of it.

    Most of them are then anomalies, though none alone may be rare enough to alert. Only a score that
    leaps there counts, since a normal stream that wanders into its tail also stays there a while.
    """
    is_high = score > m.surge_floor
    if score > m.surge_score and not m.was_high:
        m.surge = lesser(m.surge + 1.0, 3 * SURGING)
    else:
        is_near_miss = is_high and score <= m.surge_score
        m.surge = greater(m.surge - 1.5 * is_near_miss - 0.1 * tail_share(m.rate), 0.0)
    m.was_high = is_high
    choose_threshold(m)


@compiled
def follow_episode(m: Model, row: Array, is_held: bool, interval: float) -> None:
    """Sample the records of an episode, and ask for them to be accepted if it does not go quiet."""
    if m.adapt_after >= HUGE or not (is_held or m.episode_count):
        return
    span = lesser(interval, m.adapt_after / FEWEST_HELD) if m.adapt_timed else 1.0
    m.episode_span += span
    m.quiet_span += span
    if is_held:
        m.held_count += 1
        m.held_span += span
        m.quiet_span = 0.0
    usual_gap = (m.episode_span - m.quiet_span) / max(m.held_count, 1)
    if m.quiet_span > greater(QUIET_SHARE * m.adapt_after, QUIET_GAPS * usual_gap):
        m.held_count = m.episode_count = 0
        m.held_span = m.episode_span = m.quiet_span = 0.0
        return
    offer(m, row, m.episode, m.episode_room, m.episode_count, max(m.held_count, m.episode_room))
    m.episode_count += 1
    is_partial_shift = (
        m.episode_span >= PARTIAL_SHIFT_SPAN * m.adapt_after and m.held_span >= PARTIAL_SHIFT_SHARE * m.episode_span
    )
    if is_held and (m.held_span >= m.adapt_after or is_partial_shift):
        m.request = NEW_NORMAL
