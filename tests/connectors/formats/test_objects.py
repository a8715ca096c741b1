"""JSON as programs write it."""

import json

import pytest
from stream_ocsvm_connectors.formats import json_lines as decoding

from tests.connectors.samples import SPIKE, json_lines, readings


def test_long_integers_stay_apart_as_keys_and_whole_in_the_alert(run):
    ids = [10**20 + 1, 10**20 + 2]
    records = [record | {"id": number} for record in readings() for number in ids]
    result = run("watch", "--key", "id", stdin=json_lines(records))
    spikes = [event for event in result.events if event["source"]["line"] in (2 * SPIKE - 1, 2 * SPIKE)]
    assert [(event["key"], event["record"]["id"]) for event in spikes] == [(str(number), number) for number in ids]


def test_indented_objects_are_records(run):
    indented = "".join(json.dumps(record, indent=2) + "\n" for record in readings())
    result = run("watch", "--emit", "all", "--strict", stdin=indented)
    assert result.verdicts == run("watch", "--emit", "all", stdin=json_lines(readings())).verdicts
    assert result.lines[:2] == [1, 6]
    assert run("watch", "--emit", "all", stdin="HTTP/1.1 200 OK\n\n" + indented).verdicts == result.verdicts


def test_the_replacement_character_is_text_like_any_other(run):
    assert "1 record" in run("watch", "--strict", stdin='{"cpu": 1, "note": "caf\ufffd"}\n').err


@pytest.mark.parametrize(
    "odd",
    [
        {"load": 2, "cpu": 90, "time": "2024-05-01T06:00:00"},
        {"time": "2024-05-01T06:00:00", "cpu": 90},
        {"time": "2024-05-01T06:00:00", "cpu": 90, "load": None},
        {"time": "2024-05-01T06:00:00", "cpu": 90, "load": {"one": 2}},
        {"time": "2024-05-01T06:00:00", "cpu": 90, "load": 2, "more": 10**30},
    ],
)
@pytest.mark.parametrize("name", ["cpu", 'the "cpu"\\'])
def test_decoding_by_column_changes_no_result(run, monkeypatch, odd, name):
    text = json_lines([*readings(360), odd]).replace('"cpu"', json.dumps(name))
    by_column = run("watch", "--emit", "all", stdin=text).events
    monkeypatch.setattr(decoding, "FEWEST_LINES", 10**6)
    assert by_column == run("watch", "--emit", "all", stdin=text).events
    assert by_column[-1]["alert"]


@pytest.mark.parametrize("indent", [None, 2])
def test_records_in_a_list_inside_the_document_get_the_command_that_takes_them_out(run, indent):
    document = {"links": [{"to": "next"}], "reply": {"all rows": readings()}}
    assert """jq -c '.reply."all rows"[]'""" in run("watch", stdin=json.dumps(document, indent=indent), code=1).err
    counted = json.dumps({"count": 400, "rows": readings()}, indent=indent)
    assert "warning: The list rows is not watched" in run("watch", stdin=counted).err


def test_the_list_is_named_also_if_the_document_is_too_long_for_a_line(run):
    assert "jq -c '.rows[]'" in run("watch", stdin=json.dumps({"rows": readings() * 100}), code=1).err
