"""The waveforms preset, on signals whose faults and periods are known."""

import logging

import numpy as np
import pytest

from stream_ocsvm import Monitor, MonitorSettings, SettingsError, SnapshotError
from stream_ocsvm.snapshots import container
from tests.library.detectors.signals import (
    alerts,
    cycles,
    dented,
    flat,
    heartbeat,
    records,
    steady,
    stroke,
    waveforms,
    weak,
)


def spiked(values, phase):
    return values + 0.6 * (np.arange(len(phase)) == int(0.85 * len(phase)))


def chattering(values, phase):
    return values + 0.1 * (abs(phase - 0.45) < 0.15) * np.sin(2.4 * np.arange(len(phase)))


def odd_cycles(monitor, values, cycle):
    """Those that alert, each counted with the two after it, through which it is still in view."""
    odd = []
    for number in np.unique(cycle[alerts(monitor, values)]).tolist():
        odd += [number] * (not odd or number > odd[-1] + 2)
    return odd


def is_about(found, faults):
    return len(found) == len(faults) and all(0 <= own - fault <= 1 for own, fault in zip(found, faults, strict=True))


def worst_reason(monitor, given):
    return max(monitor.process(given).events, key=lambda line: line["score"])["because"][0]


@pytest.mark.parametrize(("shape", "period"), [(stroke, 40), (stroke, 300), (heartbeat, 150)])
def test_each_kind_of_odd_cycle_alerts_and_no_other(shape, period):
    faults = dict(zip(range(110, 160, 10), (flat, weak, dented, spiked, lambda values, _: values[::-1]), strict=True))
    assert is_about(odd_cycles(waveforms(), *steady(160, period, faults=faults, shape=shape)), list(faults))


@pytest.mark.parametrize(
    ("fault", "words", "value", "expected"),
    [
        (weak, "x has a weak cycle", 0.6, 1.0),
        (lambda values, _: 1.6 * values, "x has a strong cycle", 1.6, 1.0),
        (flat, "x is flat where a cycle should be", 0.0, 1.0),
        (dented, "x has a misshapen cycle", 0.55, 0.95),
        (spiked, "x has a spike", 0.6, 0.0),
        (chattering, "x has a rough cycle", 0.07, 0.02),
    ],
)
def test_the_reason_says_what_is_wrong(fault, words, value, expected):
    reason = worst_reason(waveforms(), records(steady(34, 250, faults={30: fault})[0]))
    assert reason["text"].startswith(words)
    assert (reason["value"], reason["expected"]) == pytest.approx((value, expected), abs=0.15)


@pytest.mark.parametrize(("fault", "depth"), [(dented, -0.4), (spiked, 0.6)])
def test_the_curves_differ_by_the_fault_and_agree_elsewhere(fault, depth):
    curves = worst_reason(waveforms(), records(steady(34, 250, faults={30: fault})[0], step=0.002))["curves"]
    difference = np.subtract(curves["seen"], curves["normal"])
    assert (curves["of"], curves["unit"]) == ("cycle", "seconds")
    assert curves["step"] * len(difference) == pytest.approx(0.5, rel=0.05)
    assert difference[abs(difference).argmax()] == pytest.approx(depth, abs=0.12)
    assert np.median(abs(difference)) < 0.06


def test_a_weak_cycle_is_drawn_under_a_normal_one_at_its_own_level():
    monitor = waveforms()
    curves = worst_reason(monitor, records(7 + steady(34, 250, faults={30: weak})[0]))["curves"]
    ends = [extreme(curves[name]) for name in ("seen", "normal") for extreme in (min, max)]
    assert ends == pytest.approx([7, 7.6, 7, 8], abs=0.06)
    assert monitor.support_vectors() > 100


@pytest.mark.parametrize("carrier", [0, 1])
@pytest.mark.parametrize("tick", [1e-6, 1], ids=["fine clock", "whole seconds"])
def test_a_new_tone_is_named_by_its_frequency(carrier, tick):
    seconds = np.arange(22_000) / 1000
    tone = 0.3 * np.sin(2 * np.pi * 173 * seconds) * (seconds >= 20)
    values = np.random.default_rng(1).normal(carrier * np.sin(2 * np.pi * 25 * seconds) + tone, 0.4)
    times = 1_700_000_000 + np.floor(seconds / tick) * tick
    lines = waveforms().process([{"time": t, "x": x} for t, x in zip(times.tolist(), values.tolist(), strict=True)])
    assert 20_000 < lines.events[0]["source"]["line"] < 21_100
    reason = lines.events[-1]["because"][0]
    assert reason["text"].startswith("x's energy has risen near") and "Hz" in reason["text"]
    assert reason["frequency"] == pytest.approx(173, rel=0.05 if tick == 1 else 0.01)
    assert reason["value"] == pytest.approx(0.3, abs=0.07)


@pytest.mark.parametrize("period", [2, 7.3, 50, 333.3, 1200])
def test_it_finds_the_period_despite_a_harmonic_and_a_trend(period):
    at = np.arange(max(3000, int(14 * period)))
    turn = 2 * np.pi * at / period
    values = np.random.default_rng(0).normal(1e6 + np.cos(turn) + 0.6 * np.sin(2 * turn) + at / len(at), 0.1)
    monitor = waveforms()
    assert not alerts(monitor, values).any()
    assert monitor.periods() == {"x": pytest.approx(period, rel=0.01)}


def test_it_says_what_it_found(caplog):
    noise = np.random.default_rng(0).normal(size=5000)
    given = [
        own | {"noise": y} for own, y in zip(records(np.sin(np.arange(5000) * np.pi / 25), 0.01), noise, strict=True)
    ]
    with caplog.at_level(logging.INFO):
        monitor = waveforms()
        monitor.process(given)
    assert "'x' has a period of 50 records (0.5 s, 2 Hz)." in caplog.messages
    assert "'noise' has no period." in caplog.messages
    assert monitor.periods()["noise"] is None


@pytest.mark.parametrize("period", [160, "1.6s", "x=160,other=9", {"x": "1600ms"}])
def test_a_period_that_is_given_is_taken(period):
    monitor = waveforms(period=period)
    monitor.process(records(steady(40)[0], step=0.01))
    assert monitor.periods() == {"x": pytest.approx(160, rel=1e-4)}


@pytest.mark.parametrize("period", [82, 160])
def test_a_period_that_is_given_later_replaces_the_one_that_was_found(period):
    seed = waveforms().fit(records(steady(80)[0]))
    monitor, frozen = (Monitor(seed=seed, period=period, frozen=is_frozen) for is_frozen in (False, True))
    values, cycle = steady(20, faults={15: weak}, seed=1)
    for own in (monitor, frozen):
        assert is_about(odd_cycles(own, values, cycle), [15])
    assert monitor.periods() == {"x": period} and not monitor.warnings()
    assert frozen.periods() == seed.periods() and "fit again" in frozen.warnings()[0].message


def test_a_duration_without_times_is_reported_and_the_period_is_found():
    monitor = waveforms(period="2s")
    monitor.process(records(steady(20)[0]))
    assert "the records have no times" in monitor.warnings()[0].message
    assert monitor.periods()["x"] == pytest.approx(80, rel=0.03)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"period": 1}, "2 to 65,536 records"),
        ({"period": "soon"}, "period"),
        ({"alert_rate": None}, "Give a rate"),
        ({"counters": "x"}, "rate as a field"),
        ({"views": "cycle+value"}, "a view of its own"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, words):
    with pytest.raises(SettingsError, match=words):
        waveforms(**settings)


def test_its_views_work_without_the_preset_and_beside_others():
    values, cycle = steady(130, faults={120: dented})
    monitor = Monitor(views="value,cycle")
    assert alerts(monitor, values)[cycle == 120].sum() > 10


def test_noise_is_quiet_until_it_stops_or_grows():
    values = np.random.default_rng(0).normal(size=16_000)
    values[12_000:12_300], values[14_000:14_300] = 0, 3 * values[14_000:14_300]
    found = alerts(waveforms(), values)
    assert not found[:12_000].any() and found[12_000:12_150].any() and found[14_000:14_150].any()


def test_a_slow_change_of_speed_is_followed_and_faults_still_show():
    monitor = waveforms()
    assert is_about(odd_cycles(monitor, *cycles(np.linspace(90, 60, 260), {250: dented})), [250])
    assert monitor.periods()["x"] == pytest.approx(60, rel=0.08)


@pytest.mark.parametrize("period", [55, 110, 160])
def test_a_sudden_change_of_speed_is_one_short_incident(period):
    values, cycle = cycles(np.repeat([80, period], [100, 65]), {150: weak})
    monitor = waveforms()
    change, fault = (line for line in monitor.process(records(values)).incidents if line["type"] == "incident_closed")
    assert change["outcome"] == "new_normal" and change["alerts"] < 8 * period
    assert cycle[fault["source"]["line"]] in (150, 151, 152)
    assert monitor.periods()["x"] == pytest.approx(period, rel=0.05)


def test_a_machine_that_starts_after_the_watch_is_learned_at_once():
    values, cycle = steady(130, faults={120: dented})
    monitor = waveforms()
    assert not alerts(monitor, np.random.default_rng(0).normal(0, 0.02, 5000)).any()
    assert is_about(odd_cycles(monitor, values, cycle)[-1:], [120])
    assert not alerts(monitor, steady(20, seed=1)[0])[200:].any()


def test_a_lasting_change_becomes_normal_unless_adaptation_is_off():
    values, cycle = steady(200, faults=dict.fromkeys(range(100, 200), dented))
    assert not alerts(waveforms(adapt_after=2000), values)[cycle >= 135].any()
    assert alerts(waveforms(adapt_after=None), values)[cycle >= 135].mean() > 0.95


@pytest.mark.parametrize("settings", [{"frozen": True}, {"adapt_after": None}])
def test_slow_wear_alerts_against_a_fit(settings):
    wear = {n: lambda values, _, n=n: values * (1 - n / 1000) for n in range(300)}
    values, cycle = steady(300, faults=wear, seed=1)
    found = alerts(Monitor(seed=waveforms().fit(records(steady(80)[0])), **settings), values)
    assert not found[cycle < 10].any() and found[cycle > 250].mean() > 0.9


def test_a_new_key_is_judged_from_its_second_cycle_with_a_fitted_model():
    monitor = Monitor(seed=waveforms().fit(records(steady(80)[0])), key="press")
    values, cycle = steady(60, faults={3: weak}, seed=1)
    outcome = monitor.process([record | {"press": "new"} for record in records(values[30:])])
    assert {*cycle[30:][outcome.decision < 0]} - {4, 5} == {3}
    assert {line["cause"] for line in outcome.incidents} == {"anomaly"}


@pytest.mark.parametrize("is_fitted", [False, True])
def test_a_glitch_and_an_odd_cycle_among_the_first_hide_no_later_fault(is_fitted):
    values, cycle = steady(60, faults={8: flat, 50: dented})
    values[300] = 9999
    monitor = waveforms().fit(records(values[:3000])) if is_fitted else waveforms()
    first = 3000 * is_fitted
    assert is_about(odd_cycles(monitor, values[first:], cycle[first:]), [50])


def test_stops_that_the_fit_has_seen_are_normal():
    def shifts(count, **more):
        stops = {n: flat for n in range(count) if n // 25 % 2}
        return steady(count, faults=stops | more.pop("faults", {}), **more)

    monitor = waveforms().fit(records(shifts(300)[0]))
    assert is_about(odd_cycles(monitor, *shifts(175, faults={160: dented}, seed=1)), [160])


def test_a_long_stop_that_was_accepted_leaves_the_running_machine_normal():
    values, cycle = steady(560, faults=dict.fromkeys(range(100, 500), flat) | {550: dented})
    found = odd_cycles(waveforms(adapt_after=2000), values, cycle)
    assert is_about([own for own in found if own > 505], [550])


def test_an_accepted_cycle_is_normal_and_other_faults_are_not():
    values, cycle = steady(150, faults={100: dented, 125: dented, 140: weak})
    monitor, first = waveforms(), np.searchsorted(cycle, 115)
    assert is_about(odd_cycles(monitor, values[:first], cycle[:first]), [100])
    monitor.accept()
    assert is_about(odd_cycles(monitor, values[first:], cycle[first:]), [140])


def test_a_tolerance_excuses_what_it_covers():
    values, cycle = steady(125, faults={100: weak, 115: lambda values, _: 3 * values})
    assert is_about(odd_cycles(waveforms(tolerance="x=0.7"), values, cycle), [115])


@pytest.mark.parametrize("how", ["empty values", "lost records"])
def test_gaps_neither_alert_nor_hide_a_fault(how):
    values, cycle = steady(140, faults={130: weak})
    is_lost = np.random.default_rng(0).random(len(values)) < 0.03
    is_lost[8000:8037] = is_lost[9000:9700] = True
    given = [record | {"other": 1.0} for record in records(np.where(is_lost, np.nan, values), step=0.01)]
    kept = np.flatnonzero(~is_lost) if how == "lost records" else np.arange(len(values))
    outcome = waveforms().process([given[row] for row in kept])
    assert {*cycle[kept[outcome.decision < 0]]} - {131, 132} == {130}


def test_the_field_at_fault_is_blamed():
    a, b = steady(110, faults={100: weak})[0], steady(200, 50, shape=heartbeat)[0]
    lines = waveforms().process([{"a": x, "b": y} for x, y in zip(a.tolist(), b.tolist(), strict=False)]).events
    assert {reason["feature"] for line in lines for reason in line["because"]} == {"a"}


def test_neither_batches_nor_restarts_nor_the_future_change_a_verdict():
    """Through a warm-up, gaps, a change of speed, a lasting fault and a new normal, on a clock of whole seconds."""
    values, _ = cycles(np.repeat([60, 45], [100, 140]), dict.fromkeys(range(200, 240), chattering) | {90: weak})
    values[np.random.default_rng(0).integers(len(values), size=50)] = np.nan
    given = [{"time": 1_700_000_000 + n // 70, "x": value} for n, value in enumerate(values.tolist())]
    whole = waveforms(adapt_after=800).process(given, "all").events
    monitor, pieces = waveforms(adapt_after=800), []
    for part in np.array_split(np.arange(len(given)), 53):
        monitor = Monitor.restore(monitor.dump_header(), map(monitor.dump_key, monitor.keys))
        pieces += monitor.process([given[row] for row in part], "all").events
    assert pieces == whole
    assert len({line["incident"] for line in whole} - {None}) >= 2


def test_the_state_does_not_grow():
    monitor, sizes = waveforms(), []
    for seed in range(2):
        monitor.process(records(steady(250, seed=seed)[0]))
        sizes.append(len(monitor.dump_key(None)))
    assert sizes[1] < 1.05 * sizes[0] < 600_000


@pytest.mark.parametrize(("name", "value"), [("hop", 0), ("span", 1e9), ("blocks", -1), ("verdicts", -1), ("kind", 2)])
def test_a_state_that_would_index_out_of_bounds_is_refused(name, value):
    monitor = waveforms().fit(records(steady(20)[0]))
    with container.decoding(monitor.dump_key(None), "the key") as saved:
        saved["learned"]["waveforms"][0][1]["views"]["cycle"][name] = value
    with pytest.raises(SnapshotError):
        Monitor.restore(monitor.dump_header(), [container.encode(saved)])


def test_a_lower_alert_rate_applies_to_a_stored_model():
    monitor, given = waveforms().fit(records(steady(80)[0])), records(steady(5, faults={3: weak}, seed=1)[0])
    state = monitor.dump_header(), [monitor.dump_key(None)]
    usual, calmer = (Monitor.restore(*state, MonitorSettings(alert_rate=rate)) for rate in (1e-5, 1e-30))
    assert calmer.process(given).score.max() < 0.8 * usual.process(given).score.max()
