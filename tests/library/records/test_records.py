"""What the monitor makes of records, and the lines that it gives for them."""

import json
import logging
from collections import OrderedDict

import numpy as np
import pandas as pd
import pytest

from stream_ocsvm import SVDD, InputError, Monitor, OneClassSVM, SettingsError
from tests.library.samples import NEW_YEAR, as_dicts, calm, eventful, events_of, gaussian, reloaded, spike, stamped

RECORD_FIELDS = {"schema_version", "type", "id", "source", "key", "time", "alert", "score", "decision", "incident"}
RECORD_FIELDS |= {"labels"}


def nested(depth):
    return {"x": nested(depth - 1)} if depth else 1.0


def warnings_in(caplog):
    return [entry.getMessage() for entry in caplog.records if entry.levelno == logging.WARNING]


@pytest.fixture
def monitor():
    return Monitor().fit(calm(1000))


@pytest.mark.parametrize(("algorithm", "kind"), [("ocsvm", OneClassSVM), ("svdd", SVDD)])
@pytest.mark.parametrize("kernel", ["laplacian", "linear"])
def test_its_verdicts_are_the_estimators(algorithm, kind, kernel):
    records = as_dicts(eventful())
    outcome = Monitor(algorithm=algorithm, kernel=kernel, adapt_after=200).process(records)
    verdicts = kind(kernel=kernel, adapt_after=200).score_learn_many(records)
    np.testing.assert_array_equal((outcome.score, outcome.decision), verdicts)
    assert outcome.causes == np.flatnonzero(verdicts.decision < 0).tolist()
    assert outcome.alerts == len(outcome.events) > 0


def test_an_alert_says_where_what_and_why(monitor):
    record = spike(time="2024-01-01T00:00:00Z", note="deploy")
    quiet, alert = monitor.process([*calm(1), record], "all").events
    assert set(quiet) == RECORD_FIELDS
    assert (quiet["alert"], quiet["incident"], quiet["time"]) == (False, None, None)
    assert set(alert) == RECORD_FIELDS | {"record", "because"}
    assert (alert["schema_version"], alert["type"], alert["source"]) == (1, "record", {"line": 2})
    assert (alert["time"], alert["key"], alert["record"]) == (record["time"], None, record)
    [cause] = alert["because"]
    assert cause == {
        "feature": "latency",
        "aspect": "value",
        "value": 200.0,
        "expected": pytest.approx(20, abs=1),
        "share": pytest.approx(1, abs=0.01),
    }


def test_all_gives_each_usable_record_in_order_as_plain_json():
    records = as_dicts(np.nan_to_num(eventful()))
    records[700] = "not a record"
    lines = events_of(Monitor(), records, "all")
    assert [line["source"]["line"] for line in lines] == [n for n in range(1, len(records) + 1) if n != 701]
    assert all(line["alert"] is (line["decision"] < 0) for line in lines)
    assert json.loads(json.dumps(lines, allow_nan=False)) == lines
    assert [line for line in lines if line["alert"]] == events_of(Monitor(), records)


def test_ids_repeat_on_a_replay_and_never_otherwise(tmp_path):
    def ids(monitor, records):
        return [line["id"] for line in events_of(monitor, records, "all")]

    first, records = Monitor(), calm(50)
    earlier = ids(first, records)
    assert earlier == ids(Monitor(), records)
    after_a_crash = reloaded(first, tmp_path)
    others = ids(first, records) + ids(after_a_crash, [spike()] * 50) + ids(Monitor(), [spike(), *records[1:]])
    assert len({*earlier, *others}) == 200


def test_the_caller_can_name_sources_and_ids(monitor):
    records = [None, *calm(1), spike()]
    [line] = monitor.process(records, source=lambda i: {"offset": 40 + i}, identify=lambda i: f"t-{i}").events
    assert (line["source"], line["id"]) == ({"offset": 42}, "t-2")


def test_it_picks_the_numeric_fields_and_says_so(caplog):
    caplog.set_level(logging.INFO, "stream_ocsvm")
    monitor = Monitor()
    record = {"timestamp": NEW_YEAR, "name": "x", "up": True, "load": "0.5", "mem": {"used": 3}, "list": [1]}
    assert monitor.process([record] * 3).table.rows[2].tolist() == [0.5, 3, 1]
    assert (monitor.fields, monitor.time_field) == (["load", "mem.used", "up"], "timestamp")
    assert caplog.messages[-1] == monitor.describe_fields()
    assert "Time: 'timestamp'. Left out as not numeric: 'list', 'name'." in caplog.text


@pytest.mark.parametrize(
    ("settings", "fields"),
    [
        ({"fields": "cpu,mem.free"}, ["cpu", "mem.free"]),
        ({"fields": ["mem"]}, ["mem.free", "mem.used"]),
        ({"fields": "CPU"}, ["cpu"]),
        ({"ignore": "mem"}, ["cpu", "memo"]),
        ({"fields": "mem", "ignore": "mem.free"}, ["mem.used"]),
        ({"key": "cpu", "time": "mem.free"}, ["mem.used", "memo"]),
    ],
)
def test_settings_choose_fields_by_dotted_name(settings, fields):
    monitor = Monitor(**settings)
    monitor.process([{"cpu": 1, "memo": 2, "mem": {"used": 3, "free": 4}}])
    assert monitor.fields == fields
    assert not monitor.name_problems()


@pytest.mark.parametrize(
    "respell",
    [
        lambda record: {name: repr(value) for name, value in record.items()},
        lambda record: {"fields": record, "tags": {"host": "a"}},
        lambda record: OrderedDict(reversed(record.items())),
        lambda record: {name: value for name, value in record.items() if not np.isnan(value)},
        lambda record: {name: None if np.isnan(value) else value for name, value in record.items()},
        lambda record: {name: "" if np.isnan(value) else value for name, value in record.items()},
        lambda record: {name: "N/A" if np.isnan(value) else value for name, value in record.items()},
        lambda record: {name: np.inf if np.isnan(value) else value for name, value in record.items()},
    ],
    ids=["quoted", "nested", "other order", "missing key", "null", "empty cell", "n/a", "infinity"],
)
def test_the_spelling_of_a_record_does_not_change_its_verdict(respell):
    records = as_dicts(eventful(1500))
    outcome = Monitor().process(list(map(respell, records)))
    np.testing.assert_array_equal(outcome.decision, Monitor().process(records).decision)
    assert not outcome.flawed


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        (None, "not an object"),
        ([], "not an object"),
        ({}, "no number"),
        ({"cpu": None, "note": "x"}, "no number"),
        ({"a": "high"}, "'a' holds 'high'"),
        (nested(17), "more than 16 levels"),
        (dict.fromkeys(map(str, range(1023)), 1.0), "limit of 1024 features"),
        (dict.fromkeys(map(str, range(5000)), "x"), "more than 4096 fields"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_record_is_set_aside_and_the_rest_are_judged_as_without_it(record, cause):
    records, monitor = as_dicts(gaussian(600)), Monitor()
    outcome = monitor.process([*records[:400], record, *records[400:]])
    [(index, given)] = outcome.rejected
    assert index == 400
    assert cause in given
    np.testing.assert_array_equal(outcome.decision, Monitor().process(records).decision)
    assert (monitor.fields, monitor.count) == (list("abc"), 601)


def test_a_record_that_holds_itself_is_set_aside():
    record = {"cpu": 1.0}
    record["self"] = record
    assert "levels deep" in Monitor().process([record]).rejected[0][1]


def test_an_unreadable_value_is_reported_and_the_record_is_still_judged(monitor):
    outcome = monitor.process([spike(cpu="oops")])
    assert (outcome.alerts, outcome.rejected) == (1, [])
    assert "'cpu' holds 'oops'" in outcome.flawed[0][1]


@pytest.mark.parametrize("bad", [None, spike(cpu="oops", early=1.0)])
@pytest.mark.parametrize("place", [0, 300])
def test_strict_stops_before_the_first_problem_as_if_the_batch_ended_there(bad, place, caplog):
    good, stopped, shorter = calm(place), Monitor().fit(calm(50)), Monitor().fit(calm(50))
    outcome = stopped.process([*good, bad, spike(late=1.0), []], "all", strict=True)
    assert ([index for index, _ in outcome.rejected], outcome.flawed) == ([place], [])
    assert outcome.events == shorter.process(good, "all").events
    assert (stopped.dump_header(), stopped.dump_key(None)) == (shorter.dump_header(), shorter.dump_key(None))
    assert "New numeric field" not in caplog.text


def test_a_new_field_is_logged_once_and_brings_no_flood(caplog):
    monitor = Monitor().fit(as_dicts(gaussian(2000)))
    alerts = events_of(monitor, as_dicts(gaussian(3000, 4, seed=1) * [1, 1, 1, 1e4]), batch=100)
    assert len(alerts) < 30
    assert caplog.text.count("New numeric field 'd'") == 1
    assert monitor.process([{"a": 0, "b": 0, "c": 0, "d": 1e6}]).events[0]["because"][0]["feature"] == "d"


@pytest.mark.parametrize("blank", [None, "", "pending"])
def test_a_field_that_starts_without_a_number_is_watched_once_it_has_one(blank):
    monitor = Monitor()
    monitor.process(calm(200, disk=blank) + calm(200, disk=5))
    assert monitor.fields == ["cpu", "latency", "disk"]


@pytest.mark.parametrize("batch", [1, 1000])
def test_a_field_that_only_counts_upward_draws_one_warning_with_the_remedy(batch, caplog):
    events_of(Monitor(), [record | {"row_id": n} for n, record in enumerate(stamped(calm(120)))], batch=batch)
    [warning] = [message for message in warnings_in(caplog) if "counts upward" in message]
    assert "'row_id' only counts upward" in warning
    assert "`ignore=row_id`" in warning


def test_a_counter_of_each_key_is_noticed_among_interleaved_keys(caplog):
    records = [{"host": f"h{n % 5}", "sent": n + 1000 * (n % 5)} for n in range(300)]
    Monitor(key="host").process(records)
    assert "'sent' only counts upward" in caplog.text


@pytest.mark.parametrize("settings", [{"ignore": "row_id"}, {"counters": "row_id"}, {"time": "row_id"}], ids=str)
def test_each_remedy_ends_the_warning(settings, caplog):
    Monitor(**settings).process([record | {"row_id": n} for n, record in enumerate(calm(120, constant=1))])
    assert "counts upward" not in caplog.text


@pytest.mark.parametrize(
    ("setting", "value"),
    [(name, "latncy") for name in ("fields", "ignore", "key", "time", "counters")]
    + [("tolerance", {"latncy": 1}), ("direction", {"latncy": "up"})],
)
def test_a_misspelt_field_gets_a_suggestion(setting, value):
    monitor = Monitor(**{setting: value})
    monitor.process(calm(3))
    [problem] = monitor.name_problems()
    assert problem == (f"No record has the field 'latncy', named in {setting}. Did you mean 'latency'?", True, setting)


def test_a_field_like_no_other_gets_the_list_of_fields():
    monitor = Monitor(fields="cpu,voltage")
    monitor.process(calm(3))
    assert monitor.name_problems()[0].message.endswith("The records have 'cpu', 'latency'.")


def test_fit_reports_bad_records_by_their_place_in_a_long_history():
    problems = []
    Monitor().fit(iter([*calm(5000), None, spike(cpu="?!")]), lambda *problem: problems.append(problem))
    assert [(index, is_rejected) for index, _, is_rejected in problems] == [(5000, True), (5001, False)]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda monitor: monitor.process(spike()), InputError, "Put them in a list"),
        (lambda monitor: monitor.process(pd.DataFrame(calm(2))), InputError, "call detect"),
        (lambda monitor: monitor.fit([{"note": "x"}]), InputError, "no usable record"),
        (lambda monitor: monitor.process(calm(2), keys=["a"]), InputError, "1 keys for 2 records"),
        (lambda monitor: monitor.process(calm(2), "alert"), SettingsError, "alerts, incidents, updates, all"),
        (lambda monitor: monitor.estimator("absent"), InputError, "no model for key 'absent'"),
    ],
)
def test_a_wrong_call_is_explained_and_loses_nothing(monitor, call, error, message):
    with pytest.raises(error, match=message):
        call(monitor)
    assert (monitor.count, monitor.is_warm()) == (0, True)
