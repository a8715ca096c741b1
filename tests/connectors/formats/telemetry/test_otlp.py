"""What OpenTelemetry's own SDK writes."""

import io
import json

from opentelemetry.exporter.otlp.json.file.metric_exporter import FileMetricExporter
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.resources import Resource
from stream_ocsvm_connectors.formats.messages import MessageReader
from stream_ocsvm_connectors.formats.settings import InputSettings

from stream_ocsvm import Monitor

START, STEP = 1_714_521_600, 15


class Process:
    """One run of a service. Only the times in its output are replaced, by those of a step."""

    def __init__(self, first_step=0, instance="0e1f6c3a-5b7d-4c2e-9a41-7d3b2f8c6e10"):
        self._reader, self._first_step = InMemoryMetricReader(), first_step
        resource = Resource.create({"service.name": "shop", "service.instance.id": instance})
        self.meter = MeterProvider([self._reader], resource, shutdown_on_exit=False).get_meter

    def export(self, step):
        def retimed(part):
            times = {"startTimeUnixNano": self._first_step - 1, "timeUnixNano": step}
            return part | {name: f"{START + STEP * at}000000000" for name, at in times.items() if name in part}

        FileMetricExporter(stream=(stream := io.StringIO())).export(self._reader.get_metrics_data())
        return json.dumps(json.loads(stream.getvalue(), object_hook=retimed)) + "\n"


def samples(exports):
    return [sample for export in exports for sample in MessageReader(InputSettings()).records(export.encode())]


def per_series(exports):
    """Each series' watched numbers, after its first reading."""
    table = Monitor(per_series=True).process(samples(exports)).table
    rows = {}
    for key, row in zip(table.keys, table.rows.tolist(), strict=True):
        rows.setdefault(key, []).append([number for number in row if number == number])
    return {key: own[1:] for key, own in rows.items()}


def test_two_scopes_may_each_have_a_counter_of_one_name():
    process, exports = Process(), []
    counters = {scope: process.meter(scope, "1.0").create_counter("reqs") for scope in ("http", "db")}
    for step in range(3):
        counters["http"].add(30)
        counters["db"].add(1500)
        exports.append(process.export(step))
    assert [sample.labels["otel.scope.name"] for sample in samples(exports[:1])] == ["http", "db"]
    assert list(per_series(exports).values()) == [[[2], [2]], [[100], [100]]]


def test_with_a_key_for_each_series_one_that_needs_no_scope_has_none_in_its_name():
    process = Process(instance="a")
    process.meter("http").create_gauge("load").set(1)
    exports = [process.export(0)]
    assert samples(exports)[0].labels["otel.scope.name"] == "http"
    assert list(per_series(exports)) == ['load{service.instance.id="a",service.name="shop"}']
