"""Turns a monitor's state into a header and a part for each key, and back, in memory or in a file."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from stream_ocsvm.config import MonitorSettings, resuming
from stream_ocsvm.errors import SnapshotError
from stream_ocsvm.model.kinds import from_snapshot
from stream_ocsvm.records import Key
from stream_ocsvm.snapshots import container, files, journal

from . import conversion
from .expiry import ExpiryClock
from .keys import KeyState
from .outages import Outages
from .silence import SilenceClock
from .state import MonitorState

MOST_KEYS_IN_ONE_PIECE = 100  # a file with more is a journal, to which a save adds only what has changed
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


def save(state: MonitorState, path: files.PathLike) -> None:
    before, state.journal = state.journal, None  # so that a save which fails is followed by a whole one
    keys, changed, dump = state.keys, state.take_changed_keys("file"), partial(key_part, state)
    if len(keys) <= MOST_KEYS_IN_ONE_PIECE:
        files.write(path, container.encode(header(state) | {"keys": list(map(dump, keys))}))
    else:
        state.journal = journal.save(path, container.encode(header(state)), keys, dump, before, changed)


def load(path: files.PathLike, given: MonitorSettings | None) -> MonitorState:
    origin = str(path)
    with files.opened(path) as file, container.decoding(file.first, origin) as saved:
        if saved["kind"] == "Key":
            raise SnapshotError(f"{path} holds one key of a monitor. Give it to Monitor.restore with its header.")
        if saved["kind"] != "Monitor":
            return conversion.state_around(from_snapshot(saved), given, origin)
        state, keys = _restored(saved, file.rest() if file.spans else saved["keys"], given, origin)
    state.journal = journal.Journal.found(file, keys)
    return state


def restore(first: bytes, parts: Iterable[bytes], given: MonitorSettings | None, origin: str) -> MonitorState:
    with container.decoding(first, origin) as saved:
        return _restored(saved, parts, given, origin)[0]


def _restored(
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
