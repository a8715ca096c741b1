"""A frame gets the verdicts that its rows would get as records."""

from datetime import timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest

from stream_ocsvm import InputError, Monitor
from stream_ocsvm.records import ParsedTimes, Sample, UniformRecords

COLUMNS = ["score", "decision", "alert", "incident", "because"]
FAULT = slice(700, 706)


def readings(rows=900, start="2024-10-26 20:00", zone=None):
    """In Europe the clocks go back within these hours."""
    noise = np.random.default_rng(0).normal(size=(2, rows))
    noise[1, FAULT] += 30
    times = pd.date_range(start, periods=rows, freq="min", tz=zone, name="at")
    return pd.DataFrame({"vib": noise[0], "Temperature": 60 + noise[1]}, index=times)


def as_polars(frame):
    """Without pyarrow."""
    return pl.DataFrame(frame.reset_index().astype(object).where(pd.notna, None).to_dict("list"))


def as_records(frame):
    return [row | {"at": row["at"].isoformat()} for row in frame.reset_index().to_dict("records")]


def assert_same(verdicts, outcome):
    assert outcome.alerts
    np.testing.assert_array_equal(verdicts["score"], outcome.score)
    np.testing.assert_array_equal(verdicts["decision"], outcome.decision)
    assert np.flatnonzero(verdicts["alert"]).tolist() == outcome.causes
    assert [list(verdicts["incident"])[row] for row in outcome.causes] == [line["incident"] for line in outcome.events]


@pytest.mark.parametrize("kind", [pd.DataFrame.copy, pd.DataFrame.reset_index, as_polars])
@pytest.mark.parametrize("preset", [None, "metrics"])
@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
def test_rows_are_judged_as_records_are(kind, preset, zone):
    frame = kind(readings(zone=zone))
    verdicts = Monitor(preset=preset).detect(frame)
    assert (type(verdicts), list(verdicts.columns)) == (type(frame), COLUMNS)
    assert_same(verdicts, Monitor(preset=preset).process(as_records(readings(zone=zone))))
    assert verdicts["because"].to_list()[FAULT.start].startswith("Temperature is 9")


def test_fit_and_later_frames_go_on_as_records_do():
    frame, settings = readings(), {"preset": "metrics"}
    monitor = Monitor(**settings).fit(frame[:500])
    verdicts = pd.concat([monitor.detect(frame[500:703]), monitor.detect(frame[703:703]), monitor.detect(frame[703:])])
    assert_same(verdicts, Monitor(**settings).fit(as_records(frame[:500])).process(as_records(frame[500:])))


def test_times_with_no_zone_are_placed_in_the_monitors_through_a_change_of_clocks():
    local = readings(zone="Europe/Berlin").index
    wall = ParsedTimes((local.tz_localize(None) - pd.Timestamp(0)).total_seconds().to_numpy())
    records = UniformRecords({"time": wall, "vib": np.ones(len(wall))})
    monitor = Monitor(preset="metrics", timezone="Europe/Berlin")
    seconds = np.concatenate([monitor.process(part).table.seconds for part in (records[:8], records[8:])])
    assert seconds.tolist() == [time.timestamp() for time in local]


@pytest.mark.parametrize(
    "spell", [lambda times: times, lambda times: times.astype(str), lambda times: times.astype(int)]
)
def test_rows_in_any_order_are_judged_oldest_first_and_keep_their_places(spell):
    frame = readings().reset_index(names="time")
    frame["time"] = spell(frame["time"])
    shuffled = frame.sample(frac=1, random_state=0)
    verdicts = Monitor(preset="metrics").detect(shuffled)
    assert verdicts.index.equals(shuffled.index)
    pd.testing.assert_frame_equal(verdicts.sort_index(), Monitor(preset="metrics").detect(frame))


@pytest.mark.parametrize("kind", [pd.DataFrame.copy, as_polars])
def test_a_row_that_is_rejected_keeps_its_place(kind, caplog):
    frame = readings()
    frame.iloc[[0, 650]] = np.nan
    verdicts = pd.DataFrame({name: Monitor().detect(kind(frame))[name].to_list() for name in COLUMNS})
    assert np.flatnonzero(verdicts.score.isna()).tolist() == [0, 650]
    assert verdicts.because[650] == "not judged: it has no number in any watched field"
    assert verdicts.alert[FAULT].all() and not verdicts.alert[650]
    assert "2 of the frame's rows could not be read in full. Row 0: it has no number" in caplog.text


def test_fit_tells_of_a_bad_row_by_its_place_in_the_frame():
    frame, problems = readings()[::-1].copy(), []
    frame.iloc[20] = np.nan
    Monitor().fit(frame, lambda index, _, is_rejected: problems.append((index, is_rejected)))
    assert problems == [(20, True)]


def test_each_key_is_judged_alone_whether_it_is_a_column_or_in_the_index():
    hosts = {"a": readings(), "b": readings() * 100}
    stacked = pd.concat(hosts, names=["host"])
    for frame in (stacked, stacked.reset_index(), stacked.reset_index("host").astype({"host": "category"})):
        verdicts = Monitor(key="host").detect(frame)
        assert verdicts.index.equals(frame.index)
        alone = [Monitor().detect(own).score for own in hosts.values()]
        np.testing.assert_array_equal(verdicts.score, pd.concat(alone))


@pytest.mark.parametrize("kind", [pd.DataFrame.copy, as_polars])
def test_a_column_in_other_letter_case_or_a_missing_one_is_an_error_before_anything_is_learned(kind):
    monitor = Monitor().fit(kind(readings()[:500]))
    with pytest.raises(InputError, match=r"no column 'Temperature'.*Did you mean 'temperature'"):
        monitor.detect(kind(readings().rename(columns=str.lower)))
    with pytest.raises(InputError, match="no column 'vib'"):
        monitor.detect(kind(readings()[["Temperature"]]))
    assert monitor.count == 0


@pytest.mark.parametrize(
    ("settings", "frame", "message"),
    [
        ({"key": "vibb"}, readings(), "no column 'vibb', named in key. Did you mean 'vib'"),
        ({"time": "when"}, readings(), "no column 'when', named in time"),
        ({}, readings().set_axis(["a", "a"], axis=1), "two columns of the same name"),
        ({}, pl.LazyFrame({"a": [1]}), r"collect\(\)"),
        ({}, [{"a": 1}], "call process"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_remedy(settings, frame, message):
    with pytest.raises(InputError, match=message):
        Monitor(**settings).detect(frame)


def test_a_monitor_of_telemetry_takes_no_frame():
    monitor = Monitor()
    monitor.process([Sample({"value": 1}, "load", {"host": "a"})])
    with pytest.raises(InputError, match="watches telemetry"):
        monitor.detect(readings())


def test_a_frame_that_ends_in_the_warm_up_gets_a_warning(caplog):
    assert not Monitor().detect(readings()[:20]).alert.any()
    assert "still warming up" in caplog.text


def test_the_index_gives_the_times_whatever_else_looks_like_one():
    frame = readings()
    crowded = frame.assign(timestamp=0, agreed="2002-02-02", built=pd.Timestamp("2001-01-01"))
    expected = Monitor(preset="metrics").detect(frame).score
    for own in (crowded, crowded.rename_axis(None), frame.to_period()):
        np.testing.assert_array_equal(Monitor(preset="metrics").detect(own).score, expected)


def test_cells_of_every_type_are_read():
    plain = {"n": [1, None, 3] * 9, "ok": [True, None, False] * 9, "took": [timedelta(seconds=1.5)] * 27}
    plain |= {"note": ["a", None, "b"] * 9, "disk": [{"used": 5}] * 27}
    for frame in (pd.DataFrame(plain).convert_dtypes(), pd.DataFrame(plain), pl.DataFrame(plain)):
        monitor = Monitor()
        assert np.isfinite(monitor.detect(frame)["score"].to_numpy()).all()
        assert len(monitor.detect(frame)) == 27
        assert monitor.fields == ["disk.used", "n", "ok", "took"]


@pytest.mark.parametrize(
    ("frame", "fields"),
    [
        (pd.DataFrame(np.eye(2)), ["0", "1"]),
        (pd.Series([1.0, 2.0]), ["value"]),
        (pd.DataFrame({("cpu", "max"): [1], ("cpu", "min"): [0]}, pd.Index([7], name="id")), ["cpu.max", "cpu.min"]),
    ],
)
def test_columns_need_not_be_named_by_text(frame, fields):
    monitor = Monitor()
    assert monitor.detect(frame).index.equals(frame.index)
    assert monitor.fields == fields


def test_a_long_frame_is_not_read_row_by_row(monkeypatch):
    looked_at, getitem = [], ParsedTimes.__getitem__
    monkeypatch.setattr(ParsedTimes, "__getitem__", lambda times, at: looked_at.append(at) or getitem(times, at))
    frame = readings(40_000).assign(empty=np.nan, line=7)
    monitor = Monitor(preset="metrics", timezone="Europe/Berlin", ignore="line").fit(frame[:20_000])
    monitor.detect(frame[20_000:])
    assert len(looked_at) < 2000


def requests():
    """Ten a second from each of two sites. One has errors for a window, and later none at all for a minute."""
    seconds = np.repeat(np.arange(12_000) / 10, 2)
    frame = pd.DataFrame({"site": ["a", "b"] * 12_000, "status": 200}, index=pd.to_datetime(seconds + 1.7e9, unit="s"))
    is_a = frame.site == "a"
    frame.loc[is_a & (seconds // 10 == 60) & (np.arange(24_000) % 4 == 0), "status"] = 500
    return frame.assign(second=seconds)[~(is_a & (seconds // 60 == 15))]


def test_a_row_takes_the_verdict_of_its_window_and_a_stop_is_on_the_row_before_it():
    frame = requests()
    verdicts = Monitor(window="10s", key="site", categories="status", ignore="second").detect(frame)
    assert verdicts.index.equals(frame.index) and verdicts.score.notna().all()
    alerts = frame[verdicts.alert.to_numpy()].assign(because=verdicts.because[verdicts.alert].to_numpy())
    errors, stop = alerts[alerts.second // 10 == 60], alerts[alerts.second // 60 == 14]
    assert set(alerts.site) == {"a"}
    assert len(errors) == 100 and "500 is 50%" in errors.because.iloc[0]
    assert stop.second.tolist() == [899.9] and "count is 0" in stop.because.iloc[0]


def test_a_silence_is_on_the_last_row_of_its_key():
    frame = pd.concat({"a": readings()[:300], "b": readings()[:600]}, names=["host"])
    verdicts = Monitor(key="host", silence_after="1h").detect(frame)
    last = verdicts.loc["a"].iloc[-1]
    assert ".silence" in last.incident and "nothing heard" in last.because


def test_a_drift_from_the_fit_is_on_the_row_where_it_was_found():
    frame = readings(6000)[1000:]
    frame = frame.assign(vib=frame.vib + np.maximum(np.arange(5000) - 1000, 0) / 400)
    verdicts = Monitor().fit(frame[:1000]).detect(frame[1000:])
    [reason] = verdicts.because[verdicts.incident.str.contains(".drift", na=False, regex=False)]
    assert "vib" in reason
