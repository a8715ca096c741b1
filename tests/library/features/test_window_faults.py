"""Faults that no single request shows are found in windows, and named."""

import numpy as np
import pytest

from stream_ocsvm import Monitor
from tests.library.features.access_log import FAULTS, WINDOW, reason, requests, schedule, window_of
from tests.library.samples import NEW_YEAR, events_of, reloaded

METRICS = {"preset": "metrics"}


def watching(**chosen):
    return Monitor(**chosen, window=f"{WINDOW}s", categories="status,method")


def alerts(monitor, records):
    return {window_of(line): reason(line) for line in events_of(monitor, records) + monitor.flush().events}


@pytest.mark.parametrize("chosen", [{}, {"views": "surprise"}], ids=["defaults", "metrics"])
@pytest.mark.parametrize(
    ("per_second", "windows", "unrest", "swell"),
    [(3, 600, 0, 0), (10, 270, 0.2, 0), (10, 270, 0, 0.4), (25, 110, 0, 0)],
)
def test_each_fault_is_found_within_three_windows_and_named(per_second, windows, unrest, swell, chosen):
    faults = schedule(windows)
    found = alerts(watching(**chosen), requests(per_second, windows, 1, faults, unrest, swell))
    for name, span in faults.items():
        assert any(found.get(window, "").startswith(FAULTS[name]) for window in span[:3]), name
    assert len([window for window in found if not any(window in span for span in faults.values())]) <= 1


@pytest.mark.parametrize(("per_second", "unrest"), [(0.05, 0), (0.5, 0), (2, 0.3)])
def test_few_or_restless_records_are_quiet(per_second, unrest):
    assert len(alerts(watching(), requests(per_second, 1000, unrest=unrest))) <= 2


@pytest.mark.parametrize("period", [2, 5])
def test_a_value_that_stops_coming_is_named(period):
    records = [
        {"time": NEW_YEAR + n / 10, "method": "POST" if n < 5000 and n % period == 0 else "GET"} for n in range(5300)
    ]
    assert alerts(watching(), records)[51].startswith("share of method POST is 0%")


def test_a_reason_gives_the_share_and_the_usual_one():
    records = [
        {"time": NEW_YEAR + n / 20, "status": 500 if n % (10 if n >= 10_000 else 200) == 0 else 200, "method": "GET"}
        for n in range(10_200)
    ]
    monitor = watching()
    assert alerts(monitor, records) == {50: "share of status 500 is 10%, expected 0.5%"}
    assert monitor.fields == ["count", "method.GET", "status.200", "status.500"]


@pytest.mark.parametrize("chosen", [{}, {"views": "surprise"}], ids=["defaults", "metrics"])
@pytest.mark.parametrize("fault", ["errors", "stop", "slow tail"])
def test_a_long_fault_is_one_incident_and_its_end_is_none(fault, chosen):
    lines = events_of(watching(**chosen), requests(6, 260, faults={fault: range(60, 200)}), "incidents")
    assert [line["type"] for line in lines] == ["incident_opened", "incident_closed"]
    assert (lines[1]["outcome"], lines[1]["duration"]) == ("recovered", pytest.approx(140 * WINDOW, abs=3 * WINDOW))


@pytest.mark.parametrize("period", [3, 12], ids=["lasting", "recurring"])
@pytest.mark.parametrize("fault", ["errors", "drop", "slow tail"])
def test_nothing_alerts_for_much_longer_than_adapt_after_in_all(fault, period):
    found = alerts(
        watching(adapt_after=20), requests(8, 400, faults={fault: [n for n in range(60, 400) if n % period < 3]})
    )
    assert 15 <= len(found) <= 30


def test_the_forecaster_excuses_a_nightly_job_and_the_default_follows_the_day():
    rng, records = np.random.default_rng(0), []
    for window in range(5 * 144):
        hour = window % 144 / 6
        visits = rng.poisson(20 * (1.2 + np.sin((hour - 8) / 24 * 2 * np.pi)))
        methods = [*rng.choice(["GET", "POST"], visits, p=[0.8, 0.2]).tolist(), *["PUT"] * (60 * (2 <= hour < 3))]
        records += [{"time": NEW_YEAR + 600 * window, "method": method} for method in methods]
    hours, late_hours = (
        {
            line["time"][11:13]
            for line in events_of(Monitor(window="10m", categories="method", **chosen), records)
            if line["time"] > since
        }
        for chosen, since in (({}, ""), ({"views": "surprise"}, "2024-01-04"))
    )
    assert (hours, late_hours) == ({"02"}, set())


def test_accept_ends_the_alerts_at_once():
    records = requests(10, 100, faults={"new status": range(60, 100)})
    before = [record for record in records if window_of(record) < 66]
    monitor = watching()
    assert monitor.process(before).alerts
    monitor.accept()
    assert not alerts(monitor, records[len(before) :])


@pytest.mark.parametrize(
    ("fault", "chosen"),
    [
        ("drop", {"direction": "count=up"}),
        ("errors", {"tolerance": "status=0.3"}),
        ("new method", {"direction": "method.DELETE=down,method.GET=up"}),
        ("slow tail", {"tolerance": "request_time=5"}),
    ],
)
def test_tolerance_and_direction_name_a_windows_figures(fault, chosen):
    monitor = watching(**chosen)
    assert not alerts(monitor, requests(10, 70, faults={fault: range(60, 65)}))
    assert not monitor.name_problems()


def test_a_fitted_model_judges_from_the_first_window_of_a_later_log(tmp_path):
    fitted = reloaded(watching().fit(requests(10, 60)), tmp_path)
    later = requests(10, 8, 1, {"new method": range(2), "drop": range(4, 6)}, start=NEW_YEAR + 86_400, host="a")
    for monitor in (Monitor(seed=fitted), Monitor(key="host", seed=fitted), fitted):
        found = alerts(monitor, later)
        assert [window - 8640 for window in found] == [0, 1, 4, 5]


def test_a_field_ignored_later_loses_its_figures(tmp_path):
    records = requests(10, 70, faults={"slow tail": range(60, 65)})
    monitor = watching()
    monitor.process(records[:5000])
    monitor = reloaded(monitor, tmp_path, ignore="request_time")
    assert not alerts(monitor, records[5000:])
    assert not [name for name in monitor.fields if "request_time" in name]
