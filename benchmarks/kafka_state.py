"""What the state topic costs on telemetry, in bytes and in pauses, against Apache Kafka on this machine.

python -m benchmarks.kafka_state
"""

import time
from collections.abc import Iterator
from contextlib import closing
from itertools import count, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from stream_ocsvm_connectors.kafka.schedule import Retention, Unstored

from tests.connectors.kafka.brokers import Cluster
from tests.connectors.kafka.pipeline import Pipeline, survivors

from .checkpoints import HISTORY, SCRAPES_A_DAY, SERIES_A_HOST, STEP, scrapes
from .kafka_daemon import PATIENT
from .page import table

IDLE_SCRAPES, IDLE_SECONDS = 3, 3
SNAPSHOTS, PROBE_EVERY, PROBES_A_SCRAPE = 2, 0.05, 20

_OPTIONS = {"consumer": PATIENT, "shutdown_timeout": 300}

Messages = list[tuple[int, None, bytes]]


def _messages(hosts: int) -> Iterator[Messages]:
    """For each scrape, a message of Prometheus text from each host."""
    for scrape in scrapes(hosts):
        pairs, when = zip(scrape.series, scrape.values.tolist(), strict=True), round(1000 * scrape.times[0])
        lines = [f"{series.key} {value} {when}\n".encode() for series, value in pairs]
        yield [(0, None, b"".join(lines[at : at + SERIES_A_HOST])) for at in range(0, len(lines), SERIES_A_HOST)]


def _log_of_a_scrape(pipeline: Pipeline, messages: Iterator[Messages]) -> float:
    """In bytes, with tombstones, if the wall clock closes each."""
    daemon = pipeline.start(**_OPTIONS)
    daemon.wait_until_ready()
    before = len(pipeline.read(pipeline.state_topic))
    for scrape in islice(messages, IDLE_SCRAPES):
        pipeline.send(scrape)
        time.sleep(IDLE_SECONDS)
    entries = pipeline.read(pipeline.state_topic)[before:]
    daemon.stop()
    return sum(2 * len(entry.key) + len(entry.value or b"") for entry in entries) / IDLE_SCRAPES


def _longest_wait(pipeline: Pipeline, messages: Iterator[Messages]) -> float:
    """From sending an unreadable message to its dead letter, while scrapes come and snapshots follow one another."""
    daemon = pipeline.start(snapshot_every=1, **_OPTIONS)
    pipeline.send(next(messages))
    pipeline.wait_until_committed(daemon)  # so that its start is not counted
    while daemon.metric("snapshots_total") < SNAPSHOTS:
        pipeline.send(next(messages))
        for _ in range(PROBES_A_SCRAPE):
            pipeline.send([(0, None, b"?%.3f" % time.time())])
            time.sleep(PROBE_EVERY)
    pipeline.wait_until_committed(daemon)
    return max(each.timestamp / 1000 - float(each.value[1:]) for each in pipeline.read(pipeline.dead_letter_topic))


def _row(address: str, folder: Path, hosts: int) -> list[str]:
    with closing(Pipeline(address, folder, partitions=1)) as pipeline:
        pipeline.model, messages, series = {}, _messages(hosts), hosts * SERIES_A_HOST
        for scrape in islice(messages, HISTORY):
            pipeline.send(scrape)
        pipeline.run(**_OPTIONS)
        size = sum(len(each.key) + len(each.value) for each in survivors(pipeline.read(pipeline.state_topic)))
        log, wait = _log_of_a_scrape(pipeline, messages), _longest_wait(pipeline, messages)
    period = next(n for n in count(1) if Unstored(n * series).is_worth_a_snapshot(size, n * STEP, Retention()))
    a_day = SCRAPES_A_DAY * (size / period + log)
    return [
        f"{series:,}",
        f"{size / 1e6:,.0f}",
        f"{period * STEP / 60:.0f}",
        f"{log:,.0f}",
        f"**{a_day / 1e9:.2f}**",
        f"**{wait:.2f}**",
    ]


def section() -> str:
    with TemporaryDirectory() as folder, closing(Cluster(Path(folder, "kafka"))) as cluster:
        rows = [_row(cluster.address, Path(folder), hosts) for hosts in (1, 10)]
    header = ["Series", "Snapshot, MB", "Minutes between two", "Log, bytes a scrape", "GB a day", "Longest wait, s"]
    return table(header, rows)


if __name__ == "__main__":
    print(section())
