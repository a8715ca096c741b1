"""Hosts whose incidents open and close when a test says."""

from tests.connectors.samples import Host


class Hosts:
    """Each has a partition of its own, in turn. Their records have no time, so they are never too old to page."""

    def __init__(self, pipeline, names=("web",)):
        pipeline.model = {"key": "host", "warmup": 64, "confirm": "3/3", "close_after": 5}
        self._pipeline, self._hosts = pipeline, {name: Host(name, seed) for seed, name in enumerate(names)}
        for name in names:
            self.normal(name, 400)

    def _send(self, name, records):
        partition = list(self._hosts).index(name) % self._pipeline.partitions
        self._pipeline.send([(partition, None, record) for record in records])

    def normal(self, name="web", count=50):
        self._send(name, self._hosts[name].records(count))

    def faulty(self, name="web", count=10):
        self._send(name, self._hosts[name].records(count, cpu=400))
