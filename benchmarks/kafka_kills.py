"""The long crash test: `kill -9` one daemon after another, then compare the alerts with an uninterrupted run.

python -m benchmarks.kafka_kills [--kills 100] [--seed 0]
"""

import json
import sys
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cyclopts

from tests.connectors.kafka.brokers import Broker
from tests.connectors.kafka.kills import kill_repeatedly
from tests.connectors.kafka.pipeline import DELIVERIES, Pipeline


def measure(delivery: str, kills: int = 100, seed: int = 0) -> dict[str, Any]:
    started = time.perf_counter()
    with (
        TemporaryDirectory() as folder,
        closing(Broker(Path(folder, "broker"))) as broker,
        closing(Pipeline(broker.address, Path(folder))) as pipeline,
    ):
        pipeline.delivery = delivery
        kill_repeatedly(pipeline, kills, seed)
        delivered, expected = pipeline.alerts(), {alert["id"]: alert for alert in pipeline.reference()}
    ids = {alert["id"] for alert in delivered}
    return {
        "delivery": delivery,
        "kills": kills,
        "records": sum(map(len, pipeline.sent.values())),
        "expected": len(expected),
        "lost": len(expected.keys() - ids),
        "different": sum(alert != expected.get(alert["id"]) for alert in delivered),
        "repeated": len(delivered) - len(ids),
        "seconds": round(time.perf_counter() - started),
    }


def main(kills: int = 100, seed: int = 0) -> None:
    """Print a line of JSON for each delivery mode, and fail if a guarantee was broken."""
    for delivery in DELIVERIES:
        result = measure(delivery, kills, seed)
        print(json.dumps(result), flush=True)
        if result["lost"] or result["different"] or (delivery == "exactly-once" and result["repeated"]):
            sys.exit(f"The {delivery} guarantee was broken.")


if __name__ == "__main__":
    cyclopts.run(main)
