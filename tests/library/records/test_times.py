"""The records' own time: its spellings, and what gaps, repeats and late records do."""

import time
from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pytest

from stream_ocsvm import Monitor
from stream_ocsvm.config import MonitorSettings
from stream_ocsvm.records import ParsedTimes, RecordReader, UniformRecords
from tests.library.samples import NEW_YEAR, as_dicts, calm, events_of, gaussian, spike, stamped

DAY = 86_400
SPELLINGS = {
    "seconds": lambda moment: moment.timestamp(),
    "quoted seconds": lambda moment: str(int(moment.timestamp())),
    "milliseconds": lambda moment: int(moment.timestamp()) * 10**3,
    "microseconds": lambda moment: int(moment.timestamp()) * 10**6,
    "nanoseconds": lambda moment: int(moment.timestamp()) * 10**9,
    "ISO with Z": lambda moment: f"{moment:%Y-%m-%dT%H:%M:%S}Z",
    "ISO with nanoseconds": lambda moment: f"{moment:%Y-%m-%dT%H:%M:%S}.000000000Z",
    "ISO with an offset": lambda moment: moment.astimezone(timezone(timedelta(hours=-5.5))).isoformat(),
    "ISO without a zone": lambda moment: f"{moment:%Y-%m-%d %H:%M:%S}",
    "ISO basic": lambda moment: f"{moment:%Y%m%dT%H%M%S}Z",
    "year first": lambda moment: f"{moment:%Y/%m/%d %H:%M:%S}",
    "dotted": lambda moment: f"{moment:%d.%m.%Y %H:%M:%S}",
    "web log": lambda moment: f"{moment:%d/%b/%Y:%H:%M:%S %z}",
    "datetime": lambda moment: moment,
    "naive datetime": lambda moment: moment.replace(tzinfo=None),
    "pandas": pd.Timestamp,
    "numpy": lambda moment: np.datetime64(moment.replace(tzinfo=None)),
}
SECONDS = [NEW_YEAR + 100_001 * step for step in range(len(SPELLINGS))]
MOMENTS = [datetime.fromtimestamp(second, UTC) for second in SECONDS]


def read(times, **settings):
    return Monitor(half_life="1d", time="at", **settings).process([{"at": at, "x": 1.0} for at in times], "all")


def age_of_the_first_record(offsets):
    """In days, as its weight tells after records at these offsets in days."""
    monitor = Monitor(half_life="1d", adapt_after=0, warmup=1, scale=False)
    later = [{"time": None if days is None else NEW_YEAR + days * DAY, "x": 1.0} for days in offsets]
    monitor.process([{"time": NEW_YEAR, "x": 0.0}, *later])
    model = monitor.estimator()
    assert model.n_records_ == 1 + len(offsets)
    return -np.log2(model.weights_[model.points_[:, 0] == 0].item())


@pytest.fixture
def far_from_greenwich(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "XXX-9")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.usefixtures("far_from_greenwich")
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_is_the_same_moment(spelling):
    assert read(list(map(SPELLINGS[spelling], MOMENTS))).table.seconds == pytest.approx(SECONDS, abs=1e-6, rel=0)


@pytest.mark.usefixtures("far_from_greenwich")
def test_spellings_may_be_mixed():
    times = [spell(moment) for spell, moment in zip(SPELLINGS.values(), MOMENTS, strict=True)]
    assert read(times).table.seconds == pytest.approx(SECONDS, abs=1e-6, rel=0)


def test_a_line_gives_the_time_as_the_record_did():
    times = ["2024-01-01 09:00", NEW_YEAR * 10**9 + 1, date(2024, 1, 2), None]
    assert [line["time"] for line in read(times).events] == [*times[:2], "2024-01-02", None]


def test_a_date_that_reads_two_ways_needs_its_format():
    [(_, cause)] = read(["02/01/2024 00:00"]).rejected
    assert "either the day or the month" in cause
    assert read(["02/01/2024 00:00"], time_format="%d/%m/%Y %H:%M").table.seconds == [NEW_YEAR + DAY]


@pytest.mark.parametrize("spell", [float, str])
def test_serial_dates_draw_one_warning_until_their_format_is_named(spell, caplog):
    serials = list(map(spell, [45292, 45292.3541666667, 45293.5]))
    assert read(serials, time_format="spreadsheet").table.seconds.tolist() == [
        NEW_YEAR + hours * 3600 for hours in (0, 8.5, 36)
    ]
    assert not caplog.messages
    read(serials)
    [warning] = caplog.messages
    assert "45292.0 in 'at' is read as seconds" in warning
    assert "`time_format` to 'spreadsheet'" in warning


@pytest.mark.parametrize("start", [0, NEW_YEAR])
def test_ordinary_seconds_are_not_taken_for_serial_dates(start, caplog):
    read([start, start + 45292])
    assert not caplog.messages


@pytest.mark.parametrize("bad", ["soon", "2024-13-45", 1e30, [1]])
def test_an_unreadable_time_rejects_a_record_only_if_something_counts_in_time(bad):
    [(index, cause)] = read([NEW_YEAR, bad, NEW_YEAR]).rejected
    assert (index, repr(bad) in cause) == (1, True)
    assert not Monitor(time="at").process([{"at": bad, "x": 1.0}]).rejected


@pytest.mark.parametrize("field", [{"ts": NEW_YEAR}, {"@timestamp": NEW_YEAR}, {"seen": "2024-01-01T00:00:00Z"}])
def test_the_time_is_found_by_its_name_or_its_form(field):
    monitor = Monitor()
    monitor.process([{"x": 1.0, **field}])
    assert (monitor.fields, [monitor.time_field]) == (["x"], list(field))


@pytest.mark.parametrize(
    ("settings", "needy"),
    [
        ({"adapt_after": "2h", "views": "value,daily"}, "adapt_after"),
        ({"views": "value,mean:5m"}, "the view 'mean:5m'"),
        ({"views": "daily"}, "the view 'daily'"),
    ],
)
def test_a_setting_that_cannot_work_without_a_time_field_is_reported(settings, needy):
    monitor = Monitor(**settings)
    monitor.process(calm(5))
    [problem] = monitor.name_problems()
    assert problem == (f"No time field was found, and {needy} needs one. Name it with `time`.", False, "time")


@pytest.mark.parametrize(
    ("offsets", "age"),
    [
        ([0.5, 1, 1.5], 1.5),
        ([0.5, 0.5, 0.5], 0.5),
        ([1, 0.2, 0.4, 1.5], 1.5),
        ([0.5, None, 1], 1),
        ([365], 1),
        ([9999] + [0.1] * 32 + [0.6], 1.5),
    ],
    ids=["steady", "repeated", "late", "missing", "a gap counts one half-life at most", "after a date far ahead"],
)
def test_the_clock_only_moves_forward_and_every_record_is_learned(offsets, age):
    assert age_of_the_first_record(offsets) == pytest.approx(age)


def test_each_key_has_its_own_clock():
    now, long_ago = stamped(calm(400, host="now")), stamped(calm(400, host="then"), start=NEW_YEAR - 999 * DAY)
    monitor = Monitor(key="host", half_life="1h")
    monitor.process([record for pair in zip(now, long_ago, strict=True) for record in pair])
    np.testing.assert_array_equal(monitor.estimator("now").weights_, monitor.estimator("then").weights_)


@pytest.mark.parametrize("step", [20, 60])
def test_a_shift_becomes_normal_after_two_hours_at_any_pace(step):
    records = stamped(calm(1000) + [spike()] * (6 * 3600 // step), step=step)
    opened, closed = events_of(Monitor(adapt_after="2h"), records, "incidents")
    assert (opened["source"], closed["outcome"]) == ({"line": 1001}, "new_normal")
    assert closed["duration"] == pytest.approx(7200, abs=2 * step)


def test_one_alert_a_day_is_about_one_alert_a_day():
    days = 100
    records = stamped(as_dicts(gaussian(days * 288)), step=300)
    assert days / 2 <= len(events_of(Monitor(alert_rate="1/day"), records)) <= 2 * days


def test_without_a_time_field_the_forecaster_counts_minutes():
    monitor = Monitor(views="surprise", adapt_after="4h")
    monitor.process(calm(5))
    [problem] = monitor.name_problems()
    assert "records count as a minute apart" in problem.message


def test_without_a_time_field_a_view_of_the_time_of_day_abstains():
    monitor = Monitor(views="value,daily")
    assert monitor.process([*calm(600), spike()]).causes == [600]
    assert [problem.setting for problem in monitor.name_problems()] == ["views"]


@pytest.mark.parametrize(
    ("times", "time_format"),
    [
        (["23:58:20", "23:59:59", "00:01:30"], None),
        (["[11:58:20 PM]", "[11:59:59 PM]", "[12:01:30 AM]"], None),
        (["Dec 31 23:58:20", "Jan  1 00:00:01", "Dec 31 23:59:59", "Jan  1 00:01:30"], None),
        (["Feb 28 23:58:20", "Mar  1 00:00:01", "Feb 28 23:59:59", "Mar  1 00:01:30"], None),
        (["Feb 28 23:58:20", "Feb 29 00:01:30"], None),
        (["Feb 29 23:58:20", "Mar  1 00:01:30"], None),
        (["1231 23:58:20", "0101 00:01:30"], "%m%d %H:%M:%S"),
    ],
)
@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_times_with_no_date_or_year_run_on_across_midnight_and_a_restart(times, time_format, zone):
    settings, saved, seconds = MonitorSettings(time_format=time_format, timezone=zone), None, []
    for written in times:
        reader = RecordReader(settings, ["cpu"], saved)
        [table] = reader.read([{"time": written, "cpu": 1}])
        saved = reader.export()
        seconds.append(table.seconds_at(0))
    assert seconds[-1] - seconds[0] == np.ptp(seconds) == 190
    assert RecordReader(settings, ["cpu"], saved).clock.cycle


@pytest.mark.parametrize("written", ["2000-01-01 00:00:00", "Jan 1 2000 00:00:00", "1 Jan 00 00:00:00", 946_684_800])
def test_a_time_in_the_year_that_stands_in_for_none_has_a_date(written):
    reader = RecordReader(MonitorSettings())
    [table] = reader.read([{"time": written, "cpu": 1}])
    assert table.seconds_at(0) == 946_684_800
    assert not reader.clock.cycle


@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
@pytest.mark.parametrize("offset", [None, 3600.0])
def test_times_that_are_parsed_already_are_read_as_their_text_is(zone, offset):
    seconds = 1_729_990_800 + 1800.0 * np.arange(200)  # clocks go back in Paris
    seconds[70] = np.nan
    parsed = ParsedTimes(seconds, offset and np.full(200, offset))
    values = np.where(np.arange(200) == 150, np.nan, 1.0)
    reader, by_text = (RecordReader(MonitorSettings(half_life="1d", timezone=zone)) for _ in range(2))
    for _ in range(2):  # the second time, the fields are known
        [table] = reader.read(UniformRecords({"time": parsed, "cpu": values}))
        [expected] = by_text.read(UniformRecords({"time": list(parsed), "cpu": values.tolist()}))
        assert list(table.times) == expected.times
        np.testing.assert_array_equal(table.seconds, expected.seconds)
        is_there = ~np.isnan(table.seconds)
        assert table.offsets is expected.offsets or (table.offsets == expected.offsets)[is_there].all()


@pytest.mark.parametrize("size", [1, 4])
def test_times_that_no_setting_needs_are_read_but_cost_no_record(size):
    records, monitor = [{"time": time, "cpu": 1} for time in (10, 20, "soon", 40)], Monitor(adapt_after=100)
    tables = [monitor.process(records[at : at + size]).table for at in range(0, 4, size)]
    np.testing.assert_array_equal(np.concatenate([table.seconds for table in tables]), [10, 20, np.nan, 40])
