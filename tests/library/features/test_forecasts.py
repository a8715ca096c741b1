"""The surprise view as a monitor shows it: bands, reasons, tolerance, an operator's answers and stored state."""

import pickle

import numpy as np
import pytest

from stream_ocsvm import Monitor

START, STEP, A_DAY = 1_704_067_200, 300, 288
SETTINGS = {"views": "surprise", "algorithm": "ocsvm", "alert_rate": 0.01, "warmup": 64, "adapt_after": "4h"}


def records(count=1000, start=0, seed=0, level=1300.0, **added):
    """A field `fds` with a noise of 10, and beside it a field `cpu`."""
    rows = np.random.default_rng(seed).normal([level, 50], [10, 2], (count, 2)).tolist()
    return [{"time": START + STEP * at, "fds": a, "cpu": b, **added} for at, (a, b) in enumerate(rows, start)]


def trained(**settings):
    monitor = Monitor(**SETTINGS | settings)
    monitor.process(records())
    return monitor


def alerts_at(value, **settings):
    return trained(**settings).process([{"time": START + STEP * 1000, "fds": value, "cpu": 50}]).events


def test_a_reason_has_the_value_the_expected_and_the_usual_range():
    [alert] = alerts_at(5100)
    [cause] = alert["because"]
    assert (cause["feature"], cause["aspect"], cause["value"], cause["share"]) == ("fds", "value", 5100, 1)
    assert [cause["low"], cause["expected"], cause["high"]] == pytest.approx([1270, 1300, 1330], abs=8)


def test_a_flatline_is_told_in_the_fields_units():
    stuck = [record | {"fds": 1300} for record in records(40, 1000)]
    cause = trained().process(stuck).events[0]["because"][0]
    assert cause["value"] < cause["low"] < cause["expected"] < cause["high"]
    assert cause["expected"] == pytest.approx(10 * 2 / np.sqrt(np.pi), rel=0.25)  # the mean gap of two normal values
    assert cause["text"].startswith("fds is 1,300 and steadier than usual")


def test_the_band_follows_a_daily_cycle_and_holds_nearly_all_values():
    at = np.arange(10 * A_DAY)
    truth = 900 + 500 * np.sin(2 * np.pi * at / A_DAY)
    values = np.random.default_rng(0).normal(truth, 35)
    stream = [{"time": START + STEP * n, "requests": value} for n, value in enumerate(values.tolist())]
    value, expected, low, high = (
        part[7 * A_DAY :, 0] for part in Monitor(**SETTINGS).process(stream, bands=True).bands
    )
    assert np.sqrt(np.mean((expected - truth[7 * A_DAY :]) ** 2)) < 20
    assert ((low <= value) & (value <= high)).mean() > 0.99
    assert np.median(high - low) < 8 * 35


def test_a_forecast_does_not_depend_on_its_own_row_or_later_ones():
    stream, changed = records(), [*records()[:900], *records(100, 900, seed=1, level=2000)]
    first, second = (Monitor(**SETTINGS).process(one, bands=True) for one in (stream, changed))
    assert np.array_equal(first.score[:900], second.score[:900])
    assert second.bands.expected[900, 1] == pytest.approx(1300, abs=10)


@pytest.mark.parametrize(
    ("settings", "quiet", "alerting"),
    [
        ({"tolerance": "fds=200"}, [1480, 1120], [1520, 1080]),
        ({"tolerance": "fds=20%"}, [1540, 1060], [1580, 1020]),
        ({"tolerance": "*=20%"}, [1540], [1580]),
        ({"tolerance": "cpu=1000"}, [], [1400]),
        ({"direction": "fds=up"}, [0], [1400]),
        ({"direction": "fds=down", "tolerance": "fds=10%"}, [9000, 1190], [1150]),
    ],
)
@pytest.mark.parametrize("views", ["surprise", "value", "deviation:50"])
def test_tolerance_and_direction_are_in_the_fields_units(views, settings, quiet, alerting):
    found = [bool(alerts_at(value, views=views, **settings)) for value in quiet + alerting]
    assert found == [False] * len(quiet) + [True] * len(alerting)


def test_an_excused_field_is_not_blamed_for_another():
    outcome = trained(direction="fds=down").process([{"time": START + STEP * 1000, "fds": 9000, "cpu": 90}])
    assert [cause["feature"] for cause in outcome.events[0]["because"]] == ["cpu"]


@pytest.mark.parametrize("before", [1, 3, 20])
def test_an_accepted_shift_is_normal_at_once_and_the_next_one_alerts(before):
    monitor = trained()
    assert monitor.process(records(before, 1000, level=2000)).alerts == before
    monitor.accept(None)
    assert monitor.process(records(600, 1000 + before, seed=1, level=2000)).alerts == 0
    assert monitor.process(records(5, 1600 + before, level=2700)).alerts == 5


def test_accepting_an_outage_that_has_just_ended_does_not_make_the_recovery_alert():
    monitor = trained()
    monitor.process([*records(30, 1000, level=2000), *records(1, 1030)])
    monitor.accept(None)
    assert monitor.process(records(100, 1031, seed=1)).alerts == 0


@pytest.mark.parametrize(("adapt_after", "alerts"), [("2h", 24), ("5m", 20), (50, 50), (None, 200)])
def test_a_shift_alerts_until_adapt_after(adapt_after, alerts):
    assert trained(adapt_after=adapt_after).process(records(200, 1000, level=5000)).alerts == alerts


def test_verdicts_depend_on_neither_batches_nor_other_keys_nor_reloads():
    own = [*records(700, host="a"), *records(100, 700, level=2000, host="a")]
    for record in own[:300]:
        del record["cpu"]
    mixed = [record for pair in zip(own, records(800, seed=1, host="b"), strict=True) for record in pair]
    monitor, decisions = Monitor(**SETTINGS, key="host"), []
    for start, stop in [(0, 3), (3, 4), (4, 601), (601, 1420), (1420, 1600)]:
        decisions += monitor.process(mixed[start:stop]).decision.tolist()
        monitor = pickle.loads(pickle.dumps(monitor))
    whole = Monitor(**SETTINGS, key="host", fields="fds,cpu").process(mixed).decision
    assert decisions == whole.tolist()


def test_fit_leaves_the_forecaster_as_streaming_does():
    history, probe = records(40_000), records(1, 40_000)
    streamed = Monitor(**SETTINGS)
    streamed.process(history)
    fitted, streamed = (one.process(probe, bands=True).bands for one in (Monitor(**SETTINGS).fit(history), streamed))
    assert np.array_equal(fitted, streamed)


def test_a_field_takes_about_35_kb_however_old_and_a_young_one_far_less():
    def bytes_a_field(count):
        sizes = []
        for added in ({}, {"load": 1.0}):
            monitor = Monitor(**SETTINGS)
            monitor.process(records(count, **added))
            sizes.append(len(monitor.dump_key(None)))
        return sizes[1] - sizes[0]

    assert bytes_a_field(200) < 8000
    assert bytes_a_field(40 * A_DAY) < 36_000


@pytest.mark.parametrize(
    ("value", "settings", "cause"), [(1338, {}, "floor"), (1500, {"tolerance": "fds=300"}, "tolerance")]
)
def test_a_row_that_is_held_back_tells_its_true_excess_and_the_cause(value, settings, cause):
    outcome = trained(**settings).process([{"time": START + STEP * 1000, "fds": value, "cpu": 50}], bands=True)
    excess, told = outcome.withheld[0]
    assert (outcome.alerts, told) == (0, cause)
    assert excess > 1


def test_a_dead_field_is_told_as_that():
    [*_, alert] = trained().process([record | {"fds": 0} for record in records(6, 1000)]).events
    assert alert["because"][0]["text"].startswith("fds is 0 and has stopped, expected 1,")


@pytest.mark.parametrize("seed", range(4))
def test_any_values_and_times_give_finite_verdicts(seed):
    rng = np.random.default_rng(seed)
    values = rng.choice([0, 1, -1, 1e-300, 1e300, -1e300, 5, np.nan], 3000) * rng.choice([1, 1.5], 3000)
    times = START + rng.choice([0, 1, 60, 1e4, 1e6, -1e4, -1e6], 3000).cumsum()
    stream = [{"time": time, "x": value} for time, value in zip(times.tolist(), values.tolist(), strict=True)]
    monitor = Monitor(**SETTINGS)
    outcome = monitor.process(stream)
    assert np.isfinite(outcome.decision).all()
    assert np.isfinite(outcome.excess[200:]).all()
