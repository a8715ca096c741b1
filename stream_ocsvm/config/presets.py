"""Settings that suit a kind of data. Any that are given by name override them."""

from typing import Any, Literal

Preset = Literal["metrics", "sensors", "waveforms"]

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
    # Signals that repeat within seconds or hundreds of records: machine cycles, vibration, heartbeats.
    "waveforms": {
        "views": ("cycle", "spectrum"),
        "budget": 256,
        "alert_rate": 1e-5,  # at most: the chance that a normal record starts a run of alerts
        "half_life": 1_000_000,
        "adapt_after": 20_000,
        "close_after": 500,  # a fault may alert in only a part of each cycle
    },
}
