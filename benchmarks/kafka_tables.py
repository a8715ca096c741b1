"""The Kafka daemon's figures as tables."""

from typing import Any

from tests.connectors.kafka.brokers import KAFKA_VERSION

from . import kafka_daemon
from .page import table


def section() -> str:
    return describe(kafka_daemon.measure())


def describe(found: dict[str, Any]) -> str:
    rates = found["records_per_second"]
    contenders = table(
        ["Algorithm", "Delivery", "Records/s", "Of the bare loop", "Produce to alert at half load: p50", "p99"],
        (
            [
                *name.split(),
                f"{rates[name]:,.0f}",
                f"**{rates[name] / rates['bare']:.0%}**",
                f"{latency['p50_ms']:,.0f} ms",
                f"{latency['p99_ms']:,.0f} ms",
            ]
            for name, latency in found["half_load"].items()
        ),
    )
    takeovers = " and ".join(
        f"{taken['seconds_from_assignment']:.1f} s with {keys:,} keys" for keys, taken in found["takeover"].items()
    )
    return (
        f"{contenders}\n\nOn Apache Kafka {KAFKA_VERSION}, a bare loop that only consumes with kafka-python and parses "
        f"does {rates['bare']:,.0f} records/s. The daemon unpacks messages with code of its own; given that code, the "
        f"loop does {rates['bare patched']:,.0f}. Two daemons do "
        f"{rates['two daemons'] / rates['ensemble at-least-once']:.2f} times as much as one. An idle daemon uses "
        f"{found['idle_share_of_a_core']:.1%} of a core. Taking over a partition, from assignment to loaded models, "
        f"takes {takeovers}."
    )
