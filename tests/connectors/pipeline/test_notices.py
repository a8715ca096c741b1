"""What a run says at the start of its settings and its input."""

import re

import pytest

from tests.connectors.samples import json_lines, readings, table


def fleet(hosts, rounds, first=0):
    return [
        {"time": 1714521600 + 15 * turn, "host": f"h{host}", "cpu": host + turn % 2}
        for turn in range(first, first + rounds)
        for host in range(hosts)
    ]


def estimates(told):
    found = re.findall(r"With ([\d,]+) keys, each with a record every 15 s, expect about ([\d,.]+) false", told)
    return [tuple(float(number.replace(",", "")) for number in pair) for pair in found]


def test_the_rates_of_many_keys_add_up(run):
    told = run("watch", "--key", "host", "--alert-rate", 0.0001, stdin=json_lines(fleet(300, 5))).err
    assert estimates(told) == [(300, pytest.approx(300 * 0.0001 * 86_400 / 15, rel=0.02))]
    assert "--alert-rate" in told


def test_confirm_is_not_trusted_to_remove_false_alerts_that_come_in_runs(run):
    told = run("watch", "--key", "host", "--confirm", "2/2", stdin=json_lines(fleet(100, 5))).err
    most, fewest = re.search(r"at most about (\S+) false incidents a day \(about (\S+) if", told).groups()
    records_a_day = 100 * 86_400 / 15
    assert (float(most), float(fewest)) == pytest.approx((records_a_day * 0.001, records_a_day * 0.001**2), rel=0.05)


def test_it_is_told_again_when_the_keys_have_grown_tenfold(run):
    records = fleet(2, 3000) + fleet(50, 100, first=3000)
    told = run("watch", "--key", "host", "--alert-rate", "1/day", stdin=json_lines(records)).err
    assert estimates(told) == [(2, pytest.approx(2, rel=0.05)), (50, pytest.approx(50, rel=0.05))]


def test_a_pause_at_the_start_is_not_taken_for_the_step(run):
    told = run("watch", "--key", "host", stdin=json_lines(fleet(10, 1) + fleet(10, 3, first=100))).err
    assert estimates(told) == [(10, pytest.approx(10 * 0.001 * 86_400 / 15, rel=0.05))]


def test_catching_up_after_a_pause_is_not_taken_for_the_step(run):
    records = [{"time": 1714521600 + second, "cpu": second} for second in (0, 40, 45, 60)]
    assert "a day" not in run("watch", stdin=json_lines(records[:3])).err
    assert "With a record every 15 s" in run("watch", stdin=json_lines(records)).err


def test_nothing_is_claimed_without_times(run):
    assert "a day" not in run("watch", stdin=json_lines([{"cpu": each["cpu"]} for each in readings()])).err


@pytest.mark.parametrize(("step", "preset"), [(300, "metrics"), (1, "sensors"), (0.01, "waveforms")])
def test_a_time_series_with_no_preset_gets_one_line_that_names_the_one_to_try(run, step, preset):
    text = table([record | {"time": 1714521600 + step * at} for at, record in enumerate(readings(50))])
    (hint,) = (line for line in run("watch", stdin=text).err.splitlines() if "--preset" in line)
    assert f"try --preset {preset}" in hint
    assert "--preset" not in run("watch", "--preset", "metrics", stdin=text).err


def test_a_file_with_its_newest_row_first_is_named_for_what_it_is(run):
    assert "newest record comes first" in run("watch", stdin=table(readings()[::-1])).err
