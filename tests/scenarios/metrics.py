"""Streams of server metrics, and what the metrics preset makes of them."""

import numpy as np

from stream_ocsvm import Monitor

PRESET = {"preset": "metrics"}
MONDAY, MINUTE, HOUR, DAY, WEEK = 1_704_067_200, 60, 3600, 86_400, 604_800


def records_of(t, values, times=None):
    rows = np.reshape(values, (len(t), -1)).tolist()
    names = [f"f{column}" for column in range(len(rows[0]))]
    records = [dict(zip(names, row, strict=True)) for row in rows]
    for record, time in zip(records, (MONDAY + t).tolist() if times is None else times, strict=False):
        record["time"] = time
    return records


def alerts(t, values):
    return Monitor(**PRESET).process(records_of(t, values), "incidents").decision < 0


def clock(length, step):
    return np.arange(0, length, step)


def between(t, start, length):
    return (t >= start) & (t < start + length)


class Run:
    """The preset's incidents on a stream. `t` is seconds since a Monday's midnight."""

    def __init__(self, t, values, times=None, **settings):
        monitor = Monitor(**PRESET | settings)
        outcome = monitor.process(records_of(t, values, times), "incidents")
        self.t, self.alerts = t, outcome.decision < 0
        self.incidents = [line for line in outcome.events if line["type"] == "incident_closed"]
        self.incidents += monitor.open_incidents()

    def start_of(self, incident):
        return self.t[incident["source"]["line"] - 1]

    def end_of(self, incident):
        return self.t[incident["last_source"]["line"] - 1]

    def pages(self, start=0, length=np.inf):
        return [incident for incident in self.incidents if start <= self.start_of(incident) < start + length]

    def days(self, start=0, length=np.inf):
        """When it paged, for a message that can be read."""
        return [round(float(self.start_of(incident)) / DAY, 3) for incident in self.pages(start, length)]


def traffic(t, rng, weekend=0.3):
    hour = t % DAY / HOUR
    level = 100 + 900 * np.sin((hour - 6) / 14 * np.pi).clip(0) * np.where(t % WEEK >= 5 * DAY, weekend, 1)
    return level * rng.normal(1, 0.04, len(t))


def job(t, rng, starts, length):
    since = t - starts[np.maximum(np.searchsorted(starts, t, "right") - 1, 0)]
    return rng.normal(np.where((since >= 0) & (since < length), 80, 10), 1)
