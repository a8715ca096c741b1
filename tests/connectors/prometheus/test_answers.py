"""What becomes of each kind of result in an answer of Prometheus's API."""

import json

import msgspec
import pytest
from stream_ocsvm_connectors.formats.telemetry.queries import Answer, AnswerReader, is_answer, records
from stream_ocsvm_connectors.formats.telemetry.selection import Selection

from stream_ocsvm import InputError

HISTOGRAM = {"count": "4", "sum": "10", "buckets": [[0, "1", "4", "4"]]}


def answer(*results, kind="matrix", **more):
    return {"status": "success", "data": {"resultType": kind, "result": list(results)}, **more}


def series(name=None, values=("1",), **labels):
    return {"metric": labels | ({"__name__": name} if name else {}), "values": list(map(list, enumerate(values)))}


def read(document, name="", expression=""):
    data = msgspec.json.decode(json.dumps(document), type=Answer).data
    return list(AnswerReader(Selection(), name, expression).read(data).samples())


def kinds(samples):
    return {each.key: "histogram" if each.is_histogram else "counter" if each.counters else "gauge" for each in samples}


@pytest.mark.parametrize(
    ("expression", "results", "expected"),
    [
        ("rate(a_total[5m])", [series(job="x")], {'n_total{job="x"}': "gauge"}),
        ("a_total", [series("a_total")], {"n_total": "counter"}),
        ("node_vmstat_pgfault", [series("node_vmstat_pgfault")], {"n_total": "counter"}),
        ('{job="x"}', [series("go_threads"), series("stream_ocsvm_value"), series("a")], {"a": "gauge"}),
        ("a", [series("a", __type__="counter")], {"n_total": "counter"}),
        ('a{quantile="0.9"}', [series("a", quantile="0.9")], {'n_total{quantile="0.9"}': "gauge"}),
        ('{__name__=~"a|b_total"}', [series("a"), series("b_total")], {"a": "gauge", "b_total": "counter"}),
        ('{job="x"}', [series("a_bucket", le="1"), series("a_count"), series("a_sum")], {"a": "histogram"}),
    ],
)
def test_a_series_takes_the_name_of_its_query_and_the_kind_of_its_metric(expression, results, expected):
    assert kinds(read(answer(*results), "n_total", expression)) == expected


def test_a_bare_metric_may_turn_out_to_be_a_counter_but_what_a_function_gives_may_not():
    assert [each.counters for each in read(answer(series("packets"), series(job="x")), "n", "packets")] == [None, ()]


def test_a_query_is_watched_although_its_name_sounds_like_housekeeping():
    assert kinds(read(answer(series("go_threads")), "go_threads", "go_threads")) == {"go_threads": "gauge"}


def test_numbers_are_read_exactly_and_those_that_are_none_leave_gaps():
    values = ("0.1", "NaN", "+Inf", "-Inf", "-1.5e-07", "1e+21", "123456789012345680000000", "-0")
    samples = read(answer(series("a", values)))
    assert [(each["timestamp"], each["value"]) for each in samples] == [
        (at, float(values[at])) for at in (0, 4, 5, 6, 7)
    ]


def test_the_rate_of_a_native_histogram_is_taken_as_it_is():
    samples = read(answer({"metric": {}, "histograms": [[1, HISTOGRAM], [2, {"count": "0", "sum": "0"}]]}), "n")
    assert [(each.key, each["value"]) for each in samples] == [("n_rate", 4), ("n_mean", 2.5), ("n_rate", 0)]
    assert set(kinds(samples).values()) == {"gauge"}


def test_an_instant_histogram_and_a_scalar_are_read():
    (sample,) = records(
        answer({"metric": {"__name__": "a"}, "histogram": [1.5, HISTOGRAM]}, kind="vector"), Selection()
    )
    assert (sample.is_histogram, sample) == (True, {"timestamp": 1.5, "count": 4, "sum": 10})
    assert list(records(answer(1.5, "7", kind="scalar"), Selection())) == [{"timestamp": 1.5, "value": 7}]


def test_warnings_are_shown_and_errors_are_named(caplog):
    records(answer(series("a"), warnings=["store 1 is unreachable"]), Selection())
    assert "store 1 is unreachable" in caplog.text
    error = {"status": "error", "errorType": "execution", "error": "too many samples", "warnings": []}
    assert is_answer(error)
    with pytest.raises(InputError, match="too many samples"):
        records(error, Selection())
    with pytest.raises(InputError, match="holds text"):
        records(answer(1, "a", kind="string"), Selection())


@pytest.mark.parametrize("values", [[[1]], [[1, "x"]], [["NaN", "1"]], [[1, {}]], [[1, "1", 2, "2"]], [[1, "1,2,3"]]])
def test_malformed_points_are_refused(values):
    with pytest.raises(ValueError):
        read(answer({"metric": {}, "values": values}))
