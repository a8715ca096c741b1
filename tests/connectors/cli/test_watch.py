"""What watch writes for good records, and what it says about them."""

import json
import math

import pytest

from stream_ocsvm import Monitor
from tests.connectors.samples import SPIKE, json_lines, readings, table, two_hosts, written


def test_an_alert_has_its_place_its_record_and_its_reason(run):
    records = readings(host="web")
    result = run("watch", stdin=json_lines(records))
    alert = result.events[result.lines.index(SPIKE)]
    assert (alert["schema_version"], alert["type"], alert["alert"]) == (1, "record", True)
    assert (alert["record"], alert["time"]) == (records[SPIKE - 1], records[SPIKE - 1]["time"])
    assert alert["decision"] < 0
    assert alert["because"][0]["feature"] == "cpu"
    assert alert["because"][0]["expected"] == pytest.approx(40, abs=5)
    assert len(result.events) <= 3


def test_stderr_tells_the_choices_the_warm_up_and_the_totals(run):
    told = run("watch", stdin=json_lines(readings(host="web"))).err
    for words in ("JSON Lines", "Watching 'cpu', 'load'", "Time: 'time'", "not numeric: 'host'", "400 records"):
        assert words in told
    assert told.index("Warming up") < told.index("judging from line 257")


def test_a_stream_that_ends_during_warm_up_says_so(run):
    result = run("watch", stdin=json_lines(readings(20)))
    assert result.out == ""
    assert "ended during warm-up" in result.err


def test_verdicts_and_ids_are_the_monitors_own(run):
    records = readings(9000)  # several batches
    expected = Monitor().process(records, "all").events
    assert run("watch", "--emit", "all", written("in.jsonl", json_lines(records))).events == expected
    assert len({event["id"] for event in expected}) == len(records)


def test_an_alert_from_a_table_has_numbers_as_numbers(run):
    records = readings(host="007x")
    result = run("watch", stdin=table(records))
    assert result.events[result.lines.index(SPIKE + 1)]["record"] == records[SPIKE - 1]


def test_fields_and_ignore_choose_what_is_watched(run):
    records = json_lines(readings())
    chosen = run("watch", "--emit", "all", "--fields", "load", stdin=records)
    assert not chosen.events[SPIKE - 1]["alert"]
    assert chosen.verdicts == run("watch", "--emit", "all", "--ignore", "cpu", stdin=records).verdicts


@pytest.mark.parametrize("form", [json_lines, table])
@pytest.mark.parametrize(
    ("flag", "value", "meant"),
    [
        ("--fields", "cpu,laod", "load"),
        ("--ignore", "laod", "load"),
        ("--key", "hots", "host"),
        ("--time", "tiem", "time"),
        ("--tolerance", "laod=1", "load"),
        ("--counters", "laod", "load"),
    ],
)
def test_a_misspelt_field_stops_the_run_with_the_right_name(run, folder, form, flag, value, meant):
    result = run("watch", flag, value, "--state", "state", stdin=form(readings(host="web")), code=2)
    assert f"Did you mean {meant!r}?" in result.err
    assert result.out == ""
    assert not (folder / "state").exists()


def test_a_duration_without_a_time_field_names_the_flag(run):
    assert "--time" in run("watch", "--half-life", "7d", stdin="1\n2\n3\n", code=2).err


def test_a_preset_works_on_records_without_a_time(run):
    result = run("watch", "--preset", "metrics", stdin="".join(f"{record['cpu']}\n" for record in readings()))
    assert result.err.count("--time") == 1
    assert SPIKE in result.lines


def test_a_row_id_draws_a_warning_that_names_the_flag(run):
    records = [record | {"row": number} for number, record in enumerate(readings())]
    assert "--ignore row" in run("watch", stdin=table(records)).err


def test_each_key_has_its_own_normal(run):
    records = two_hosts()
    keyed = run("watch", "--key", "host", "--emit", "all", stdin=json_lines(records))
    assert (keyed.events[-1]["key"], keyed.events[-1]["alert"]) == ("web", True)
    assert "2 keys" in keyed.err
    assert not run("watch", "--emit", "all", stdin=json_lines(records)).events[-1]["alert"]


def test_keys_past_the_limit_are_refused(run):
    records = [{"host": f"h{number}", "cpu": 1} for number in range(10)]
    assert "'h3', which found no room" in run("watch", "--key", "host", "--max-keys", 3, stdin=json_lines(records)).err


def test_an_incident_is_one_line_at_each_end(run):
    records = json_lines(readings(spikes=range(SPIKE, SPIKE + 10)))
    flags = ("--emit", "incidents", "--confirm", "3/4", "--close-after", "5m")
    opened, closed = run("watch", *flags, stdin=records).events
    assert (opened["type"], closed["type"]) == ("incident_opened", "incident_closed")
    assert (closed["incident"], closed["alerts"], closed["duration"]) == (opened["incident"], 10, 540)
    assert closed["outcome"] == "recovered"
    text = run("watch", *flags, "--style", "text", stdin=records).out.splitlines()
    assert text[0].startswith(f"OPENED 2024-05-01T05:49:00 (line {SPIKE})  cpu is 2")
    assert "recovered after 9 min and 10 alerts" in text[1]


def test_a_lasting_shift_becomes_the_new_normal_after_a_duration(run):
    records = json_lines(readings(1200, spikes=range(500, 1201)))
    events = run("watch", "--emit", "incidents", "--adapt-after", "2h", stdin=records).events
    assert "new_normal" in [event.get("outcome") for event in events]


def test_direction_keeps_only_the_moves_that_matter(run):
    records = json_lines(readings())
    assert SPIKE in run("watch", "--direction", "cpu=up", stdin=records).lines
    assert SPIKE not in run("watch", "--direction", "cpu=down", stdin=records).lines


def test_a_silent_key_opens_an_incident(run):
    records = json_lines([record for at, record in enumerate(two_hosts()) if record["host"] == "web" or at < 600])
    events = run("watch", "--key", "host", "--silence-after", "10m", "--emit", "incidents", stdin=records).events
    assert [event["key"] for event in events if event["cause"] == "silence"] == ["db"]


def test_a_counter_is_watched_as_a_rate_across_a_reset(run):
    total, records = 0, []
    for number, record in enumerate(readings(), 1):
        total = record["cpu"] + total * (number != 300)
        records.append({"time": record["time"], "bytes": total})
    result = run("watch", "--counters", "bytes", stdin=json_lines(records))
    assert SPIKE in result.lines
    assert 300 not in result.lines
    assert "only counts upward" not in result.err


def test_one_record_repeated_never_alerts_and_is_one_point(run):
    events = run("watch", "--emit", "all", "--state", "state", stdin='{"a": 1, "b": 2}\n' * 1000).events
    assert all(math.isfinite(event["score"]) and not event["alert"] for event in events)
    assert run("inspect", "state", "--style", "json").events[0]["models"][0]["points"] == 1


def test_a_constant_that_moves_is_noticed_unless_tolerated(run):
    values = "2\n" * 500 + "3\n300\n"
    small, large = run("watch", stdin=values).events
    assert small["score"] < large["score"]
    assert run("watch", "--tolerance", "value=5", stdin=values).lines == [502]


@pytest.mark.parametrize(("line", "value"), [(10, 1e12), (300, 1e300)])
def test_one_huge_value_does_not_hide_later_anomalies(run, line, value):
    records = readings()
    records[line - 1]["cpu"] = value
    assert SPIKE in run("watch", stdin=json_lines(records)).lines


@pytest.mark.parametrize("blank", ["NaN", "Infinity", "-Infinity", "null", '""'])
def test_a_blank_value_counts_as_missing(run, blank):
    records = readings()
    del records[SPIKE - 1]["load"]
    line = json.dumps(records[SPIKE - 1])
    absent = run("watch", "--emit", "all", stdin=json_lines(records))
    blanked = json_lines(records).replace(line, f'{line[:-1]}, "load": {blank}}}')
    assert absent.events[SPIKE - 1]["alert"]
    assert run("watch", "--emit", "all", "--strict", stdin=blanked).verdicts == absent.verdicts


def test_a_new_field_is_logged_once_and_floods_nothing(run):
    records = readings(2000, ())
    for record, other in zip(records[600:], readings(2000, (), seed=1), strict=False):
        record["disk"] = other["cpu"] * 1000
    result = run("watch", stdin=json_lines(records))
    assert result.err.count("'disk'") == 1
    assert len(result.events) < 20


def test_with_a_forecast_every_line_shows_what_was_expected_of_each_field_that_it_has(run):
    records = readings()
    del records[-1]["load"]
    lines = run("watch", "--preset", "metrics", "--emit", "all", stdin=json_lines(records)).events
    assert lines[0]["series"]["cpu"] == {"value": records[0]["cpu"], "expected": None, "low": None, "high": None}
    cpu = lines[SPIKE - 1]["series"]["cpu"]
    assert 25 < cpu["low"] < cpu["expected"] < cpu["high"] < 55 < cpu["value"]
    assert cpu["expected"] == lines[SPIKE - 1]["because"][0]["expected"]
    assert list(lines[-1]["series"]) == ["cpu"]


def test_a_field_that_stops_is_told_on_stderr_when_no_result_shows_it(run):
    records = readings()
    for record in records[350:]:
        del record["load"]
    assert "load has stopped coming" in run("watch", stdin=json_lines(records)).err
    told = run("watch", "--emit", "incidents", stdin=json_lines(records))
    assert "load has stopped coming" in told.out and "has stopped coming" not in told.err
