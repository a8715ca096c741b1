"""The same settings resume the same state, whatever has become of a preset or a default since."""

from pathlib import Path

import pytest

from stream_ocsvm import Monitor, MonitorSettings, SettingsMismatch
from stream_ocsvm.config import false_incidents_per_day
from tests.library.samples import as_dicts, calm, events_of, gaussian

FIXTURES = Path(__file__).parents[2] / "fixtures" / "format-1"
OLD = {"views": ("value", "mean:4"), "budget": 16, "close_after": 5}
NEW = {"views": ("change:1",), "budget": 32, "close_after": 9, "warmup": 50}


def preset(values, name="metrics", **flags):
    return MonitorSettings.checked(**values | flags).from_preset(name, values.keys() - flags.keys())


@pytest.fixture
def path(tmp_path):
    Monitor(preset(OLD)).fit(calm(300)).save(tmp_path / "state")
    return tmp_path / "state"


@pytest.fixture(params=["state", "seed"])
def resume(request):
    if request.param == "state":
        return Monitor.load
    return lambda path, settings: Monitor(settings, seed=Monitor.load(path))


def test_stored_models_keep_the_preset_that_built_them_and_the_log_says_how_to_move(path, resume, caplog):
    monitor = resume(path, preset(NEW, confirm="2/3"))
    assert dict(monitor.settings) == dict(Monitor(preset(OLD, confirm="2/3")).settings)
    [message] = caplog.messages
    assert "keeps budget=16, views='value,mean:4'" in message
    assert "New models get budget=32, views='change:1'. To move to those" in message


def test_they_go_on_doing_so_after_saves_with_and_without_the_preset(path):
    for settings in (preset(NEW), MonitorSettings(), preset(NEW)):
        monitor = Monitor.load(path, settings)
        monitor.save(path)
    assert monitor.settings.views == OLD["views"]


def test_a_change_that_stored_models_can_follow_applies_quietly(path, resume, caplog):
    assert resume(path, preset(OLD | {"close_after": 7})).settings.close_after == 7
    assert not caplog.messages


def test_a_copy_of_the_old_preset_resumes_too(path, resume):
    assert resume(path, MonitorSettings.checked(**OLD)).settings.views == OLD["views"]


@pytest.mark.parametrize("settings", [preset(NEW, budget=32), preset(NEW, "sensors")], ids=["a flag", "another preset"])
def test_a_change_that_the_user_made_is_refused(path, resume, settings):
    with pytest.raises(SettingsMismatch, match="was learned with budget=16"):
        resume(path, settings)


@pytest.mark.parametrize(("file", "name"), [("watch-metrics.state", "metrics"), ("sensors.ocsvm", "sensors")])
def test_the_first_release_s_presets_are_recognised(file, name, resume):
    stored = Monitor.load(FIXTURES / file).settings
    assert dict(resume(FIXTURES / file, preset(NEW, name)).settings) == dict(stored)
    with pytest.raises(SettingsMismatch):
        resume(FIXTURES / "watch.state", preset(NEW, name))


def test_stored_models_keep_their_algorithm(resume, caplog):
    assert resume(FIXTURES / "watch.state", MonitorSettings()).settings.algorithm == "ocsvm"
    assert ("keeps algorithm='ocsvm'" in caplog.text) == (Monitor().settings.algorithm != "ocsvm")


def test_windows_have_their_own_defaults_which_outrank_a_preset_but_not_a_flag():
    settings = Monitor(preset(NEW, window="10s", close_after=3)).settings
    assert (settings.warmup, settings.close_after, settings.budget) == (30, 3, 32)


@pytest.mark.parametrize("settings", [{}, {"confirm": "2/5"}, {"close_after": 3}], ids=str)
def test_the_estimate_of_false_incidents_matches_a_normal_stream(settings):
    monitor = Monitor(algorithm="ocsvm", alert_rate=0.03, **settings)
    opened = len(events_of(monitor, as_dicts(gaussian(120_000)), "incidents")) / 2
    assert false_incidents_per_day(monitor.settings, 10, 86_400 / 12_000) == pytest.approx(opened, rel=0.3)


def test_without_an_interval_only_a_rate_in_time_gives_an_estimate():
    assert false_incidents_per_day(MonitorSettings(alert_rate="1/week"), 70) == pytest.approx(10)
    assert false_incidents_per_day(MonitorSettings(), 70) is None
    assert false_incidents_per_day(MonitorSettings(alert_rate=None), 70, 15) is None


@pytest.mark.parametrize(("flags", "spans"), [({}, ("4h", "30m")), ({"views": "value"}, (240, 30))])
def test_a_preset_with_durations_runs_without_times_even_if_its_views_are_replaced(flags, spans):
    given = preset({"views": "surprise", "adapt_after": "4h", "close_after": "30m"}, **flags)
    settings = Monitor(given).settings
    assert (settings.adapt_after, settings.close_after) == spans
    assert settings.can_do_without_time()
    assert not Monitor(given, half_life="1d").settings.can_do_without_time()


def test_the_estimate_for_surprises_follows_their_floor_and_not_the_rate():
    loose, tight = (MonitorSettings(views="surprise", alert_rate=rate) for rate in (0.01, 1e-6))
    assert false_incidents_per_day(loose, 1000, 60) == pytest.approx(1000 * 1440 / 200_000, rel=0.01)
    assert false_incidents_per_day(tight, 1000, 60) == pytest.approx(1.44, rel=0.01)
