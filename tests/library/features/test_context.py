"""Each aspect against pandas or plain arithmetic, through the transformer, and the views built on them."""

import math

import numpy as np
import pandas as pd
import pytest

from stream_ocsvm import Monitor, SettingsError, TimeContext

START, HOUR, DAY = 1_700_006_400, 3600, 86_400  # a midnight in UTC
NOISE = np.random.default_rng(0).normal(10, 1, 400)


def series(aspect, values, times=None, **settings):
    """The aspect at each value, NaN where there is none."""
    context = TimeContext([aspect], time=None if times is None else "t", **settings)
    found = []
    for index, value in enumerate(values):
        record = {"x": value} if times is None else {"x": value, "t": START + times[index]}
        context.learn_one(record)
        found.append(next(iter(context.transform_one(record).values()), math.nan))
    return np.array(found)


def smoothed(values, horizon):
    return pd.Series(values).ewm(alpha=1 / horizon, ignore_na=True).mean()


@pytest.mark.parametrize("horizon", [1, 4, 100])
@pytest.mark.parametrize(
    ("kind", "oracle"),
    [
        ("mean", smoothed),
        ("spread", lambda values, n: smoothed(pd.Series(values).diff().abs(), n)),
        ("deviation", lambda values, n: values - smoothed(values, n).shift()),
        ("change", lambda values, n: pd.Series(values).diff(n)),
        ("lag", lambda values, n: pd.Series(values).shift(n)),
    ],
)
def test_an_aspect_matches_pandas(kind, oracle, horizon):
    found = series(f"{kind}:{horizon}", NOISE)
    known = np.isfinite(found)
    assert known[horizon + 1 :].all()
    assert found[known] == pytest.approx(oracle(NOISE, horizon)[known].tolist())


def test_a_mean_is_withheld_until_it_has_some_records_behind_it():
    assert np.isnan(series("mean:64", NOISE)[:24]).all()


def test_a_mean_over_a_duration_weighs_records_by_their_age():
    times = np.random.default_rng(1).integers(1, 50, len(NOISE)).cumsum()
    weights = np.exp((times - times[-1]) / 300)
    assert series("mean:5m", NOISE, times.tolist())[-1] == pytest.approx(np.average(NOISE, weights=weights))


def test_a_long_gap_counts_as_one_horizon():
    times = list(range(0, 1000, 10))
    after = [series("mean:5m", NOISE[:101], [*times, 990 + gap])[-1] for gap in (300, DAY)]
    assert after[0] == after[1]


def test_late_and_repeated_records_count_but_do_not_move_the_clock():
    times = list(range(0, 1000, 10))
    late, repeated = (series("mean:5m", NOISE[:102], [*times, time, 1000])[-1] for time in (5, 990))
    assert late == repeated != series("mean:5m", np.delete(NOISE[:102], 100), [*times, 1000])[-1]


def test_a_missing_value_has_no_aspect_and_changes_nothing():
    gappy = series("mean:8", [*NOISE[:50], None, math.inf, *NOISE[50:]])
    assert np.isnan(gappy[50:52]).all()
    np.testing.assert_array_equal(np.delete(gappy, [50, 51]), series("mean:8", NOISE))


def test_a_mean_soon_forgets_a_wild_value():
    assert series("mean:8", [*NOISE[:50], 1e300, *NOISE[:120]])[-1] == pytest.approx(10, abs=1.5)


def test_a_mean_returns_soon_after_an_outage_but_stays_with_a_shift():
    noise, step = np.random.default_rng(4).normal(0, 1, 1400), np.arange(1400)
    outage, shift = (series("mean:64", noise + 15 * ((step >= 1000) & (step < end))) for end in (1030, 1400))
    assert outage[1029] > 5
    assert np.abs(outage[1080:]).max() < 0.4
    assert shift[1000:] == pytest.approx(smoothed(noise + 15 * (step >= 1000), 64)[1000:].tolist())


@pytest.mark.parametrize("level", [0.0, 99.9])
@pytest.mark.parametrize("length", [1, 20], ids=["blip", "outage"])
@pytest.mark.parametrize(
    ("aspect", "lingers"),
    [("mean:16", 20), ("spread:16", 20), ("deviation:16", 20), ("daily:16", 20), ("settled:8", 33)],
)
def test_an_aspect_of_a_still_field_returns_exactly_to_where_it_was(aspect, lingers, length, level):
    values = np.full(1400, level)
    values[1000 : 1000 + length] += 30
    found = series(aspect, values, list(range(0, 1400 * 600, 600)))
    assert found[1000] > found[999]
    assert set(found[1000 + length + lingers :]) == {found[999]}


def test_an_outage_has_no_echo_next_day_but_a_lasting_change_is_taken_in():
    hours = np.arange(10 * 24)
    outage, change = (
        series("daily", 50.0 * ((hours >= 5 * 24) & (hours < end * 24)), (HOUR * hours).tolist()) for end in (6, 10)
    )
    assert set(outage[5 * 24 : 6 * 24]) == set(change[5 * 24 : 8 * 24]) == {50}
    assert set(outage[6 * 24 :]) == set(change[8 * 24 :]) == {0}


def test_a_counter_becomes_a_rate_per_second_and_skips_resets_and_repeats():
    rates = series("value", [100, 160, 170, 220, 5, 35], [0, 60, 60, 90, 120, 150], counters=["x"])
    np.testing.assert_array_equal(rates, [math.nan, 1, math.nan, 2, math.nan, 1])


def test_without_times_a_counter_becomes_a_rise_per_record():
    np.testing.assert_array_equal(series("value", [1, 4, 4, 0, 2], counters=["x"]), [math.nan, 3, 0, math.nan, 2])


@pytest.mark.parametrize(("aspect", "season"), [("daily", 24), ("weekly", 168)])
def test_a_season_is_taken_out_once_it_has_been_seen(aspect, season):
    values = np.tile(NOISE[:season], 3)
    values[-1] += 5
    residuals = series(aspect, values, [HOUR * hour for hour in range(len(values))])
    assert np.isnan(residuals[:season]).all()
    assert residuals[season:] == pytest.approx([0] * (2 * season - 1) + [5])


def test_a_settled_mean_keeps_showing_a_steady_fields_step():
    values = np.random.default_rng(2).normal(0, 1, 1300) + 3 * (np.arange(1300) >= 1000)
    assert series("settled:8", values)[1030:].min() > 1.5


def test_a_settled_mean_follows_a_drifting_field():
    values = np.random.default_rng(2).normal(0, 0.05, 1500) + 0.01 * np.arange(1500)
    assert np.abs(series("settled:8", values)[500:]).max() < 0.2


@pytest.mark.parametrize(
    ("view", "message"),
    [("maen:8", "Did you mean 'mean'"), ("mean", "mean:8"), ("lag:2h", "1 to 1024"), ("value:3", "no horizon")],
)
def test_a_wrong_view_says_how_to_write_it(view, message):
    with pytest.raises(SettingsError, match=message):
        Monitor(views=view)


def busy_hosts():
    rng = np.random.default_rng(3)
    return [
        {"time": START + 300 * step, "host": host, "load": rng.normal() + 9 * (step == 900), "sent": 50 * step + host}
        for step in range(1000)
        for host in range(3)
    ]


def test_verdicts_with_context_survive_any_batching_and_a_reload(tmp_path):
    settings = {"key": "host", "counters": "sent", "views": "value+lag:2,mean:1h+spread:8,daily:4,settled:4"}
    records = busy_hosts()
    whole = Monitor(**settings).process(records, emit="all").events
    monitor, parts = Monitor(**settings), []
    for start in range(0, len(records), 131):
        parts += monitor.process(records[start : start + 131], emit="all").events
        monitor.save(tmp_path / "state")
        monitor = Monitor.load(tmp_path / "state")
    assert parts == whole
    assert all(event["alert"] for event in whole[2700:2703])


def test_each_key_has_a_past_of_its_own():
    settings = {"key": "host", "counters": "sent", "views": "change:1,mean:8"}
    records = busy_hosts()
    together, alone = (Monitor(**settings).process(given).score for given in (records, records[1::3]))
    np.testing.assert_array_equal(together[1::3], alone)
