"""Brings one key's stored time context from each format version to the next."""

import math
from typing import Any

import numpy as np

Content = dict[str, Any]

_SLOTS, _BLOCKS = 3168, 1056
_OF_THE_KEY = ("latest_time", "late_run", "clock", "local_time")
_NUMBERS = (
    "heard_at", "step", "previous", "quick_level", "level_before_jump", "jump_expires", "movement", "surprise",
    "slot_sum", "slot_count", "baseline", "origin", "slots_seen", "trend", "compared", "job_size", "missed_size",
    "strain", "excursion_records", "excursion_seconds", "excursion_level", "excursion_movement", "shift",
    "shift_expires", "level_at_shift", "doubt", "usual_movement",
)  # fmt: skip
_ARRAYS = ("offset", "candidate", "candidate_error", "first_values", "hour_sum")
_NEW_NUMBERS = (
    "departure", "far_run", "rise", "lull", "lull_seconds", "level_before_lull", "nothing_share", "share_before_lull",
    "slot_peak", "budding_jump", "grain", "steps",
)  # fmt: skip
_NEW_INTEGERS = ("repeats", "is_dead", "is_hour_busy", "odd_steps", "first_slot", "slots_between")


def context_1_to_2(context: Content) -> Content:
    return {"past": context, "forecaster": None}


def _forecaster_2_to_3(wide: Content, field: int) -> Content:
    """Format 2 had one forecaster for all of a key's fields, with a row in each array for each."""

    def own(name: str, dtype: str = "f8") -> Any:
        return np.frombuffer(wide[name], dtype).reshape(wide["width"], -1)[field]

    new: Content = dict.fromkeys(_NEW_NUMBERS, 0.0) | dict.fromkeys(_NEW_INTEGERS, 0)
    new |= {name: wide[name] for name in _OF_THE_KEY}
    new |= {name: own(name).item() for name in _NUMBERS}
    new |= {name: int(own(name).item()) for name in ("seen", "is_accepted", "missed_records")}
    new |= {name: own(name, "i8").item() for name in ("slot", "job_earliest", "job_due")}
    new |= {name: own(name).tobytes() for name in _ARRAYS}
    has_started, leeway, jumps = new["seen"] >= 12, own("leeway").item(), own("jumps", "f4")
    hour_share = own("hour_share", "f4").reshape(3, 24).T
    share_now = hour_share[new["slot"] // 6 % 24].astype("f8")
    busy_hours = min(own("small_changes").item(), new["slots_seen"] / 6)
    if own("lasting_movement").item() > own("resolution").item():  # it changes all the time
        busy_hours = min(new["slots_seen"] / 6, 240.0)
    habits = np.zeros((8, 3), "f4")
    habits[:6] = own("daily_reach")[:, None]
    return new | {
        "is_signed": int(own("lowest").item() < 0),
        "moves": float(max(new["seen"] - 12, 0)),
        "slope": own("baseline_slope").item(),
        "fallback": new["baseline"] + leeway if leeway else math.nan,
        "slot_jump": jumps.item(new["slot"] % _SLOTS),
        "errors_seen": own("errors_seen").item(0),
        "noise_since": new["clock"] - 600.0 * new["slots_seen"],
        "noise_step": new["step"],
        "size": abs(new["baseline"]),
        "hour_count": own("hour_count").item(0),
        "busy_hours": busy_hours,
        "inexperience": 1 / (1 + (busy_hours / 6) ** 2),
        "change_rate": min(own("lasting_movement").item() / (own("resolution").item() or math.inf), 1.0) * has_started,
        "finest": own("resolution").item(),
        "plateau": new["previous"],
        "plateau_before": math.nan,
        "period_began": new["clock"],
        "timely_jump": own("timely_reach").item(0),
        "timely_departure": own("timely_reach").item(1),
        "movement_before_shift": own("lasting_movement").item(),
        "variance": own("square_error").tobytes(),
        "hour_scale": np.sqrt(np.clip(1.0, share_now / 2.25, share_now * 2.25)).tobytes(),
        "hour_share": hour_share.tobytes(),
        "hour_errors_seen": own("hour_errors_seen", "f4")[:24].tobytes(),
        "period_peak": bytes(64),
        "habits": habits.tobytes(),
        "accepted": bytes(48),
        "astray": own("astray").astype("f4").tobytes(),
        "learned_slot": new["slot"],
        "slots": _SLOTS * has_started,
        "blocks": _BLOCKS * has_started,
        "means": own("means", "f4").tobytes() * has_started,
        "jumps": jumps.tobytes() * has_started,
        "peaks": own("block_peaks", "f4")[_BLOCKS : 2 * _BLOCKS].tobytes() * has_started,
    }


def context_2_to_3(context: Content) -> Content:
    wide = context["forecaster"]
    forecasters = [_forecaster_2_to_3(wide, field) for field in range(wide["width"] if wide else 0)]
    return {"past": context["past"], "forecasters": forecasters}
