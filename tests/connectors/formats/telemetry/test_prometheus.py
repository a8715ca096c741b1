"""Prometheus text gives the series that Prometheus's own client wrote, in whatever order and pieces it comes."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.openmetrics.exposition import generate_latest
from stream_ocsvm_connectors.formats.telemetry import prometheus
from stream_ocsvm_connectors.formats.telemetry.prometheus import PrometheusReader
from stream_ocsvm_connectors.formats.telemetry.selection import Selection

from stream_ocsvm.config import MonitorSettings
from stream_ocsvm.records import RecordReader
from tests.connectors.formats.telemetry import spellings


def page(text, *patterns, **options):
    batch = PrometheusReader(Selection(patterns), **options).read_page(text.split("\n"))
    assert not batch.bad
    return batch.records


def told(samples):
    return [(sample.key, dict(sample), tuple(sample.counters or ())) for sample in samples]


TEXT = st.text(' ,{}="\\\n#aé1.', min_size=1, max_size=6)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(TEXT, st.dictionaries(TEXT, TEXT, max_size=3), st.floats(allow_nan=False, allow_infinity=False), st.booleans())
def test_any_name_and_labels_come_back_as_the_client_wrote_them(name, labels, value, has_time):
    class Collector:
        def collect(self):
            family = GaugeMetricFamily(name, "", labels=list(labels))
            family.add_metric(list(labels.values()), value, timestamp=5 if has_time else None)
            return [family]

    samples = page(generate_latest(Collector(), "allow-utf-8").decode() * 2)  # the second time it is looked up
    fields = {"value": value} | ({"timestamp": 5} if has_time else {})
    assert [(sample.labels, sample) for sample in samples] == [({"name": name} | labels, fields)] * 2


@pytest.mark.parametrize(
    ("text", "key", "is_counter"),
    [
        ('a{__type__="counter",__unit__="bytes"} 1', "a", True),
        ('a_total{__type__="gauge"} 1', "a_total", False),
        ('{"a.b", "c.d"="e"} 1', 'a.b{c.d="e"}', False),
        ('{__name__="a_total"} 1', "a_total", True),
        ("# TYPE node_vmstat_pgfault untyped\nnode_vmstat_pgfault 1", "node_vmstat_pgfault", True),
        ("node_vmstat_nr_free_pages 1", "node_vmstat_nr_free_pages", False),
        ("node_netstat_Tcp_InSegs 1", "node_netstat_Tcp_InSegs", True),
        ("node_netstat_Tcp_CurrEstab 1", "node_netstat_Tcp_CurrEstab", False),
        ("rpc_seconds_count 1", "rpc_seconds_count", True),
        ("threads_count 1", "threads_count", False),
        ("# TYPE price_sum gauge\nprice_sum 1", "price_sum", False),
    ],
)
def test_a_type_is_declared_or_told_by_the_name(text, key, is_counter):
    [sample] = page(text)
    assert (sample.key, bool(sample.counters)) == (key, is_counter)


def test_a_page_is_read_whatever_came_before_it():
    reader = PrometheusReader(Selection())
    pages = [["a 1"], ["# TYPE a counter", "a 1"], ["a 1"]]
    assert [bool(reader.read_page(lines).records[0].counters) for lines in pages] == [False, True, False]


def test_a_target_lends_the_labels_that_a_sample_lacks():
    samples = page('a 1\nb{instance="own"} 1\nc{instance=""} 1', labels={"instance": "target"})
    assert [sample.labels["instance"] for sample in samples] == ["target", "own", "target"]


@pytest.mark.parametrize("size", [1, 7, 10_000])
def test_the_lines_of_a_scrape_may_come_in_any_order_and_in_any_pieces(size):
    scrapes = [spellings.page(row).splitlines() for row in spellings.ROWS[:5]]
    expected = sorted(map(repr, told(sample for lines in scrapes for sample in page("\n".join(lines)))))
    lines = [line for line in scrapes[0] if line.startswith("#")]
    for seed, scrape in enumerate(scrapes):
        lines += random.Random(seed).sample(scrape, len(scrape))
    reader = PrometheusReader(Selection())
    starts = range(0, len(lines), size)
    batches = [batch for at in starts for batch in reader.read(lines[at : at + size], at == starts[-1])]
    assert sorted(map(repr, told(sample for batch in batches for sample in batch.records))) == expected
    assert all(line <= batch.end for batch in batches for line in batch.lines)


def test_a_series_stays_one_object_while_those_that_have_gone_are_forgotten(monkeypatch):
    monkeypatch.setattr(prometheus, "GENERATION_LINES", 10)
    reader = PrometheusReader(Selection())
    first, *_, last = (reader.read_page(["load 1", f"pod_{n % 50} 1"]).records.series for n in range(51))
    assert first[0] is last[0]
    assert first[1].key == last[1].key and first[1] is not last[1]


EXPORTER = ["go_goroutines", "promhttp_in_flight", "node_scrape_collector_duration_seconds", "stream_ocsvm_keys"]


@pytest.mark.parametrize(
    ("patterns", "names"),
    [
        ([], ["node_load1"]),
        (["node_*"], ["node_load1"]),
        (["!node_load1", "*"], EXPORTER),
        (["go_*", "node_load1"], ["go_goroutines", "node_load1"]),
        (["node_scrape_*"], ["node_scrape_collector_duration_seconds"]),
    ],
)
def test_housekeeping_is_left_out_unless_it_is_asked_for(patterns, names):
    text = "".join(f"{name} 1\n" for name in [*EXPORTER, "node_load1", "stream_ocsvm_excess"])
    assert [sample.name for sample in page(text, *patterns)] == names


def test_input_of_nothing_but_housekeeping_is_refused_with_the_flag_that_takes_it(run):
    text = 'go_goroutines{job="a"} 1\n'
    assert "add --series '*'" in run("watch", stdin=text, code=2).err
    assert "1 record" in run("watch", "--series", "*", stdin=text).err


def test_state_of_format_2_goes_on_taking_an_undeclared_counter_for_a_gauge():
    samples = page("node_vmstat_pgfault 100 1714521600000\nnode_vmstat_pgfault 130 1714521615000")

    def latest(saved):
        reader = RecordReader(MonitorSettings(), saved=saved)
        [table] = reader.read(samples)
        reader.rates.fill(table, reader.rates.counts)
        return table.rows[-1].item(), reader.export()["keeps_former_types"]

    assert latest(None) == (2, False)
    assert latest({"has_samples": True}) == (130, True)
    assert latest({"has_samples": True, "keeps_former_types": False}) == (2, False)
