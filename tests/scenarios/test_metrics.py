"""Streams whose right result nobody would dispute, under the metrics preset."""

from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from stream_ocsvm import Monitor
from tests.scenarios.metrics import DAY, HOUR, MINUTE, MONDAY, PRESET, WEEK, Run, between, clock, job, traffic


@pytest.fixture(params=[0, 1])
def rng(request):
    return np.random.default_rng(request.param)


@pytest.mark.parametrize("step", [1, 15, 300, HOUR])
@pytest.mark.parametrize("fields", [1, 20])
def test_noise_is_quiet_from_the_start_and_a_spike_pages(rng, step, fields):
    t = clock(4000 * step, step)
    values = rng.normal(50, 2, (len(t), fields))
    values[3500, 0] += 24
    run = Run(t, values)
    assert len(run.pages(t[3500], step)) == 1
    assert len(run.days()) <= 3


def test_one_field_of_a_hundred_is_found(rng):
    t = clock(3000 * 300, 300)
    values = rng.normal(size=(len(t), 100))
    values[2500:2512, 7] += 10
    run = Run(t, values)
    assert [page["because"][0]["feature"] for page in run.pages(t[2500], 900)] == ["f7"]
    assert len(run.days()) <= 4


@pytest.mark.parametrize("step", [120, 420, 900, HOUR])
def test_weekends_are_learned_and_a_weekday_like_one_pages(rng, step):
    t = clock(5 * WEEK, step)
    values, fault = traffic(t, rng), 4 * WEEK + 2 * DAY + 12 * HOUR
    values[between(t, fault, 2 * HOUR)] *= 0.3
    run = Run(t, values)
    assert [page["outcome"] for page in run.pages(fault, 2 * step)] == ["recovered"]
    assert len(run.days(2 * WEEK)) <= 3


@pytest.mark.parametrize(("step", "length"), [(60, 300), (300, 600), (300, 2 * HOUR), (HOUR, HOUR)])
@pytest.mark.parametrize("looseness", [0, 20 * MINUTE])
def test_a_nightly_job_is_quiet_and_is_missed_when_skipped(rng, step, length, looseness):
    t = clock(3 * WEEK, step)
    starts = np.arange(21) * DAY + 2 * HOUR + rng.uniform(-looseness, looseness, 21)
    run = Run(t, job(t, rng, np.delete(starts, 17), length))
    skipped = 17 * DAY + 2 * HOUR - looseness
    [page] = run.pages(skipped, 30 * MINUTE + 5 * looseness + 2 * step)
    assert page["because"][0]["value"] < 20 < page["because"][0]["expected"]
    assert len(run.days(WEEK)) <= 2


@pytest.mark.parametrize(
    "starts",
    [
        np.arange(5 * 7 * 24) * HOUR + 900,
        np.arange(5) * WEEK + 6 * DAY + 3 * HOUR,
        np.array([day * DAY + 22 * HOUR for day in range(35) if day % 7 < 5]),
    ],
    ids=["hourly", "weekly", "on weekdays"],
)
def test_other_schedules_are_learned_too(rng, starts):
    t = clock(5 * WEEK, 300)
    run = Run(t, job(t, rng, starts[:-1] if len(starts) < 30 else np.delete(starts, -5), 600))
    assert len(run.pages(starts[-1 if len(starts) < 30 else -5], 40 * MINUTE)) == 1
    assert len(run.days(3 * WEEK)) <= 2


def test_a_job_hides_nothing_at_other_times(rng):
    t = clock(2 * WEEK, 300)
    values = job(t, rng, np.arange(14) * DAY + 2 * HOUR, 600)
    values[t == 12 * DAY + 12 * HOUR] += 15
    assert Run(t, values).days(WEEK) == [12.5]


def test_a_job_that_is_taken_off_the_schedule_stops_paging(rng):
    t = clock(6 * WEEK, 300)
    run = Run(t, job(t, rng, np.arange(21) * DAY + 2 * HOUR, 600))
    assert 1 <= len(run.days(WEEK)) <= 4
    assert not run.days(4 * WEEK)


def test_a_daily_reset_is_quiet_and_pages_when_it_fails(rng):
    t = clock(3 * WEEK, 300)
    values = np.cumsum(rng.gamma(4, size=(21, 288)), axis=1)
    values[18] += values[17, -1]
    run = Run(t, values.ravel())
    assert len(run.pages(18 * DAY, HOUR)) == 1
    assert len(run.days(WEEK)) <= 3


def test_noise_is_judged_by_its_hour(rng):
    t = clock(2 * WEEK, 300)
    values = rng.normal(500, np.where(between(t % DAY, 9 * HOUR, 8 * HOUR), 20, 2))
    values[t == 12 * DAY + 3 * HOUR] = 530
    run = Run(t, values)
    assert run.pages(12 * DAY + 3 * HOUR, 300)
    assert len(run.days(WEEK)) <= 3


@pytest.mark.parametrize("step", [15, 300, HOUR])
def test_a_trend_is_quiet_and_hides_no_dip(rng, step):
    t = clock(3000 * step, step)
    values = rng.normal(1000 + 0.5 * np.arange(len(t)), 5)
    values[2500:2505] -= 100
    run = Run(t, values)
    assert [page["outcome"] for page in run.pages(t[2500], step)] == ["recovered"]
    assert len(run.days()) <= 2


@pytest.mark.parametrize(
    "make",
    [
        lambda t, rng: np.floor(40 + t / (1.5 * DAY)),
        lambda t, rng: np.round(rng.normal(7, 0.25, len(t))),
        lambda t, rng: rng.poisson(0.02, len(t)),
        lambda t, rng: rng.poisson(0.5, len(t)),
        lambda t, rng: np.cumsum(rng.exponential(size=len(t))),
        lambda t, rng: MONDAY + t + rng.uniform(0, 0.01, len(t)),
        lambda t, rng: 8e9 + 4096 * np.cumsum(rng.integers(-20, 21, len(t))),
        lambda t, rng: t % 5100 + rng.normal(0, 20, len(t)),
        lambda t, rng: np.full(len(t), 0.1) * 3 + rng.choice([0, 1e-16], len(t)),
    ],
    ids=["whole percent", "coarse", "sparse", "few", "disk", "a clock", "wandering", "sawtooth", "rounding"],
)
def test_everyday_gauges_are_quiet(rng, make):
    t = clock(3 * WEEK, 300)
    assert len(Run(t, make(t, rng)).days(3 * DAY)) <= 4  # six in four weeks


@pytest.mark.parametrize("step", [1, 15, 300])
@pytest.mark.parametrize("outage", [(50, 3), (0, 0), (6.5, 0.1)], ids=["high", "dead", "slight"])
@pytest.mark.parametrize("apart", [3 * HOUR, DAY])
def test_each_outage_of_an_hour_is_one_prompt_incident_that_recovers(step, outage, apart):
    rng, first = np.random.default_rng(step), max(3000 * step, 2 * HOUR if apart < DAY or step == 1 else 3 * DAY)
    starts = first + np.arange(3 if apart < DAY else 2) * (apart if step > 1 else 2 * HOUR)
    t = clock(starts[-1] + 3 * HOUR, step)
    values = rng.normal(5, 0.1, len(t))
    for start in starts:
        values[between(t, start, HOUR)] = rng.normal(*outage, HOUR // step)
    run = Run(t, values)
    for start in starts:
        [page] = run.pages(start, 2 * HOUR)
        assert run.start_of(page) <= start + step
        assert abs(run.end_of(page) - (start + HOUR)) <= 3 * step
        assert page["outcome"] == "recovered"


def test_an_outage_pages_however_often_it_comes(rng):
    t = clock(2 * WEEK, 300)
    values, starts = rng.normal(5, 0.1, len(t)), 4 * DAY + np.arange(10) * 19 * HOUR
    for start in starts:
        values[between(t, start, HOUR)] += 10
    run = Run(t, values)
    assert [[page["alerts"] for page in run.pages(start, 300)] for start in starts] == [[12]] * 10


def test_a_service_that_is_down_pages_each_time():
    t = clock(2 * DAY, 60)
    values = np.ones(len(t))
    for start in (10, 20, 30):
        values[between(t, start * HOUR, 20 * MINUTE)] = 0
    assert [page["alerts"] for page in Run(t, values).pages()] == [20, 20, 20]


@pytest.mark.parametrize("step", [120, 300, HOUR])
@pytest.mark.parametrize(
    "change", [lambda x: x + 1500, lambda x: x * 2, lambda x: x * 0], ids=["by an amount", "by a factor", "to idle"]
)
@pytest.mark.parametrize("is_seasonal", [False, True])
def test_a_lasting_shift_is_one_incident_with_no_echo(step, change, is_seasonal):
    rng, t, shift = np.random.default_rng(step), clock(7 * WEEK, step), 3 * WEEK + DAY + 10 * HOUR
    values = traffic(t, rng, weekend=1) if is_seasonal else rng.normal(500, 20, len(t))
    run = Run(t, np.where(t >= shift, change(values), values))
    [page] = run.pages(shift, step)
    # Twenty hourly records reach into the night, when a change by a factor is too small to tell.
    assert page["outcome"] == "new_normal" or (is_seasonal and step == HOUR)
    assert len(run.days(shift)) <= 2
    is_dead = not change(1.0)
    assert run.alerts[t > shift + max(DAY if is_dead else 6 * HOUR, 24 * step)].mean() < 0.002


def test_the_recovery_from_an_outage_that_was_adopted_does_not_page(rng):
    t = clock(WEEK, 300)
    values = np.where(between(t, 5 * DAY, 9 * HOUR), 10, rng.normal(50, 2, len(t)))
    assert Run(t, values).days(5 * DAY) == [5.0]


def test_an_outage_has_no_echo_a_day_or_a_week_later(rng):
    t = clock(4 * WEEK, 300)
    values = traffic(t, rng)
    values[between(t, 2 * DAY + 11 * HOUR, 2 * HOUR)] = 0
    run = Run(t, values)
    assert not [day for day in (3, 9, 16, 23) if run.pages(day * DAY + 10 * HOUR, 4 * HOUR)]


@pytest.mark.parametrize("step", [15, 300])
@pytest.mark.parametrize(("factor", "word"), [(0, "steadier"), (0.1, "steadier"), (3, "noisier")])
def test_a_flatline_or_a_change_of_variance_is_found(rng, step, factor, word):
    t = clock(4100 * step, step)
    wobble = rng.normal(0, 2, len(t))
    wobble[4000:] *= factor
    monitor = Monitor(**PRESET)
    records = [{"time": MONDAY + at, "load": 50 + x} for at, x in zip(t.tolist(), wobble.tolist(), strict=True)]
    alerts = [line for line in monitor.process(records).events if line["source"]["line"] > 4000]
    assert alerts[0]["source"]["line"] <= 4040
    assert any(word in line["because"][0].get("text", "") for line in alerts)


@pytest.mark.parametrize("first_day", ["2024-03-04", "2024-09-30"], ids=["spring", "autumn"])
@pytest.mark.parametrize("is_told", [False, True], ids=["own offset", "timezone"])
def test_a_clock_change_pages_nobody(first_day, is_told):
    rng, zone = np.random.default_rng(0), ZoneInfo("Europe/Berlin")
    t = clock(6 * WEEK, 600)
    start = datetime.fromisoformat(first_day).replace(tzinfo=zone).timestamp()
    moments = [datetime.fromtimestamp(start + at, zone) for at in t.tolist()]
    hour = np.array([moment.hour + moment.minute / 60 for moment in moments])
    values = rng.normal(np.where(between(hour, 9, 8), 500, 100) + 900 * between(hour, 5, 0.3), 10)
    times = (start + t).tolist() if is_told else [moment.isoformat() for moment in moments]
    run = Run(t, values, times, timezone="Europe/Berlin" if is_told else None)
    assert not run.days(26 * DAY, 10 * DAY)


@pytest.mark.parametrize("gap", [20 * MINUTE, 7 * HOUR, 3.4 * DAY])
def test_gaps_and_lost_records_page_nobody(rng, gap):
    t = clock(5 * WEEK, 300)
    t = t[~between(t, 3 * WEEK + 5 * HOUR, gap) & (rng.random(len(t)) > 0.1)]
    t = t + rng.uniform(0, 20, len(t))
    run = Run(t, traffic(t, rng) + job(t, rng, np.arange(35) * DAY + 2 * HOUR, 900))
    assert not run.days(3 * WEEK + 5 * HOUR + gap, 6 * HOUR)
    assert len(run.days(2 * WEEK)) <= 3


def test_one_wrong_date_loses_no_season(rng):
    t = clock(4 * WEEK, 300)
    times = (MONDAY + t).tolist()
    times[3 * 7 * 288] = 4_070_908_800
    assert len(Run(t, traffic(t, rng), times).days(3 * WEEK)) <= 2


@pytest.mark.parametrize("at", [0, 5, 30, 1000])
@pytest.mark.parametrize("glitch", [1e12, -1e300])
def test_a_glitch_hides_nothing_after_it(at, glitch):
    t = clock(2000 * 60, 60)
    values = np.random.default_rng(at).normal(50, 2, len(t))
    values[at], values[1500] = glitch, 75
    run = Run(t, values)
    assert run.pages(t[1500], 60)
    assert run.alerts.sum() <= 6


def test_a_counter_is_watched_as_its_rate_across_restarts(rng):
    t = clock(2 * WEEK, 300)
    rate = traffic(t, rng, weekend=1)
    rate[between(t, 12 * DAY + 12 * HOUR, HOUR)] = 0
    total = np.cumsum(rate * 300)
    total[3000:] -= total[2999]
    run = Run(t, total, counters="f0")
    assert run.days(WEEK) == [12.5]
    assert run.pages(WEEK)[0]["because"][0]["aspect"] == "rate"


def test_records_with_no_time_count_a_minute_apart(rng):
    t = clock(4000 * 60, 60)
    values = rng.normal(50, 2, len(t))
    values[2000:2060] += 40
    values[3000:] += 40
    run = Run(t, values, times=[])
    assert [(page["alerts"], page["outcome"]) for page in run.pages() if page["alerts"] > 3] == [
        (60, "recovered"),
        (240, "new_normal"),
    ]


def test_new_keys_keep_to_their_alert_rate(rng):
    t = clock(2 * DAY, 120)
    waves = [100 + 20 * np.sin(2 * np.pi * (t / DAY + rng.random())) + rng.normal(0, 3, len(t)) for _ in range(20)]
    assert sum(len(Run(t, wave, alert_rate="1/week").pages()) for wave in waves) <= 0.75 * 20
