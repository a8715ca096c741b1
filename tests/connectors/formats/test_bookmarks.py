"""With --state, each line of a log is judged once and whole, however the log grows and rotates."""

import hashlib
import os
import shutil
from pathlib import Path

import pytest

from stream_ocsvm import Monitor
from tests.connectors.samples import json_lines, readings, table, written

KEPT = ("--emit", "all", "--state", "state")
FIXTURES = Path(__file__).parents[2] / "fixtures" / "format-1"
RECORDS = readings()


@pytest.mark.parametrize("form", [json_lines, table])
@pytest.mark.parametrize("earlier_run", [False, True])
def test_a_half_written_line_waits_until_it_is_whole(run, form, earlier_run):
    whole, text = form(RECORDS), form(RECORDS[:300])
    events = run("watch", written("in", form(RECORDS[:299])), *KEPT).events if earlier_run else []
    half = run("watch", written("in", text[:-4]), *KEPT, "--strict")
    assert "waits for the next run" in half.err
    events += half.events + run("watch", written("in", whole), *KEPT).events
    assert events == run("watch", "in", "--emit", "all").events


def test_a_last_line_with_no_break_is_read_once_the_file_has_stopped_growing(run):
    written("in", table(RECORDS).rstrip())
    assert run("watch", "in", *KEPT).lines[-1] == 400
    assert run("watch", "in", *KEPT).lines == [401]
    assert run("watch", "in", *KEPT).lines == []


def test_a_last_line_with_no_break_is_read_at_once_if_it_is_plainly_finished(run):
    assert run("watch", written("objects", json_lines(RECORDS).rstrip()), *KEPT).lines[-1] == 400
    os.utime(written("old", table(RECORDS).rstrip()), (0, 0))
    assert run("watch", "old", *KEPT).lines[-1] == 401


@pytest.mark.parametrize("fresh", ["", "time,cpu,load\n", '{"time": "2024'])
def test_a_log_with_nothing_in_it_yet_is_no_error(run, fresh):
    run("watch", written("app.log", table(RECORDS)), *KEPT)
    assert run("watch", written("app.log", fresh), *KEPT).out == ""


def test_a_rotated_log_gives_only_its_unread_lines_even_after_its_successor(run):
    run("watch", written("app.log", json_lines(RECORDS[:300])), *KEPT)
    written("app.log.1", json_lines(RECORDS[:310]))
    assert len(run("watch", written("app.log", json_lines(RECORDS[310:350])), *KEPT).lines) == 40
    assert run("watch", "app.log.1", *KEPT).lines == list(range(301, 311))
    assert run("watch", written("app.log", json_lines(RECORDS[310:])), *KEPT).lines == list(range(41, 91))
    assert run("watch", "app.log.1", *KEPT).lines == []


def test_a_bookmark_of_format_1_resumes(run):
    shutil.copy(FIXTURES / "watch.state", "state")
    assert run("watch", FIXTURES / "readings.csv", *KEPT).lines == list(range(602, 622))


def test_a_bookmark_of_format_1_resumes_past_bad_bytes(run, folder):
    stored = "a\n1\n\udcff\udcff.\udcff\n2\n".encode(errors="surrogatepass")
    monitor = Monitor()
    monitor.position["files"] = {"old": {"lines": 4, "last_length": 1, "digest": hashlib.sha256(stored).hexdigest()}}
    monitor.save("state")
    (folder / "in").write_bytes(b"a\n1\n\xe9\xe9.\xe2\x82\n2\n3\n")
    assert run("watch", "in", *KEPT).lines == [5]
