"""Where settings come from, and what a wrong one is told."""

from pathlib import Path

import pytest
from stream_ocsvm_connectors.pipeline.settings import Settings

from stream_ocsvm import Monitor, MonitorSettings
from stream_ocsvm.config.presets import PRESETS
from tests.connectors.samples import json_lines, readings, written

CONFIGS = Path(__file__).parents[3] / "configs"


@pytest.mark.parametrize("name", sorted(path.name for path in CONFIGS.glob("*.toml")))
def test_every_shipped_file_loads(name):
    settings = Settings.checked(config=CONFIGS / name)
    assert settings.model_fields_set > {"config"}
    assert Monitor(settings.for_monitor()).settings.views == settings.views


@pytest.mark.parametrize(
    "source", [("--preset", "metrics"), ("--preset", "sensors"), ("--config", CONFIGS / "watch.toml")], ids=str
)
def test_presets_and_the_example_find_a_plain_fault(run, source):
    records = json_lines(readings(3000, spikes=range(2900, 2960)))
    assert set(run("watch", *source, "--emit", "alerts", stdin=records).lines) & set(range(2900, 2960))


def test_flags_beat_variables_which_beat_the_file_which_beats_the_preset(run, monkeypatch):
    written("my.toml", 'preset = "metrics"\nbudget = 10\nwarmup = 10\nnu = 0.1\nignore = ["load"]\n')
    monkeypatch.setenv("STREAM_OCSVM_CONFIG", "my.toml")
    monkeypatch.setenv("STREAM_OCSVM_BUDGET", "20")
    monkeypatch.setenv("STREAM_OCSVM_WARMUP", "20")
    run("watch", "--budget", 30, "--state", "state", stdin=json_lines(readings()))
    used = Monitor.load("state").settings
    assert (used.budget, used.warmup, used.nu, used.ignore) == (30, 20, 0.1, ("load",))
    assert used.views == ("surprise",)


def test_none_lists_and_switches_can_be_given_as_flags(run):
    flags = ("--half-life", "none", "--no-scale", "--fields", "cpu", "--fields", "load", "--alert-rate", "1/day")
    run("watch", *flags, "--state", "state", stdin=json_lines(readings()))
    used = Monitor.load("state").settings
    assert (used.half_life, used.scale, used.fields, used.alert_rate) == (None, False, ("cpu", "load"), "1/day")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("wacth",), "watch"),
        (("watch", "--alert-rat", "0.1"), "--alert-rate"),
        (("watch", "--nu", "2"), "nu cannot be"),
        (("watch", "--budget", "1000000"), "16384"),
        (("watch", "--kernel", "gauss"), "rbf"),
        (("watch", "--preset", "metric"), "'metrics'"),
        (("watch", "--confirm", "5/3"), "k/n"),
        (("watch", "--adapt-after", "2 parsecs"), "adapt_after"),
        (("watch", "--expire-after", "1M"), "minutes or months"),
        (("watch", "--encoding", "klingon"), "cp1252"),
        (("watch", "--delimiter", "::"), "one character"),
        (("watch", "--config", "absent.toml"), "absent.toml"),
        (("watch", "one.csv", "two.csv"), "Give one file"),
        (("fit", "-"), "--output"),
    ],
)
def test_a_wrong_flag_is_told_what_is_right(run, arguments, words):
    assert words in run(*arguments, stdin="1\n", code=2).err


@pytest.mark.parametrize(
    ("text", "words"), [("alert_rat = 0.1", "Did you mean 'alert_rate'?"), ("nu: 0.1", "line 1"), ("nu = 7", "nu")]
)
def test_a_wrong_file_is_told_what_is_right(run, text, words):
    assert words in run("watch", "--config", written("my.toml", text), stdin="1\n", code=2).err


def test_a_misspelt_variable_is_refused_but_a_foreign_one_is_not(run, monkeypatch):
    monkeypatch.setenv("STREAM_OCSVM_SERVICE_PORT", "80")
    run("watch", stdin="1\n")
    monkeypatch.setenv("STREAM_OCSVM_ALERT_RAT", "0.1")
    assert "STREAM_OCSVM_ALERT_RATE?" in run("watch", stdin="1\n", code=2).err


def test_a_misplaced_kafka_secret_is_not_echoed(run, monkeypatch):
    monkeypatch.setenv("STREAM_OCSVM_KAFKA", "password=hunter2")
    assert "hunter2" not in run("watch", stdin="1\n", code=2).err


def test_every_monitor_setting_has_a_flag(run, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    shown = run("watch", "--help").out
    assert [name for name in MonitorSettings.model_fields if f"--{name.replace('_', '-')}" not in shown] == []


def test_the_same_command_line_resumes_after_its_preset_has_changed(run, folder, monkeypatch):
    records = readings(600)
    flags = ("--preset", "sensors", "--emit", "all")
    monkeypatch.setitem(PRESETS, "sensors", {"views": ["value", "mean:8"], "budget": 32})
    unbroken = run("watch", *flags, stdin=json_lines(records)).events
    run("watch", *flags, "--state", "state", stdin=json_lines(records[:300]))
    monkeypatch.setitem(PRESETS, "sensors", {"views": ["spread:16"], "budget": 64})
    resumed = run("watch", *flags, "--state", "state", stdin=json_lines(records[300:]))
    assert resumed.events == unbroken[300:]
    assert "budget" in resumed.err
    assert "budget=32" in run("watch", *flags, "--budget", 64, "--state", "state", stdin="", code=2).err


@pytest.mark.parametrize("preset", ["metrics", "sensors"])
def test_a_model_that_was_just_fitted_draws_no_advice_to_fit_again(run, preset):
    run("fit", "-", "-o", "model", "--preset", preset, stdin=json_lines(readings(spikes=())))
    assert "warning" not in run("watch", "--model", "model", stdin=json_lines(readings(5))).err


def test_no_group_of_settings_hides_a_check_of_another():
    checks = [
        name
        for group in Settings.__bases__
        for kind in ("field_validators", "model_validators")
        for name in getattr(group.__pydantic_decorators__, kind)
    ]
    assert len(checks) == len(set(checks)) > 5


def test_a_token_has_no_flag(run):
    assert "hunter2" not in run("watch", "--webhook-token", "hunter2", code=2).err
