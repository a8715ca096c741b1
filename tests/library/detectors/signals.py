"""Signals that repeat, and what a monitor makes of them."""

import numpy as np

from stream_ocsvm import Monitor


def bump(phase, centre, width):
    return np.exp(-(((phase - centre) / width) ** 2) / 2)


def stroke(phase):
    return np.interp(phase, [0, 0.15, 0.3, 0.6, 0.7, 1], [0, 0, 1, 0.9, 0, 0])


def heartbeat(phase):
    return 0.15 * bump(phase, 0.2, 0.03) + bump(phase, 0.4, 0.015) + 0.3 * bump(phase, 0.7, 0.05)


def cycles(lengths, faults=None, shape=stroke, seed=0):
    """Return the values, and each one's cycle. `faults` maps a cycle to a function of its values and phases."""
    rng = np.random.default_rng(seed)
    phases = [np.arange(n) / n for n in np.round(lengths * rng.uniform(0.96, 1.04, len(lengths))).astype(int)]
    parts = [(faults or {}).get(n, lambda values, _: values)(shape(phase), phase) for n, phase in enumerate(phases)]
    return rng.normal(np.concatenate(parts), 0.02), np.repeat(np.arange(len(parts)), list(map(len, parts)))


def steady(count, period=80, **more):
    return cycles(np.full(count, period), **more)


def records(values, step=None, first=0):
    if step is None:
        return [{"x": value} for value in values.tolist()]
    return [{"time": 1_700_000_000 + step * n, "x": value} for n, value in enumerate(values.tolist(), first)]


def waveforms(**settings):
    return Monitor(preset="waveforms", **settings)


def alerts(monitor, values):
    outcome, found = monitor.process(records(values), "incidents"), np.zeros(len(values), bool)
    found[outcome.table.used] = outcome.decision < 0
    return found


def weak(values, _):
    return 0.6 * values


def flat(values, _):
    return 0 * values


def dented(values, phase):
    return values - 0.4 * bump(phase, 0.45, 0.04)
