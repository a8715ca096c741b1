"""The shipped presets find what a point-by-point model misses, and say why."""

import numpy as np
import pytest

from stream_ocsvm import Monitor

START, STEP, STEPS_A_DAY = 1_700_006_400, 300, 288
ONSET = 14 * STEPS_A_DAY  # a midnight


def openings(monitor, **fields):
    """Each incident that opens, by the row that opens it."""
    rows = zip(*(values.tolist() for values in fields.values()), strict=True)
    records = [{"time": START + STEP * at, **dict(zip(fields, row, strict=True))} for at, row in enumerate(rows)]
    outcome = monitor.process(records, emit="incidents")
    told = zip(outcome.causes, outcome.events, strict=True)
    return {row: event for row, event in told if event["type"] == "incident_opened"}


def reason_within(opened, rows):
    soon = [event for row, event in opened.items() if ONSET <= row < ONSET + rows]
    assert soon, f"incidents opened at {list(opened)}"
    return soon[0]["because"][0]


def noise(seed, count=ONSET + 200):
    return np.random.default_rng(seed).normal(0, 1, count)


@pytest.mark.parametrize("name", ["metrics", "sensors"])
@pytest.mark.parametrize(("factor", "is_rise"), [(0, False), (2.5, True)], ids=["flatline", "more variance"])
def test_a_change_of_variability_is_found_and_named(name, factor, is_rise):
    wobble = noise(0)
    wobble[ONSET:] *= factor
    outcome = Monitor(preset=name).process([{"time": START + STEP * at, "load": 50 + x} for at, x in enumerate(wobble)])
    causes = [event["because"][0] for event in outcome.events if ONSET <= event["source"]["line"] <= ONSET + 100]
    varied = [cause for cause in causes if cause["aspect"].startswith("variability")]
    if name == "metrics":  # it names the value itself where that is far out
        assert len(causes) > 20 and len(varied) > 0.75 * len(causes)
    else:
        assert len(varied) > 20
    assert all(cause["feature"] == "load" and (cause["value"] > cause["expected"]) == is_rise for cause in varied)


def test_a_daytime_level_at_night_is_found_and_named():
    hour = np.arange(ONSET + 200) % STEPS_A_DAY / 12
    requests = 100 - 60 * np.cos(hour / 24 * 2 * np.pi) + 3 * noise(1)
    requests[ONSET - 72 : ONSET + 72] = 100 + 3 * noise(2, 144)  # the evening's level lasts all night
    opened = openings(Monitor(preset="metrics"), requests=requests)
    [reason] = [event["because"][0] for row, event in opened.items() if ONSET - 72 <= row < ONSET + 72]
    assert reason["feature"] == "requests"
    assert reason["aspect"] == "value"
    assert reason["value"] > reason["expected"]


def test_a_spike_alerts_at_once_and_is_named():
    monitor = Monitor(preset="metrics")
    monitor.process([{"latency": 20 + a, "cpu": 50 + b} for a, b in zip(noise(3), noise(4), strict=True)])
    [alert] = monitor.process([{"latency": 40.0, "cpu": 50.0}]).events
    assert alert["because"][0]["feature"] == "latency"


def test_an_outage_that_ends_is_recovered_and_found_again_when_it_recurs():
    latency = 20 + noise(3, ONSET + 1000)
    for start in (ONSET, ONSET + 500):
        latency[start : start + 30] += 15
    records = [{"time": START + STEP * at, "latency": value} for at, value in enumerate(latency.tolist())]
    events = Monitor(preset="metrics").process(records, emit="incidents").events
    outages = [event for event in events if event["type"] == "incident_closed" and event["alerts"] >= 30]
    assert [event["outcome"] for event in outages if event["started"] > START + STEP * (ONSET - 100)] == [
        "recovered"
    ] * 2


@pytest.mark.parametrize("name", ["metrics", "sensors"])
def test_an_error_count_that_returns_to_zero_recovers_each_time(name):
    errors = np.zeros(ONSET + 2000)
    for start in (ONSET, ONSET + 1000):
        errors[start : start + 20] = np.random.default_rng(start).poisson(30, 20)
    records = [{"time": START + STEP * at, "errors": value} for at, value in enumerate(errors.tolist())]
    events = Monitor(preset=name).process(records, emit="incidents").events
    closed = [event for event in events if event["type"] == "incident_closed"]
    assert [event["outcome"] for event in closed] == ["recovered"] * 2
    assert all(20 <= event["alerts"] <= 20 + 64 for event in closed)


@pytest.mark.parametrize(("name", "most"), [("metrics", 0.0005), ("sensors", 0.002)])
def test_plain_noise_opens_fewer_incidents_than_the_alert_rate(name, most):
    assert len(openings(Monitor(preset=name), a=noise(5, 50_000), b=noise(6, 50_000))) <= most * 50_000


def test_a_drifting_sensor_neither_alerts_nor_hides_a_fault():
    temperature = 0.01 * np.arange(ONSET + 200) + 0.05 * noise(7)
    pressure = noise(8) + 3 * (np.arange(ONSET + 200) >= ONSET)
    opened = openings(Monitor(preset="sensors"), temperature=temperature, pressure=pressure)
    assert reason_within(opened, 20)["feature"] == "pressure"
    assert len(opened) <= 8


def test_metrics_works_on_records_that_have_no_time():
    values = [*noise(9, 1000).tolist(), 30.0]
    assert Monitor(preset="metrics").process([{"load": value} for value in values]).decision[-1] < 0
