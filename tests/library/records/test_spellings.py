"""Zones, dates and clock times as programs really print them."""

import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from stream_ocsvm import Monitor
from tests.library.samples import reloaded

PARIS = ZoneInfo("Europe/Paris")


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


def timed(**settings):
    return Monitor(half_life="1d", **settings)


def read(times, monitor=None, **settings):
    return (monitor or timed(**settings)).process([{"time": time, "x": 1.0} for time in times]).table


@pytest.mark.parametrize(
    ("time", "expected", "hours_ahead"),
    [
        ("2024-01-01 12:00:00 GMT+0100", "2024-01-01 11:00", 1),
        ("2024-01-01 12:00:00 UTC+01:00", "2024-01-01 11:00", 1),
        ("2024-01-01 12:00:00 GMT-5", "2024-01-01 17:00", -5),
        ("2024-01-01 12:00:00 EST", "2024-01-01 17:00", -5),
        ("2024-07-01 12:00:00 CEST", "2024-07-01 10:00", 2),
        ("Mon Jan 01 2024 12:00:00 GMT+0100 (Central European Standard Time)", "2024-01-01 11:00", 1),
        ("Mon Jan  1 12:00:00 PST 2024", "2024-01-01 20:00", -8),
        ("Mon Jan  1 01:00:00 PM EST 2024", "2024-01-01 18:00", -5),
        ("Mon, 01 Jan 2024 12:00:00 GMT", "2024-01-01 12:00", 0),
        ("Mon, 01 Jan 2024 12:00:00 -0330", "2024-01-01 15:30", -3.5),
        ("2024-01-01 12:00:00 +0000 UTC", "2024-01-01 12:00", 0),
        ("2024-01-01 12:00:00.123456789 +0800 CST m=+0.01", "2024-01-01 04:00:00.123456", 8),
        ("2024-01-01 12:00:00 +0300 +03", "2024-01-01 09:00", 3),
        ("2024-01-01T12:00:00+01:00[Europe/Paris]", "2024-01-01 11:00", 1),
        ("2024-01-01T12:00:00Z[UTC]", "2024-01-01 12:00", 0),
        ("2024-07-01T12:00:00[Europe/Paris]", "2024-07-01 10:00", 2),
        ("2024-07-01 12:00:00 America/New_York", "2024-07-01 16:00", -4),
        ("2024-01-01t12:00:00z", "2024-01-01 12:00", 0),
        ("[10/Oct/2000:13:55:36 -0700]", "2000-10-10 20:55:36", -7),
        ("2016-12-31T23:59:60Z", "2017-01-01 00:00", 0),
        ("2016-12-31T23:59:60.5Z", "2017-01-01 00:00:00.5", 0),
        ("2024-01-01 12:00:00,250", "2024-01-01 12:00:00.25", 0),
        ("2024/05/01 10:00:00.250", "2024-05-01 10:00:00.25", 0),
        ("13/05/2024 00:00:00", "2024-05-13", 0),
        ("5/13/2024 00:00:00.490", "2024-05-13 00:00:00.49", 0),
        ("5/13/2024, 12:30:00 AM", "2024-05-13 00:30", 0),
        ("05/05/2024", "2024-05-05", 0),
        ("13-May-2024 10:00", "2024-05-13 10:00", 0),
        ("20240101", "2024-01-01", 0),
        (20240101, "2024-01-01", 0),
        (202401011230, "2024-01-01 12:30", 0),
        ("20240101120000", "2024-01-01 12:00", 0),
        (20240101120000, "2024-01-01 12:00", 0),
        ("20240101120000250", "2024-01-01 12:00:00.25", 0),
        ("20240101T120000 GMT+0100", "2024-01-01 11:00", 1),
        ("20240101 120000", "2024-01-01 12:00", 0),
    ],
)
@pytest.mark.parametrize("count", [1, 3])
def test_a_spelling_gives_its_moment_and_its_offset(time, expected, hours_ahead, count):
    table = read([time] * count)
    assert table.seconds == pytest.approx([utc(expected)] * count, abs=1e-6, rel=0)
    assert (0 if table.offsets is None else table.offsets[-1]) == hours_ahead * 3600


@pytest.mark.parametrize("zone", ["CST", "IST", "XYZT"])
def test_a_zone_that_is_not_certain_is_never_taken_for_utc(zone):
    rejected = read([f"2024-01-01 12:00:00 {zone}"] * 3).rejected
    assert [index for index, _ in rejected] == [0, 1, 2]
    assert f"{zone!r}" in rejected[0][1]
    assert "`timezone`" in rejected[0][1]


@pytest.mark.parametrize(("place", "hour"), [("America/Chicago", "18:00"), ("Asia/Shanghai", "04:00")])
@pytest.mark.parametrize("time_format", [None, "%Y-%m-%d %H:%M:%S %Z"])
def test_the_timezone_settles_an_abbreviation(place, hour, time_format):
    table = read(["2024-01-01 12:00:00 CST"], timezone=place, time_format=time_format)
    assert table.seconds.tolist() == [utc(f"2024-01-01 {hour}")]


def test_seconds_of_uptime_are_not_taken_for_dates_on_the_way():
    ticks = list(range(20_240_098, 20_240_105))
    assert read(ticks).seconds.tolist() == ticks


@pytest.mark.parametrize(("proof", "expected"), [("31/05/2024", "2024-06-01"), ("05/31/2024", "2024-01-06")])
def test_the_order_of_day_and_month_is_remembered_once_proved(proof, expected, tmp_path):
    monitor = timed()
    assert len(read(["01/06/2024", proof], monitor).rejected) == 1
    assert read(["01/06/2024"], reloaded(monitor, tmp_path)).seconds.tolist() == [utc(expected)]


@pytest.mark.parametrize(
    "rest",
    ["", " 00:00", " 00:00:00.000", " 00:00:00,000", ", 12:00:00 AM", " 12:00AM", "T00:00:00Z", " 01:00:00 +0100",
     " 01:00:00 CET"],
)  # fmt: skip
@pytest.mark.parametrize("date", ["02/01/2024", "2-1-24"])
def test_the_advice_for_an_ambiguous_date_works(date, rest):
    [(_, cause)] = read([date + rest]).rejected
    formats = re.findall(r"'([^']+)'", cause.partition("`time_format`")[2])
    seconds = [read([date + rest], time_format=time_format).seconds.item() for time_format in formats]
    assert seconds == [utc("2024-01-02"), utc("2024-02-01")]


@pytest.mark.parametrize(
    ("spelling", "time_format"), [("%H:%M:%S", None), ("%I:%M:%S %p", None), ("%H.%M", "%H.%M")], ids=str
)
def test_bare_clock_times_pass_midnight_and_a_restart(spelling, time_format, tmp_path):
    minutes = [0, 50, 110, 130, 119, 140, 800, 1500, 1600]  # with one late record, just across midnight
    times = [f"{datetime(2024, 1, 1, 22) + timedelta(minutes=minute):{spelling}}" for minute in minutes]
    monitor = timed(time_format=time_format)
    seconds = [*read(times[:3], monitor).seconds, *read(times[3:], reloaded(monitor, tmp_path)).seconds]
    assert [(second - seconds[0]) / 60 for second in seconds] == minutes


@pytest.mark.parametrize("night", ["2024-03-30 22:00", "2024-10-26 22:00"])
@pytest.mark.parametrize("spelling", ["%Y-%m-%d %H:%M:%S", "%d.%m.%Y %H:%M", "%Y%m%d%H%M%S"])
def test_times_without_a_zone_follow_the_timezone_through_clock_changes(night, spelling):
    seconds = [utc(night) + 600 * step for step in range(40)]
    local = [datetime.fromtimestamp(second, PARIS) for second in seconds]
    table = read([f"{moment:{spelling}}" for moment in local], timezone="Europe/Paris")
    assert table.seconds.tolist() == seconds
    assert table.offsets.tolist() == [moment.utcoffset().total_seconds() for moment in local]


def test_offsets_are_the_timezones_or_else_the_times_own():
    times = ["2024-01-01T12:00:00-05:00", "2024-07-01T12:00:00-04:00"]
    assert read(times).offsets.tolist() == [-5 * 3600, -4 * 3600]
    for spelt in (times, [utc("2024-01-01"), utc("2024-07-01")]):
        assert read(spelt, timezone="Europe/Paris").offsets.tolist() == [3600, 7200]
    assert read(["2024-01-01T12:00:00Z", "2024-01-01T12:00:01Z"]).offsets is None


@pytest.mark.parametrize("time", ["2024/05/01 10:00:00.250", "13/05/2024 00:00", "09:00:00", "09:00:00 AM"])
def test_a_time_is_found_by_its_form(time):
    monitor = Monitor()
    monitor.process([{"version": "1.2.2024", "at": time, "x": 1}])
    assert monitor.time_field == "at"
