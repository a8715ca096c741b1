"""A message gives its records whatever came before it."""

import pytest
from stream_ocsvm_connectors.formats.messages import MessageReader, joined
from stream_ocsvm_connectors.formats.settings import InputSettings

from stream_ocsvm import InputError, SettingsError
from stream_ocsvm.records import SampleColumns

TELEGRAF = b'{"name": "cpu", "tags": {"host": "a"}, "fields": {"idle": 9}, "timestamp": 1}'
GAUGE = b'{"name": "cpu", "gauge": {"dataPoints": [{"asInt": "9"}]}}'
OTLP = b'{"resourceMetrics": [{"scopeMetrics": [{"metrics": [%s]}]}]}' % GAUGE


def keys(data, has_own_keys=False, **settings):
    records = MessageReader(InputSettings(**settings)).records(data, has_own_keys)
    return [getattr(record, "key", None) for record in records]


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b'{"cpu": 9}', [None]),
        (TELEGRAF + b"\n", ['cpu{host="a"}']),
        (b'{"metrics": [%s, %s]}' % (TELEGRAF, TELEGRAF), ['cpu{host="a"}'] * 2),
        (OTLP, ["cpu"]),
        (b"cpu,host=a idle=9 1\r\nmem used=3i 1\n", ['cpu{host="a"}', "mem"]),
        (b'cpu{host="a"} 9\nrpc_sum 1\nrpc_count 2\n', ['cpu{host="a"}', "rpc"]),
        (b'[{"values": [9], "dsnames": ["value"], "plugin": "cpu", "host": "a"}]', ['cpu{host="a"}']),
    ],
)
def test_the_format_is_recognised(data, expected):
    assert keys(data) == expected


@pytest.mark.parametrize(("last", "kind"), [(b'mem{host="a"} 3', SampleColumns), (TELEGRAF, list)])
def test_the_records_of_messages_are_joined_in_order(last, kind):
    messages = [b'cpu{host="a"} 9 5', b'go_threads{a="b"} 1', b'rpc_sum{a="b"} 1\nrpc_count{a="b"} 2', last]
    parts = list(map(MessageReader(InputSettings()).records, messages))
    assert type(whole := joined(parts)) is kind
    assert [(one.key, one) for one in whole] == [(one.key, one) for part in parts for one in part]


def test_settings_name_the_format_and_the_series():
    assert keys(b"cpu 9\nmem 3\n", format="prometheus", series="m*") == ["mem"]
    assert keys(TELEGRAF, series="mem") == []
    assert keys(TELEGRAF, has_own_keys=True) == [None]
    with pytest.raises(SettingsError, match="csv"):
        keys(b"1,2", format="csv")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "not valid JSON"),
        (b"hello", "not valid JSON"),
        (b"[]", "not a JSON object"),
        (b"[" * 100_000, "not valid JSON"),
        (b'{"a": "\xff"}', "not UTF-8"),
        (b"cpu idle=9\ncpu idle=\n", "on its line 2, it is not line protocol"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_message_with_a_bad_part_is_refused_whole(data, cause):
    with pytest.raises(InputError, match=cause):
        keys(data)


@pytest.mark.parametrize("count", [2, 100])
def test_only_plain_objects_are_read_all_at_once(count):
    reader, plain = MessageReader(InputSettings()), [b'{"cpu": %d}' % number for number in range(count)]
    for last in (b'{"cpu": "high"}', b'{"load": 1}'):
        assert list(reader.plain_records([*plain, last])) == [reader.records(one)[0] for one in [*plain, last]]
    collectd, error = b'{"values": [1], "dsnames": ["a"]}', b'{"status": "error", "errorType": "", "error": ""}'
    for odd in (TELEGRAF, b'{"metrics": []}', OTLP, collectd, error, b"cpu idle=9", b'{"cpu": "\xff"}', b"[]", b""):
        assert reader.plain_records([*plain, odd]) is None
        assert reader.plain_records([odd] * count) is None
