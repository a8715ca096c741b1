"""A web server's log in the combined format."""

from datetime import datetime, timedelta

import numpy as np

FAULT_TIME = "2024-05-01T00:50:00"


def log_with_errors():
    """An hour of five requests a second. For one minute, a third of them fail."""
    random, start, fault = np.random.default_rng(0), datetime(2024, 5, 1), datetime.fromisoformat(FAULT_TIME)
    lines = []
    for second in np.sort(random.integers(3600, size=18_000)).tolist():
        time = start + timedelta(seconds=second)
        status = 500 if random.random() < (0.33 if fault <= time < fault + timedelta(minutes=1) else 0.005) else 200
        method, size = "POST" if random.random() < 0.2 else "GET", random.integers(400, 600)
        lines.append(
            f'192.0.2.1 - - [{time:%d/%b/%Y:%H:%M:%S} +0000] "{method} / HTTP/1.1" {status} {size} "-" "curl/8"\n'
        )
    return "".join(lines)
