"""A web server's log with planted faults."""

from collections.abc import Container, Mapping
from datetime import UTC, datetime
from typing import Any

import numpy as np

NEW_YEAR = 1_704_067_200
WINDOW = 10
# Each fault, and what its alert must say.
FAULTS = {
    "errors": "share of status 500 is",
    "drop": "count is",
    "stop": "count is 0,",
    "new status": "share of status 429 is",
    "new method": "share of method DELETE is",
    "slow tail": "request_time",
}
STATUSES = {200: 0.93, 304: 0.04, 404: 0.025, 500: 0.005}
METHODS = {"GET": 0.85, "POST": 0.14, "HEAD": 0.01}


def schedule(windows: int, length: int = 5) -> dict[str, range]:
    """Return the windows of each fault. The first half is normal."""
    step = windows // 2 // len(FAULTS)
    return {name: range(start := windows // 2 + n * step, start + length) for n, name in enumerate(FAULTS)}


def requests(
    per_second: float,
    windows: int,
    seed: int = 0,
    faults: Mapping[str, Container[int]] | None = None,
    unrest: float = 0.0,
    swell: float = 0.0,
    start: float = NEW_YEAR,
    **extra: Any,
) -> list[dict[str, Any]]:
    """Return the log's records. The rate of requests wanders by the share `unrest`, and cycles by `swell`."""
    rng, records, level = np.random.default_rng(seed), [], 0.0
    for window in range(windows):
        fault = next((name for name, span in (faults or {}).items() if window in span), "")
        level = 0.7 * level + 0.7 * unrest * rng.normal()
        rate = per_second * np.exp(level) * (1 + swell * np.sin(window / 15))
        count = rng.poisson(rate * WINDOW * {"drop": 0.2, "stop": 0}.get(fault, 1))
        status = rng.choice(list(STATUSES), count, p=list(STATUSES.values()))
        method = rng.choice(list(METHODS), count, p=list(METHODS.values())).astype(object)
        latency, is_hit = rng.lognormal(-3, 0.6, count), rng.random(count) < 0.1
        if fault in ("errors", "new status"):
            status[is_hit] = 500 if fault == "errors" else 429
        method[is_hit & (fault == "new method")] = "DELETE"
        latency[is_hit & (fault == "slow tail")] *= 20
        seconds = start + WINDOW * (window + np.sort(rng.random(count)))
        sizes = rng.lognormal(8, 1, count).astype(int)
        records += [
            {
                "time": datetime.fromtimestamp(int(second), UTC).isoformat(),
                "method": verb,
                "path": "/",
                "status": code,
                "bytes": size,
                "request_time": round(took, 3),
                **extra,
            }
            for second, verb, code, size, took in zip(
                seconds.tolist(), method, status.tolist(), sizes.tolist(), latency.tolist(), strict=True
            )
        ]
    return records


def window_of(line: dict[str, Any]) -> int:
    return int(datetime.fromisoformat(line["time"]).timestamp() - NEW_YEAR) // WINDOW


def reason(line: dict[str, Any]) -> str:
    return "; ".join(cause.get("text") or cause["feature"] for cause in line["because"])
