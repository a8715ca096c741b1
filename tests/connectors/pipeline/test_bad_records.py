"""A bad line is named, counted and skipped, and changes nothing else."""

import pytest
from stream_ocsvm_connectors.formats.source import MAX_LINE
from stream_ocsvm_connectors.pipeline.checks import REPORTED_AT_ONCE

from stream_ocsvm import Monitor
from stream_ocsvm.config.parameters import MAX_FEATURES
from tests.connectors.samples import SPIKE, json_lines, readings, table, written

BAD_JSON = {
    "not valid JSON": b"{",
    "not a JSON object": b"[]",
    "--encoding": b'{"cpu": 40, "note": "caf\xe9"}',
    "no number": b'{"note": "restarted"}',
    "levels deep": b'{"a":' * 30 + b"1" + b"}" * 30,
    "longer than the limit": b'{"cpu": 40, "note": "' + b"x" * MAX_LINE + b'"}',
    f"limit of {MAX_FEATURES} features": json_lines([{f"f{n}": 1 for n in range(MAX_FEATURES)}]).strip().encode(),
}


def with_line(text, number, line):
    lines = text.encode().splitlines()
    return b"\n".join([*lines[: number - 1], line, *lines[number - 1 :], b""])


@pytest.mark.parametrize("cause", BAD_JSON)
def test_a_bad_json_line_is_set_aside(run, cause):
    clean = json_lines(readings())
    result = run("watch", "--emit", "all", stdin=with_line(clean, 300, BAD_JSON[cause]))
    assert cause in next(line for line in result.err.splitlines() if line.startswith("warning: Line 300: "))
    assert "1 bad line skipped" in result.err
    assert result.verdicts == run("watch", "--emit", "all", stdin=clean).verdicts
    assert result.lines[298:300] == [299, 301]


@pytest.mark.parametrize("line", [b"2024-05-01,40", b"2024-05-01,40,2,7", b'"2024-05-01,40,2', b"2024-05-01,\xff,2"])
@pytest.mark.parametrize("number", [2, 200, 380])
def test_a_bad_row_is_set_aside(run, line, number):
    clean = table(readings())
    result = run("watch", "--emit", "all", stdin=with_line(clean, number, line))
    assert f"Line {number}: " in result.err
    assert result.verdicts == run("watch", "--emit", "all", stdin=clean).verdicts


def test_text_in_a_numeric_field_is_reported_and_the_record_still_judged(run):
    records = readings()
    records[SPIKE - 1]["load"] = "high"
    result = run("watch", stdin=json_lines(records))
    assert f"Line {SPIKE}: field 'load' holds 'high'" in result.err
    assert SPIKE in result.lines


def test_a_flood_of_bad_lines_is_counted_but_not_all_shown(run):
    told = run("watch", stdin=json_lines(readings()) + "{\n" * 5000).err
    assert REPORTED_AT_ONCE <= told.count("not valid JSON") < 2 * REPORTED_AT_ONCE
    assert "5,000 bad lines skipped" in told


@pytest.mark.parametrize("line", [b"{", b'{"note": "restarted"}', b'{"cpu": 40, "load": "high"}'])
def test_strict_stops_at_the_line_and_resumes_there_once_it_is_mended(run, folder, line):
    clean = json_lines(readings())
    (folder / "in.jsonl").write_bytes(with_line(clean, 300, line))
    flags = ("in.jsonl", "--strict", "--emit", "all", "--state", "state")
    stopped = run("watch", *flags, code=1)
    assert "error: Line 300: " in stopped.err
    assert stopped.lines == list(range(1, 300))
    assert Monitor.load("state").count == 299
    written("in.jsonl", clean)
    assert stopped.events + run("watch", *flags).events == run("watch", "--emit", "all", stdin=clean).events


@pytest.mark.parametrize("command", [("watch",), ("fit", "-", "-o", "model"), ("backtest", "-")])
@pytest.mark.parametrize(
    "text", ["", "\n\n", "hello\nworld\n", '{"a": "b"}\n', "{\n", "a,b\n", b"\x1f\x8b\x08\x00\xff"]
)
def test_a_run_with_no_usable_record_fails(run, folder, command, text):
    result = run(*command, stdin=text, code=1)
    assert "usable record" in result.err
    assert result.out == ""
    assert not (folder / "model").exists()


def test_a_json_array_is_told_how_to_become_lines(run):
    assert "jq -c" in run("watch", "--key", "a", stdin='[{"a": 1}, {"a": 2}]', code=1).err


@pytest.mark.parametrize("path", ["absent.csv", "."])
def test_an_unreadable_file_is_named(run, path):
    assert f"Cannot read {path}" in run("watch", path, code=1).err
