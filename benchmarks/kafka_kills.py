"""The long crash test on Apache Kafka: `kill -9` one daemon after another, then compare with an uninterrupted run.

python -m benchmarks.kafka_kills [--kills 500] [--seed 0] [--delivery exactly-once] [--output kills.jsonl]

The state topic is compacted throughout, a second daemon joins and leaves, and the broker is killed now and then.
"""

import json
import sys
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cyclopts
from kafka.structs import TopicPartition

from tests.connectors.kafka.brokers import Cluster
from tests.connectors.kafka.kills import kill_repeatedly
from tests.connectors.kafka.pipeline import DELIVERIES, Pipeline


def _compacted_away(pipeline: Pipeline) -> int:
    places = [TopicPartition(pipeline.state_topic, number) for number in range(pipeline.partitions)]
    ends = pipeline.admin.list_partition_offsets(dict.fromkeys(places, -1))
    return sum(end.offset for end in ends.values()) - len(pipeline.read(pipeline.state_topic))


def measure(delivery: str, kills: int = 500, seed: int = 0) -> dict[str, Any]:
    started = time.perf_counter()
    with (
        TemporaryDirectory() as folder,
        closing(Cluster(Path(folder, "kafka"))) as cluster,
        closing(Pipeline(cluster.address, Path(folder))) as pipeline,
    ):
        pipeline.delivery = delivery
        meanwhile = kill_repeatedly(pipeline, kills, seed, cluster.restart)
        meanwhile["state messages compacted away"] = _compacted_away(pipeline)
        delivered, expected = pipeline.alerts(), {alert["id"]: alert for alert in pipeline.reference()}
    ids = {alert["id"] for alert in delivered}
    return {
        "delivery": delivery,
        "kills": kills,
        **meanwhile,
        "records": sum(map(len, pipeline.sent.values())),
        "expected": len(expected),
        "lost": len(expected.keys() - ids),
        "different": sum(alert != expected.get(alert["id"]) for alert in delivered),
        "repeated": len(delivered) - len(ids),
        "seconds": round(time.perf_counter() - started),
    }


def main(kills: int = 500, seed: int = 0, delivery: str | None = None, output: Path | None = None) -> None:
    """Print a line of JSON for each delivery mode, also to the end of `output`. Fail if a guarantee was broken."""
    for mode in [delivery] if delivery else DELIVERIES:
        result = measure(mode, kills, seed)
        print(json.dumps(result), flush=True)
        if output:
            with output.open("a") as file:
                print(json.dumps(result), file=file)
        if result["lost"] or result["different"] or (mode == "exactly-once" and result["repeated"]):
            sys.exit(f"The {mode} guarantee was broken.")


if __name__ == "__main__":
    cyclopts.run(main)
