"""All that the first release stored opens, and gives the verdicts that it gave then.

Another CPU rounds differently, so the numbers compare closely and not bit for bit.
"""

import json
import pickle
import shutil
from pathlib import Path

import msgspec
import numpy as np
import pytest

from stream_ocsvm import Monitor, MonitorSettings, SnapshotError, load
from stream_ocsvm.snapshots import migrations
from tests.library.samples import calm, events_of, reloaded, spike, stamped
from tests.library.snapshots.containers import content_of, sealed

FIXTURES = Path(__file__).parents[2] / "fixtures" / "format-1"
EXPECTED, EARLIEST = (json.loads((FIXTURES / name).read_text()) for name in ("expected.json", "expected-v1.json"))


def close_to(expected):
    return pytest.approx(expected, rel=1e-3, abs=1e-3)


def opened(name, read=None):
    path = FIXTURES / name
    return pickle.loads(path.read_bytes()) if path.suffix == ".pickle" else read(path)


def today(settings):
    """The default of `adapt_after` was 5000 records, and now counts a day too."""
    return settings | {"adapt_after": "auto"} if settings["adapt_after"] == 5000 else settings


def only(fields, line):
    return {name: line[name] for name in fields}


def test_every_fixture_is_opened_by_some_test():
    here = {*EXPECTED["estimators"], *EXPECTED["monitors"], "estimator-v1.ocsvm", "monitor-v1.ocsvm"}
    here |= {"pipeline.pickle", "settings.pickle", "watch.state", "watch-metrics.state", "kafka-partition.json"}
    described = {"SHA256SUMS", "expected.json", "expected-v1.json", "readings.csv"}
    assert {path.name for path in FIXTURES.iterdir()} == here | described


@pytest.mark.parametrize("name", EXPECTED["estimators"])
def test_an_estimator_scores_as_it_did_and_goes_on_learning(name, tmp_path):
    expected, model = EXPECTED["estimators"][name], opened(name, load)
    model.save(tmp_path / "again")
    for each in (model, load(tmp_path / "again")):
        assert each.n_records_ == expected["records"]
        assert each.score_many(EXPECTED["probes"]) == close_to(expected["score"])
        assert each.decision_many(EXPECTED["probes"]) == close_to(expected["decision"])
    model.learn_many(calm(500))
    assert model.is_warm_ and np.isfinite(model.score_many(EXPECTED["probes"])).all()


@pytest.mark.parametrize("is_saved_again", [False, True])
@pytest.mark.parametrize("name", EXPECTED["monitors"])
def test_a_monitor_has_all_that_it_had_and_gives_the_same_next_verdicts(name, is_saved_again, tmp_path):
    expected, monitor = EXPECTED["monitors"][name], opened(name, Monitor.load)
    monitor = reloaded(monitor, tmp_path) if is_saved_again else monitor
    assert only(expected["settings"], monitor.settings.model_dump(mode="json")) == today(expected["settings"])
    assert (monitor.count, monitor.keys) == (expected["count"], expected["keys"])
    for before, now in zip(expected["open_incidents"], monitor.open_incidents(), strict=True):
        assert (only(before, now), now["labels"]) == (before, {"host": before["key"]})
    outcome = monitor.process(expected["next"])
    assert outcome.score == close_to(expected["score"])
    assert outcome.decision == close_to(expected["decision"])


def test_a_pickled_pipeline_scores_as_it_did():
    pipeline = opened("pipeline.pickle")
    assert [pipeline.score_one(probe) for probe in EXPECTED["probes"]] == close_to(EXPECTED["pipeline"])


def test_pickled_settings_start_a_monitor():
    settings = opened("settings.pickle")
    assert type(settings) is MonitorSettings
    assert (Monitor(settings).settings.key, settings.window) == ("host", None)


@pytest.mark.parametrize("name", ["watch.state", "watch-metrics.state"])
def test_the_state_of_watch_has_its_bookmark(name):
    monitor = opened(name, Monitor.load)
    assert [mark["lines"] for mark in monitor.position["files"].values()] == [EXPECTED["bookmark"]["lines_read"]]
    assert monitor.is_warm()


def test_the_earliest_estimator_loads_and_goes_on_learning():
    model = load(FIXTURES / "estimator-v1.ocsvm")
    assert (model.feature_names_, model.budget, model.n_records_) == (["cpu", "latency"], 16, 600)
    assert model.decision_many(EARLIEST["probes"]) == close_to(EARLIEST["estimator"])
    decisions = model.score_learn_many([*calm(500), spike()]).decision
    assert np.flatnonzero(decisions < 0).tolist() == [500]


def test_the_earliest_monitor_loads_and_closes_its_open_incident():
    monitor = Monitor.load(FIXTURES / "monitor-v1.ocsvm")
    assert [(key, monitor.is_warm(key)) for key in monitor.keys] == [("b", True), ("c", False), ("a", True)]
    assert monitor.estimator("b").decision_many(EARLIEST["probes"]) == close_to(EARLIEST["monitor"])
    later = stamped([EARLIEST["probes"][0] | {"host": "a"}] * 200, start=1_704_200_000)
    closed = events_of(monitor, later, "incidents")[0]
    assert (closed["type"], closed["incident"]) == ("incident_closed", EARLIEST["incident"])


def test_an_incident_that_the_release_opened_can_be_accepted():
    monitor = opened("keys.ocsvm", Monitor.load)
    for incident in monitor.open_incidents():
        assert monitor.accept(incident["key"]) == [incident | {"outcome": "accepted"}]
    assert not monitor.open_incidents()


@pytest.mark.parametrize("is_header_old", [False, True])
def test_parts_of_both_versions_restore_together(is_header_old):
    content, current = content_of(FIXTURES / "keys.ocsvm"), opened("keys.ocsvm", Monitor.load)
    old_parts = content.pop("keys")
    header = sealed(msgspec.msgpack.encode(content), version=1) if is_header_old else current.dump_header()
    mixed = Monitor.restore(header, [*old_parts[:2], *map(current.dump_key, current.keys[2:])])
    assert list(map(mixed.dump_key, mixed.keys)) == list(map(current.dump_key, current.keys))
    assert mixed.dump_header() == current.dump_header()


def test_a_setting_that_the_file_lacks_gets_the_value_of_its_day(tmp_path):
    content = content_of(FIXTURES / "defaults.ocsvm")
    content["settings"] = {}
    (tmp_path / "state").write_bytes(sealed(msgspec.msgpack.encode(content), version=1))
    settings, then = Monitor.load(tmp_path / "state").settings, EXPECTED["monitors"]["defaults.ocsvm"]["settings"]
    assert only(then, settings.model_dump(mode="json")) == today(then)
    assert settings.expire_after is None is not MonitorSettings().expire_after


def test_the_migration_gives_every_setting_a_value():
    upgraded = migrations.upgraded(content_of(FIXTURES / "defaults.ocsvm"))
    assert upgraded["settings"].keys() == MonitorSettings.model_fields.keys()


def test_stored_seasons_go_on_following_utc():
    assert opened("daily.ocsvm", Monitor.load).settings.timezone == "UTC"


def test_a_missing_migration_is_not_called_damage(tmp_path, monkeypatch):
    monkeypatch.setattr(migrations, "FORMAT_VERSION", migrations.FORMAT_VERSION + 1)
    shutil.copy(FIXTURES / "defaults.ocsvm", tmp_path / "state")
    with pytest.raises(SnapshotError, match="is intact, but this release cannot read it") as caught:
        Monitor.load(tmp_path / "state")
    assert "damage" not in str(caught.value).replace(str(tmp_path), "")
