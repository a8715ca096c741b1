"""The text of /series, as Prometheus's own parser reads it."""

import subprocess

from prometheus_client.parser import text_string_to_metric_families
from stream_ocsvm_connectors.http import series
from stream_ocsvm_connectors.http.metrics import Metrics
from stream_ocsvm_connectors.sinks.pager import Pager
from stream_ocsvm_connectors.sinks.settings import PagingSettings

from stream_ocsvm import Monitor
from stream_ocsvm.records import Sample
from tests.connectors.samples import Host


def published(*monitors, **options):
    metrics = Metrics(Pager(PagingSettings()), ["partition"])
    for number, monitor in enumerate(monitors):
        metrics.publish(monitor, 0, (number,), **options)
    return metrics


def values(metrics):
    families = {family.name: family for family in text_string_to_metric_families(metrics.series.text().decode())}
    return families["stream_ocsvm_value"].samples


def test_a_series_keeps_its_labels_whatever_they_are_called(program):
    monitor, labels = Monitor(preset="metrics"), {"host": "a", "k8s.pod": "x\n", "ocsvm_key": "theirs", "name": "n"}
    monitor.process([Sample({"timestamp": 1714521600 + 15 * at, "value": at % 3}, "load", labels) for at in range(200)])
    monitor.flush()
    (sample,) = values(metrics := published(monitor))
    expected = {"ocsvm_metric": "load", "host": "a", "k8s_pod": "x\n", "exported_ocsvm_key": "theirs", "name": "n"}
    assert expected.items() <= sample.labels.items()
    assert sample.value == 199 % 3
    subprocess.run([program("promtool"), "check", "metrics"], input=metrics.series.text(), check=True)


def test_when_it_is_full_the_keys_in_trouble_stay(monkeypatch):
    monkeypatch.setattr(series, "MOST_SERIES", 5)
    monitor, hosts = Monitor(key="host"), [Host(f"h{number}") for number in range(6)]
    monitor.process(hosts[0].records(400) + hosts[0].records(5, cpu=400))
    monitor.process([record for host in hosts[1:] for record in host.records(3)])
    assert [sample.labels["host"] for sample in values(published(monitor))] == ["h0", "h0", "h5", "h5", "h4"]
    monkeypatch.setattr(series, "MOST_LABEL_TEXT", 100)
    assert len(values(published(monitor))) == 1


def test_history_and_a_monitor_that_has_gone_are_not_shown():
    monitor = Monitor(fields="cpu")
    monitor.process(Host().records(3))
    assert values(published(monitor, is_past=True)) == []
    metrics = published(monitor, monitor)
    assert [sample.labels["partition"] for sample in values(metrics)] == ["0", "1"]
    metrics.forget((0,))
    assert [sample.labels["partition"] for sample in values(metrics)] == ["1"]
