"""The sensors preset on machines with modes, relations and faults."""

import numpy as np
import pytest

from stream_ocsvm import Monitor
from tests.library.detectors.machines import after_fit, lagged, lathe, opened, pump, records

SEEDS = range(3)


def alerts(rows, count, **settings):
    return after_fit(rows, count, preset="sensors", **settings).decision < 0


def leading(outcome, rows):
    told = zip(outcome.causes, outcome.events, strict=True)
    return [line["because"][0] for row, line in told if row in rows]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("ramp", [1, 8, 25])
def test_starting_and_stopping_are_normal_and_a_fault_in_one_mode_is_not(seed, ramp):
    rows, mode, age = lathe(np.random.default_rng(seed), 50, ramp)
    is_fault = (mode == 1) & (age >= 170) & (age < 200) & (np.arange(len(rows)) > 10_000)
    rows[is_fault, 2] += 0.3  # far inside the range of the other modes
    alert, is_fault = alerts(rows, 8000), is_fault[8000:]
    assert alert[is_fault].mean() > 0.85
    assert alert[~np.convolve(is_fault, np.ones(20))[: len(alert)].astype(bool)].mean() < 0.01


def test_a_start_that_hangs_half_way_alerts():
    rng = np.random.default_rng(0)
    rows, _, _ = lathe(rng, 21)
    hung = rng.normal([600, 4.6, 0.4], [2, 0.08, 0.02], (400, 3))
    assert alerts(np.vstack([rows, hung]), len(rows))[200:].all()


def test_a_mode_that_the_warm_up_lacked_is_normal_once_accepted():
    rows, mode, _ = lathe(np.random.default_rng(1), 40)
    monitor, second_stop = Monitor(preset="sensors", warmup=150), np.flatnonzero(np.diff(mode))[1] + 80
    assert opened(monitor.process(records(rows[:second_stop])), "anomaly")
    monitor.accept()
    seen = mode[:second_stop].max()
    alert = monitor.process(records(rows[second_stop:], second_stop)).decision < 0
    assert alert[mode[second_stop:] == seen].mean() < 0.1
    assert alert[mode[second_stop:] == 3 - seen][:300].mean() > 0.9


@pytest.mark.parametrize("seed", SEEDS)
def test_a_tight_relation_that_breaks_is_found(seed):
    rng = np.random.default_rng(seed)
    load = rng.normal(0, 1, 3000)
    rows = np.c_[load, 3 * load + rng.normal(0, 0.003, 3000), rng.normal(0, 1, (3000, 3))]
    rows[2800:, 1] += 0.03  # a hundredth of its deviation
    outcome = after_fit(rows, 2000, preset="sensors")
    assert (outcome.decision[:800] < 0).mean() < 0.01 and (outcome.decision[805:] < 0).all()
    assert {reason["feature"] for reason in leading(outcome, range(805, 1000))} <= {"a", "b"}


@pytest.mark.parametrize("seed", SEEDS)
def test_a_relation_holds_while_the_load_wanders(seed):
    rows = pump(np.random.default_rng(seed), 9000)
    rows[8000:, 1] += np.minimum(np.arange(1000) / 200, 1)
    alert = alerts(rows, 4000)
    assert alert[:4000].mean() < 0.01 and alert[4200:].mean() > 0.95


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("factor", "manner"), [(0, "a is stuck"), (4, "a is noisier")])
def test_a_sensor_that_sticks_or_rattles_is_named(seed, factor, manner):
    rows = np.random.default_rng(seed).normal(0, 1, (1500, 4))
    rows[1200:, 0] *= factor
    outcome = after_fit(rows + 50, 1000, preset="sensors")
    assert (outcome.decision[260:] < 0).mean() > 0.95
    assert any(reason.get("text", "").startswith(manner) for reason in leading(outcome, range(200, 500)))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_small_offset_that_lasts_is_found_among_many_sensors(seed):
    rows = np.random.default_rng(seed).normal(0, 1, (1500, 8))
    rows[1200:, 5] += 2.5
    outcome = after_fit(rows, 1000, preset="sensors")
    assert (outcome.decision[220:] < 0).mean() > 0.95
    assert {reason["feature"] for reason in leading(outcome, range(220, 500))} == {"f"}


def test_a_warm_up_and_a_fit_on_the_same_rows_agree():
    rows, _, _ = lathe(np.random.default_rng(2), 12)
    warmed = Monitor(preset="sensors", warmup=2000).process(records(rows))
    assert np.array_equal(warmed.decision[2000:], after_fit(rows, 2000, preset="sensors").decision)


@pytest.mark.parametrize("machine", [lambda rng: pump(rng, 6000), lambda rng: lathe(rng, 24)[0]], ids=["pump", "lathe"])
def test_a_new_key_is_quiet_from_its_first_record(machine):
    rows = machine(np.random.default_rng(3))
    monitor = Monitor(seed=Monitor(preset="sensors").fit(records(rows[:5000])), key="machine")
    for start in range(500, 5900, 450):
        assert not monitor.process(records(rows[start : start + 30], machine=f"m{start}")).alerts


def test_glitches_in_the_history_teach_nothing():
    rng = np.random.default_rng(4)
    rows = rng.normal([60, 2], [1, 0.1], (1000, 2))
    rows[rng.choice(256, 5, replace=False), 0], rows[900, 0] = 9999, 80
    assert alerts(rows, 256)[900 - 256]


@pytest.mark.parametrize("settings", [{"frozen": True}, {"adapt_after": None}])
@pytest.mark.parametrize("wanders", [False, True])
def test_wear_alerts_when_adaptation_is_off(settings, wanders):
    rng = np.random.default_rng(5)
    rows = rng.normal(0, 1, (22_000, 2))
    rows[:, 0] += wanders * lagged(rng.normal(0, 200, 22_000), 2000)
    rows[2000:, 0] += np.linspace(0, 100, 20_000)
    assert alerts(rows, 2000, **settings)[-10_000:].all()


def test_a_lasting_change_becomes_a_mode_and_the_old_one_stays_normal():
    rows = np.random.default_rng(6).normal(0, 1, (3000, 2))
    rows[1000:2000, 0] += 30
    outcome = after_fit(rows, 500, preset="sensors", adapt_after=200)
    assert 200 <= (outcome.decision < 0).sum() <= 215
    assert "new_normal" in [line.get("outcome") for line in outcome.incidents]


def test_a_sensor_that_is_added_later_is_watched():
    rows = np.random.default_rng(7).normal(0, 1, (2000, 3))
    rows[:600, 2], rows[1900:, 2] = np.nan, rows[1900:, 2] + 10
    alert = alerts(rows, 500)
    assert alert[:1400].mean() < 0.01 and alert[1405:].all()


def test_a_missing_sensor_does_not_break_its_relations():
    rng = np.random.default_rng(8)
    rows = rng.normal(0, 1, (2000, 1)) + rng.normal(0, 0.01, (2000, 3))
    rows[1000::3, 1] = np.nan
    assert alerts(rows, 1000).mean() < 0.01


@pytest.mark.parametrize("settings", [{"tolerance": {"a": 20}}, {"direction": {"a": "down"}}])
def test_what_is_allowed_does_not_alert(settings):
    rows = np.random.default_rng(9).normal(0, 1, (1400, 2))
    rows[1000:, 0] += 10
    rows[1300:, 1] += 10
    alert = alerts(rows, 900, **settings)
    assert alert[:400].mean() < 0.02 and alert[405:].all()


def test_a_noisy_sensor_that_follows_the_day_pages_once_at_most():
    seconds = np.arange(100_000)
    rows = np.random.default_rng(10).normal(0, 1, (100_000, 2))
    rows[:, 0] += 50 * np.sin(2 * np.pi * seconds / 86_400)
    outcome = Monitor(preset="sensors").process(records(rows), "incidents")
    assert (outcome.decision[15_000:] < 0).mean() < 0.003


def heating(rng):
    rows, mode, _ = lathe(rng, 40)
    return np.c_[rows, rng.normal(30 + lagged(20.0 * mode, 500), 0.1)]


def any_speed(rng):
    speed = lagged(np.repeat(rng.uniform(600, 1500, 120), 100), 3)
    return rng.normal(np.c_[speed, speed / 100], [3, 0.05])


def hour_meter(rng):
    return np.arange(12_000)[:, None] // 600


@pytest.mark.parametrize("machine", [heating, any_speed, hour_meter])
def test_a_healthy_machine_is_quiet_and_still_watched(machine):
    rng = np.random.default_rng(11)
    rows = machine(rng)
    rows = np.c_[rows, rng.normal(0, 1, len(rows))]
    rows[-100:, -1] += 6
    outcome = after_fit(rows, 5000, preset="sensors")
    assert (outcome.decision[:-100] < 0).mean() < 0.01 and (outcome.decision[-100:] < 0).mean() > 0.8
    assert not opened(outcome, "drift")
