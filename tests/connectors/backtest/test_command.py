"""A backtest's figures are those of a real watch, and the label takes no part in them."""

import pytest
from sklearn import metrics

from tests.connectors.samples import json_lines, readings, table, written

EPISODES = {*range(600, 620), *range(900, 905)}
UNSEEN = {1100, 1101}  # labelled, though nothing happens there
RECORDS = readings(1200, EPISODES - {600, 601, 900, 901})
LABELS = [number in EPISODES | UNSEEN for number in range(1, 1201)]


def labelled(spell=int):
    return [record | {"truth": spell(label)} for record, label in zip(RECORDS, LABELS, strict=True)]


def test_incidents_and_counts_are_those_of_watch(run):
    history = written("in", table(RECORDS))
    *incidents, summary = run("backtest", history).events
    watched = run("watch", history, "--emit", "incidents").events
    closed = [incident for incident in incidents if incident["outcome"] != "open"]
    assert closed == [event for event in watched if event["type"] == "incident_closed"]
    assert summary["incidents"] == len(incidents) >= 2
    assert (summary["records"], summary["alerts"]) == (1200, len(run("watch", history).events))


def test_grades_agree_with_scikit_learn_on_a_run_that_never_had_the_label(run):
    summary = run("backtest", written("in", table(labelled())), "--label", "truth").events[-1]
    alerts, scores, _ = zip(*run("watch", "--emit", "all", stdin=table(RECORDS)).verdicts[256:], strict=True)
    truth = LABELS[256:]
    assert summary["fields"] == ["cpu", "load"]
    assert summary["auc"] == pytest.approx(metrics.roc_auc_score(truth, scores))
    assert summary["average_precision"] == pytest.approx(metrics.average_precision_score(truth, scores))
    assert summary["precision"] == pytest.approx(metrics.precision_score(truth, alerts))
    assert summary["recall"] == pytest.approx(metrics.recall_score(truth, alerts))
    assert (summary["episodes"], summary["episodes_detected"]) == (3, 2)
    assert (summary["delay_records"], summary["delay_seconds"]) == (2, 120)


@pytest.mark.parametrize(
    ("name", "spell"),
    [("truth", bool), ("truth", lambda label: "anomaly" if label else ""), ("truth.bad", lambda label: {"bad": label})],
)
def test_labels_may_be_booleans_words_or_nested(run, name, spell):
    summary = run("backtest", "-", "--label", name, stdin=json_lines(labelled(spell))).events[-1]
    assert (summary["anomalies"], summary["fields"]) == (sum(LABELS), ["cpu", "load"])


def test_labels_of_one_kind_give_no_auc(run):
    assert run("backtest", "-", "--label", "truth", stdin=table(labelled(lambda _: 0))).events[-1]["auc"] is None


def test_a_doubtful_label_is_refused(run):
    text = table(labelled(lambda label: -1 if label else 1))
    assert "Line 601: the label '-1'" in run("backtest", "-", "--label", "truth", stdin=text, code=1).err


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--label", "truht"), "Did you mean 'truth'?"),
        (("--label", "truth", "--fields", "cpu,truth"), "is the label"),
        (("--label", "truth", "--model", "model"), "--ignore truth"),
        (("--report", "in"), "would overwrite"),
        (("--report", "absent/report.html"), "Cannot write the report"),
    ],
)
def test_a_mistake_is_refused_and_costs_nothing(run, folder, flags, words):
    run("fit", written("in", table(labelled())), "-o", "model")
    assert words in run("backtest", "in", *flags, code=2).err
    assert (folder / "in").read_text() == table(labelled())


def test_a_label_that_the_model_saw_draws_a_warning(run):
    assert "--label" in run("backtest", "-", stdin=table(labelled()).replace("truth", "anomaly")).err


@pytest.mark.parametrize("rate", ["0.01", "10/day"])
def test_each_other_rate_gives_what_watch_gives_with_it(run, rate):
    history = written("in", table(RECORDS))
    rows = run("backtest", history, "--alert-rate", rate, "--report", "report.html").events[-1]["alert_rates"]
    assert len(rows) == 5
    assert rows[0]["alerts"] > rows[-1]["alerts"]
    for row in rows:
        assert row["alerts"] == len(run("watch", history, "--alert-rate", row["alert_rate"]).events)


def test_the_state_of_a_shared_configuration_is_left_alone(run, folder):
    run("backtest", "-", "--config", written("my.toml", 'state = "state"'), stdin=table(RECORDS))
    assert not (folder / "state").exists()


def test_readable_output_gives_each_incident_from_its_start(run):
    records = [record | {"time": 1714521600 + 60 * minute} for minute, record in enumerate(labelled())]
    text = run("backtest", "-", "--label", "truth", "--confirm", "3/3", "--style", "text", stdin=table(records)).out
    assert text.startswith("INCIDENT 2024-05-01T10:01:00Z (line 603)  recovered after 17 min and 18 alerts; cpu is ")
    assert "Episodes detected       2 of 3" in text
