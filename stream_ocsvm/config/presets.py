"""Settings that suit a kind of data. Any that are given by name override them."""

from typing import Any, Literal

Preset = Literal["metrics", "sensors"]

PRESETS: dict[str, dict[str, Any]] = {
    # Service and host metrics, sampled every second to every hour.
    "metrics": {
        "views": ("surprise",),  # a forecaster learns each field's level, trend, day and week
        "algorithm": "ocsvm",
        "alert_rate": 0.008,  # at most: a record in which no field is out of its usual range never alerts
        "budget": 64,  # enough for one feature a field, and it keeps a key small
        "nu": 0.75,
        "warmup": 64,
        "adapt_after": "4h",
        "close_after": "30m",
    },
    # Noisy physical sensors, read about once a second.
    "sensors": {
        "views": (
            "settled:8",  # each sensor's smoothed level, net of the drift that is usual for it
            "spread:16",  # a stuck or rattling sensor
        ),
        "alert_rate": 0.002,  # shared by the views
        "kernel": "rbf",  # squared distances let one faulty sensor stand out among healthy ones
    },
}
