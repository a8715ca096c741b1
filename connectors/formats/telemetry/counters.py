"""Tells counters from gauges by their names, where nothing declares a type. `counters` corrects a wrong guess."""

import re
from functools import lru_cache

# Names in Prometheus's style. The node exporter declares no type for the kernel's statistics, and a few are levels.
_COUNTER = re.compile(
    r""".*_(?:total|sum|seconds_count|bytes_count)
    | node_netstat_(?!Ip_(?:Forwarding|DefaultTTL)|Tcp_(?:CurrEstab|MaxConn|Rto)).*
    | node_vmstat_(?!nr_).*""",
    re.VERBOSE,
)

# The fields of Telegraf's system plugins that count upward, by measurement.
_NET_LEVELS = r"(?i:ip_?(?:forwarding|defaultttl)|tcp_?(?:currestab|maxconn|rto))"
_TELEGRAF_COUNTERS = {
    "cpu": r"time_.*",
    "diskio": r"(?:merged_)?(?:reads|writes)|(?:read|write)_bytes|.*_time",
    "interrupts": r"total|count|CPU\d+",
    "kernel": r"context_switches|interrupts|processes_forked|disk_pages_(?:in|out)|ksm_full_scans",
    "kernel_vmstat": r"(?!nr_).*",
    "net": rf"(?:bytes|packets)_(?:sent|recv)|(?:err|drop)_(?:in|out)|(?!{_NET_LEVELS})(?:ip|icmp|tcp|udp)[a-z]*_.*",
    "nginx": r"accepts|handled|requests",
    "nstat": rf"(?!{_NET_LEVELS}).*",
    "pressure": r"total",
    "procstat": r"cpu_time.*|.*_faults|.*_context_switches|(?:disk_)?(?:read|write)_(?:bytes|count)",
    "soft_interrupts": r"total|count|CPU\d+",
    "swap": r"in|out",
    "system": r"uptime",
}
_TELEGRAF_GAUGES = ("disk", "filecount", "filestat", "mem", "netstat", "nvidia_smi", "processes", "sensors", "temp")
PROMETHEUS_MEASUREMENTS = ("prometheus", "prometheus_remote_write")  # Telegraf's, in which each field is a metric

# To Telegraf a total is as often a capacity, which is known by what it holds or by the parts that stand beside it.
_CAPACITY = re.compile(r"(?:.*_)?(?:swap|inodes|mem|memory|disk|space|pages|vmalloc|high|low|size)_total")
_PARTS_OF_CAPACITY = ("free", "used", "available")


def is_counter(metric: str) -> bool:
    return bool(_COUNTER.fullmatch(metric))


def is_known(measurement: str, fields: tuple[str, ...]) -> bool:
    """Whether the names tell the fields' types. If not, their values have to."""
    is_named = "gauge" in fields or any(field.endswith("_total") for field in fields)
    is_listed = measurement in _TELEGRAF_COUNTERS or measurement in _TELEGRAF_GAUGES
    return is_named or is_listed or bool(counter_fields(measurement, fields))


@lru_cache(4096)
def counter_fields(measurement: str, fields: tuple[str, ...]) -> tuple[str, ...]:
    """Of a point from Telegraf, or in line protocol."""
    if measurement in PROMETHEUS_MEASUREMENTS:
        return tuple(filter(is_counter, fields))
    known, names = _TELEGRAF_COUNTERS.get(measurement), set(fields)

    def counts_upward(field: str) -> bool:
        if field == "counter" or (known and re.fullmatch(known, field)):
            return True
        if field == "value":  # an untyped metric from Prometheus, with metric_version 1
            return is_counter(measurement)
        has_parts = any(field.removesuffix("total") + part in names for part in _PARTS_OF_CAPACITY)
        return field.endswith("_total") and not has_parts and not _CAPACITY.fullmatch(field)

    return tuple(filter(counts_upward, fields))
