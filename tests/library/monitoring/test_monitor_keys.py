"""A model for each key, and which keys are kept."""

import tracemalloc

import numpy as np
import pytest

from stream_ocsvm import Monitor, SettingsMismatch
from stream_ocsvm.model.model import Model
from tests.library.samples import as_dicts, calm, eventful, events_of, gaussian, reloaded, spike


def visits(keys):
    return [{"host": key, "cpu": 1.0} for key in keys]


def two_hosts(count):
    slow = [record | {"latency": record["latency"] + 180} for record in calm(count, seed=1, host="slow")]
    return [record for pair in zip(calm(count, host="fast"), slow, strict=True) for record in pair]


def alerting_keys(monitor, records):
    return [line["key"] for line in monitor.process(records).events]


@pytest.mark.parametrize("teach", [Monitor.fit, Monitor.process])
def test_a_value_that_is_normal_for_one_key_alerts_for_another(teach):
    monitor = Monitor(key="host")
    teach(monitor, two_hosts(600))
    assert alerting_keys(monitor, [spike(host="slow"), spike(host="fast"), spike(host="new")]) == ["fast"]
    assert [monitor.is_warm(key) for key in ("slow", "new", "unseen")] == [True, False, False]
    assert monitor.support_vectors() == sum(len(monitor.estimator(key).support_vectors_) for key in ("fast", "slow"))


def test_interleaved_keys_get_the_verdicts_that_each_would_get_alone():
    records = as_dicts(np.nan_to_num(eventful(8000)))
    keys = np.random.default_rng(0).choice(list("pqrst"), len(records))
    together = Monitor(adapt_after=100).process(records, keys=keys.tolist()).decision
    for key in "pqrst":
        alone = Monitor(adapt_after=100).process([records[index] for index in np.flatnonzero(keys == key)])
        np.testing.assert_array_equal(together[keys == key], alone.decision)


def test_a_key_is_text_however_it_was_spelt_and_may_be_absent():
    monitor = Monitor(key="host")
    monitor.process([*visits([7, 7.0, "7", 7.5, None]), {"cpu": 1.0}])
    assert (monitor.keys, monitor.fields) == (["7", "7.5", None], ["cpu"])


def test_a_key_past_the_length_limit_is_set_aside():
    outcome = Monitor(key="host").process(visits(["x" * 1024, "x" * 1025]))
    assert [(index, "longer than 1024" in cause) for index, cause in outcome.rejected] == [(1, True)]


@pytest.mark.parametrize("batch", [1, 2, 100])
def test_past_max_keys_a_newcomer_is_refused_with_a_count_and_a_log_line(batch, caplog):
    monitor = Monitor(key="host", max_keys=3)
    lines = events_of(monitor, visits("abcadae"), "all", batch)
    assert ([line["key"] for line in lines], monitor.keys) == (list("abcaa"), list("bca"))
    assert (monitor.refused, monitor.evictions) == (2, 0)
    [message] = caplog.messages
    assert "'d'" in message
    assert "max_keys" in message


def test_one_key_too_many_takes_nothing_from_the_others():
    monitor = Monitor(key="host", max_keys=5, algorithm="ocsvm")
    monitor.process([record | {"host": number % 6} for number, record in enumerate(calm(6 * 400))])
    assert alerting_keys(monitor, [spike(host=key) for key in range(6)]) == list("01234")


def test_a_flood_of_keys_does_not_flood_the_log(caplog):
    monitor = Monitor(key="host", max_keys=5)
    monitor.process(visits(range(1505)))
    assert monitor.refused + monitor.evictions == 1500
    assert len(caplog.messages) < 20


@pytest.mark.parametrize("batch", [1, 1000])
def test_a_key_that_has_long_been_unheard_gives_up_its_place_and_its_incident_is_closed(batch):
    monitor = Monitor(key="host", max_keys=1).fit(calm(500, host="a"))
    lines = events_of(monitor, [spike(host="a"), *calm(150, host="b")], "incidents", batch)
    assert [(line["key"], line.get("outcome")) for line in lines] == [("a", None), ("a", "evicted")]
    assert (monitor.keys, monitor.refused, monitor.evictions) == (["b"], 100, 1)


def test_fit_keeps_the_latest_keys_each_with_all_of_its_history():
    history = calm(300, host="a") + calm(300, host="b") + calm(300, host="c") + calm(100, host="a")
    monitor = Monitor(key="host", max_keys=2).fit(history)
    assert [(key, monitor.estimator(key).n_records_) for key in monitor.keys] == [("c", 300), ("a", 400)]


def test_the_order_of_keys_survives_a_reload_under_a_lower_limit(tmp_path):
    monitor = Monitor(key="host")
    monitor.process(visits("abcda"))
    monitor = reloaded(monitor, tmp_path, max_keys=2)
    assert (monitor.keys, monitor.evictions) == (list("da"), 2)


def test_a_new_key_starts_warm_from_the_seed_and_then_goes_its_own_way():
    seed = Monitor(nu=0.3, adapt_after=50).fit(calm(500))
    before = seed.dump_key(None)
    monitor = Monitor(seed=seed, key="host")
    assert monitor.settings.nu == 0.3
    assert alerting_keys(monitor, [spike(host="a"), *calm(1, host="b")]) == ["a"]
    monitor.process([spike(host="a")] * 300)
    assert alerting_keys(monitor, [spike(host=key) for key in "abc"]) == ["b", "c"]
    assert seed.dump_key(None) == before


def test_a_keyed_seed_lends_each_key_its_own_model():
    monitor = Monitor(seed=Monitor(key="host").fit(two_hosts(500)))
    assert alerting_keys(monitor, [spike(host=key) for key in ("slow", "fast", "new")]) == ["fast"]


def test_after_a_reload_new_keys_still_start_from_the_seed(tmp_path):
    seed = Monitor().fit(calm(500))
    monitor = Monitor(seed=seed, key="host")
    monitor.process(calm(5, host="a"))
    monitor.save(tmp_path / "state")
    assert alerting_keys(Monitor.load(tmp_path / "state", seed=seed), [spike(host="b")]) == ["b"]


@pytest.mark.parametrize(("settings", "message"), [({"nu": 0.1}, "nu=0.5"), ({"fields": "latency"}, "watches 'cpu'")])
def test_settings_that_do_not_fit_the_seed_are_refused(settings, message):
    with pytest.raises(SettingsMismatch, match=message):
        Monitor(seed=Monitor(nu=0.5).fit(calm(100)), **settings)


def test_a_field_of_the_seed_that_the_stream_lacks_is_reported():
    monitor = Monitor(seed=Monitor().fit(calm(100)))
    monitor.process([{"cpu": 50}])
    [problem] = monitor.name_problems()
    assert (problem.setting, "'latency'" in problem.message) == ("model", True)


def test_the_estimator_of_a_key_is_a_copy():
    monitor = Monitor().fit(as_dicts(gaussian(500)))
    before = monitor.dump_key(None)
    monitor.estimator().learn_many(gaussian(500))
    assert monitor.dump_key(None) == before


def test_changed_keys_are_those_seen_since_the_last_call_and_still_kept():
    monitor = Monitor(key="host", max_keys=3)
    monitor.process(visits("abcd"))
    monitor.drop("a")
    assert monitor.take_changed_keys() == set("bc")
    monitor.process(visits("c"))
    assert (monitor.take_changed_keys(), monitor.take_changed_keys()) == ({"c"}, set())


@pytest.mark.parametrize(("algorithm", "most"), [("ocsvm", 150_000), ("ensemble", 200_000)])
def test_ten_thousand_warm_keys_of_ten_features_fit_in_two_gigabytes(algorithm, most):
    keys, records = list(map(str, range(10))), as_dicts(gaussian(3000, width=10))
    monitor = Monitor(algorithm=algorithm)
    monitor.process(records)
    tracemalloc.start()
    try:
        for key in keys:
            monitor.process(records, keys=[key] * len(records))
        used, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert all(map(monitor.is_warm, keys))
    assert 50_000 < used / len(keys) < most


def test_every_line_has_the_labels_of_its_key():
    monitor = Monitor(key="host").fit(calm(500, host="a"))
    outcome = monitor.process([spike(host="a"), *calm(30, host="a"), *calm(1)], "all")
    *keyed, unkeyed = outcome.incidents + outcome.events
    assert [line["labels"] for line in keyed] == [{"host": "a"}] * 33
    assert unkeyed["labels"] == {}


def test_a_model_that_alerts_far_above_its_rate_is_logged(caplog):
    monitor = Monitor(key="host", adapt_after=None).fit(calm(500, host="a"))
    events_of(monitor, [spike(host="a")] * 1000, batch=100)
    [warning] = monitor.warnings()
    assert (warning.key, warning.kind) == ("a", "alerts_too_often")
    assert caplog.text.count("Check the model of the key 'a'. It is alerting far above its rate") == 1


def test_a_models_warning_is_listed_for_every_key_and_logged_once_for_a_few(monkeypatch, caplog):
    monkeypatch.setattr(Model, "warnings", lambda detector, names=(): {"mute": "It cannot alert."})
    monitor = Monitor(key="host")
    events_of(monitor, visits(range(12)) * 500, batch=300)
    assert [(each.key, each.view, each.kind) for each in monitor.warnings()] == [
        (key, "value", "mute") for key in monitor.keys
    ]
    logged = [message for message in caplog.messages if "It cannot alert." in message]
    assert len(set(logged)) == len(logged) == 6
    assert "10 keys" in logged[-1]


@pytest.mark.parametrize("keys", [1, 4])
def test_fit_needs_only_a_few_times_its_numbers(keys):
    rows = gaussian(30_000, width=10)

    def records(count):
        for number, row in enumerate(rows[:count]):
            yield as_dicts([row])[0] | {"time": 60 * number, "host": f"web-{number % keys}"}

    Monitor(preset="metrics").fit(records(500))  # compiles
    tracemalloc.start()
    try:
        Monitor(preset="metrics", key="host" if keys > 1 else None).fit(records(len(rows)))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 6 * rows.nbytes + 8e6  # and a batch of records


def test_a_key_with_only_categories_becomes_warm():
    monitor = Monitor(key="host", categories="status")
    monitor.process([{"host": "a", "status": "ok"}] * 300 + [{"host": "b", "status": "ok"}])
    assert (monitor.is_warm("a"), monitor.status()) == (True, ([], 1, 1))
