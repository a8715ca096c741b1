"""What an operator can say about a key: that its incident is normal, or that it should start again."""

from stream_ocsvm.config import suggestion
from stream_ocsvm.errors import InputError
from stream_ocsvm.records import Key

from .incidents import Event
from .state import MonitorState

MOST_LISTED = 5


def accept(state: MonitorState, key: Key) -> list[Event]:
    _require_known(state, key)
    lines = state.outages.answer(key, "accepted")
    if (stream := state.store.by_key.get(key)) is None:
        return lines
    state.store.changed.add(key)
    # If a silence is all that is open, it is the silence that is meant.
    if incident := stream.anomaly or (None if stream.silence else stream.latest):
        state.models.accept(stream, incident.take_evidence())
        state.intake.accept(key)
        stream.latest = incident
    lines += stream.closing_lines(state.intake.seconds_of, "accepted")
    if stream.anomaly:
        stream.anomaly.outcome = "accepted"
    stream.tracker = stream.silence = None
    return lines


def reset(state: MonitorState, key: Key) -> list[Event]:
    _require_known(state, key)
    lines = state.outages.answer(key, "reset")
    state.store.changed.add(key)
    state.intake.drop_key(key)
    if stream := state.store.by_key.get(key):
        lines += stream.closing_lines(state.intake.seconds_of, "reset")
        # The key stays, untrained. If it went, it would come back with the seed's models.
        blank = state.cold_stream(key)
        blank.last_seen, blank.heard_at = stream.last_seen, stream.heard_at
        blank.last_heard, blank.is_awaited = stream.last_heard, stream.is_awaited
        state.is_midway = True  # so that silence follows the new stream
        state.store.by_key[key] = blank
    return lines


def _require_known(state: MonitorState, key: Key) -> None:
    if key in state.store.by_key or key in (keys := [*state.keys, *state.outages.by_target]):
        return
    names = [name for name in keys if name is not None]
    if not keys:
        remedy = " No record has been judged yet."
    elif not names:
        remedy = " These records have no key, so give none."
    else:
        containing = [name for name in names if str(key).lower() in name.lower()] if key else []
        listed = ", ".join(f"{name!r:.120}" for name in (containing or names)[-MOST_LISTED:])
        remedy = (suggestion(str(key), containing or names) if key else "") or f" The keys include {listed}."
    raise InputError(f"There is no key {key!r:.120}.{remedy}")
