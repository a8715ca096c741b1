"""A file of many keys: a save adds only what has changed, and a crash at any point leaves a whole snapshot."""

import os
import shutil
import tracemalloc

import pytest

from stream_ocsvm import Monitor, MonitorSettings, SnapshotError
from stream_ocsvm.snapshots import files
from tests.library.samples import calm

KEYS = [f"host-{number}" for number in range(200)]
SEED = calm(300)


def touch(monitor, keys):
    monitor.process([record | {"host": key} for key, record in zip(keys, calm(len(keys), monitor.count), strict=True)])


def whole(monitor):
    return monitor.dump_header(), list(map(monitor.dump_key, monitor.keys))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def monitor(path):
    monitor = Monitor(seed=Monitor(algorithm="ocsvm", budget=16).fit(SEED), key="host", max_keys=len(KEYS))
    touch(monitor, KEYS)
    monitor.save(path)
    return monitor


@pytest.fixture
def dumped(monkeypatch):
    """The keys that have been encoded."""
    keys, key_part = [], Monitor.dump_key
    monkeypatch.setattr(Monitor, "dump_key", lambda state, key: keys.append(key) or key_part(state, key))
    return keys


@pytest.mark.parametrize("is_reloaded", [False, True])
def test_a_save_writes_only_the_keys_that_changed(monitor, path, dumped, is_reloaded):
    monitor, before = Monitor.load(path) if is_reloaded else monitor, path.read_bytes()
    monitor.drop("host-0")
    touch(monitor, ["host-7", "newcomer"])
    monitor.save(path)
    assert dumped == ["host-7", "newcomer"]
    assert path.read_bytes()[files.HEAD_SIZE :].startswith(before[files.HEAD_SIZE :])
    assert path.stat().st_size < 1.05 * len(before)
    assert whole(Monitor.load(path)) == whole(monitor)
    assert "host-0" not in monitor.keys


def test_the_file_stays_within_twice_its_content_and_no_save_encodes_an_unchanged_key(monitor, path, dumped):
    size = path.stat().st_size
    for start in [*range(0, len(KEYS), 40)] * 2:
        touch(monitor, KEYS[start : start + 40])
        dumped.clear()
        monitor.save(path)
        assert len(dumped) == 40
        assert path.stat().st_size < 2.05 * size
    assert whole(Monitor.load(path)) == whole(monitor)
    assert list(path.parent.iterdir()) == [path]


def test_a_store_of_ones_own_and_the_file_each_hear_of_every_change(monitor, path):
    monitor.take_changed_keys()
    touch(monitor, ["host-1"])
    assert monitor.take_changed_keys() == {"host-1"}
    touch(monitor, ["host-2"])
    monitor.save(path)
    assert monitor.take_changed_keys() == {"host-2"}
    assert whole(Monitor.load(path)) == whole(monitor)


def test_answers_and_a_new_ignore_reach_the_file(monitor, path):
    monitor = Monitor.load(path, MonitorSettings(ignore="cpu"))
    monitor.save(path)
    monitor.reset("host-3")
    monitor.save(path)
    assert whole(Monitor.load(path)) == whole(monitor)


def test_a_crash_at_any_point_of_a_save_leaves_the_old_snapshot(monitor, path):
    old, before = whole(monitor), path.read_bytes()
    touch(monitor, KEYS[:3])
    monitor.save(path)
    tail = path.read_bytes()[len(before) :]
    for written in (1, len(tail) // 2, len(tail)):
        path.write_bytes(before + tail[:written])
        survivor = Monitor.load(path)
        assert whole(survivor) == old
    touch(survivor, KEYS[:3])
    survivor.save(path)
    assert whole(Monitor.load(path)) == whole(monitor)


def test_the_new_parts_are_on_the_disk_before_the_head_points_to_them(monitor, path, monkeypatch):
    heads = [path.read_bytes()[: files.HEAD_SIZE]]
    monkeypatch.setattr(os, "fsync", lambda descriptor: heads.append(path.read_bytes()[: files.HEAD_SIZE]))
    touch(monitor, KEYS[:3])
    monitor.save(path)
    assert heads[0] == heads[1] != heads[2]


def test_a_save_that_fails_loses_no_change(monitor, path, monkeypatch):
    def full_disk(descriptor):
        raise OSError("No space left on device")

    old = whole(monitor)
    touch(monitor, KEYS[:3])
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "fsync", full_disk)
        monitor.save(path)
    assert whole(Monitor.load(path)) == old
    monitor.save(path)
    assert whole(Monitor.load(path)) == whole(monitor)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda data: data[:-1],
        lambda data: data[:50],
        lambda data: data[:50] + b"?" + data[51:],
        lambda data: data[:61] + b"?" + data[62:],
        lambda data: data[:99_999] + bytes([data[99_999] ^ 1]) + data[100_000:],
    ],
    ids=["cut", "cut in the head", "the pointer", "the start of a part", "one bit"],
)
def test_damage_is_found_and_never_overwritten(monitor, path, spoil):
    spoilt = spoil(path.read_bytes())
    path.unlink()
    path.write_bytes(spoilt)
    for attempt in (Monitor.load, monitor.save):
        with pytest.raises(SnapshotError, match="is damaged"):
            attempt(path)
    assert path.read_bytes() == spoilt


def test_a_file_that_was_replaced_or_removed_is_written_whole(monitor, path, tmp_path):
    shutil.copy(path, tmp_path / "backup")
    for disturb in (lambda: shutil.copy(tmp_path / "backup", path), path.unlink):
        touch(monitor, KEYS[:3])
        monitor.save(path)
        disturb()
        monitor.save(path)
        assert whole(Monitor.load(path)) == whole(monitor)


def test_a_save_to_another_path_or_past_a_hard_link_leaves_the_other_file_alone(monitor, path, tmp_path):
    (tmp_path / "link").hardlink_to(path)
    monitor, before = Monitor.load(path), path.read_bytes()
    for target in (path, tmp_path / "other"):
        touch(monitor, KEYS[:3])
        monitor.save(target)
        assert whole(Monitor.load(target)) == whole(monitor)
    assert (tmp_path / "link").read_bytes() == before


def test_a_save_holds_one_key_at_a_time(monitor, path):
    path.unlink()
    tracemalloc.start()
    try:
        monitor.save(path)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < path.stat().st_size / 5
