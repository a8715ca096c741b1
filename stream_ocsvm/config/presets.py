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
    # A machine's sensors, read every second to every few minutes.
    "sensors": {
        "views": ("modes",),
        "adapt_after": 5000,  # a fault of a machine does not become normal overnight
    },
}
