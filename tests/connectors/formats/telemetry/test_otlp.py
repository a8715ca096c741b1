"""What OpenTelemetry's own SDK writes."""

import io
import json

import numpy as np
import pytest
from opentelemetry.exporter.otlp.json.file.metric_exporter import FileMetricExporter
from opentelemetry.sdk.metrics import Counter, MeterProvider
from opentelemetry.sdk.metrics.export import AggregationTemporality, InMemoryMetricReader
from opentelemetry.sdk.resources import Resource
from stream_ocsvm_connectors.formats.messages import MessageReader
from stream_ocsvm_connectors.formats.settings import InputSettings

from stream_ocsvm.config import MonitorSettings
from stream_ocsvm.records import RecordReader, epoch_seconds

START, STEP = 1_714_521_600, 15


class Process:
    """One run of a service. Only the times in its output are replaced, by those of a step."""

    def __init__(self, first_step=0, instance="0e1f6c3a-5b7d-4c2e-9a41-7d3b2f8c6e10", temporality=None):
        self._reader, self._first_step = InMemoryMetricReader(temporality), first_step
        resource = Resource.create({"service.name": "shop", "service.instance.id": instance})
        self.meter = MeterProvider([self._reader], resource, shutdown_on_exit=False).get_meter

    def export(self, step):
        def retimed(part):
            times = {"startTimeUnixNano": self._first_step - 1, "timeUnixNano": step}
            return part | {name: f"{START + STEP * at}000000000" for name, at in times.items() if name in part}

        FileMetricExporter(stream=(stream := io.StringIO())).export(self._reader.get_metrics_data())
        return json.dumps(json.loads(stream.getvalue(), object_hook=retimed)) + "\n"


def started(run, exports, *flags):
    """The step at which each incident started, and its leading reason."""
    events = run("watch", "--strict", "--emit", "incidents", *flags, stdin="".join(exports)).events
    opened = [event for event in events if event["type"] == "incident_opened"]
    return [((epoch_seconds(event["started"]) - START) / STEP, event["because"][0]) for event in opened]


def served(process, steps, requests):
    counter, random = process.meter("http").create_counter("reqs"), np.random.default_rng(steps[0])
    for step in steps:
        counter.add(int(random.poisson(requests(step))))
        yield process.export(step)


@pytest.mark.parametrize("flags", [[], ["--per-series"]])
@pytest.mark.parametrize("are_apart", [False, True])
def test_two_scopes_may_each_have_a_counter_of_one_name(run, flags, are_apart):
    first, exports, random = Process(), [], np.random.default_rng(0)
    second = Process() if are_apart else first  # a Collector may send them in separate exports
    http, db = first.meter("http").create_counter("reqs"), second.meter("db").create_counter("reqs")
    for step in range(320):
        http.add(int(random.poisson(1500)))
        db.add(int(random.poisson(15_000 if step < 300 else 150)))
        exports += [first.export(step), second.export(step)][: 1 + are_apart]
    [reason] = [reason for step, reason in started(run, exports, *flags) if step >= 300]
    assert (reason["value"], reason["expected"]) == (pytest.approx(10, rel=0.3), pytest.approx(1000, rel=0.1))


@pytest.mark.parametrize("flags", [[], ["--per-series"]])
def test_a_new_start_time_is_a_reset_though_the_count_is_higher(run, flags):
    """The difference from the old process's count would be a spike."""
    before = list(served(Process(), range(300), lambda _: 1500))
    total = json.loads(before[-1])["resourceMetrics"][0]["scopeMetrics"][0]["metrics"][0]["sum"]["dataPoints"][0]
    after = served(Process(300), range(300, 320), lambda step: 3 * int(total["asInt"]) if step == 300 else 1500)
    assert [step for step, _ in started(run, [*before, *after], *flags) if step >= 300] == []


@pytest.mark.parametrize(("requests", "incidents"), [(1500, 0), (75, 1)])
def test_a_service_keeps_what_it_has_learned_when_its_instance_id_changes(run, requests, incidents):
    before = served(Process(), range(300), lambda _: 1500)
    after = served(Process(300, "5d2c9b1e-7a34-4f08-b6c1-92e4a7f0d853"), range(300, 320), lambda _: requests)
    assert sum(step >= 300 for step, _ in started(run, [*before, *after])) == incidents


def test_a_histogram_and_a_delta_are_read_as_rates():
    process = Process(temporality={Counter: AggregationTemporality.DELTA})
    process.meter("http").create_counter("reqs").add(30)
    latency = process.meter("http").create_histogram("latency")
    latency.record(2)
    latency.record(4)
    reqs, histogram = MessageReader(InputSettings()).records(process.export(0).encode())
    assert (reqs["value"], reqs.counters, reqs.labels["otel.scope.name"]) == (30 / STEP, (), "http")
    assert (histogram["count"], histogram["sum"], histogram.is_histogram) == (2, 6, True)


def test_state_of_format_2_goes_on_with_the_names_that_it_knows():
    process = Process(instance="a")
    process.meter("http").create_gauge("load").set(1)
    samples = MessageReader(InputSettings()).records(process.export(0).encode())
    stored, seeded = RecordReader(MonitorSettings(), saved={"has_samples": True}), RecordReader(MonitorSettings())
    seeded.start_from(stored)
    for reader in (stored, seeded):
        [table] = reader.read(samples)
        assert table.keys == ['load{service.instance.id="a",service.name="shop"}']
