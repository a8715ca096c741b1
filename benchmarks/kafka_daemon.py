"""The daemon's throughput, latency, scaling and recovery, against a broker process on this machine.

python -m benchmarks.kafka_daemon [--records 300000]

Records have 10 features and one of 100 keys, in 4 partitions. The models have the default settings.
This broker answers an empty fetch at once, so idle consumers spin, which adds to latency where cores are few.
"""

import gc
import json
import multiprocessing
import re
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import confluent_kafka
import cyclopts
import numpy as np
import orjson
from kafka import KafkaConsumer
from stream_ocsvm_connectors.kafka.client_options import CONSUMER

from stream_ocsvm import MonitorSettings
from tests.connectors.kafka.brokers import Broker
from tests.connectors.kafka.daemons import Daemon, wait_until
from tests.connectors.kafka.pipeline import DELIVERIES, Pipeline

FEATURES, KEYS, PARTITIONS = 10, 100, 4
TIMED_FROM, TIMED_TO = 0.1, 0.9  # of the records: clear of the first fetch, and of a last commit that may come late
TURNS = 5  # a drain lasts a few seconds, so one alone is noisy
LATENCY_SECONDS = 15
READER_PAUSE = 0.005  # counts towards the latency, but a spinning reader would take the daemon's core
PATIENT = {"session_timeout_ms": 120_000}  # outlasts the pause in which the backlog is written

Load = list[tuple[int, bytes]]  # a host, and its record as JSON without the opening brace


def _load(count: int, keys: int) -> Load:
    rows = np.random.default_rng(0).normal(50, 5, (count, FEATURES)).round(3).tolist()
    names = [f"metric_{number}" for number in range(FEATURES)]
    return [
        (number % keys, orjson.dumps({"host": f"web-{number % keys}", **dict(zip(names, row, strict=True))})[1:])
        for number, row in enumerate(rows)
    ]


def _produce(pipeline: Pipeline, load: Load, per_second: float = np.inf) -> None:
    """With librdkafka, since kafka-python cannot produce as fast as the daemon consumes."""
    options = {"bootstrap.servers": pipeline.address, "linger.ms": 5, "queue.buffering.max.messages": 0}
    producer = confluent_kafka.Producer(options)
    producer.list_topics(pipeline.topic)  # or the first records would wait for the connection
    started = time.perf_counter()
    for first in range(0, len(load), 100):
        time.sleep(max(0.0, started + first / per_second - time.perf_counter()))
        opening = b'{"time":%.6f,' % time.time()
        for host, rest in load[first : first + 100]:
            producer.produce(pipeline.topic, opening + rest, partition=host % pipeline.partitions)
        producer.poll(0)
    producer.flush()


@contextmanager
def _pipeline(partitions: int = PARTITIONS, delivery: str = "at-least-once") -> Iterator[Pipeline]:
    with (
        TemporaryDirectory() as folder,
        closing(Broker(Path(folder, "broker"))) as broker,
        closing(Pipeline(broker.address, Path(folder), partitions)) as pipeline,
    ):
        pipeline.model, pipeline.delivery = {"key": "host"}, delivery
        yield pipeline


def _committed(pipeline: Pipeline) -> int:
    return sum(commit.offset for commit in pipeline.commits().values())


def _rate(progress: Sequence[tuple[float, int]], total: int) -> float:
    """Records a second, from samples of the time and the count so far."""
    start, first = next(sample for sample in progress if sample[1] >= TIMED_FROM * total)
    end, last = next(sample for sample in progress if sample[1] >= TIMED_TO * total)
    return (last - first) / (end - start)


def _bare_loop(address: str, topic: str, total: int) -> float:
    """Only consumes and parses, with the daemon's own client settings, parser and collector settings."""
    options = CONSUMER.options({"bootstrap_servers": address, "group_id": "bare"})
    progress, count = [], 0
    gc.set_threshold(100_000)
    with closing(KafkaConsumer(topic, **options)) as consumer:
        while count < total:
            for messages in consumer.poll(1000).values():
                count += len([orjson.loads(message.value) for message in messages])
            progress.append((time.perf_counter(), count))
    return _rate(progress, total)


def _bare_rate(pipeline: Pipeline, total: int) -> float:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_bare_loop, pipeline.address, pipeline.topic, total).result()


def _settled(pipeline: Pipeline, count: int) -> list[Daemon]:
    daemons = [pipeline.start(consumer=PATIENT, is_cold=True) for _ in range(count)]
    share = pipeline.partitions // count
    wait_until(lambda: all(each.get("/metrics")[1].count("stream_ocsvm_keys{") == share for each in daemons), *daemons)
    return daemons


def _drain(pipeline: Pipeline, daemons: list[Daemon], load: Load) -> float:
    """The rate at which running daemons commit a backlog."""
    for daemon in daemons:
        daemon.signal(signal.SIGSTOP)
    _produce(pipeline, load)
    for daemon in daemons:
        daemon.signal(signal.SIGCONT)
    progress = []

    def is_drained() -> bool:
        count = _committed(pipeline)
        progress.append((time.perf_counter(), count))
        return count == len(load)

    wait_until(is_drained, *daemons, pause=0.03)
    return _rate(progress, len(load))


def _latencies(pipeline: Pipeline, load: Load, per_second: float) -> list[float]:
    """Seconds from handing a record to the producer until a `read_committed` consumer has its alert."""
    options = {"bootstrap_servers": pipeline.address, "isolation_level": "read_committed"}
    seconds: list[float] = []
    total = _committed(pipeline) + len(load)

    def produce_and_wait() -> None:
        _produce(pipeline, load, per_second)
        wait_until(lambda: _committed(pipeline) == total, pause=0.2)
        time.sleep(1)  # for the reader to get the last alerts

    with closing(KafkaConsumer(pipeline.alert_topic, **options)) as reader, ThreadPoolExecutor(1) as thread:
        wait_until(lambda: reader.poll(200) or reader.assignment())
        for partition in reader.assignment():
            reader.position(partition)  # settles on the end, before the first record is sent
        work = thread.submit(produce_and_wait)
        while not work.done():
            time.sleep(READER_PAUSE)
            batches, now = reader.poll(0), time.time()
            seconds += [now - orjson.loads(alert.value)["time"] for batch in batches.values() for alert in batch]
        work.result()
    return seconds


def _one_daemon(load: Load, delivery: str) -> dict[str, float]:
    with _pipeline(delivery=delivery) as pipeline:
        rate = _drain(pipeline, _settled(pipeline, 1), load)
        bare = _bare_rate(pipeline, len(load))
        seconds = _latencies(pipeline, load[: int(LATENCY_SECONDS * rate / 2)], rate / 2)
    return {
        "records_per_second": rate,
        "bare_records_per_second": bare,
        "latency_alerts": len(seconds),
        "latency_p50_ms": 1000 * float(np.percentile(seconds, 50)),
        "latency_p99_ms": 1000 * float(np.percentile(seconds, 99)),
    }


def _two_daemons(load: Load) -> dict[str, float]:
    with _pipeline() as pipeline:
        return {"records_per_second": _drain(pipeline, _settled(pipeline, 2), load)}


def _medians(turn: Callable[[], dict[str, float]]) -> dict[str, float]:
    turns = [turn() for _ in range(TURNS)]
    return {name: float(np.median([each[name] for each in turns])) for name in turns[0]}


def _logged_at(daemon: Daemon, message: str) -> float:
    return datetime.fromisoformat(daemon.wait_for_log(re.compile(rf"^(\S+) .*{message}", re.M))[1]).timestamp()


def _recovery(keys: int) -> dict[str, float]:
    """A new daemon takes over one partition of warm keys, from a snapshot that needs no replay."""
    load = _load(keys * (MonitorSettings().warmup + 50), keys)
    with _pipeline(partitions=1) as pipeline:
        _produce(pipeline, load)
        first = pipeline.start()
        wait_until(lambda: _committed(pipeline) == len(load), first, pause=0.1)
        first.stop()
        started, heir = time.time(), pipeline.start(is_cold=True)
        loaded = _logged_at(heir, f"loaded {keys} models")
        return {
            "seconds_from_assignment": loaded - _logged_at(heir, "Assigned"),
            "seconds_from_process_start": loaded - started,
            "state_bytes": sum(len(message.value or b"") for message in pipeline.read(pipeline.state_topic)),
        }


def measure(records: int = 300_000, recovery_keys: Sequence[int] = (100, 1000)) -> dict[str, Any]:
    load = _load(records, KEYS)
    results: dict[str, Any] = {delivery: _medians(partial(_one_daemon, load, delivery)) for delivery in DELIVERIES}
    results["two_daemons"] = _medians(partial(_two_daemons, load))
    results["recovery"] = {keys: _recovery(keys) for keys in recovery_keys}
    return results


def main(records: int = 300_000, recovery_keys: tuple[int, ...] = (100, 1000)) -> None:
    """Print the figures as JSON."""
    print(json.dumps(measure(records, recovery_keys), indent=2))


if __name__ == "__main__":
    cyclopts.run(main)
