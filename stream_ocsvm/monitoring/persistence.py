"""Turns a monitor's state into a header and a part for each key, and back."""

from collections.abc import Iterable
from typing import Any

from stream_ocsvm.config import MonitorSettings, resuming
from stream_ocsvm.records import Key
from stream_ocsvm.snapshots import container

from .expiry import ExpiryClock
from .keys import KeyState
from .outages import Outages
from .silence import SilenceClock
from .state import MonitorState

TO_MOVE = "start from new state: another state file, or another Kafka group"


def header(state: MonitorState) -> dict[str, Any]:
    return {
        "kind": "Monitor",
        "settings": state.settings.model_dump(),
        "preset": state.preset,
        "count": state.count,
        "identity": state.identity,
        "position": state.position,
        "features": state.intake.fields,
        "intake": state.intake.export(),
        "rows": state.store.rows,
        "evictions": state.store.evictions,
        "expirations": state.store.expirations,
        "silence_clock": state.silence_clock,
        "expiry_clock": state.expiry_clock,
        "outages": list(state.outages.by_target.values()),
    }


def key_part(state: MonitorState, key: Key) -> bytes:
    stream, intake = state.store.by_key.get(key), state.intake.export_key(key)
    if stream is None and intake is None:
        raise KeyError(key)
    return container.encode({"kind": "Key", "key": key, "intake": intake} | (stream.export() if stream else {}))


def restored(
    saved: dict[str, Any], parts: Iterable[bytes], given: MonitorSettings | None, origin: str
) -> tuple[MonitorState, list[Key]]:
    """Return the state, and the key of each part. Every part is migrated from its own format version."""
    stored = settings = MonitorSettings.checked(**saved["settings"])
    preset = saved["preset"]
    if given is not None:
        settings, preset = resuming.resumed(given, stored, preset, origin), given.preset_name() or preset
        resuming.tell_what_is_kept(given, settings, origin, TO_MOVE)
    state = MonitorState(settings, preset, saved["features"], saved["intake"])
    state.count, state.identity, state.position = saved["count"], saved["identity"], saved["position"]
    state.outages = Outages(saved["outages"])
    store = state.store
    store.rows, store.evictions, store.expirations = saved["rows"], saved["evictions"], saved["expirations"]

    keys, streams = [], []
    for part in parts:
        with container.decoding(part, origin) as content:
            keys.append(key := content["key"])
            state.intake.restore_key(key, content["intake"])
            if "models" in content:
                streams.append(
                    KeyState.restore(content, state.intake.labels(key), state.parameters, settings.algorithm)
                )
                state.models.check(streams[-1])
    store.adopt(streams)
    state.set_clocks(SilenceClock(**saved["silence_clock"]), ExpiryClock(**saved["expiry_clock"]))
    if set(settings.ignore) - set(stored.ignore) and (ignored := state.ignored_columns()):
        state.forget(ignored)
    return state, keys
