"""The same readings of two hosts, as each telemetry format writes them."""

import json
from typing import NamedTuple

import numpy as np
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.openmetrics.exposition import generate_latest as generate_openmetrics

from tests.connectors.samples import json_lines

START, STEP, STEPS = 1_714_521_600, 60, 400
FAULT = 350  # the step at which host b's load, rate of requests and mean latency are far too high
HOSTS = "ab"


class Reading(NamedTuple):
    time: int
    host: str
    load: float
    requests: int  # so far
    seconds: float  # spent on them so far
    new_requests: int
    new_seconds: float


def _readings():
    random, totals = np.random.default_rng(0), dict.fromkeys(HOSTS, (10**6, 10.0**5))
    for step in range(STEPS):
        row = []
        for host in HOSTS:
            factor = 10 if (step, host) == (FAULT, "b") else 1
            load, requests, latency = (factor * random.normal([2, 1500, 0.2], [0.1, 40, 0.01])).tolist()
            requests, seconds = round(requests), round(requests * latency * 8) / 8  # eighths add up exactly
            totals[host] = (totals[host][0] + requests, totals[host][1] + seconds)
            row.append(Reading(START + STEP * step, host, round(load, 3), *totals[host], requests, seconds))
        yield row


ROWS = list(_readings())
READINGS = [reading for row in ROWS for reading in row]


class _Collector(NamedTuple):
    row: list[Reading]
    has_times: bool

    def collect(self):
        load = GaugeMetricFamily("load", "Load.", labels=["host"])
        requests = CounterMetricFamily("requests", "Requests.", labels=["host"])
        latency = HistogramMetricFamily("latency", "Latency.", labels=["host"])
        for one in self.row:
            time = one.time if self.has_times else None
            load.add_metric([one.host], one.load, timestamp=time)
            requests.add_metric([one.host], one.requests, created=START, timestamp=time)
            latency.add_metric([one.host], [("0.1", 5), ("+Inf", one.requests)], one.seconds, timestamp=time)
        return [load, requests, latency]


def page(row, has_times=True, generate=generate_latest):
    """One scrape, written by Prometheus's own client."""
    return generate(_Collector(row, has_times)).decode()


def prometheus():
    return "".join(map(page, ROWS))


def openmetrics():
    return "".join(page(row, generate=generate_openmetrics) for row in ROWS)


_SERIES = {"latency_count": "requests", "latency_sum": "seconds", "load": "load", "requests_total": "requests"}


def federated():
    """With no types, and sorted by name."""
    return "".join(
        f"# TYPE {name} untyped\n"
        + "".join(f'{name}{{host="{one.host}",instance=""}} {getattr(one, part)} {one.time}000\n' for one in row)
        for row in ROWS
        for name, part in _SERIES.items()
    )


def query_range(indent=None):
    result = [
        {
            "metric": {"__name__": name, "host": host},
            "values": [[one.time, str(getattr(one, part))] for one in READINGS if one.host == host],
        }
        for name, part in reversed(_SERIES.items())
        for host in HOSTS
    ]
    return json.dumps({"status": "success", "data": {"resultType": "matrix", "result": result}}, indent=indent)


def _otlp_export(one, is_delta):
    times = {
        "startTimeUnixNano": f"{one.time - STEP if is_delta else 1}000000000",
        "timeUnixNano": f"{one.time}000000000",
    }
    requests, seconds = (one.new_requests, one.new_seconds) if is_delta else (one.requests, one.seconds)
    kind = {"aggregationTemporality": 1 if is_delta else 2}
    metrics = [
        {"name": "load", "gauge": {"dataPoints": [times | {"asDouble": one.load}]}},
        {
            "name": "requests_total",
            "sum": kind | {"isMonotonic": True, "dataPoints": [times | {"asInt": str(requests)}]},
        },
        {"name": "latency", "histogram": kind | {"dataPoints": [times | {"count": str(requests), "sum": seconds}]}},
    ]
    attributes = [{"key": key, "value": {"stringValue": one.host}} for key in ("host", "telemetry.sdk.name")]
    return {"resource": {"attributes": attributes}, "scopeMetrics": [{"scope": {"name": "app"}, "metrics": metrics}]}


def otlp(is_delta=False):
    return json_lines({"resourceMetrics": [_otlp_export(one, is_delta) for one in row]} for row in ROWS)


def influx():
    return "".join(
        f"system,host={one.host} load={one.load} {one.time}000000000\n"
        f'web,host={one.host} requests_total={one.requests}i,state="up, mostly" {one.time}000000000\n'
        for one in READINGS
    )


def _telegraf_metrics(one):
    shared = {"tags": {"host": one.host}, "timestamp": one.time}
    return [
        {"fields": {"load": one.load}, "name": "system"} | shared,
        {"fields": {"requests_total": one.requests}, "name": "web"} | shared,
    ]


def telegraf():
    return json_lines(metric for one in READINGS for metric in _telegraf_metrics(one))


def telegraf_batches():
    return json_lines({"metrics": [metric for one in row for metric in _telegraf_metrics(one)]} for row in ROWS)


def collectd():
    def value_list(one, plugin, name, kind, value):
        shared = {"time": one.time, "interval": STEP, "host": one.host, "plugin_instance": "", "type_instance": ""}
        return {"values": [value], "dstypes": [kind], "dsnames": [name], "plugin": plugin} | shared

    return json_lines(
        [value_list(one, "system", "load", "gauge", one.load), value_list(one, "web", "value", "derive", one.requests)]
        for one in READINGS
    )
