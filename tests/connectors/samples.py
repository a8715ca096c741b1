"""Small synthetic streams, and the files that hold them."""

import json
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

SPIKE = 350  # the number of the record whose cpu is far too high


def readings(count=400, spikes=(SPIKE,), seed=0, **constant):
    """A record for each minute, with cpu near 40 and load near 2."""
    noise = np.random.default_rng(seed).normal(size=(count, 2)).tolist()
    return [
        {
            "time": (datetime(2024, 5, 1) + timedelta(minutes=index)).isoformat(),
            "cpu": round(40 + 2 * cpu + 200 * (index + 1 in spikes), 2),
            "load": round(2 + 0.2 * load, 2),
            **constant,
        }
        for index, (cpu, load) in enumerate(noise)
    ]


def two_hosts(count=400):
    """db's cpu is 100 above web's. In the last record, web has what would be normal for db."""
    web = readings(count, (), host="web")
    db = [record | {"cpu": record["cpu"] + 100} for record in readings(count, (), seed=1, host="db")]
    return [record for pair in zip(web, db, strict=True) for record in pair] + [web[-1] | {"cpu": 140}]


def scrapes(first, last, faulty="", labels='instance="a"', rise=500):
    """Prometheus text at 15 s, with load and memory near 50. The `faulty` one is higher."""
    noise = np.random.default_rng(first).uniform(-1, 1, (last - first, 2)).tolist()
    return "".join(
        f"{name}{{{labels}}} {50 + own + rise * (name == faulty)} {1714521600_000 + 15_000 * at}\n"
        for at, pair in enumerate(noise, first)
        for name, own in zip(("load", "memory"), pair, strict=True)
    )


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def table(records, delimiter=",", header=True):
    rows = [records[0].keys()] * header + [record.values() for record in records]
    return "".join(delimiter.join(map(str, row)) + "\n" for row in rows)


def written(name, text):
    Path(name).write_text(text, encoding="utf-8")
    return name


class Host:
    """One host's records, piece by piece. They have no time, so they are never too old to page."""

    FLAGS = ("--key", "host", "--confirm", "3/3", "--close-after", "5")

    def __init__(self, name="web", seed=0):
        self._name, self._random = name, np.random.default_rng(seed)

    def records(self, count, cpu=40, load=2):
        noise = self._random.uniform(-1, 1, size=(count, 2)).tolist()
        return [{"host": self._name, "cpu": round(cpu + 3 * a, 2), "load": round(load + 0.3 * b, 2)} for a, b in noise]

    def normal(self, count=400):
        return json_lines(self.records(count))

    def faulty(self, count=10):
        return json_lines(self.records(count, cpu=400))
