"""Keeps anomalies out of the model, until they have lasted long enough to be the new normal."""

from .calibration import observe, tail_share
from .compiler import compiled
from .sampling import offer
from .state import NEW_NORMAL, Model
from .structs import Array
from .vectors import HUGE, greater, lesser

SUSPICIOUS, MOST_SUSPICION = 4.0, 12.0
EXCESS_ODDS = 8.0
QUIET_SHARE = 1 / 25  # of `adapt_after`: the shortest lull that ends an episode
QUIET_GAPS = 15.0  # a trickle has lulls of its own, so one must be this many of its usual gaps
FEWEST_HELD = 10  # a gap in time counts for so little that at least this many records are held
PARTIAL_SHIFT_SPAN, PARTIAL_SHIFT_SHARE = 1.5, 0.15


@compiled
def should_hold(m: Model, score: float, decision: float) -> bool:
    """Hold a record far past the threshold, and every alert while there are suspiciously many.

    The CUSUM weighs alerts against near misses, not against all records. A threshold that is merely
    too low brings more of both, and must see its alerts in order to rise. Anomalies bring only alerts.
    """
    if m.adapt_after == 0 or score <= m.tail_floor:
        return False
    if score <= m.threshold:
        odds = m.rate / (tail_share(m.rate) - m.rate)
        m.suspicion = greater(m.suspicion - EXCESS_ODDS * odds, 0.0)
        return False
    m.suspicion = lesser(m.suspicion + 1.0, MOST_SUSPICION)
    return decision < 0 and (score > m.far_score or m.suspicion >= SUSPICIOUS)


@compiled
def calibrate_on(m: Model, score: float, is_held: bool) -> None:
    """Show a score to the calibration.

    Some held records are the alerts that a normal stream is due. Without them the tail would be cut
    off and the threshold would creep down, so that many are let in, as if just past the threshold.
    """
    if not is_held:
        m.alert_credit = greater(-2.0, lesser(m.alert_credit + m.rate - (score > m.threshold), 2.0))
        observe(m, score)
    elif m.alert_credit >= 1:
        m.alert_credit -= 1
        observe(m, lesser(score, m.threshold + (m.threshold - m.tail_floor) / 3))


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
