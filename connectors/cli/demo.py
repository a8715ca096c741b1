"""A time series and a table that ship with river, judged with no set-up."""

import logging
import time

import numpy as np

from stream_ocsvm import Monitor
from stream_ocsvm.monitoring import Event

from ..formats.batch import Record
from ..formats.source import MOST_LINES
from ..sinks.output import Output
from ..text.messages import library_muted
from ..text.wording import sentence

log = logging.getLogger(__name__)

HISTORY = 10_000
SHOWN_ALERTS = 5


def _alerts(monitor: Monitor, records: list[Record], first_row: int) -> list[Event]:
    return monitor.process(records, source=lambda index: {"row": first_row + index}).events


def _time_series() -> list[str]:
    from river.datasets import WaterFlow

    readings = WaterFlow()  # type: ignore[no-untyped-call]
    records = [{"time": features["Time"].isoformat(), "flow": flow} for features, flow in readings]
    with library_muted():
        lines = Monitor(preset="metrics").process(records, "incidents", source=lambda index: {"row": index + 1}).events
    return [
        f"A time series: {len(records):,} hourly readings of the water in a pipeline, which all but stops three times.",
        "Streamed from the first with --preset metrics, they give these incidents:",
        *(f"  {sentence(line)}" for line in lines),
    ]


def _table() -> list[str]:
    log.info("Loading Statlog Shuttle: readings from a space shuttle, of which about 7% are labelled anomalous.")
    from river.datasets import Shuttle

    records, labels = map(list, zip(*Shuttle(), strict=True))
    history = [record for record, label in zip(records[:HISTORY], labels, strict=False) if not label]
    monitor = Monitor().fit(history)

    alerts = []
    started = time.perf_counter()
    with library_muted():  # or it would warn of so many alerts, which here are the point
        for start in range(HISTORY, len(records), MOST_LINES):
            alerts += _alerts(monitor, records[start : start + MOST_LINES], first_row=start + 1)
    seconds = time.perf_counter() - started

    is_anomalous = np.array(labels[HISTORY:], bool)
    is_alert = np.zeros_like(is_anomalous)
    is_alert[[alert["source"]["row"] - HISTORY - 1 for alert in alerts]] = True
    found, false = is_alert[is_anomalous], is_alert[~is_anomalous]
    return [
        f"A table: warm-started on the {len(history):,} normal rows among the first {HISTORY:,}, then streamed the "
        f"other {len(is_alert):,} without their labels.",
        "",
        f"The first {min(SHOWN_ALERTS, len(alerts))} of {len(alerts):,} alerts:",
        *(f"  {sentence(alert)}" for alert in alerts[:SHOWN_ALERTS]),
        "",
        f"Recall        {found.mean():.1%} ({found.sum():,} of {len(found):,} anomalies)",
        f"False alarms  {false.mean():.2%} ({false.sum():,} of {len(false):,} normal rows)",
        f"Speed         {len(is_alert) / seconds:,.0f} records/s, judged, learned and explained",
    ]


def run() -> None:
    output = Output("text")
    for part in (_time_series, _table):
        output.lines([*part(), ""])
    output.lines(["Next, on your own data:  vmstat 1 | stream-ocsvm watch"])
