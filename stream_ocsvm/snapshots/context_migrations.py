"""Brings one key's stored time context from each format version to the next."""

import math
from typing import Any

import numpy as np

from stream_ocsvm.engine.context.forecaster import Forecaster

Content = dict[str, Any]

_SLOTS, _BLOCKS, _TRACKS = 3168, 1056, 3
_OF_THE_KEY = ("latest_time", "late_run", "clock", "local_time")
_NUMBERS = (
    "heard_at", "step", "previous", "quick_level", "level_before_jump", "jump_expires", "movement", "surprise",
    "slot_sum", "slot_count", "baseline", "origin", "slots_seen", "trend", "compared", "job_size", "missed_size",
    "strain", "excursion_records", "excursion_seconds", "excursion_level", "excursion_movement", "shift",
    "shift_expires", "level_at_shift", "doubt", "usual_movement",
)  # fmt: skip


def context_1_to_2(context: Content) -> Content:
    return {"past": context, "forecaster": None}


def _forecaster_2_to_3(wide: Content, field: int) -> Content:
    """Format 2 had one forecaster for all of a key's fields, with a row in each array for each."""

    def own(name: str, dtype: str = "f8") -> Any:
        return np.frombuffer(wide[name], dtype).reshape(wide["width"], -1)[field]

    new = Forecaster().export() | {name: wide[name] for name in _OF_THE_KEY}
    new |= {name: own(name).item() for name in _NUMBERS}
    new |= {name: int(own(name).item()) for name in ("seen", "is_accepted", "missed_records")}
    new |= {name: own(name, "i8").item() for name in ("slot", "job_earliest", "job_due")}
    new |= {
        name: own(name).tobytes() for name in ("offset", "candidate", "candidate_error", "first_values", "hour_sum")
    }
    if new["seen"] < 12:
        return new
    slot, jumps = new["slot"], own("jumps", "f4")
    return new | {
        "is_signed": int(own("lowest").item() < 0),
        "slope": own("baseline_slope").item(),
        "fallback": new["baseline"] + own("leeway").item() if own("leeway").item() else math.nan,
        "slot_jump": jumps.item(slot % _SLOTS),
        "errors_seen": own("errors_seen").item(0),
        "noise_since": new["clock"] - 600.0 * new["slots_seen"],
        "noise_step": new["step"],
        "size": abs(new["baseline"]),
        "level_share": 1.0,
        "change_rate": 1.0,
        "changes": own("small_changes").item(),
        "finest": own("resolution").item(),
        "plateau": new["previous"],
        "hour_count": own("hour_count").item(0),
        "movement_before_shift": own("lasting_movement").item(),
        "variance": own("square_error").tobytes(),
        "hour_share": own("hour_share", "f4").reshape(_TRACKS, 24).T.tobytes(),
        "hour_errors_seen": own("hour_errors_seen", "f4")[:24].tobytes(),
        "burst_reach": own("daily_reach").tobytes(),
        "astray": own("astray").astype("f4").tobytes(),
        "learned_slot": slot,
        "slots": _SLOTS,
        "blocks": _BLOCKS,
        "means": own("means", "f4").tobytes(),
        "jumps": jumps.tobytes(),
        "peaks": own("block_peaks", "f4")[_BLOCKS : 2 * _BLOCKS].tobytes(),
    }


def context_2_to_3(context: Content) -> Content:
    wide = context["forecaster"]
    forecasters = [_forecaster_2_to_3(wide, field) for field in range(wide["width"] if wide else 0)]
    return {"past": context["past"], "forecasters": forecasters}
