"""--state resumes where a run stopped, and never costs a file that it cannot read."""

import pytest

from stream_ocsvm import Monitor
from tests.connectors.samples import json_lines, readings, table, written

KEPT = ("--emit", "all", "--state", "state")


@pytest.mark.parametrize("form", [json_lines, table])
@pytest.mark.parametrize("first", [100, 300])
def test_a_file_that_grew_resumes_as_if_never_stopped(run, form, first):
    records = readings()
    before = run("watch", written("in", form(records[:first])), *KEPT)
    after = run("watch", written("in", form(records)), *KEPT)
    assert before.events + after.events == run("watch", "in", "--emit", "all").events


def test_a_file_read_to_its_end_gives_nothing_more(run, folder):
    run("watch", written("in", table(readings())), *KEPT)
    saved = (folder / "state").read_bytes()
    again = run("watch", "in", *KEPT)
    assert (again.out, (folder / "state").read_bytes()) == ("", saved)
    assert "through line 401" in again.err


def test_a_renamed_file_resumes_too(run, folder):
    records = readings()
    run("watch", written("app.log", json_lines(records[:300])), *KEPT)
    (folder / "app.log").unlink()
    assert run("watch", written("app.log.1", json_lines(records)), *KEPT).lines[0] == 301


def test_other_content_under_the_same_name_is_read_from_its_start(run):
    first = run("watch", written("in", json_lines(readings())), *KEPT)
    second = run("watch", written("in", json_lines(readings(seed=1))), *KEPT)
    assert second.lines == list(range(1, 401))
    assert second.events[0]["score"] != 0
    assert not {event["id"] for event in first.events} & {event["id"] for event in second.events}


def test_a_half_written_last_line_is_read_again_when_whole(run):
    text = json_lines(readings())
    run("watch", written("in", text[:-20]), *KEPT)
    assert run("watch", written("in", text), *KEPT).lines == [400]


def test_stdin_counts_on(run):
    records = readings()
    parts = [run("watch", *KEPT, stdin=json_lines(part)) for part in (records[:300], records[300:])]
    assert parts[0].events + parts[1].events == run("watch", "--emit", "all", stdin=json_lines(records)).events


def test_an_open_incident_closes_in_the_next_run(run):
    records = readings(spikes=range(340, 360))
    flags = ("--emit", "incidents", "--confirm", "3/3", "--state", "state")
    first = run("watch", *flags, stdin=json_lines(records[:350]))
    assert "1 incident still open" in first.err
    (closed,) = run("watch", *flags, stdin=json_lines(records[350:])).events
    assert (closed["incident"], closed["alerts"]) == (first.events[0]["incident"], 20)


def test_an_existing_state_beats_the_model(run):
    history = written("history", json_lines([record | {"cpu": record["cpu"] + 500} for record in readings(400, ())]))
    run("fit", history, "-o", "model")
    run("watch", *KEPT, stdin=json_lines(readings()))
    result = run("watch", "--model", "model", "--state", "state", stdin=json_lines(readings(50, (), seed=2)))
    assert "takes precedence" in result.err
    assert len(result.events) < 3


def test_an_empty_file_from_mktemp_is_a_new_state(run):
    run("watch", "--state", written("state", ""), stdin=json_lines(readings()))
    assert Monitor.load("state").count == 400


HARM = {
    "checksum": lambda data: data[:-1] + bytes([data[-1] ^ 1]),
    "damaged": lambda data: data[: len(data) // 2],
    "newer": lambda data: data[:8] + (99).to_bytes(4, "big") + data[12:],
    "not a stream-ocsvm snapshot": lambda data: b"time,cpu\n" * 10,
}


@pytest.mark.parametrize("cause", HARM)
def test_a_file_that_cannot_be_loaded_is_refused_and_left_alone(run, folder, cause):
    history = written("history", json_lines(readings()))
    run("fit", history, "-o", "saved")
    harmed = HARM[cause]((folder / "saved").read_bytes())
    (folder / "saved").write_bytes(harmed)
    for command in (("watch", history, "--state"), ("watch", history, "--model"), ("fit", history, "-o"), ("inspect",)):
        assert cause in run(*command, "saved", code=1).err
        assert (folder / "saved").read_bytes() == harmed


def test_a_setting_that_the_state_depends_on_cannot_change(run, folder):
    run("watch", *KEPT, "--budget", 32, stdin=json_lines(readings()))
    saved = (folder / "state").read_bytes()
    assert "budget=32" in run("watch", *KEPT, "--budget", 64, stdin=json_lines(readings()), code=2).err
    assert (folder / "state").read_bytes() == saved
    run("watch", *KEPT, "--alert-rate", 0.01, stdin=json_lines(readings()))
    settings = Monitor.load("state").settings
    assert (settings.budget, settings.alert_rate) == (32, 0.01)


def test_the_wrong_stream_does_not_spoil_a_state(run, folder):
    run("watch", *KEPT, stdin=json_lines(readings()))
    saved = (folder / "state").read_bytes()
    assert "cpu, load" in run("watch", *KEPT, stdin='{"pressure": 3}\n' * 200, code=2).err
    assert (folder / "state").read_bytes() == saved


@pytest.mark.parametrize("path", ["absent/state", "."])
def test_a_state_that_could_not_be_saved_is_refused_before_any_record(run, path):
    result = run("watch", "--emit", "all", "--state", path, stdin=json_lines(readings()), code=1)
    assert f"Cannot save to {path}" in result.err
    assert result.out == ""


@pytest.mark.parametrize("command", [("watch",), ("watch", "--state", "new"), ("backtest", "-")])
def test_frozen_needs_something_that_has_learned(run, command):
    assert "--model" in run(*command, "--frozen", stdin=json_lines(readings()), code=2).err
