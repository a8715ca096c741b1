"""Keys of several fields, and names with wildcards."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_ocsvm import Monitor
from stream_ocsvm.config import MonitorSettings
from stream_ocsvm.records import RecordReader, Sample, covers, setting_for
from tests.library.samples import calm, events_of, reloaded, spike


def keys_and_labels(records, **chosen):
    return [(line["key"], line["labels"]) for line in events_of(Monitor(**chosen), records, "all")]


def test_a_key_of_several_fields_names_each():
    records = [{"host": "a", "disk": 1, "used": 3}, {"disk": 1.0, "host": "a", "used": 3}, {"host": "a", "used": 3}]
    both = "disk=1,host=a", {"disk": "1", "host": "a"}
    assert keys_and_labels(records, key="host, disk") == [both, both, ("host=a", {"host": "a"})]


@pytest.mark.parametrize("key", ["tags", "tags.*", "tags.host,tags.cpu"])
def test_an_object_stands_for_all_its_fields(key, tmp_path):
    monitor = Monitor(key=key)
    monitor.process([{"tags": {"host": host, "cpu": 0}, "used": 3} for host in "aba" * 30])
    assert (monitor.keys, monitor.fields) == (["tags.cpu=0,tags.host=b", "tags.cpu=0,tags.host=a"], ["used"])
    assert not monitor.name_problems()
    [line] = reloaded(monitor, tmp_path).process([{"tags": {"host": "a", "cpu": 0}, "used": 3}], "all").events
    assert line["labels"] == {"tags.cpu": "0", "tags.host": "a"}


@pytest.mark.parametrize("name", ["host", "host, port"])
def test_the_key_of_one_field_is_its_bare_value(name):
    record = {name: "a=b", f"{name}.load": 3}
    assert keys_and_labels([record], key=name) == [("a=b", {name: "a=b"})]


def test_huge_integer_keys_stay_apart():
    numbers = [10**20 + 1, 10**20 + 2]
    assert [key for key, _ in keys_and_labels([{"id": n, "x": 1} for n in numbers], key="id")] == list(
        map(str, numbers)
    )


AWKWARD = st.text('ab,="\\{} \n', min_size=1, max_size=6)


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(AWKWARD, AWKWARD, AWKWARD)
def test_labels_come_back_whatever_they_hold(name, first, second):
    [(_, labels)] = keys_and_labels([{"a": first, "b": second, "x": 1}], key="a,b")
    assert labels == {"a": first, "b": second}
    assert Sample({}, name, {first: second}).labels == {"name": name, first: second}


@pytest.mark.parametrize(
    ("pattern", "name", "expected"),
    [
        ("*_total", "net.BYTES_total", True),
        ("*_total", "total", False),
        ("disk*", "disk0.read", True),
        ("pods.*.cpu", "pods.web.cpu.user", True),
        ("pods.*.cpu", "pods.web.cpus", False),
        ("* [MiB]", "memory.used [MiB]", True),
        ("* [MiB]", "memory M", False),
        ("*?", "up", False),
    ],
)
def test_only_the_star_is_a_wildcard(pattern, name, expected):
    assert covers(pattern, name) is expected


def test_the_most_exact_name_in_a_setting_wins():
    by_name = {"*": 1, "cpu*": 2, "cpu": 3, "cpu.user": 4}
    assert [setting_for(name, by_name, 0) for name in ("mem", "cpus", "cpu.idle", "cpu.user")] == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("chosen", "fields"),
    [({"fields": "*_total"}, ["in_total", "out_total"]), ({"ignore": "*_total", "time": "*at"}, ["load"])],
)
def test_wildcards_choose_fields(chosen, fields):
    monitor = Monitor(**chosen)
    monitor.process([{"in_total": 1, "out_total": 2, "load": 3, "seen_at": 4}])
    assert (monitor.fields, monitor.name_problems()) == (fields, [])


@pytest.mark.parametrize("chosen", [{"tolerance": "lat*=1000"}, {"direction": "*ncy=down"}], ids=str)
def test_wildcards_silence_fields(chosen):
    assert Monitor().fit(calm(500)).process([spike()]).alerts
    assert not Monitor(**chosen).fit(calm(500)).process([spike()]).alerts


@pytest.mark.parametrize(
    ("key", "record", "labels"),
    [
        ("host", {"host": "a=b", "cpu": 1}, {"host": "a=b"}),
        ("host,disk", {"host": 'a,"b"', "disk": 7.0, "cpu": 1}, {"disk": "7", "host": 'a,"b"'}),
        ("host,disk", {"cpu": 1}, {}),
        (None, Sample({"value": 1}, "load", {"host": "a"}), {"name": "load", "host": "a"}),
    ],
)
def test_a_table_has_the_labels_of_its_keys(key, record, labels):
    [table] = RecordReader(MonitorSettings(key=key)).read([record])
    assert table.labels(table.keys[0]) == labels
