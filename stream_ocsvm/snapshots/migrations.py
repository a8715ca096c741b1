"""Brings stored content from the format version it was written in to the current one.

To change what is stored, raise `FORMAT_VERSION` and add a step for each kind. A step is never edited once released.
"""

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


def _estimator_2_to_3(estimator: Content) -> Content:
    return estimator | {"model": model_2_to_3(estimator["model"])}


def _key_2_to_3(key: Content) -> Content:
    if "models" not in key:
        return key
    return key | {
        "models": [model_2_to_3(model) for model in key["models"]],
        "context": key["context"] and context_2_to_3(key["context"]),
    }


# By the version that a step starts from, and the kind.
_STEPS: dict[int, dict[str, Callable[[Content], Content]]] = {
    1: {"OneClassSVM": _estimator_1_to_2, "SVDD": _estimator_1_to_2, "Monitor": _monitor_1_to_2, "Key": _key_1_to_2},
    2: {
        **dict.fromkeys(("OneClassEnsemble", "OneClassSVM", "SVDD"), _estimator_2_to_3),
        "Monitor": dict,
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
