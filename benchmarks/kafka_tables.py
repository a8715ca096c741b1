"""The Kafka daemon's figures as tables."""

from tests.connectors.kafka.pipeline import DELIVERIES

from . import kafka_daemon
from .page import table


def section() -> str:
    found = kafka_daemon.measure()
    deliveries = table(
        ["Delivery", "Records/s", "Bare loop", "Ratio", "Produce to alert at half load: p50", "p99"],
        (
            [
                name,
                f"{found[name]['records_per_second']:,.0f}",
                f"{found[name]['bare_records_per_second']:,.0f}",
                f"**{found[name]['records_per_second'] / found[name]['bare_records_per_second']:.0%}**",
                f"{found[name]['latency_p50_ms']:,.0f} ms",
                f"{found[name]['latency_p99_ms']:,.0f} ms",
            ]
            for name in DELIVERIES
        ),
    )
    recoveries = " and ".join(
        f"{taken['seconds_from_assignment']:.1f} s with {keys:,} keys" for keys, taken in found["recovery"].items()
    )
    gain = found["two_daemons"]["records_per_second"] / found["at-least-once"]["records_per_second"]
    return (
        f"{deliveries}\n\nTwo daemons do {gain:.2f} times as much as one. "
        f"Taking over a partition, from assignment to loaded models, takes {recoveries}."
    )
