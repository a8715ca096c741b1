"""Incidents, and the tolerances and directions that act before them."""

import numpy as np
import pytest

from stream_ocsvm import Monitor
from tests.library.samples import NEW_YEAR, as_dicts, calm, events_of, gaussian, reloaded, spike, stamped


def acted(script, **constants):
    """A record for each character: "." is normal, "x" an anomaly and "X" a larger one."""
    latencies = {".": 20.0, "x": 200.0, "X": 900.0}
    return [spike(latency=latencies[character], **constants) for character in script]


def warm(**settings):
    return Monitor(**settings).fit(calm(1000))


def story(monitor, records):
    """The line number at which each incident opens or closes, with its count of alerts."""
    outcome = monitor.process(records, "incidents")
    return [
        (line["type"].removeprefix("incident_"), index + 1, line["alerts"])
        for line, index in zip(outcome.events, outcome.causes, strict=True)
    ]


def alerting(monitor, records):
    return (monitor.process(records).decision < 0).tolist()


def test_an_incident_tells_its_span_count_peak_and_reason():
    records = stamped(acted("..x.X.x....."))
    opened, closed = events_of(warm(close_after=3), records, "incidents")
    first, peak, last = events_of(warm(close_after=3), records)
    excess = warm().process(records).excess
    assert first["incident"] == peak["incident"] == last["incident"]
    assert opened == {
        "schema_version": 1,
        "type": "incident_opened",
        "id": f"{first['incident']}.opened",
        "incident": first["incident"],
        "key": None,
        "labels": {},
        "cause": "anomaly",
        "severity": "critical",
        "source": {"line": 3},
        "started": NEW_YEAR + 120,
        "alerts": 1,
        "peak_score": first["score"],
        "peak_excess": excess[2],
        "because": first["because"],
    }
    assert closed == opened | {
        "type": "incident_closed",
        "id": f"{first['incident']}.closed",
        "alerts": 3,
        "peak_score": peak["score"],
        "peak_excess": excess[4],
        "because": peak["because"],
        "ended": NEW_YEAR + 360,
        "last_source": {"line": 7},
        "duration": 240,
        "records": 5,
        "outcome": "recovered",
    }


@pytest.mark.parametrize(
    ("settings", "script", "expected"),
    [
        ({"close_after": 3}, "x..x...", [("opened", 1, 1), ("closed", 7, 2)]),
        ({"close_after": 3}, "x...x", [("opened", 1, 1), ("closed", 4, 1), ("opened", 5, 1)]),
        ({"close_after": "150s"}, "x..x....", [("opened", 1, 1), ("closed", 7, 2)]),
        ({"close_after": None}, "x" + "." * 500, [("opened", 1, 1)]),
        ({"confirm": "3/5"}, "x.x..x..x.x", []),
        ({"confirm": "3/5"}, "x.x.x", [("opened", 5, 3)]),
        ({"confirm": "3/5"}, "x....xx.x", [("opened", 9, 3)]),
        ({"confirm": "2/2", "close_after": 2}, "x.xx.x..x", [("opened", 4, 2), ("closed", 8, 3)]),
    ],
)
def test_when_incidents_open_and_close(settings, script, expected):
    assert story(warm(**settings), stamped(acted(script))) == expected


def test_only_a_quiet_record_closes_an_incident_however_long_the_gap():
    assert story(warm(close_after="5m"), stamped(acted("xx."), step=3600)) == [("opened", 1, 1), ("closed", 3, 2)]


def test_confirmation_gates_incidents_but_not_alerts():
    alerts = events_of(warm(confirm="3/5"), acted("x.x.xx"))
    assert [line["incident"] is not None for line in alerts] == [False, False, True, True]
    [opened] = events_of(warm(confirm="3/5"), acted("x.x.xx"), "incidents")
    assert opened["source"] == {"line": 1}


def test_a_lasting_shift_closes_as_the_new_normal():
    _, closed, drift = events_of(warm(adapt_after=100), acted("x" * 400), "incidents")
    assert drift["cause"] == "drift"  # it was fitted, and has not come back
    assert (closed["outcome"], closed["duration"]) == ("new_normal", None)
    assert 100 <= closed["alerts"] <= 200


def test_keys_have_their_own_incidents_and_count_their_own_records():
    monitor = Monitor(seed=warm(), key="host", close_after=3)
    records = acted("x", host="a") + acted("x......", host="b") + acted("...", host="a")
    assert story(monitor, records) == [("opened", 1, 1), ("opened", 2, 1), ("closed", 5, 1), ("closed", 11, 1)]


def test_an_open_incident_is_listed_and_survives_a_reload(tmp_path):
    monitor = warm(close_after=3)
    first, _ = monitor.process(acted("xx.")).events
    [listed] = monitor.open_incidents()
    assert (listed["incident"], listed["outcome"]) == (first["incident"], "open")
    monitor = reloaded(monitor, tmp_path)
    assert events_of(monitor, acted(".."), "incidents") == [listed | {"outcome": "recovered"}]
    assert not monitor.open_incidents()


@pytest.mark.parametrize(("tolerance", "expected"), [({}, [True, True]), ({"level": 1.5}, [False, True])])
@pytest.mark.parametrize("others", [0, 2])
def test_a_tolerance_silences_a_small_change_in_a_constant_field(tolerance, expected, others):
    rows = np.c_[[2.0] * 500 + [3.0, 300.0], np.vstack([gaussian(500, others), np.zeros((2, others))])]
    outcome = Monitor(tolerance=tolerance).process(as_dicts(rows, ["level", "a", "b"]))
    assert (outcome.decision[-2:] < 0).tolist() == expected
    assert outcome.score[-1] > outcome.score[-2]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [True, True, True, True]),
        ({"direction": {"latency": "up"}}, [True, False, True, True]),
        ({"direction": "latency=down"}, [False, True, False, True]),
        ({"tolerance": "latency=50"}, [True, True, False, True]),
        ({"tolerance": "latency=50", "direction": "latency=up"}, [True, False, False, True]),
    ],
)
def test_direction_and_tolerance_act_on_their_own_field_before_the_decision(settings, expected):
    records = [spike(), spike(latency=-200.0), spike(latency=60.0), {"cpu": 500.0, "latency": 20.0}]
    lines = warm(**settings).process(records, "all").events
    assert [line["alert"] for line in lines] == [line["decision"] < 0 for line in lines] == expected


def test_a_forgiven_field_is_not_given_as_the_reason():
    [line] = warm(direction="latency=up").process([{"cpu": 90.0, "latency": -900.0}]).events
    assert line["because"][0]["feature"] == "cpu"


def test_a_tolerance_for_an_object_covers_its_fields_unless_they_have_their_own():
    monitor = Monitor(tolerance={"web": 500, "web.cpu": 0}).fit({"web": record} for record in calm(1000))
    assert alerting(monitor, [{"web": spike()}, {"web": {"cpu": 90, "latency": 20}}]) == [False, True]


def heard(keys, step=60):
    return stamped([{"host": key, "cpu": 1.0} for key in keys], step=step)


@pytest.mark.parametrize("after", [5, "5m"])
def test_a_key_that_goes_silent_opens_one_incident_until_it_is_back(after):
    monitor, records = Monitor(key="host", silence_after=after), heard("abab" + "a" * 20 + "ba")
    outcome = monitor.process(records, "incidents")
    opened, closed = outcome.events
    assert outcome.causes == [9, 24]
    assert (opened["key"], opened["cause"], opened["started"]) == ("b", "silence", NEW_YEAR + 180)
    assert (closed["incident"], closed["outcome"], closed["duration"]) == (opened["incident"], "recovered", 21 * 60)
    assert opened["because"][0]["feature"] == "silence"


def test_a_pause_of_all_keys_is_no_silence():
    before = heard("abc" * 5, step=1)
    after = [record | {"time": record["time"] + 86_400} for record in before]
    assert not events_of(Monitor(key="host", silence_after="1m"), before + after, "incidents")


def test_keys_that_go_silent_together_get_an_incident_each():
    records = heard("abc", step=0) + heard("a" * 10)
    lines = events_of(Monitor(key="host", silence_after="5m"), records, "incidents")
    assert [line["key"] for line in lines] == ["b", "c"]
    assert lines[0]["id"] != lines[1]["id"]


@pytest.mark.parametrize("minutes", [4, 3000])
def test_an_incident_that_crosses_midnight_has_its_duration_though_times_have_no_date(minutes, tmp_path):
    monitor, records = warm(close_after=3, adapt_after=5000), acted("." + "x" * minutes + "....")
    timed = [
        record | {"time": f"{(1436 + at) // 60 % 24}:{(1436 + at) % 60:02}:20"} for at, record in enumerate(records)
    ]
    monitor.process(timed[:3])
    lines = events_of(reloaded(monitor, tmp_path), timed[3:], "incidents")
    assert [line for line in lines if line["cause"] == "anomaly"][-1]["duration"] == 60 * (minutes - 1)


def test_so_has_a_silence():
    times = [f"{second // 3600 % 24:02}:{second // 60 % 60:02}:00" for second in range(85_800, 87_600, 60)]
    records = [
        {"time": time, "host": host, "cpu": 1} for at, time in enumerate(times) for host in "ab"[: 2 - (5 < at < 20)]
    ]
    closed = events_of(Monitor(key="host", silence_after="5m"), records, "incidents")[-1]
    assert (closed["started"], closed["ended"], closed["duration"]) == ("23:55:00", "00:10:00", 900)
