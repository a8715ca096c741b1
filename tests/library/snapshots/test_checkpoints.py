"""A checkpoint logs the calls since the last one, and a load gives what the running monitor had, bit for bit."""

import errno
import hashlib
import os
import time

import numpy as np
import pytest

from stream_ocsvm import InputError, Monitor, MonitorSettings, SnapshotError
from stream_ocsvm.monitoring import CheckpointedMonitor
from stream_ocsvm.records import Sample, SampleColumns, Series, UniformRecords
from stream_ocsvm.snapshots import files, journal
from tests.fixtures.streams import START, noise, readings, stored

HOSTS = [f"web-{number}" for number in range(12)]
SERIES = [
    Series(name, {"instance": host, "job": "node"}, counters, is_histogram)
    for host in HOSTS
    for name, counters, is_histogram in (("load", (), False), ("sent", ("value",), False), ("latency", (), True))
]


def whole(monitor):
    return hashlib.sha256(b"".join([monitor.dump_header(), *map(monitor.dump_key, monitor.keys)])).hexdigest()


def plain(step, is_faulty=False):
    return readings([step], HOSTS, HOSTS[:1] * is_faulty)


def uniform(step, is_faulty=False):
    records = plain(step, is_faulty)
    return UniformRecords({name: [record[name] for record in records] for name in records[0]})


def columns(step, is_faulty=False):
    values = np.array([(series.name != "load") * 100 * step + 5 + noise(step, series.key) for series in SERIES])
    values[0] += 100 * is_faulty
    return SampleColumns(SERIES, values, [START + 15 * step] * len(SERIES), 2 * values)


def samples(step, is_faulty=False):
    restarted = Sample({"timestamp": START + 15 * step, "value": step}, "up", {}, {"value"}, start=float(step // 50))
    return [*columns(step, is_faulty), restarted]


def feed(monitor, form, steps, is_faulty=False):
    for step in steps:
        monitor.process(
            form(step, is_faulty),
            "incidents",
            source=lambda index, step=step: {"line": 1000 * step + index},
            identify=lambda index, step=step: f"{step}:{index}",
        )


def started(path, form=plain, **settings):
    monitor = CheckpointedMonitor(**({"key": "host"} if form in (plain, uniform) else {}) | settings)
    feed(monitor, form, range(400))
    monitor.checkpoint(path)
    return monitor


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def monitor(path):
    return started(path)


@pytest.mark.parametrize("form", [plain, uniform, columns, samples])
def test_a_load_has_what_the_monitor_had_though_little_was_written(path, form):
    monitor = started(path, form)
    size = path.stat().st_size
    for step in range(400, 412, 2):
        feed(monitor, form, (step, step + 1), is_faulty=True)
        monitor.advance(0.2)
        monitor.position["lines"] = step
        monitor.checkpoint(path)
    assert monitor.open_incidents() and monitor.has_log
    assert path.stat().st_size < 1.2 * size
    assert whole(Monitor.load(path)) == whole(monitor)


def test_commands_and_outages_are_logged_and_a_refused_one_does_no_harm(monitor, path):
    feed(monitor, plain, range(400, 405), is_faulty=True)
    assert monitor.accept(HOSTS[0])
    monitor.reset(HOSTS[1])
    monitor.drop(HOSTS[2])
    monitor.pause(HOSTS[3], 120)
    monitor.target_down("http://web", "it is down", "2024-01-01T00:00:00Z")
    with pytest.raises(InputError):
        monitor.reset("nobody")
    feed(monitor, plain, range(405, 410))
    monitor.checkpoint(path)
    assert monitor.has_log
    assert whole(Monitor.load(path)) == whole(monitor)


def test_a_pause_by_the_wall_clock_ends_at_the_same_record_in_a_replay(path):
    def timeless(step, _):
        return [{"host": record["host"], "cpu": record["cpu"]} for record in plain(step)]

    monitor = started(path, timeless, key="host")
    for step in range(400, 410):
        monitor.wall_clock = lambda step=step: step
        if step == 400:
            monitor.pause(HOSTS[0], 5)
        feed(monitor, timeless, [step])
    monitor.checkpoint(path)
    assert monitor.has_log
    assert whole(Monitor.load(path)) == whole(monitor)


def test_what_a_replay_could_not_repeat_is_stored_as_a_snapshot(path):
    monitor = started(
        path, seed=Monitor().fit({"cpu": each["cpu"], "memory": each["memory"]} for each in readings(range(300), "a"))
    )
    for records in (readings([400], ["from-the-seed"]), [plain(401)[0] | {"id": None, "trace": ["x", 1 << 80]}]):
        monitor.process(records)
        monitor.checkpoint(path)
        assert not monitor.has_log
        assert whole(Monitor.load(path)) == whole(monitor)


def test_new_settings_apply_only_after_the_log(monitor, path):
    feed(monitor, plain, range(400, 405), is_faulty=True)
    monitor.checkpoint(path)
    resumed = Monitor.load(path, MonitorSettings(confirm="9/9"))
    assert resumed.settings.confirm == "9/9"
    assert resumed.open_incidents() == monitor.open_incidents() != []


def test_a_restart_goes_on_with_the_log_unless_a_setting_has_changed(monitor, path):
    for step, confirm, has_log in ((400, "1/1", True), (401, "2/3", False), (402, "2/3", True)):
        resumed = CheckpointedMonitor.load(path, MonitorSettings(confirm=confirm))
        feed(resumed, plain, [step], is_faulty=True)
        resumed.checkpoint(path)
        assert resumed.has_log == has_log
        assert whole(Monitor.load(path)) == whole(resumed)


def test_a_journal_of_the_release_gets_a_snapshot_before_it_gets_a_log(path):
    path.write_bytes(stored("journal.state"))
    monitor = CheckpointedMonitor.load(path)
    for has_log in (False, True):
        monitor.reset(monitor.keys[has_log])
        monitor.checkpoint(path)
        assert monitor.has_log == has_log
        assert whole(Monitor.load(path)) == whole(monitor)


def test_a_crash_in_a_checkpoint_leaves_the_one_before_and_damage_is_found(monitor, path):
    old, before = whole(monitor), path.read_bytes()
    feed(monitor, plain, [400])
    monitor.checkpoint(path)
    after = path.read_bytes()
    for end in (len(before) + 1, len(after)):
        path.write_bytes(before + after[len(before) : end])
        assert whole(Monitor.load(path)) == old
    for spoilt in (
        after[:-1],
        after[:-1] + bytes([after[-1] ^ 1]),
        before.replace(before[:61], after[:61]) + b"\xff" * 9999,
    ):
        path.write_bytes(spoilt)
        with pytest.raises(SnapshotError, match="is damaged"):
            Monitor.load(path)


def full_disk(*_):
    raise OSError(errno.ENOSPC, "No space left on device")


def test_a_checkpoint_that_fails_loses_nothing_and_needs_no_snapshot_afterwards(monitor, path, monkeypatch):
    old = whole(monitor)
    feed(monitor, plain, [400])
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "fsync", full_disk)
        monitor.checkpoint(path)
    assert whole(Monitor.load(path)) == old
    feed(monitor, plain, [401])
    monitor.checkpoint(path)
    assert monitor.has_log
    assert whole(Monitor.load(path)) == whole(monitor)


def go_on_until(monitor, path, condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        feed(monitor, plain, [monitor.count // len(HOSTS)])
        monitor.checkpoint(path)


def log_of(path):
    with files.opened(path) as file:
        return file.log


def test_a_long_log_gives_way_to_a_snapshot_while_checkpoints_go_on(monitor, path, monkeypatch):
    monkeypatch.setattr(journal, "SNAPSHOT_BYTES_PER_RECORD", 1000)
    inode = path.stat().st_ino
    go_on_until(monitor, path, lambda: path.stat().st_ino != inode)
    assert 0 < len(log_of(path)) < monitor.count // len(HOSTS) - 405
    assert whole(Monitor.load(path)) == whole(monitor)
    feed(monitor, plain, [monitor.count // len(HOSTS)])
    monitor.checkpoint(path)
    assert whole(Monitor.load(path)) == whole(monitor)
    monitor.save(path)
    assert not log_of(path)
    assert whole(Monitor.load(path)) == whole(monitor)
    assert list(path.parent.iterdir()) == [path]


def test_a_snapshot_that_fails_in_the_background_costs_only_a_warning(monitor, path, monkeypatch, caplog):
    monkeypatch.setattr(journal, "SNAPSHOT_BYTES_PER_RECORD", 1000)
    with monkeypatch.context() as patch:
        patch.setattr(monitor, "dump_key", full_disk)
        go_on_until(monitor, path, lambda: "No space left" in caplog.text)
    assert whole(Monitor.load(path)) == whole(monitor)
    assert list(path.parent.iterdir()) == [path]
