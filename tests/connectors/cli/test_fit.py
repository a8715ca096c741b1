"""fit saves a model that watch starts from and inspect describes."""

import pytest

from stream_ocsvm import Monitor, OneClassSVM
from tests.connectors.samples import json_lines, readings, table, two_hosts, written


def test_a_fitted_model_judges_from_the_first_record_at_the_right_rate(run, folder):
    fitted = run("fit", written("history.csv", table(readings(3000, ()))), "-o", "model", "--alert-rate", 0.01)
    assert "Fitted on 3,000 records" in fitted.err
    saved = (folder / "model").read_bytes()
    result = run("watch", "--model", "model", stdin=json_lines(readings(3000, (1,), seed=1)))
    assert result.lines[0] == 1
    assert 15 <= len(result.events) <= 60
    assert "Warming up" not in result.err
    assert (folder / "model").read_bytes() == saved


def test_a_file_with_its_newest_row_first_gives_the_model_of_the_sorted_one(run):
    history, stream = readings(10_500, ())[:10_000], json_lines(readings(10_500, (10_100,))[10_000:])
    verdicts = []
    for records in (history, history[::-1]):
        run("fit", written("history.csv", table(records)), "--preset", "metrics", "-o", "model")
        verdicts.append(run("watch", "--model", "model", "--emit", "all", stdin=stream).verdicts)
    assert verdicts[0] == verdicts[1]


def test_fit_with_a_key_starts_each_key_from_its_own_history(run):
    records = two_hosts()
    assert "2 keys" in run("fit", "-", "--key", "host", "-o", "model", stdin=json_lines(records[:-1])).err
    stream = [{"host": host, "cpu": 140, "load": 2} for host in ("db", "web", "new")]
    assert [event["key"] for event in run("watch", "--model", "model", stdin=json_lines(stream)).events] == ["web"]


def test_a_model_without_keys_seeds_every_new_key(run):
    run("fit", "-", "-o", "model", stdin=json_lines(readings(400, ())))
    stream = [{"host": "a", "cpu": 40, "load": 2}, {"host": "b", "cpu": 140, "load": 2}]
    result = run("watch", "--model", "model", "--key", "host", stdin=json_lines(stream))
    assert [event["key"] for event in result.events] == ["b"]


def test_an_estimator_fitted_on_an_array_watches_bare_numbers(run):
    OneClassSVM().fit([[record["cpu"], record["load"]] for record in readings(400, ())]).save("model")
    assert run("watch", "--model", "model", stdin="40 2\n140 2\n").lines == [2]


def test_fit_reports_bad_lines_and_strict_saves_nothing(run, folder):
    history = json_lines(readings(400, ())) + '{"note": "end"}\n{\n'
    assert "Line 40" in run("fit", "-", "-o", "model", "--strict", stdin=history, code=1).err
    assert not (folder / "model").exists()
    told = run("fit", "-", "-o", "model", stdin=history).err
    assert all(words in told for words in ("Line 401", "Line 402", "400 records", "2 bad lines"))


def test_fit_on_too_little_says_that_warm_up_goes_on(run):
    assert "too few records" in run("fit", "-", "-o", "model", stdin=json_lines(readings(5))).err


def test_fit_suggests_a_misspelt_field(run):
    assert "'load'?" in run("fit", "-", "-o", "model", "--fields", "laod", stdin=table(readings()), code=2).err


def test_inspect_shows_what_the_model_holds(run):
    run("fit", "-", "-o", "model", "--budget", 32, stdin=json_lines(readings(400, ())))
    (facts,) = run("inspect", "model", "--style", "json").events
    (model,) = facts["models"]
    assert (facts["fields"], facts["settings"]["budget"]) == (["cpu", "load"], 32)
    assert model["support_vectors"] == len(Monitor.load("model").estimator().support_vectors_)
    assert model["features"][0]["mean"] == pytest.approx(40, abs=1)
    text = run("inspect", "model").out
    assert all(words in text for words in ("Fields: cpu, load", "budget = 32", "cpu: mean "))


def test_inspect_lists_keys_and_tells_which_are_warming_up(run):
    run("watch", "--key", "host", "--state", "state", stdin=json_lines([*two_hosts(), {"host": "\x1b[2J", "cpu": 1}]))
    text = run("inspect", "state").out
    assert "Models for 3 keys" in text
    assert r"key \x1b[2J, view value: 1 record, still warming up" in text
    assert "Open incidents" in text


def test_a_missing_model_is_named(run):
    assert "Cannot read absent" in run("watch", "--model", "absent", stdin="1\n", code=1).err
