"""Telemetry of made-up hosts, and the incidents that a monitor finds in it."""

import numpy as np

from stream_ocsvm import Monitor
from stream_ocsvm.records import SampleColumns, Series
from tests.library.samples import NEW_YEAR

MINUTE = 60


def series(name, counters=(), **labels):
    return Series(name, labels, counters)


def host(rng, name="a", metrics=10, scrapes=500):
    """Its series are in the order of their numbers."""
    return {series(f"metric_{n}", job="node", instance=name): rng.normal(100, 4, scrapes) for n in range(metrics)}


def nth(values, number):
    return list(values.values())[number]


def columns(values, start=0, stop=None, step=MINUTE):
    """`values` maps each series to its readings. NaN is a scrape that lacks it."""
    table, names = np.array(list(values.values()), float).T[start:stop], list(values)
    scrapes, places = np.nonzero(~np.isnan(table))
    times = (NEW_YEAR + step * (start + scrapes)).tolist()
    return SampleColumns([names[place] for place in places], table[scrapes, places], times)


def lines_of(monitor, samples, emit="updates", batch=5000):
    parts = (samples[start : start + batch] for start in range(0, len(samples), batch))
    return [line for part in parts for line in monitor.process(part, emit).events] + monitor.flush(emit).events


def incidents(values, step=MINUTE, **settings):
    """Each one's closing line, or else its opening."""
    lines = lines_of(Monitor(**settings), columns(values, step=step), "incidents")
    return list({line["incident"]: line for line in lines}.values())


def at(line, part="started", step=MINUTE):
    return (line[part] - NEW_YEAR) // step


def leader(line):
    return line["because"][0]["feature"]


def told(lines, step=MINUTE):
    return [(at(line, step=step), leader(line)) for line in lines]
