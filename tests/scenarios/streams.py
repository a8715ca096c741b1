"""Streams whose right result nobody would dispute. Each is a function of a random generator.

A `PLAIN` stream gives its rows and the places of its lone anomalies, which must alert.
A `QUIET` stream gives a month of rows, one a minute, in which nothing is wrong.
"""

import numpy as np
from scipy.signal import lfilter

ROWS = 16_000
MINUTES = np.arange(30 * 1440)
HOURS = MINUTES / 60 % 24

PLAIN, QUIET = {}, {}


def plain(plant):
    """`plant(rng, at)` gives rows with an anomaly at each of the places `at`."""

    def stream(rng):
        at = np.arange(8000, ROWS, 260) + rng.integers(100, size=31)
        return plant(rng, at), at

    PLAIN[plant.__name__.replace("_", " ")] = stream
    return stream


def quiet(draw):
    QUIET[draw.__name__.replace("_", " ")] = lambda rng: np.asarray(draw(rng), float).reshape(len(MINUTES), -1)
    return draw


def wandering(rng, count, width, correlation):
    """Autoregressive series with a deviation of 1."""
    steps = rng.normal(0, np.sqrt(1 - correlation**2), (count, width))
    steps[0] = rng.normal(size=width)
    return lfilter([1], [1, -correlation], steps, axis=0)


@plain
def cpu_without_requests(rng, at):
    requests = rng.normal(1000, 200, ROWS)
    requests[at] = rng.uniform(800, 1000, len(at))
    cpu = requests / 20 + rng.normal(size=ROWS)
    cpu[at] += 11
    return np.c_[requests, cpu, rng.normal(size=(ROWS, 3))]


@plain
def one_of_many_coupled_sensors(rng, at):
    rows = wandering(rng, ROWS, 4, 0.9) @ rng.normal(size=(4, 30)) + rng.normal(0, 0.1, (ROWS, 30))
    rows[at, rng.integers(30, size=len(at))] -= 1.5
    return rows


@plain
def between_two_unequal_modes(rng, at):
    latency = rng.normal(np.where(rng.random(ROWS) < 0.7, 10, 50), 2)
    latency[at] = rng.normal(30, 1, len(at))
    return np.c_[latency, rng.normal(size=(ROWS, 2))]


@plain
def inside_a_shell(rng, at):
    rows = rng.normal(size=(ROWS, 3))
    rows *= rng.normal(1, 0.03, (ROWS, 1)) / np.linalg.norm(rows, axis=1, keepdims=True)
    rows[at] = rng.normal(0, 0.1, (len(at), 3))
    return rows * [1, 20, 300] + 50


@plain
def one_of_150_fields(rng, at):
    rows = rng.normal(size=(ROWS, 150))
    rows[at, rng.integers(150, size=len(at))] = -9
    return rows


@plain
def beside_long_tails(rng, at):
    rows = np.c_[rng.normal(size=(ROWS, 2)), rng.lognormal(0, 1.5, ROWS), rng.standard_t(2, ROWS)]
    rows[at, 0] = 8
    return rows


@plain
def beside_rare_bursts(rng, at):
    bursts = (rng.random(ROWS) < 0.02) * rng.lognormal(8, 1, ROWS)
    memory = rng.normal(4000, 50, ROWS)
    memory[at] += 600
    return np.c_[memory, rng.gamma(2, 5, ROWS) + bursts, rng.poisson(20, ROWS)]


@quiet
def day_shift_and_night_shift(rng):
    is_day = (HOURS >= 7) & (HOURS < 18)
    return np.c_[rng.normal(np.where(is_day, 900, 50), np.where(is_day, 40, 5)), rng.normal(30 + 40 * is_day, 3)]


@quiet
def daily_wave(rng):
    return rng.normal(100 + 60 * np.sin(2 * np.pi * HOURS / 24 + rng.uniform(0, 7)), 2)


@quiet
def filling_disk(rng):
    return np.cumsum(rng.gamma(0.5, size=len(MINUTES)))


@quiet
def leak_beside_noise(rng):
    return np.c_[rng.normal(2000 + 0.1 * MINUTES, 20), rng.normal(size=(len(MINUTES), 2))]


@quiet
def gauge_in_whole_steps(rng):
    return np.floor(rng.random() + MINUTES / 3000)


@quiet
def log_that_is_rotated(rng):
    return np.cumsum(rng.exponential(size=(30, 1440)), axis=1)


@quiet
def rare_flag(rng):
    return np.c_[rng.normal(size=(len(MINUTES), 3)), rng.random(len(MINUTES)) < 0.01]
