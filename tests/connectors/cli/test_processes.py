"""The command as a real process, with pipes, terminals and signals."""

import json
import re
import select
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from stream_ocsvm_connectors.formats.reader import SAMPLE_LINES
from stream_ocsvm_connectors.formats.source import PAUSE

from stream_ocsvm import Monitor
from tests.connectors.commands import COMMAND, PATIENCE, Result, wait_until
from tests.connectors.samples import SPIKE, json_lines, readings, table, written


def test_help_loads_neither_numba_nor_numpy():
    done = subprocess.run([sys.executable, "-X", "importtime", *COMMAND[1:], "watch", "--help"], capture_output=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.decode().splitlines()}
    assert b"--alert-rate" in done.stdout
    assert "cyclopts" in imported
    assert not imported & {"numba", "numpy", "matplotlib", "kafka", "river"}


@pytest.mark.parametrize("form", [json_lines, table])
def test_each_verdict_is_out_before_the_next_line_and_equals_the_batched_one(start, run, form):
    text = form(readings())
    lines = text.splitlines(keepends=True)
    process = start("watch", "--emit", "all")
    for number, line in enumerate(lines, 1):
        process.send(line)
        if number > len(lines) - 400:
            process.out.until(f'"line":{number}}}')
    process.stdin.close()
    assert process.result().events == run("watch", "--emit", "all", stdin=text).events


def test_a_table_that_trickles_without_a_pause_is_recognised_before_a_whole_sample_is_in(start):
    process = start("watch", "--emit", "all", "--state", "state")
    wait_until(Path(".state.lock").exists)
    for line in table(readings(SAMPLE_LINES - 2)).splitlines(keepends=True):
        process.send(line)
        if select.select([process.stderr], [], [], PAUSE / 2)[0]:
            break
    else:
        pytest.fail("the format was not chosen while lines kept arriving")
    assert "Reading 3 columns" in process.err.until("\n")


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 0), (signal.SIGHUP, 0)])
def test_a_signal_saves_the_state_which_no_other_process_could_take(start, run, number, code):
    process = start("watch", "--state", "state")
    process.send(json_lines(readings(SPIKE)))
    process.out.until(f'"line":{SPIKE}}}')
    assert "in use by another process" in run("watch", "--state", "state", stdin="1\n", code=1).err
    process.send_signal(number)
    assert f"Stopped by {number.name}" in process.result(code).err
    assert Monitor.load("state").count == SPIKE
    assert run("watch", "--state", "state", "--emit", "all", stdin=json_lines(readings(1))).lines == [SPIKE + 1]


def test_a_closed_pipe_ends_the_run_and_saves_the_state_without_more_input(start):
    process = start("watch", "--state", "state")
    process.send(json_lines(readings(SPIKE)))
    process.out.until(f'"line":{SPIKE}}}')
    process.stdout.close()
    assert "stdout was closed" in process.result().err
    assert Monitor.load("state").count == SPIKE


def test_a_pipe_closed_in_the_middle_of_a_write_leaves_a_state_to_resume_from(start, run):
    flags = (written("in", json_lines(readings(12_000))), "--emit", "all", "--state", "state")
    process = start("watch", *flags)
    process.out.until('"line":1}')
    process.stdout.close()
    assert "stdout was closed" in process.result().err
    done = Monitor.load("state").count
    assert 0 < done < 12_000
    assert run("watch", *flags).events == run("watch", "in", "--emit", "all").events[done:]


@pytest.mark.parametrize("stderr", [subprocess.PIPE, subprocess.STDOUT], ids=["apart", "same pipe"])
def test_sigterm_saves_and_ends_though_the_reader_has_stalled_and_the_next_run_writes_the_rest(start, run, stderr):
    flags = (written("in", json_lines(readings(3000))), "--emit", "all")
    process = start("watch", *flags, "--state", "state", stderr=stderr)
    process.out.until('"line":1}')
    process.terminate()
    assert process.wait(PATIENCE) == 0
    seen = [line for line in process.out.all().split("\n")[:-1] if line.startswith("{")]
    assert len(seen) < Monitor.load("state").count
    assert seen + run("watch", *flags, "--state", "state").out.splitlines() == run("watch", *flags).out.splitlines()


def test_kill_9_loses_no_verdict_and_repeats_keep_their_ids(start, run, folder):
    flags = (written("in", json_lines(readings(20_000))), "--emit", "all")
    kept = ("--state", "state", "--checkpoint-every", 0.000001)
    seen = []
    for line in (4500, 11_000):
        process = start("watch", *flags, *kept)
        process.out.until(f'"line":{line}}}')
        process.kill()
        seen += process.out.all().split("\n")[:-1]
        assert Monitor.load("state").count > 0
    seen += run("watch", *flags, *kept).out.splitlines()
    assert Result("\n".join(dict.fromkeys(seen)), "").events == run("watch", *flags).events
    assert sorted(path.name for path in folder.iterdir()) == ["in", "state", "stdin"]


def test_an_idle_stream_is_checkpointed(start):
    process = start("watch", "--state", "state", "--checkpoint-every", 0.1)
    process.send(json_lines(readings()))
    wait_until(lambda: Path("state").exists() and Monitor.load("state").count == 400)
    assert process.poll() is None


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_alerts_that_cannot_be_written_are_not_checkpointed(start):
    with open("/dev/full", "wb") as full:
        process = start("watch", written("in", json_lines(readings())), "--state", "state", stdout=full)
    assert "Cannot write the results" in process.result(1).err
    assert not Path("state").exists()


def test_messages_stay_off_stdout_when_stderr_is_closed(folder):
    command = ["sh", "-c", '"$@" 2>&-', "sh", *COMMAND, "watch", written("in", json_lines(readings()))]
    assert SPIKE in Result(subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout, "").lines


def test_a_terminal_gets_readable_lines_in_which_the_users_text_stays_text(start):
    name, key = "[red]cpu[/red]\x1b]0;title\x07", "\x1b[31m:smile:\u202e"
    records = [{name: record["cpu"], "host": key} for record in readings()]
    process = start("watch", written("in", json_lines(records)), "--key", "host", on_terminal=("stdout", "stderr"))
    screen = process.terminal.all()
    assert process.wait() == 0
    assert rf"ALERT  line {SPIKE}  [\x1b[31m:smile:\u202e]  [red]cpu[/red]\x1b]0;title\x07 is 2" in screen
    assert "\x1b]" not in screen
    assert key not in screen


def test_the_progress_bar_goes_to_the_terminal_and_results_to_the_pipe(start):
    process = start("backtest", written("in", json_lines(readings())), on_terminal=("stderr",))
    assert re.search(r"Replaying.*100%.*400 records", process.terminal.all())
    assert json.loads(process.out.all().splitlines()[-1])["records"] == 400


def test_records_can_be_typed(start):
    process = start("watch", "--emit", "all", on_terminal=("stdin",))
    process.err.until("Ctrl-D")
    process.type("12.5\n")
    process.out.until('"line":1}')
    process.type("\x04")
    assert "1 record" in process.result().err


def test_the_real_vmstat_needs_no_preparation(start, program):
    with subprocess.Popen([program("vmstat"), "1", "3"], stdout=subprocess.PIPE) as vmstat:
        result = start("watch", "--emit", "all", "--strict", stdin=vmstat.stdout).result()
    assert result.lines == [3, 4, 5]
    assert "'free'" in result.err


def test_the_demo_finds_the_pipelines_stops_and_the_shuttles_anomalies(run):
    shown = run("demo").out
    assert re.findall(r"OPENED 2022-(\d\d-\d\d).* flow is", shown) == ["03-24", "03-29", "04-27"]
    assert len(re.findall(r"ALERT .* f\d is .*, expected", shown)) == 5
    assert float(re.search(r"Recall +([\d.]+)%", shown)[1]) >= 90
    assert float(re.search(r"False alarms +([\d.]+)%", shown)[1]) <= 1
