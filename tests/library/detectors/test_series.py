"""What pages when a key is a host, and what the page says."""

import numpy as np
import pytest

from stream_ocsvm import Monitor, SettingsMismatch
from tests.library.detectors.hosts import at, columns, host, incidents, leader, lines_of, nth, series, told
from tests.library.samples import reloaded


@pytest.fixture(params=range(2))
def rng(request):
    return np.random.default_rng(request.param)


def with_one(rng, name, values, counters=(), **labels):
    return host(rng, scrapes=len(values)) | {series(name, counters, job="node", instance="a", **labels): values}


def test_a_fault_in_many_series_is_one_incident_of_its_host_led_by_the_worst(rng):
    values = host(rng, "a", 30) | host(rng, "b", 30)
    for number in range(9):
        nth(values, number)[400:425] += 500 if number == 4 else 70
    (line,) = incidents(values)
    assert (line["key"], line["labels"]) == ("instance=a,job=node", {"job": "node", "instance": "a"})
    assert (at(line), at(line, "ended"), line["outcome"]) == (400, 424, "recovered")
    shares = [reason["share"] for reason in line["because"]]
    assert (leader(line), line["because"][0]["moved"], len(shares)) == ("metric_4", 9, 5)
    assert shares == sorted(shares, reverse=True)


def test_one_series_is_found_among_thousands_whose_noise_is_quiet():
    values = host(np.random.default_rng(0), metrics=1500, scrapes=300)
    nth(values, 777)[270:280] *= 2
    assert told(incidents(values)) == [(270, "metric_777")]


@pytest.mark.parametrize(
    ("name", "counters", "usual", "factor", "text"),
    [
        ("memory_bytes", (), 210 * 2**20, 16.5, " is 3.38 GiB, expected 210 MiB"),
        ("wait_seconds", (), 0.02, 100, " is 2 s, expected 20 ms"),
        ("errors_ratio", (), 0.01, 30, " is 30%, expected 1%"),
        ("sent_bytes_total", ["value"], 2048, 1024, " is 2 MiB/s, expected 2 KiB/s"),
        ("queue", (), 12, 1000, " is 12,000, expected 12"),
    ],
)
def test_a_reason_names_the_series_with_its_labels_and_in_its_unit(name, counters, usual, factor, text):
    level = np.where(np.arange(200) < 150, usual, usual * factor)
    values = with_one(np.random.default_rng(0), name, 60 * level.cumsum() if counters else level, counters, disk="sda")
    (reason,) = incidents(values)[0]["because"]
    assert reason["text"].startswith(f'{name}{{disk="sda"}}{text}')
    assert (reason["metric"], reason["labels"], reason.get("rate", False)) == (name, {"disk": "sda"}, bool(counters))
    assert (reason["value"], reason["expected"]) == pytest.approx((usual * factor, usual))


def test_a_series_that_stays_odd_hides_no_new_fault_however_much_smaller(rng):
    values = host(rng)
    nth(values, 0)[300:] *= 50
    nth(values, 1)[400:420] *= 2
    first, second = incidents(values)
    assert (at(first), leader(first), leader(second)) == (300, "metric_0", "metric_1")
    assert 400 <= at(second) <= 410
    assert first["outcome"] == "superseded"
    assert second["type"] != "incident_closed", "the first fault goes on"


def test_a_lesser_fault_that_soon_follows_is_an_update_that_names_it(rng):
    values = host(rng)
    nth(values, 0)[300:] *= 50
    nth(values, 1)[312:340] *= 3
    lines = lines_of(Monitor(), columns(values))
    assert len({line["incident"] for line in lines}) == 1
    assert [312 <= at(line, "time") < 322 for line in lines if leader(line) == "metric_1"] == [True]


def test_at_fast_scrapes_a_fault_some_minutes_later_is_another(rng):
    values = host(rng)
    nth(values, 0)[300:] *= 50
    nth(values, 1)[420:460] *= 4
    assert list(map(leader, incidents(values, step=1))) == ["metric_0", "metric_1"]


def test_a_series_that_recovers_while_another_stays_odd_can_page_again(rng):
    values = host(rng)
    nth(values, 0)[300:] *= 5
    nth(values, 1)[np.r_[300:310, 420:440]] *= 5
    _, again = incidents(values)
    assert leader(again) == "metric_1"
    assert 420 <= at(again) <= 425


def test_a_leak_that_is_slow_to_leave_its_range_pages(rng):
    values = host(rng, scrapes=900)
    nth(values, 0)[700:] += 1.5 * np.arange(200)
    assert [leader(line) for line in incidents(values)] == ["metric_0"]


def test_frequent_spikes_page_ever_less_but_a_lasting_fault_still_does(rng):
    values = host(rng, scrapes=1500)
    nth(values, 0)[200:1300:50] *= 1.8
    nth(values, 0)[1400:1440] *= 1.8
    *spikes, fault = map(at, incidents(values))
    assert len(spikes) <= 3
    assert 1400 <= fault <= 1415  # the spikes have also widened its usual range


def small_move(rng):
    free = 9e6 + rng.integers(-3, 4, 1800)
    free[1700:] -= 9000
    return with_one(rng, "files_free", free)


def withheld(values, step=60, **settings):
    return {row: cause for row, (_, cause) in Monitor(**settings).process(columns(values, step=step)).withheld.items()}


def test_a_move_too_small_to_matter_pages_only_if_a_tolerance_says_that_it_matters(rng):
    assert not incidents(small_move(rng))
    assert withheld(small_move(rng))[1700] == "small"
    assert [leader(line) for line in incidents(small_move(rng), tolerance="files_free=1000")] == ["files_free"]


@pytest.mark.parametrize(("name", "large", "small"), [("_bytes", 8e9, 2e6), ("_seconds_total", 1, 0.004)])
def test_a_few_megabytes_or_ticks_are_too_small_beside_the_hosts_other_series(rng, name, large, small):
    def one(prefix, rate):
        is_counter = name.endswith("_total")
        return {series(prefix + name, ["value"] * is_counter, instance="a"): 60 * rate.cumsum() if is_counter else rate}

    alone = one("minor", rng.normal(small, small / 50, 300) * np.where(np.arange(300) < 250, 1, 4))
    assert len(incidents(alone)) == 1
    assert not incidents(alone | one("major", rng.normal(large, large / 100, 300)))


@pytest.mark.parametrize(
    "settings", [{"tolerance": "metric_3=500"}, {"tolerance": "metric_*=400%"}, {"direction": "metric_3=down"}]
)
def test_tolerance_and_direction_name_a_metric(rng, settings):
    values = host(rng)
    nth(values, 3)[400:410] *= 4
    assert not incidents(values, **settings)
    assert withheld(values, **settings)[400] == "tolerance"


def test_a_blip_of_seconds_does_not_page_and_a_minute_does(rng):
    values = host(rng)
    nth(values, 0)[300] *= 4
    nth(values, 1)[400:404] *= 4
    assert [leader(line) for line in incidents(values, step=15)] == ["metric_1"]
    assert withheld(values, step=15)[300] == "brief"


def test_a_fault_that_has_paged_pages_again(rng):
    healthy = np.ones(700)
    healthy[np.r_[300:315, 420:435, 540:555]] = 0
    assert len(incidents(with_one(rng, "healthy", healthy))) == 3


def test_a_series_that_never_changed_pages_for_a_change_that_lasts_three_scrapes(rng):
    errors, healthy = np.zeros(500), np.ones(500)
    errors[300:320], healthy[np.r_[150, 420:430]] = 600, 0
    values = with_one(rng, "errors_total", errors.cumsum(), ["value"]) | {
        series("ok", job="node", instance="a"): healthy
    }
    rise, fall = incidents(values)
    assert (at(rise), leader(rise), leader(fall)) == (302, "errors_total", "ok")
    assert 422 <= at(fall) < 430


@pytest.mark.parametrize(
    ("count", "factor", "minutes", "severity"),
    [(1, 20, 2, "warning"), (1, 1.8, 20, "warning"), (1, 20, 20, "critical"), (8, 2.5, 20, "critical")],
    ids=["brief", "modest", "large", "broad"],
)
def test_critical_takes_a_move_that_is_large_or_broad_and_lasts(rng, count, factor, minutes, severity):
    values = host(rng)
    for number in range(count):
        nth(values, number)[400 : 400 + minutes] *= factor
    opened, *_, closed = lines_of(Monitor(), columns(values))
    assert (opened["severity"], closed["severity"]) == ("warning", severity)


def test_a_lower_alert_rate_asks_for_more(rng):
    values = host(rng)
    nth(values, 0)[400:402] += 70
    assert [len(incidents(values, **rate)) for rate in ({}, {"preset": "metrics"}, {"alert_rate": "1/60d"})] == [
        1,
        1,
        0,
    ]


def test_an_untyped_series_that_only_counts_is_watched_by_its_rate(rng):
    rate = rng.poisson(6000, 500)
    rate[400:420] //= 10
    total = 1e9 + rate.cumsum()
    total[250:] -= total[249]  # a restart
    (line,) = incidents(with_one(rng, "questions", total, None))
    assert (at(line), line["because"][0]["rate"]) == (400, True)
    assert line["because"][0]["expected"] == pytest.approx(100, rel=0.05)
    for counters, settings in ((None, {"counters": "!questions"}), ((), {})):
        assert "rate" not in incidents(with_one(rng, "questions", total, counters), **settings)[0]["because"][0]


def test_an_untyped_gauge_that_begins_by_rising_is_known_by_its_first_fall(rng):
    sessions = rng.normal(1000, 20, 500).round()
    sessions[:40], sessions[400:420] = 1000 - 3 * np.arange(40)[::-1], 5
    values = with_one(rng, "sessions", sessions, None)
    (line,) = incidents(values)
    assert (at(line), line["because"][0]["value"]) == (400, 5)
    assert lines_of(Monitor(), columns(values), "all", 7) == lines_of(Monitor(), columns(values), "all")


def test_a_lasting_shift_becomes_the_new_normal(rng):
    values = host(rng, scrapes=900)
    nth(values, 0)[300:] *= 3
    assert [(at(line), line["outcome"]) for line in incidents(values)] == [(300, "new_normal")]


def test_what_is_accepted_stays_quiet_and_another_series_still_pages(rng):
    values, monitor = host(rng), Monitor()
    nth(values, 0)[300:] *= 3
    nth(values, 1)[400:410] *= 3
    assert told(lines_of(monitor, columns(values, stop=320), "incidents")) == [(300, "metric_0")]
    assert [line["outcome"] for line in monitor.accept(*monitor.keys)] == ["accepted"]
    assert set(told(lines_of(monitor, columns(values, 320)))) == {(400, "metric_1")}


def test_a_pause_neither_pages_nor_teaches(rng):
    values, monitor = host(rng, scrapes=800), Monitor()
    nth(values, 0)[np.r_[300:650, 750:760]] *= 3
    lines_of(monitor, columns(values, stop=299))
    monitor.pause(*monitor.keys, 360 * 60)
    assert set(told(lines_of(monitor, columns(values, 299)))) == {(750, "metric_0")}


def test_a_frozen_fit_pages_from_the_first_scrape_and_adopts_nothing(rng):
    values = host(rng, scrapes=900)
    nth(values, 0)[300:] *= 3
    monitor = Monitor(seed=Monitor().fit([columns(values, stop=300)]), frozen=True)
    lines = lines_of(monitor, columns(values, 300), "all")
    assert len(lines) == 600
    assert all(line["alert"] for line in lines)


def test_each_series_has_its_expectation_and_a_constant_one_needs_no_forecaster(rng):
    varying, monitor = host(rng, metrics=20, scrapes=200), Monitor()
    lines_of(monitor, columns(varying))
    size = len(monitor.dump_key(*monitor.keys))
    constant = {series("limit", job="node", instance="a", of=str(n)): np.full(200, n) for n in range(20)}
    lines_of(monitor := Monitor(), columns(varying | constant))
    assert len(monitor.dump_key(*monitor.keys)) < 1.1 * size
    fields = monitor.expectations(*monitor.keys).fields
    assert ("limit", {"of": "7"}, 7, 7, 7, 7) in fields
    (own,) = (field for field in fields if field.name == "metric_3")
    assert own.value == nth(varying, 3)[-1]
    assert (own.low, own.expected, own.high) == pytest.approx((85, 100, 115), abs=5)


def test_state_keeps_the_kind_of_key_that_it_has(rng, tmp_path):
    samples = columns(host(rng, metrics=3, scrapes=5))
    for per_series, count in ((True, 3), (False, 1)):
        lines_of(monitor := Monitor(per_series=per_series), samples)
        lines_of(monitor := reloaded(monitor, tmp_path), samples)
        assert len(monitor.keys) == count
    with pytest.raises(SettingsMismatch, match="Leave out `per_series`"):
        reloaded(monitor, tmp_path, per_series=True)
