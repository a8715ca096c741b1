"""A backtest's figures are those of a real watch, and the label takes no part in them."""

import json
import re
import shlex
import sys

import numpy as np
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


def opened(run, *flags):
    return sum(event["type"] == "incident_opened" for event in run("watch", *flags, "--emit", "incidents").events)


def test_each_other_confirm_and_tolerance_gives_the_pages_of_watch(run):
    flags = (written("in", table(RECORDS)), "--alert-rate", "0.02")
    summary = run("backtest", *flags, "--sweep").events[-1]
    assert [row["confirm"] for row in summary["confirms"]] == ["1/1", "2/3", "3/5", "5/10"]
    assert [row["tolerance"].get("*") for row in summary["tolerances"]] == [None, "5%", "10%", "25%"]
    for row in summary["confirms"]:
        assert row["incidents"] == opened(run, *flags, "--confirm", row["confirm"])
    for row in summary["tolerances"][1:]:
        assert row["incidents"] == opened(run, *flags, "--tolerance", f"*={row['tolerance']['*']}")
    assert summary["confirms"][0]["incidents"] > summary["confirms"][-1]["incidents"]
    assert summary["tolerances"][0]["alerts"] > summary["tolerances"][-1]["alerts"]


def test_a_swept_value_overrides_the_preset_and_the_model(run):
    heavy_tailed = np.random.default_rng(0).standard_t(2, len(RECORDS)).tolist()
    history = written("in", table([record | {"cpu": cpu} for record, cpu in zip(RECORDS, heavy_tailed, strict=True)]))
    run("fit", history, "--preset", "metrics", "-o", "model")
    flags = (history, "--preset", "metrics", "--model", "model")
    rows = run("backtest", *flags, "--sweep").events[-1]["alert_rates"]
    for row in (rows[0], rows[-1]):
        assert row["alerts"] == len(run("watch", *flags, "--alert-rate", row["alert_rate"]).events)
    assert rows[0]["alerts"] != rows[-1]["alerts"]


def test_a_tolerance_that_is_given_is_halved_and_doubled(run):
    summary = run("backtest", "-", "--tolerance", "cpu=3,load=10%", "--sweep", stdin=table(RECORDS)).events[-1]
    assert [row["tolerance"] for row in summary["tolerances"]] == [
        {},
        {"cpu": 1.5, "load": "5%"},
        {"cpu": 3, "load": "10%"},
        {"cpu": 6, "load": "20%"},
    ]


@pytest.mark.parametrize("flags", [(), ("--report", "page", "--no-sweep")])
def test_without_a_sweep_only_the_settings_in_use_are_listed(run, flags):
    summary = run("backtest", "-", *flags, stdin=table(RECORDS)).events[-1]
    assert [len(summary[name]) for name in ("alert_rates", "confirms", "tolerances")] == [1, 1, 1]


def test_pages_are_counted_by_the_day_and_against_the_events(run):
    records = readings(1200, {*range(400, 404), *range(600, 620), *range(908, 912)})
    records[700]["time"] = "2099-01-01T00:00:00"
    rows = [record | {"truth": label} for record, label in zip(records, LABELS, strict=True)]
    summary = run("backtest", "-", "--label", "truth", "--confirm", "3/3", stdin=table(rows)).events[-1]
    assert summary["days"] == pytest.approx((1199 - 256) / 1440)
    assert summary["pages_per_day"] == pytest.approx(3 / summary["days"])
    # The page at 908 is a little late for its event, so it finds it with no alert inside it.
    assert (summary["events_found"], summary["episodes_detected"], summary["episodes"]) == (2, 1, 3)
    assert summary["false_pages"] == 1
    assert summary["page_f1"] == pytest.approx(2 / 3)


def test_without_times_there_are_no_days(run):
    summary = run("backtest", "-", stdin="x\n" + "1\n2\n" * 200 + "99\n").events[-1]
    assert (summary["incidents"], summary["days"], summary["pages_per_day"]) == (1, None, None)


def test_a_page_finds_only_the_events_of_its_own_key(run):
    rows = [
        record | {"zone": "eu", "truth": record["host"] == "b" and 350 <= number < 360}
        for number, pair in enumerate(
            zip(readings(400, range(350, 360), host="a"), readings(400, (), host="b"), strict=True), 1
        )
        for record in pair
    ]
    flags = ("--key", "zone,host", "--label", "truth", "--confirm", "3/3")
    incident, summary = run("backtest", "-", *flags, stdin=table(rows)).events
    assert incident["labels"] == {"zone": "eu", "host": "a"}
    assert (summary["events_found"], summary["episodes"], summary["false_pages"]) == (0, 1, 1)


def test_a_silence_finds_the_event_that_it_interrupts(run):
    rows = [
        record | {"truth": record["host"] == "b" and 345 <= number < 350}
        for number, pair in enumerate(zip(readings(450, (), host="a"), readings(450, (), host="b"), strict=True), 1)
        for record in pair[: 1 if 350 <= number < 400 else 2]
    ]
    flags = ("--key", "host", "--label", "truth", "--confirm", "3/3", "--silence-after", "10m", "--report", "page")
    incident, summary = run("backtest", "-", *flags, "--no-sweep", stdin=table(rows)).events
    assert (incident["cause"], summary["events_found"], summary["false_pages"]) == ("silence", 1, 0)


def test_labels_apply_to_windows_and_the_last_window_counts(run):
    random = np.random.default_rng(0)
    rows = [
        {"time": 1714521600 + second, "site": site, "ms": random.normal(50, 3), "status": 200, "bad": 0}
        for second in range(4000)
        for site in "ab"
    ]
    for row in rows:
        if row["site"] == "b" and 3505 <= row["time"] - 1714521600 < 3545:
            row |= {"status": 500, "bad": 1}
    flags = (
        written("in", table(rows)),
        "--window",
        "10s",
        "--key",
        "site",
        "--categories",
        "status",
        "--confirm",
        "2/3",
    )
    *incidents, summary = run("backtest", *flags, "--label", "bad", "--report", "page").events
    assert (summary["records"], summary["windows"], summary["anomalies"]) == (8000, 800, 5)
    assert (summary["events_found"], summary["episodes"]) == (1, 1)
    assert summary["false_pages"] == len(incidents) - 1
    assert len(incidents) == opened(run, *flags, "--ignore", "bad")


def test_a_prometheus_query_is_replayed_host_by_host(run):
    def series(host, spikes):
        values = [[1714521600 + 60 * at, str(record["cpu"])] for at, record in enumerate(readings(500, spikes))]
        return {"metric": {"__name__": "load", "host": host}, "values": values}

    data = {"resultType": "matrix", "result": [series("a", range(400, 410)), series("b", range(300, 310))]}
    history = written("in.json", json.dumps({"status": "success", "data": data}))
    *incidents, summary = run("backtest", history, "--confirm", "3/3", "--report", "page").events
    assert [incident["labels"]["host"] for incident in incidents] == ["b", "a"]
    verdicts = run("watch", history, "--emit", "all").events
    judged = [event["time"] for event in verdicts if event["score"] or event["decision"]]
    assert (summary["records"], summary["scrapes"]) == (1000, 1000)
    assert summary["days"] == pytest.approx(np.ptp(judged) / 86_400)
    assert summary["confirms"][0]["alerts"] == summary["alerts"] >= 20


def test_a_scrape_is_anomalous_if_any_of_its_samples_is_labelled(run):
    lines = [
        f"{name},host={host} x={cpu + 200 * is_bad},bad={is_bad * (name == 'disk'):d}i {1714521600 + 60 * at}000000000"
        for at, cpu in enumerate(record["cpu"] for record in readings(500, ()))
        for host, is_bad in (("a", False), ("b", 400 <= at < 405))
        for name in ("cpu", "disk")
    ]
    summary = run("backtest", "-", "--label", "bad", stdin="\n".join(lines)).events[-1]
    assert (summary["anomalies"], summary["recall"], summary["precision"]) == (5, 1, 1)


def test_a_label_that_is_a_series_needs_keys_of_several(run):
    text = "".join(f'load{{host="a"}} 1 {at}\noutage{{host="a"}} 0 {at}\n' for at in range(5))
    assert "Leave out --per-series" in run("backtest", "-", "--label", "outage", "--per-series", stdin=text, code=2).err


def test_a_shared_configuration_pages_nobody_and_its_state_is_left_alone(run, folder, hook):
    config = f'state = "state"\nwebhook = "{hook.url}"\nalertmanager = "{hook.url}"'
    assert run("backtest", "-", "--config", written("my.toml", config), stdin=table(RECORDS)).events[-1]["incidents"]
    assert not (folder / "state").exists()
    assert hook.requests == []


def test_readable_output_compares_settings_and_names_the_best(run):
    flags = ("--label", "truth", "--alert-rate", "0.02", "--sweep", "--style", "text")
    lines = run("backtest", "-", *flags, stdin=table(labelled())).out.splitlines()
    heading = next(at for at, line in enumerate(lines) if line.startswith("--confirm"))
    assert "Pages a day  Events found  False pages" in lines[heading]
    assert lines[heading + 1].startswith("1/1 (this run)")
    assert lines[-1].startswith("The best single change is --")
    assert "it finds 2 events with 0 false pages" in lines[-1]


def test_readable_output_gives_each_incident_from_its_start(run):
    records = [record | {"time": 1714521600 + 60 * minute} for minute, record in enumerate(labelled())]
    text = run("backtest", "-", "--label", "truth", "--confirm", "3/3", "--style", "text", stdin=table(records)).out
    assert text.startswith("INCIDENT 2024-05-01T10:01:00Z (line 603)  recovered after 17 min and 18 alerts; cpu is ")
    assert "Episodes detected       2 of 3" in text
    assert "Events found            2 of 3\nFalse pages             0 (0 a day)" in text


@pytest.mark.parametrize("flags", [(), ("--tolerance", "cpu=3,load=10%", "--alert-rate", "10/day")])
def test_every_value_that_a_sweep_lists_runs_as_its_flag_and_gives_its_row(run, flags):
    history = written("in", table(RECORDS))
    run("fit", history, *flags, "-o", "model")
    flags = (history, "--model", "model")
    _, *tables = run("backtest", *flags, "--sweep", "--style", "text").out.split("\n\n")
    for headings, *rows in map(str.splitlines, tables):
        for row in rows:
            value, alerts, pages = re.match(r"(\S+)(?: \(this run\))? +([\d,]+) +(\d+)", row).groups()
            summary = run("backtest", *flags, *shlex.split(f"{headings.split()[0]} {value}")).events[-1]
            assert (f"{summary['alerts']:,}", summary["incidents"]) == (alerts, int(pages))
    assert len(tables) == 3


@pytest.mark.parametrize("spell", [table, json_lines])
@pytest.mark.parametrize("is_stacked", [False, True])
def test_a_file_with_its_newest_row_first_gives_the_result_of_the_sorted_one(run, spell, is_stacked):
    hosts = [[record | {"host": host} for record in labelled()] for host in "ab"]
    records = hosts[0] + hosts[1] if is_stacked else [record for pair in zip(*hosts, strict=True) for record in pair]
    flags = ("--key", "host", "--label", "truth", "--confirm", "2/3", "--preset", "metrics")
    forward = run("backtest", written("in", spell(records)), *flags)
    backward = run("backtest", written("in", spell(records[::-1])), *flags)
    assert "newest row first" in backward.err
    assert "newest row first" not in forward.err
    (*incidents, summary), (*others, other) = forward.events, backward.events
    assert summary == other | {"id": summary["id"]}
    assert [each["started"] for each in incidents] == [each["started"] for each in others] != []
    assert incidents[0]["source"]["line"] + others[0]["source"]["line"] == len(records) + (3 if spell is table else 1)


def test_a_full_temporary_folder_is_named_with_the_remedy(run, monkeypatch):
    history = written("in", table(RECORDS[:5]))
    with open("/dev/full", "r+b") as full:
        monkeypatch.setattr("tempfile.TemporaryFile", lambda: full)
        assert "give --no-sweep" in run("backtest", history, "--sweep", code=1).err


def test_a_report_without_its_extra_is_refused_before_the_replay(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "plotly", None)
    result = run("backtest", "-", "--report", "page", stdin=table(RECORDS), code=2)
    assert "stream-ocsvm[report]" in result.err
    assert "records" not in result.err
