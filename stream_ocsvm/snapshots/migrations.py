"""Brings stored content from the format version it was written in to the current one.

To change what is stored, raise `FORMAT_VERSION` and add a step for each kind. A step is never edited once released.
"""

import math
from collections.abc import Callable
from typing import Any

from stream_ocsvm.errors import SnapshotError

from .context_migrations import context_1_to_2, context_2_to_3
from .model_migrations import model_1_to_2, model_2_to_3

FORMAT_VERSION = 3

Content = dict[str, Any]

# What was in force in format 1. A file that lacks one of these gets this value, whatever today's default is.
_PARAMETERS_1 = {
    "nu": 0.5, "kernel": "laplacian", "gamma": None, "degree": 3, "coef0": 0.0, "budget": 128, "half_life": 50_000,
    "alert_rate": 0.001, "adapt_after": 5_000, "warmup": 256, "scale": True, "tol": 1e-3,
}  # fmt: skip
_SETTINGS_1 = _PARAMETERS_1 | {
    "algorithm": "ocsvm", "fields": [], "ignore": [], "key": None, "max_keys": 10_000, "time": None,
    "time_format": None, "views": ["value"], "counters": [], "tolerance": {}, "direction": {}, "confirm": "1/1",
    "close_after": 20, "silence_after": None,
    "expire_after": None, "timezone": None, "window": None, "lateness": None, "categories": [],
}  # fmt: skip
# Format 1 did not name its preset, so a preset is known by any of these values, in case flags replaced the others.
_PRESETS_1: dict[str, Content] = {
    "metrics": {
        "views": ["value+mean:32+spread:32", "mean:64+spread:64", "spread:16", "daily:64"], "budget": 64, "nu": 0.75,
    },
    "sensors": {"views": ["settled:8", "spread:16"], "kernel": "rbf"},
}  # fmt: skip


def _preset_1(settings: Content) -> str | None:
    for name in ("views", "budget", "nu", "kernel"):
        for preset, values in _PRESETS_1.items():
            if name in values and values[name] == settings[name]:
                return preset
    return None


def _estimator_1_to_2(estimator: Content) -> Content:
    return estimator | {
        "parameters": _PARAMETERS_1 | estimator["parameters"],
        "model": model_1_to_2(estimator["model"]),
    }


def _monitor_1_to_2(monitor: Content) -> Content:
    settings = _SETTINGS_1 | monitor["settings"]
    if any(season in view for view in settings["views"] for season in ("daily", "weekly")):
        settings["timezone"] = "UTC"  # seasons followed UTC, whatever offset a time had
    return monitor | {
        "settings": settings,
        "preset": _preset_1(settings),
        "intake": {"roles": monitor["roles"]},
        "rows": monitor["count"],
        "expirations": 0,
        "expiry_clock": {},
        "outages": [],
    }


def _alert_1_to_2(alert: list[Any]) -> list[Any]:
    """Its excess was not kept, but was at least 1. Nor was its evidence."""
    return [*alert, 1.0, None]


def _incident_1_to_2(incident: Content | None) -> Content | None:
    if incident is None:
        return None
    alerts = {name: _alert_1_to_2(incident[name]) for name in ("first", "last", "peak")}
    is_anomaly = incident["cause"] == "anomaly"
    return incident | alerts | {"peak_excess": 1.0 if is_anomaly else None, "evidence": [], "news": None}


def _key_1_to_2(key: Content) -> Content:
    if tracker := key["tracker"]:
        unconfirmed = [_alert_1_to_2(alert) for alert in tracker["unconfirmed"]]
        tracker = tracker | {"unconfirmed": unconfirmed, "incident": _incident_1_to_2(tracker["incident"])}
    return key | {
        "models": [model_1_to_2(model) for model in key["models"]],
        "context": key["context"] and context_1_to_2(key["context"]),
        "intake": None,
        "tracker": tracker,
        "latest": None,
        "silence": _incident_1_to_2(key["silence"]),
        "is_awaited": key["silence"] is None,
    }


def _in_lower_case(settings: Content) -> Content:
    """A span such as "1M" meant minutes."""
    spans = (
        "half_life",
        "alert_rate",
        "adapt_after",
        "expire_after",
        "window",
        "lateness",
        "close_after",
        "silence_after",
    )
    return settings | {name: settings[name].lower() for name in spans if isinstance(settings.get(name), str)}


def _estimator_2_to_3(estimator: Content) -> Content:
    return estimator | {
        "parameters": _in_lower_case(estimator["parameters"]),
        "model": model_2_to_3(estimator["model"]),
    }


def _settings_2_to_3(settings: Content, preset: str | None) -> Content:
    if settings["adapt_after"] == _PARAMETERS_1["adapt_after"]:  # the default of that time
        settings = settings | {"adapt_after": "auto"}
    return _in_lower_case(settings) | {
        "preset": preset if preset in ("metrics", "sensors") else None,
        "frozen": False,
        "per_series": False,
        "period": {},
    }


def _tracker_2_to_3(following: Content | None, latest: Content | None, conditions: list[Any], name: str) -> Content:
    """Evidence goes under the `name` of the detector that gave it."""

    def alert(stored: list[Any]) -> list[Any]:
        return [*stored[:-1], stored[-1] and {name: stored[-1]}]

    def incident(stored: Content | None) -> Content | None:
        if stored is None:
            return None
        alerts = {part: alert(stored[part]) for part in ("first", "last", "peak")}
        return stored | alerts | {"evidence": [{name: own} for own in stored["evidence"]]}

    following = following or {"position": 0, "quiet": 0.0, "unconfirmed": [], "incident": None}
    return {
        "anomaly": incident(following["incident"]),
        "latest": incident(latest),
        "conditions": conditions,
        "unconfirmed": list(map(alert, following["unconfirmed"])),
        "position": following["position"],
        "quiet": following["quiet"],
    }


def _monitor_2_to_3(monitor: Content) -> Content:
    reader, expiry = monitor["intake"], monitor["expiry_clock"]
    windows = reader.get("windows", {})
    targets = []
    for outage in monitor["outages"]:
        is_open = outage["outcome"] not in ("accepted", "reset")
        conditions = [[["target_down", ""], outage if is_open else None]]
        targets.append([outage["key"], _tracker_2_to_3(None, None, conditions, "")])
    return monitor | {
        "settings": _settings_2_to_3(monitor["settings"], monitor["preset"]),
        "record_fields": reader.get("record_fields", monitor["features"]),
        "reader": reader,
        "gatherer": windows and windows | {"era": windows["progress"]["era"]},
        "progress": {
            "records": monitor["rows"],
            "evictions": monitor["evictions"],
            "expirations": monitor["expirations"],
            "clock": [expiry.get("now", 0.0)],
            "silence_clock": monitor["silence_clock"]["now"],
            "marks": expiry.get("marks", []),
        },
        "targets": targets,
    }


def _track_2_to_3(track: Content, filled: int) -> Content:
    """All keys shared a clock, which is not in the key's part. So one with no open window waits for its next record."""
    if not (numbers := list(map(int, track["open"]))):
        return {"filled": filled}
    first = min(numbers)
    return track | {"filled": filled, "closed": first, "level": first, "furthest": first, "previous": [first, first]}


def _key_2_to_3(key: Content) -> Content:
    """A key whose first window was still open had no models."""
    intake, views = key["intake"] or {}, None
    if "models" in key:
        context = key["context"] and context_2_to_3(key["context"])
        views = {"models": list(map(model_2_to_3, key["models"])), "context": context, "latest": b""}
    usual = intake["usual"][1] if "usual" in intake else {}
    name = "counts" if usual or "windows" in intake else "views"
    learned = {"counts": {"usual": usual, "figures": views}} if name == "counts" else {"views": views} if views else {}
    if "categories" in intake:
        learned["categories"] = intake["categories"][1]
    conditions = [] if key.get("is_awaited", True) else [[["silence", ""], key["silence"]]]
    return {
        "kind": "Key",
        "key": key["key"],
        "labels": None,  # they are read from the key's text
        "learned": learned,
        "gathered": intake.get("windows") and _track_2_to_3(intake["windows"], usual.get("windows", 0)),
        "readings": intake["readings"][1] if intake.get("readings") else None,
        "tracker": _tracker_2_to_3(key.get("tracker"), key.get("latest"), conditions, name),
        "last_seen": key.get("last_seen", 0),
        "last_heard": key.get("last_heard", [None, {}]),
        "heard_at": key.get("heard_at", 0.0),
        "clock": [],
        "is_idle": False,
        "excess": math.nan,
        "pause": None,
    }


# By the version that a step starts from, and the kind.
_STEPS: dict[int, dict[str, Callable[[Content], Content]]] = {
    1: {"OneClassSVM": _estimator_1_to_2, "SVDD": _estimator_1_to_2, "Monitor": _monitor_1_to_2, "Key": _key_1_to_2},
    2: {
        **dict.fromkeys(("OneClassEnsemble", "OneClassSVM", "SVDD"), _estimator_2_to_3),
        "Monitor": _monitor_2_to_3,
        "Key": _key_2_to_3,
        "Index": dict,
    },
}


def require_readable(version: int, origin: str) -> None:
    if version > FORMAT_VERSION:
        raise SnapshotError(
            f"{origin} has format version {version}, newer than the {FORMAT_VERSION} that this release reads. "
            "Upgrade stream-ocsvm."
        )


def upgraded(content: Content, origin: str = "The pickled model") -> Content:
    """Return content in the current format. Its own version is under "format", which the first pickles lack."""
    require_readable(written_in := content.get("format", 1), origin)
    for version in range(written_in, FORMAT_VERSION):
        content = _STEPS[version][content["kind"]](content)
    return content | {"format": FORMAT_VERSION}
