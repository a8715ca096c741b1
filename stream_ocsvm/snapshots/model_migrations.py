"""Brings one stored model, as `Model.export` gave it, from each format version to the next.

A step spells out the layout that it writes, since the engine's own may have moved on.
"""

import math
from typing import Any

import numpy as np

Stored = dict[str, Any]

_PATTERNS_2 = 8


def _taken(model: Stored, names: str) -> Stored:
    return {name: model[name] for name in names.split()}


def _calibration_1_to_2(model: Stored) -> Stored:
    scores = model["young_count"] + model["old_count"]
    body = model["tail_floor"] - model["typical_score"] if model["tail_floor"] < 1e300 else 0.0
    spread = abs(body) / 3  # format 1 kept neither, and took scores to be independent
    return _taken(
        model,
        "rate threshold usual_threshold far_score tail_floor typical_score generation young_count old_count "
        "young_tail old_tail surge surge_score surge_floor was_high",
    ) | {
        "least_threshold": 0.0, "least_far_score": 0.0, "sheltered": 0, "seen": scores, "spread": spread,
        "jump": math.sqrt(2) * spread, "previous": model["typical_score"], "waiting": math.nan,
        "recent": model["typical_score"],
        "correlation_time": 1.0, "stride": 1, "run": 1.5 * model["suspicion"],
    }  # fmt: skip


def _holding_1_to_2(model: Stored) -> Stored:
    """The episode, if there was one, becomes the first pattern."""
    features, room, held = model["features"], model["episode_room"], model["held_count"]
    is_kept = np.arange(room) < (model["episode_count"] if held else 0)
    rows = np.frombuffer(model["episode"]).reshape(room, features)[is_kept]
    with np.errstate(all="ignore"):
        z = np.nan_to_num((rows - np.frombuffer(model["centre"])) / np.frombuffer(model["scale"]), posinf=0, neginf=0)
        directions = np.nan_to_num(z / np.linalg.norm(z, axis=1, keepdims=True)) * held / max(len(rows), 1)

    def first(value: Any, dtype: str) -> bytes:
        by_pattern = np.zeros((_PATTERNS_2, *np.shape(value)), dtype)
        by_pattern[0] = value
        return by_pattern.tobytes()

    return {
        "features": features, "held_room": room, "latest": 0, "in_a_row": 0, "regime_start": 0,
        "span": first(model["held_span"], "f8"), "count": first(held, "i8"), "occasions": first(held, "i8"),
        "first_record": first(model["records"] - model["episode_count"], "i8"),
        "last_record": first(model["records"], "i8"), "gap": first(model["episode_count"] / max(held, 1), "f8"),
        "last_age": first(0, "f8"), "is_background": first(0, "i8"),
        "below": first((-directions).clip(0).sum(axis=0), "f8"), "above": first(directions.clip(0).sum(axis=0), "f8"),
        "pattern_of": np.where(is_kept, 0, -1).astype("i8").tobytes(), "rows": model["episode"],
        "step": bytes(8 * features), "is_trending": bytes(8 * features),
    }  # fmt: skip


def model_1_to_2(model: Stored) -> Stored:
    """Format 1 had one machine, with all its fields side by side."""
    sizes = {"features": model["features"], "capacity": model["capacity"], "gram_room": model["capacity"]}
    machine = _taken(model, "gamma size total_weight cheapest_merge points weight gap mass level pivot alpha gradient")
    machine["strain"] = bytes(8 * model["capacity"])
    scales = _taken(model, "features sample_room centre deviation evidence scale origin stretch reach random_state")
    varying = int(np.count_nonzero(np.frombuffer(model["deviation"])))
    return _taken(model, "features capacity sample_room placed_for rate unit refresh_period") | {
        "members": 1,
        "held_room": model["episode_room"],
        "clock": _taken(model, "records latest_time late_run intervals elapsed") | {"age": 0.0, "alerts": 0.0},
        "bulk": sizes | {"machine": sizes | machine, "calibration": _calibration_1_to_2(model)},
        "scales": scales | _taken(model, "sampled sample") | {"varying": varying},
        "holding": _holding_1_to_2(model),
    }


def _member_2_to_3(member: Stored) -> Stored:
    """Nothing is known of scores that last, so they get no threshold of their own until the calibration is renewed."""
    unknown = dict.fromkeys(("young_peak", "old_peak", "lasting_score"), 1e300)
    return member | {"calibration": member["calibration"] | unknown | {"latest": 0.0, "latest_two": 0.0, "streak": 0}}


def model_2_to_3(model: Stored) -> Stored:
    """What was accepted has been learned. A `span` that counted records now passes for as many seconds."""
    accepted = {"has_accepted": 0, "accepted": bytes(2 * 8 * model["features"]), "accepted_run": 0}
    outages = dict.fromkeys(("dead_share", "dead_span"), bytes(8 * _PATTERNS_2))
    holding = model["holding"] | accepted | outages | {"least_gap": 0.0}
    model = model | {"is_anchored": 0, "settling_from": 0, "holding": holding, "bulk": _member_2_to_3(model["bulk"])}
    if model["members"] > 1:
        ensemble = model["ensemble"] | {"others_weight": 0.75}
        model["ensemble"] = ensemble | {name: _member_2_to_3(ensemble[name]) for name in ("relations", "density")}
    return model
