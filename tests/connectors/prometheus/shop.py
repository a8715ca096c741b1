"""A shop's counters, with a daily cycle and quiet weekends, as promtool takes them."""

import numpy as np

HOUR, DAY, WEEK = 3600, 86_400, 604_800
SCRAPE = 15
SERVICES = {"checkout": 40, "search": 300, "login": 60, "cart": 80, "mail": 30}  # requests a second


def friday_noon(before):
    """The last one before a time. 1970 began on a Thursday."""
    return int(before - (before - 1.5 * DAY) % WEEK)


def load(times):
    """As a share of a weekday's mean."""
    is_weekend = (times // DAY + 3) % 7 >= 5
    return (1 - 0.6 * np.cos(2 * np.pi * times / DAY)) * np.where(is_weekend, 0.45, 1.0)


def openmetrics(times, is_kept, failing_from=np.inf, services=SERVICES):
    """One request in a hundred fails, until checkout fails one in five. More `times` at the end change none before."""
    lines = {"http_requests_total": [], "http_errors_total": []}
    for number, (service, rate) in enumerate(services.items()):
        requests = np.random.default_rng([number, 0]).poisson(SCRAPE * rate * load(times))
        share = np.where((times >= failing_from) & (service == "checkout"), 0.2, 0.01)
        errors = np.random.default_rng([number, 1]).binomial(requests, share)
        for (name, own), counts in zip(lines.items(), (requests, errors), strict=True):
            samples = zip(counts.cumsum()[is_kept].tolist(), times[is_kept].tolist(), strict=True)
            own += [f'{name}{{service="{service}"}} {total} {time}\n' for total, time in samples]
    return "".join(line for own in lines.values() for line in own)
