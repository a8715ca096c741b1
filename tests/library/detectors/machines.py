"""Made-up machines, and how the tests run them."""

import numpy as np

from stream_ocsvm import Monitor

START = 1_700_000_000


def records(rows, first=0, step=1, **others):
    """The fields are named a, b, c and so on. NaN is left out."""
    return [
        {"time": START + step * at, **{name: x for name, x in zip("abcdefgh", row, strict=False) if x == x}, **others}
        for at, row in enumerate(rows.tolist(), first)
    ]


def after_fit(rows, count, **settings):
    """The outcome of the rows that follow a history of so many."""
    return Monitor(**settings).fit(records(rows[:count])).process(records(rows[count:], count), "alerts")


def opened(outcome, cause):
    told = zip(outcome.incident_causes, outcome.incidents, strict=True)
    return {row: line for row, line in told if line["type"] == "incident_opened" and line["cause"] == cause}


def lagged(values, rows):
    """What a slow sensor shows."""
    shown = np.array(values, float)
    for at in range(1, len(shown)):
        shown[at] = shown[at - 1] + (shown[at] - shown[at - 1]) / rows
    return shown


def lathe(rng, jobs, ramp=8):
    """Speed, current and vibration when stopped, cutting lightly and cutting hard; with each row's mode and age."""
    lengths, order = rng.integers(200, 500, jobs), np.where(np.arange(jobs) % 2, rng.integers(1, 3, jobs), 0)
    mode, age = np.repeat(order, lengths), np.concatenate([np.arange(length) for length in lengths])
    levels = lagged(np.array([[0, 0.2, 0.01], [1200, 9, 0.8], [2100, 21, 2.4]])[mode], ramp)
    return rng.normal(levels, [2, 0.08, 0.02]), mode, age


def pump(rng, count):
    """Flow and power follow a demand that changes slowly. The oil's temperature goes its own way."""
    demand = lagged(lagged(rng.normal(0, 400, count), 1500), 30)
    return rng.normal(np.c_[50 + demand, 20 + 0.4 * demand, np.full(count, 60)], [0.1, 0.05, 0.5])
