"""Accepting an incident, resetting a key, and ignoring a field after the fact."""

import pytest

from stream_ocsvm import InputError, Monitor, MonitorSettings
from tests.library.samples import as_dicts, calm, events_of, gaussian, reloaded, spike

VIEWS = ["value", "value,mean:4+spread:8"]
NOON = "2024-01-01T12:00:00Z"


def fleet(**settings):
    return Monitor(key="host", **settings).fit(calm(600, host="web-1") + calm(600, host="web-2"))


def deploy(count, host="web-1", seed=1):
    return [record | {"latency": record["latency"] + 180} for record in calm(count, seed, host=host)]


def paged(monitor, records):
    return [line["key"] for line in monitor.process(records).incidents if line["type"] == "incident_opened"]


@pytest.mark.parametrize("views", VIEWS)
def test_an_accepted_incident_closes_and_does_not_page_again_even_after_a_restart(views, tmp_path):
    monitor = fleet(views=views)
    [opened] = events_of(monitor, deploy(200), "incidents")
    monitor = reloaded(monitor, tmp_path)
    [closed] = monitor.accept("web-1")
    assert (closed["incident"], closed["type"], closed["outcome"]) == (
        opened["incident"],
        "incident_closed",
        "accepted",
    )
    assert monitor.take_changed_keys() == {"web-1"}
    monitor = reloaded(monitor, tmp_path)
    assert not monitor.open_incidents()
    assert paged(monitor, deploy(100, seed=2) + deploy(5, "web-2")) == ["web-2"]
    assert paged(monitor, [spike(host="web-1", cpu=5000.0)]) == ["web-1"]


def test_with_none_open_the_latest_incident_is_accepted_and_the_old_normal_stays(tmp_path):
    monitor, job = fleet(), deploy(5) + calm(100, host="web-1")
    assert monitor.latest_incident("web-1") is None
    _, closed = events_of(monitor, job, "incidents")
    monitor = reloaded(monitor, tmp_path)
    assert monitor.latest_incident("web-1") == closed
    assert monitor.accept("web-1") == []
    assert paged(monitor, job * 3) == []


def test_accepting_twice_or_with_no_incident_changes_nothing():
    monitor = fleet()
    monitor.process(deploy(50))
    monitor.accept("web-1")
    before = list(map(monitor.dump_key, monitor.keys))
    assert monitor.accept("web-1") == monitor.accept("web-2") == []
    assert list(map(monitor.dump_key, monitor.keys)) == before


def test_what_a_long_incident_keeps_for_accepting_is_bounded():
    monitor = fleet(adapt_after=None)
    monitor.process(deploy(500))
    size = len(monitor.dump_key("web-1"))
    monitor.process(deploy(5000))
    assert len(monitor.dump_key("web-1")) < size + 2000


@pytest.mark.parametrize("answer", [Monitor.accept, Monitor.reset])
def test_an_answered_silence_stays_closed_until_the_key_has_been_back(answer, tmp_path):
    monitor = fleet(silence_after=10)
    assert paged(monitor, calm(20, host="web-1")) == ["web-2"]
    assert [line["cause"] for line in answer(monitor, "web-2")] == ["silence"]
    assert paged(monitor, calm(20, host="web-1")) == []
    monitor = reloaded(monitor, tmp_path)
    assert paged(monitor, calm(20, host="web-1")) == []
    assert paged(monitor, calm(1, host="web-2") + calm(20, host="web-1")) == ["web-2"]


def test_a_reset_key_closes_its_incident_and_warms_up_again_even_with_a_seed(tmp_path):
    seed = fleet(warmup=50, silence_after=100)
    monitor = Monitor(seed=seed)
    monitor.process(calm(5, host="web-2") + deploy(5))
    assert [line["outcome"] for line in monitor.reset("web-1")] == ["reset"]
    assert monitor.status() == ([], 1, 1)
    assert paged(monitor, deploy(150)) == ["web-2"]
    assert monitor.estimator("web-1").n_records_ == 150
    assert paged(monitor, calm(1, host="web-1")) == ["web-1"]


@pytest.mark.parametrize("answer", [Monitor.accept, Monitor.reset])
@pytest.mark.parametrize(
    ("key", "message"),
    [("wbe-2", "Did you mean 'web-2'"), ("database", "The keys include 'web-1', 'web-2'"), (None, "The keys include")],
)
def test_a_wrong_key_is_an_error_that_suggests_the_nearest(answer, key, message):
    with pytest.raises(InputError, match=message):
        answer(fleet(), key)


def test_without_keys_none_is_needed():
    monitor = Monitor().fit(calm(600))
    monitor.process([spike()])
    with pytest.raises(InputError, match="have no key, so give none"):
        monitor.accept("web-1")
    assert len(monitor.accept()) == 1


def test_a_target_that_is_down_has_one_incident_until_it_is_up_or_answered(tmp_path):
    monitor, target = Monitor(), "http://exporter/metrics"
    [opened] = monitor.target_down(target, "connection refused", NOON)
    assert (opened["cause"], opened["severity"], opened["labels"]) == ("target_down", "critical", {"target": target})
    monitor = reloaded(monitor, tmp_path)
    assert monitor.target_down(target, "timed out", "2024-01-01T12:01:00Z") == []
    assert [line["incident"] for line in monitor.status().open_incidents] == [opened["incident"]]
    [closed] = monitor.target_up(target, "2024-01-01T12:05:00Z")
    assert (closed["incident"], closed["outcome"], closed["duration"]) == (opened["incident"], "recovered", 300)
    assert monitor.target_up(target, NOON) == []
    assert monitor.target_down(target, "timed out", "2024-01-01T13:00:00Z")[0]["incident"] != opened["incident"]
    assert [line["outcome"] for line in monitor.accept(target)] == ["accepted"]


def test_an_accepted_outage_does_not_page_again_until_the_target_has_been_up(tmp_path):
    monitor = Monitor()
    monitor.target_down("exporter", "timed out", NOON)
    monitor.accept("exporter")
    monitor = reloaded(monitor, tmp_path)
    assert monitor.target_down("exporter", "timed out", NOON) == monitor.open_incidents() == []
    assert monitor.target_up("exporter", NOON) == []
    assert len(monitor.target_down("exporter", "timed out", NOON)) == 1


@pytest.mark.parametrize("views", VIEWS)
@pytest.mark.parametrize("way", ["state", "seed", "state and seed", "named fields"])
def test_a_field_can_be_ignored_afterwards_and_the_rest_is_kept(views, way, tmp_path):
    learned = Monitor(views=views, fields="cpu,latency" * (way == "named fields")).fit(calm(600))
    learned.save(tmp_path / "state")
    ignoring = MonitorSettings(ignore="cpu", **{"key": "host"} if "seed" in way else {})
    if way == "state and seed":
        Monitor(seed=learned, key="host").save(tmp_path / "state")
    monitor = Monitor(ignoring, learned) if way == "seed" else Monitor.load(tmp_path / "state", ignoring, learned)
    wild = [record | {"cpu": 1e4 * noise["a"]} for record, noise in zip(calm(50), as_dicts(gaussian(50)), strict=True)]
    assert monitor.process(wild).alerts == 0
    monitor = reloaded(monitor, tmp_path)
    [alert] = monitor.process([spike(cpu=1e9)]).events
    assert {cause["feature"] for cause in alert["because"]} == {"latency"}
    assert (monitor.fields, monitor.columns) == (["latency"], ["cpu", "latency"])
