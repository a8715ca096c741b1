"""What inspect tells of the algorithm, an ensemble's members and the models' health."""

from stream_ocsvm import Monitor
from stream_ocsvm.monitoring import ModelWarning
from tests.connectors.samples import json_lines, readings, two_hosts


def test_an_ensemble_shows_each_member_and_a_single_machine_none(run):
    for algorithm in ("ensemble", "ocsvm"):
        run("fit", "-", "-o", algorithm, "--algorithm", algorithm, stdin=json_lines(readings(spikes=())))
        assert f"Algorithm: {algorithm}" in run("inspect", algorithm).out
    members = Monitor.load("ensemble").estimator().members_
    (facts,) = run("inspect", "ensemble", "--style", "json").events
    shown = facts["models"][0]["members"]
    assert {name: each["points"] for name, each in shown.items()} == {
        name: len(member.points_) for name, member in members.items()
    }
    assert run("inspect", "ensemble").out.count("    member ") == len(members) > 1
    assert "members" not in run("inspect", "ocsvm", "--style", "json").events[0]["models"][0]


def test_a_models_warning_is_shown_with_its_key_and_with_flags_for_settings(run, monkeypatch):
    run("fit", "-", "-o", "model", "--key", "host", stdin=json_lines(readings(spikes=(), host="web")))
    assert run("inspect", "model", "--style", "json").events[0]["warnings"] == []
    warning = ModelWarning("web", "value", "noisy", "It alerts too often. Lower `adapt_after`.")
    monkeypatch.setattr(Monitor, "warnings", lambda monitor: [warning])
    assert "key web, view value: It alerts too often. Lower --adapt-after." in run("inspect", "model").out
    assert run("inspect", "model", "--style", "json").events[0]["warnings"] == [warning._asdict()]


def test_a_key_shows_what_is_expected_of_each_field_now(run):
    records = two_hosts()
    run("watch", "--key", "host", "--preset", "metrics", "--state", "state", stdin=json_lines(records))
    (facts,) = run("inspect", "state", "w*", "--style", "json").events
    ((cpu, _),) = (latest["fields"] for latest in facts["latest"])
    assert (cpu["name"], cpu["value"]) == ("cpu", 140)
    assert 25 < cpu["low"] < cpu["expected"] < cpu["high"] < 55
    shown = run("inspect", "state", "web").out
    assert "    cpu is 140, expected " in shown
    assert "db" not in shown
    assert "Did you mean 'web'?" in run("inspect", "state", "wbe", code=1).err
