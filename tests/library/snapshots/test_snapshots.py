"""Saved models: the container, damage, and safe writing."""

import os
import pickle
import stat

import msgspec
import numpy as np
import pytest

from stream_ocsvm import SVDD, InputError, Monitor, MonitorSettings, OneClassSVM, SettingsMismatch, SnapshotError, load
from tests.library.samples import as_dicts, calm, gaussian, reloaded
from tests.library.snapshots.containers import HEADER_SIZE, content_of, sealed

RECORDS = as_dicts(gaussian(500))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.ocsvm"


@pytest.fixture(params=[(OneClassSVM, load), (Monitor, Monitor.load)], ids=["estimator", "monitor"])
def saved(request, path):
    kind, read = request.param
    model = kind().fit(RECORDS)
    model.save(path)
    return model, read


def test_the_file_is_checksummed_messagepack(saved, path):
    assert path.read_bytes() == sealed(path.read_bytes()[HEADER_SIZE:])
    assert content_of(path)["kind"] == type(saved[0]).__name__


def test_saving_what_was_loaded_gives_the_same_bytes(saved, path, tmp_path):
    saved[1](path).save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == path.read_bytes()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: data[:-1], "is damaged"),
        (lambda data: data + b"\0", "is damaged"),
        (lambda data: data[:999] + bytes([data[999] ^ 1]) + data[1000:], "is damaged"),
        (lambda data: data[:20], "start is damaged"),
        (lambda data: data.replace(b"\r\n", b"\n"), "start is damaged"),
        (lambda data: b"time,cpu\n1,2\n", "not a stream-ocsvm snapshot"),
        (lambda data: sealed(data[HEADER_SIZE:], version=4), "version 4, newer .* Upgrade"),
    ],
    ids=["cut", "extended", "one bit", "cut in the header", "line ends changed", "another file", "newer"],
)
def test_a_damaged_or_newer_file_is_explained_and_never_overwritten(saved, path, spoil, message):
    model, read = saved
    spoilt = spoil(path.read_bytes())
    path.write_bytes(spoilt)
    for attempt in (read, model.save):
        with pytest.raises(SnapshotError, match=f"{path.name}.*{message}"):
            attempt(path)
    assert path.read_bytes() == spoilt


@pytest.mark.parametrize(
    ("field", "value"),
    [("size", 10**6), ("size", -1), ("pivot", 10**6), ("features", 99), ("capacity", 2**40), ("points", b"short")],
)
def test_a_model_whose_sizes_contradict_each_other_is_refused(path, field, value):
    OneClassSVM().fit(RECORDS).save(path)
    content = content_of(path)
    model = content["model"]
    [holder] = [part for part in (model, model["bulk"]["machine"]) if field in part][:1]
    holder[field] = value
    path.write_bytes(sealed(msgspec.msgpack.encode(content)))
    with pytest.raises(SnapshotError, match="is damaged"):
        load(path)


@pytest.mark.parametrize("wrap", [bytes, sealed])
@pytest.mark.parametrize("read", [load, Monitor.load])
def test_a_pickle_is_refused_without_being_run(path, tmp_path, wrap, read):
    class LeavesAMark:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "mark"),)

    path.write_bytes(wrap(pickle.dumps(LeavesAMark())))
    with pytest.raises(SnapshotError):
        read(path)
    assert not (tmp_path / "mark").exists()


def test_a_write_that_fails_leaves_the_old_file_and_nothing_else(saved, path, monkeypatch):
    def full_disk(descriptor):
        raise OSError("No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        saved[0].fit(RECORDS[:300]).save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_save_replaces_the_file_whole_and_keeps_its_mode_and_links(saved, path, tmp_path):
    before, link = path.read_bytes(), tmp_path / "link"
    path.chmod(0o600)
    link.symlink_to(path)
    with path.open("rb") as reader:
        saved[0].fit(RECORDS[:300]).save(link)
        assert reader.read() == before != path.read_bytes()
    assert link.is_symlink()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_the_old_draft_of_a_killed_writer_is_cleared_away(path):
    old, recent = (path.with_name(f".{path.name}.{tag * 8}.tmp") for tag in "ab")
    old.touch()
    recent.touch()
    os.utime(old, (0, 0))
    OneClassSVM().save(path)
    assert set(path.parent.iterdir()) == {path, recent}


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo])
def test_only_a_plain_file_is_replaced(path, make):
    make(path)
    with pytest.raises(SnapshotError, match="Name a file"):
        OneClassSVM().save(path)


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"create it.*absent"):
        OneClassSVM().save(tmp_path / "absent" / "model")


def test_the_class_parameters_and_feature_names_come_back(path):
    names = ["température", 7, ("pair", 1), np.int64(9)]
    model = SVDD(kernel="poly", degree=2, half_life=None).fit(as_dicts(gaussian(300, 4), names))
    model.save(path)
    assert (repr(load(path)), load(path).feature_names_) == (repr(model), names)


def test_a_name_that_cannot_be_saved_is_an_error(path):
    with pytest.raises(InputError, match="feature names"):
        OneClassSVM().fit([{object(): 1.0}]).save(path)
    assert not path.exists()


def test_a_monitor_continues_an_estimators_file_and_the_reverse(path):
    model, later = OneClassSVM(alert_rate=0.01).fit(RECORDS), as_dicts(gaussian(400, seed=1))
    model.save(path)
    monitor = Monitor.load(path)
    np.testing.assert_array_equal(monitor.process(later).decision, model.score_learn_many(later).decision)
    monitor.save(path)
    np.testing.assert_array_equal(load(path).decision_many(RECORDS), model.decision_many(RECORDS))


def test_load_points_to_the_monitor_for_a_file_with_keys(path):
    Monitor(key="host").fit(calm(300, host="a")).save(path)
    with pytest.raises(SnapshotError, match=r"Monitor\.load"):
        load(path)


def test_saved_settings_stay_unless_they_are_given_again(tmp_path):
    monitor = Monitor(nu=0.3, confirm="2/3", close_after=7).fit(calm(300))
    monitor.position["offset"] = 12
    monitor = reloaded(monitor, tmp_path, close_after=9, nu=0.3)
    assert (monitor.settings.nu, monitor.settings.confirm, monitor.settings.close_after) == (0.3, "2/3", 9)
    assert monitor.position == {"offset": 12}


@pytest.mark.parametrize("change", [{"kernel": "rbf"}, {"budget": 9}, {"key": "host"}, {"fields": "cpu"}], ids=str)
def test_a_setting_that_shaped_the_state_cannot_change(path, change):
    Monitor().fit(calm(300)).save(path)
    with pytest.raises(SettingsMismatch, match=f"{path.name} was learned with {next(iter(change))}="):
        Monitor.load(path, MonitorSettings(**change))
