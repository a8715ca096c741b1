"""The daemon's throughput, latency, idle cost and takeover time, against Apache Kafka on this machine.

python -m benchmarks.kafka_daemon [--records 250000] [--turns 3] [--takeover-keys 1000]

Records have 10 features and one of 100 keys, in 4 partitions. The models have the default settings.
The broker, the producer and the daemon share this machine's cores.
"""

import gc
import json
import re
import signal
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import datetime
from itertools import cycle, islice, product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import confluent_kafka
import cyclopts
import numpy as np
import orjson
import psutil
from kafka import KafkaConsumer
from stream_ocsvm_connectors.kafka import workarounds
from stream_ocsvm_connectors.kafka.settings import CONSUMER

from stream_ocsvm import Monitor
from tests.connectors.kafka.brokers import Cluster
from tests.connectors.kafka.daemons import Daemon
from tests.connectors.kafka.pipeline import DELIVERIES, QUICK_GROUP, Pipeline
from tests.connectors.kafka.waiting import wait_until

from .meters import in_new_process

FEATURES, KEYS, PARTITIONS = 10, 100, 4
TIMED_FROM, TIMED_TO = 0.1, 0.9  # of the records: clear of the first fetch, and of a last commit that may come late
ALGORITHMS = ("ensemble", "ocsvm")
LATENCY_SECONDS = IDLE_SECONDS = 10
SNAPSHOTS_BEFORE_TAKEOVER = 3
READER_PAUSE = 0.005  # counts towards the latency, but a spinning reader would take the daemon's core
# The client's defaults in place of the tests' short waits, and a session that outlasts the writing of a backlog.
PATIENT = dict.fromkeys(QUICK_GROUP) | {"session_timeout_ms": 120_000}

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
def _pipeline(
    address: str, algorithm: str = ALGORITHMS[0], delivery: str = DELIVERIES[0], partitions: int = PARTITIONS
) -> Iterator[Pipeline]:
    with TemporaryDirectory() as folder, closing(Pipeline(address, Path(folder), partitions)) as pipeline:
        pipeline.model, pipeline.delivery = {"key": "host", "algorithm": algorithm}, delivery
        yield pipeline
        pipeline.admin.delete_topics([pipeline.topic, pipeline.state_topic], raise_errors=False)


def _committed(pipeline: Pipeline) -> int:
    return sum(commit.offset for commit in pipeline.commits().values())


def _rate(progress: Sequence[tuple[float, int]], total: int) -> float:
    """Records a second, from samples of the time and the count so far."""
    start, first = next(sample for sample in progress if sample[1] >= TIMED_FROM * total)
    end, last = next(sample for sample in progress if sample[1] >= TIMED_TO * total)
    return (last - first) / (end - start) if end > start else np.nan  # too few records to time


def _bare_loop(address: str, topic: str, total: int, is_patched: bool) -> float:
    """Only consumes and parses, with the daemon's client and collector settings, and perhaps its faster unpacking."""
    if is_patched:
        workarounds.install()
    options = CONSUMER.options({"bootstrap_servers": address})
    progress, count = [], 0
    gc.set_threshold(100_000)
    with closing(KafkaConsumer(topic, **options)) as consumer:
        while count < total:
            for messages in consumer.poll(1000).values():
                count += len([orjson.loads(message.value) for message in messages])
            progress.append((time.perf_counter(), count))
    return _rate(progress, total)


def _settled(pipeline: Pipeline, count: int = 1) -> list[Daemon]:
    daemons = [pipeline.start(consumer=PATIENT) for _ in range(count)]
    share = pipeline.partitions // count
    wait_until(lambda: all(len(each.partitions()) == share for each in daemons), *daemons)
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


def _one_turn(address: str, load: Load) -> dict[str, float]:
    """Records a second of each contender. They run side by side in time, so that a slow spell hits them alike."""
    rates = {}
    for algorithm, delivery in product(ALGORITHMS, DELIVERIES):
        with _pipeline(address, algorithm, delivery) as pipeline:
            rates[f"{algorithm} {delivery}"] = _drain(pipeline, _settled(pipeline), load)
    with _pipeline(address) as pipeline:
        daemons = _settled(pipeline, 2)
        rates["two daemons"] = _drain(pipeline, daemons, load)
        for daemon in daemons:
            daemon.kill()
        for name, is_patched in (("bare", False), ("bare patched", True)):
            rates[name] = in_new_process(_bare_loop, address, pipeline.topic, len(load), is_patched)
    return rates


def _at_half_load(address: str, algorithm: str, delivery: str, load: Load, rate: float) -> dict[str, float]:
    with _pipeline(address, algorithm, delivery) as pipeline:
        _drain(pipeline, _settled(pipeline), load[: len(load) // 5])  # warms the keys up
        seconds = _latencies(pipeline, list(islice(cycle(load), int(LATENCY_SECONDS * rate / 2))), rate / 2)
    p50, p99 = 1000 * np.percentile(seconds, [50, 99])
    return {"alerts": len(seconds), "p50_ms": float(p50), "p99_ms": float(p99)}


def _idle_share_of_a_core(address: str, load: Load) -> float:
    with _pipeline(address) as pipeline:
        (daemon,) = daemons = _settled(pipeline)
        _drain(pipeline, daemons, load[: len(load) // 5])
        return psutil.Process(daemon.process.pid).cpu_percent(IDLE_SECONDS) / 100


def _logged_at(daemon: Daemon, message: str) -> float:
    return datetime.fromisoformat(daemon.wait_for_log(re.compile(rf"^(\S+) .*{message}", re.M))[1]).timestamp()


def _takeover(address: str, keys: int) -> dict[str, float]:
    """A new daemon takes over one partition of warm keys, after several snapshots of them all, with no replay."""
    history = [orjson.loads(b"{" + rest) for _, rest in _load(5000, 1)]
    with _pipeline(address, partitions=1) as pipeline, TemporaryDirectory() as folder:
        seed = Path(folder, "seed.model")  # gives each key a full model at its first record
        Monitor().fit(history).save(seed)
        for snapshots in range(1, SNAPSHOTS_BEFORE_TAKEOVER + 1):
            _produce(pipeline, _load(keys, keys))
            owner = pipeline.start("--model", seed, consumer=PATIENT, shutdown_timeout=300, snapshot_every=3600)
            wait_until(lambda total=snapshots * keys: _committed(pipeline) == total, owner, pause=0.1)
            owner.stop()
        started, heir = time.time(), pipeline.start(consumer=PATIENT, is_cold=True)
        loaded = _logged_at(heir, f"loaded {keys} models")
        return {
            "seconds_from_assignment": loaded - _logged_at(heir, "Assigned"),
            "seconds_from_process_start": loaded - started,
        }


def measure(records: int = 250_000, turns: int = 3, takeover_keys: Sequence[int] = (1000, 10_000)) -> dict[str, Any]:
    load = _load(records, KEYS)
    with TemporaryDirectory() as folder, closing(Cluster(Path(folder))) as cluster:
        taken = [_one_turn(cluster.address, load) for _ in range(turns)]
        rates = {name: float(np.median([turn[name] for turn in taken])) for name in taken[0]}
        latencies = {
            f"{algorithm} {delivery}": _at_half_load(
                cluster.address, algorithm, delivery, load, rates[f"{algorithm} {delivery}"]
            )
            for algorithm, delivery in product(ALGORITHMS, DELIVERIES)
        }
        return {
            "records_per_second": rates,
            "half_load": latencies,
            "idle_share_of_a_core": _idle_share_of_a_core(cluster.address, load),
            "takeover": {keys: _takeover(cluster.address, keys) for keys in takeover_keys},
        }


def main(records: int = 250_000, turns: int = 3, takeover_keys: tuple[int, ...] = (1000, 10_000)) -> None:
    """Print the figures as JSON."""
    print(json.dumps(measure(records, turns, takeover_keys), indent=2))


if __name__ == "__main__":
    cyclopts.run(main)
